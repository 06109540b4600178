"""Keeping the tokens and passwords in a user's arguments out of all that is shown or passed on."""

import re
from collections.abc import Iterator
from functools import reduce
from operator import attrgetter
from typing import Any

from icm.config.section import Section
from icm.config.settings import Settings
from icm.errors import InputError

HIDDEN = "<hidden>"
# The settings whose values reach the user's own code unread.
_ARGUMENT_KEYS = (
    *("env.kwargs", "env.wrappers", "env.starts", "evaluation.starts"),
    *("policy.encoder", "curiosity.kwargs", "adapt.model_kwargs"),
)
# By a name's last word, since `max_tokens`, `secret_door` and `has_key` are parts of tasks.
_PASSWORD_NAME = re.compile(r"(password|passwd|passphrase|passcode|(^|_)(pwd|pw))$")
_SECRET_NAME = re.compile(
    r"(token|secrets?|credentials?|authorization|(^|_)(auth|bearer|creds|jwt|pass|sig|signature)"
    r"|(api|access|account|app|auth|client|encryption|licen[cs]e|private|secret|session|signing|ssh)_?keys?)(_value|_str|_string)?$"
)
_MAYBE_SECRET_NAME = re.compile(r"(^|_)(keys?|cookies?|tokens?|secret|password|auth|licen[cs]e|session)(_|$)")
_LOOKS_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w+=/;.-]{12,}")
_SECRET_SHAPES = re.compile(
    r"://[^/\s:@]*:(?!\d+/)(\S+)@"  # a URL's password
    r"|://([^/\s:@]{16,})@"  # a token in place of its user
    r"|\b(?:Bearer|Basic) ([\w+/=.~-]{8,})"
    r"|(-----BEGIN [A-Z ]*PRIVATE KEY-----[\s\S]*)"
    r"|\b((?:sk-|hf_|gh[opsu]_|github_pat_|glpat-|xox[abp]-|AKIA|eyJ)[\w.-]{16,})"  # as their issuers begin them
)
# Of a URL's query, a connection string, a command line, a header or JSON.
_NAMED_PART = re.compile(r"([\w-]+)(?:=|: |['\"]: ?['\"])([^&;\s'\",\]]+)")
_SHORTEST_SCRUBBED = 4  # anything shorter would be found in every message


def is_secret_name(name: str) -> bool:
    return bool(_PASSWORD_NAME.search(_words(name)) or _SECRET_NAME.search(_words(name)))


def hidden(value: Any, name: str = "") -> Any:
    """A copy of plain data or of a section, with HIDDEN for each secret. `name` is the value's own key."""
    if isinstance(value, Section):
        return value.model_copy(update={key: hidden(item) for key, item in value if key != "id"})
    if isinstance(value, dict):
        return {key: hidden(item, _inner_name(name, key)) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(hidden(item, own) for item, own in _named_items(value, name))
    secrets = _secrets_in_one(value, name)
    return _without(str(value), secrets) if secrets else value


def without_secrets(settings: Settings) -> Settings:
    for key in _ARGUMENT_KEYS:
        settings = _replaced(settings, key, hidden(attrgetter(key)(settings)))
    return settings


def has_secrets(settings: Settings) -> bool:
    return bool(_secrets_of(settings))


def lacks_secrets(settings: Settings) -> bool:
    return HIDDEN in repr(attrgetter(*_ARGUMENT_KEYS)(settings))


def with_secrets_from(source: Settings, settings: Settings) -> Settings:
    """`settings`, with each hidden value as `source` has it in the same place."""
    for key in _ARGUMENT_KEYS:
        settings = _replaced(settings, key, _filled(attrgetter(key)(settings), attrgetter(key)(source)))
    return settings


def scrubbed(text: str, settings: Settings) -> str:
    """An error's message or a traceback, which may quote the arguments."""
    return _without(text, [secret for secret in _secrets_of(settings) if len(secret) >= _SHORTEST_SCRUBBED])


def require_supplied(kwargs: dict[str, Any], key: str) -> None:
    """Before the user's code is called with the arguments that the setting `key` holds."""
    for name, value in kwargs.items():
        if HIDDEN in repr(value):
            setting = key if key == "env.wrappers" else f"{key}.{name}"  # a list is set whole
            raise InputError(
                f"`{name}` in {key} held a secret, which was left out. "
                f"Supply it with --set {setting}=..., or in Python with icm.load(..., settings={{'{setting}': ...}})."
            )


def _words(name: str) -> str:
    return re.sub(r"[^a-z]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()).strip("_")


def _inner_name(name: str, key: Any) -> str:
    """All that lies under `credentials` is secret, whatever it is called."""
    return name if is_secret_name(name) else str(key)


def _named_items(items: list | tuple, name: str) -> Iterator[tuple[Any, str]]:
    """An option, or the first of a pair, names the item after it, as in [--token, ...] and [X-Api-Key, ...]."""
    for place, item in enumerate(items):
        before = items[place - 1] if place else None
        is_a_name = isinstance(before, str) and (before.startswith("-") or (len(items) == 2 and "-" in before))
        yield item, str(before) if is_a_name and not is_secret_name(name) else name


def _secrets_in_one(value: Any, name: str) -> list[str]:
    if type(value) is int and _PASSWORD_NAME.search(_words(name)):
        return [str(value)]
    if not isinstance(value, str) or not value or (len(value) == 1 and not value.isalnum()):
        return []
    shaped = [match[match.lastindex or 0] for match in _SECRET_SHAPES.finditer(value)]
    named = [part for key, part in _NAMED_PART.findall(value) if _is_secret(key, part)]
    whole = [value] if _is_secret(name, value) else []
    return [secret for secret in (*whole, *shaped, *named) if secret != HIDDEN]


def _is_secret(name: str, text: str) -> bool:
    return is_secret_name(name) or bool(_MAYBE_SECRET_NAME.search(_words(name)) and _LOOKS_RANDOM.fullmatch(text))


def _secrets_in(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, Section):
        yield from _secrets_in([item for key, item in value if key != "id"])
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _secrets_in(item, _inner_name(name, key))
    elif isinstance(value, list | tuple):
        for item, own in _named_items(value, name):
            yield from _secrets_in(item, own)
    else:
        yield from _secrets_in_one(value, name)


def _secrets_of(settings: Settings) -> list[str]:
    return list(_secrets_in(attrgetter(*_ARGUMENT_KEYS)(settings)))


def _without(text: str, secrets: list[str]) -> str:
    longest_first = sorted(secrets, key=len, reverse=True)
    return reduce(lambda rest, secret: rest.replace(secret, HIDDEN), longest_first, text)


def _filled(value: Any, source: Any) -> Any:
    if isinstance(value, Section) and type(source) is type(value):
        return value.model_copy(update=_filled(dict(value), dict(source)))
    if isinstance(value, dict) and isinstance(source, dict):
        return {key: _filled(item, source.get(key, item)) for key, item in value.items()}
    if isinstance(value, list | tuple) and isinstance(source, list | tuple) and len(value) == len(source):
        return type(value)(map(_filled, value, source))
    return source if isinstance(value, str) and HIDDEN in value else value


def _replaced(section: Any, key: str, value: Any) -> Any:
    name, _, rest = key.partition(".")
    return section.model_copy(update={name: _replaced(getattr(section, name), rest, value) if rest else value})
