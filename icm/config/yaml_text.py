"""YAML 1.2 (and so JSON) in and out, within stated limits, and with the line of every key."""

import io
import json
import logging
import re
import warnings
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, events, nodes
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.parser import Parser
from ruamel.yaml.reader import ReaderError

from icm.errors import InputError

MAX_BYTES = 65_536
MAX_DEPTH = 20
MAX_VALUES = 20_000  # after aliases are expanded

DECIMAL_COMMA = re.compile(r"\s*[-+]?\d[\d.]*(,\d+)+([eE][-+]?\d+|[kKmM])?\s*")
# Text pasted from a web page often has no-break spaces as indentation, and after a key.
_LAYOUT_SPACES = re.compile(r"^[ \u00a0-]*([\w.-]+:[ \u00a0]*)?", re.MULTILINE)
_OLD_TRUTH_WORDS = ("yes", "no", "on", "off")
COMMA_ADVICE = "Write numbers without commas: 0.99, 1000000 or 1M."

log = logging.getLogger(__name__)


@dataclass
class Document:
    value: Any
    name: str
    lines: dict[tuple[str, ...], int] = field(default_factory=dict)

    def origin(self, path: tuple[str, ...]) -> str:
        return f"{self.name}, line {self.lines[path]}" if path in self.lines else self.name


class _Constructor(SafeConstructor):
    def construct_text(self, node: nodes.ScalarNode) -> str | None:
        return None if node.value == "None" and not node.style else node.value

    def construct_tuple(self, node: nodes.SequenceNode) -> tuple[Any, ...]:
        return tuple(self.construct_sequence(node, deep=True))


_Constructor.add_constructor("!tuple", _Constructor.construct_tuple)
_Constructor.add_constructor("tag:yaml.org,2002:str", _Constructor.construct_text)
_Constructor.add_constructor("tag:yaml.org,2002:timestamp", _Constructor.construct_text)


def _yaml() -> YAML:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    return yaml


def read_yaml_file(path: Path) -> Document:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    return read_yaml(content, str(path))


def read_yaml(content: bytes | str, name: str) -> Document:
    """Bytes may be UTF-8 or UTF-16, with any line ending."""
    if len(content) > MAX_BYTES:
        raise InputError(f"{name} is larger than the limit of {MAX_BYTES // 1024} KiB.")
    try:
        if isinstance(content, bytes):
            content = content.decode(json.detect_encoding(content))
        content = _LAYOUT_SPACES.sub(lambda match: match[0].replace("\u00a0", " "), content)
        with warnings.catch_warnings(action="ignore"):
            yaml, document = _yaml(), Document(None, name)
            yaml.Parser = partial(_LimitedParser, name=name)
            root = yaml.compose(content)
            _find_keys(root, (), document)
            document.value = root and yaml.constructor.construct_document(root)
        return document
    except MarkedYAMLError as error:
        problem = " ".join(str(error.problem).split())
        if "'\\t'" in problem:
            problem = "YAML does not allow a tab here. Use spaces"
        raise InputError(f"{name}, line {error.problem_mark.line + 1}: {problem}.") from error
    except (ReaderError, UnicodeDecodeError) as error:
        raise InputError(f"{name} is not readable text ({error.reason}). Save it as UTF-8.") from error
    except (YAMLError, ValueError, TypeError, LookupError, AssertionError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{name} holds a value that YAML cannot read: {str(error)[:100]}") from error


class _LimitedParser(Parser):
    """Measures the document as it would be with aliases expanded, without expanding them."""

    def __init__(self, loader: YAML, name: str) -> None:
        super().__init__(loader)
        self._name, self._count = name, 0
        self._anchored: dict[str, tuple[int, int]] = {}  # values and depth under each anchor
        self._unclosed: list[tuple[str, int]] = []  # anchor, and the count of values before it
        self._deepest = [0]  # the greatest depth reached inside each unclosed collection

    def get_event(self) -> Any:
        event, anchored, unclosed, deepest = super().get_event(), self._anchored, self._unclosed, self._deepest
        where = f"{self._name}, line {event.start_mark.line + 1}"
        if isinstance(event, events.CollectionStartEvent):
            anchored.pop(event.anchor, None)
            unclosed.append((event.anchor, self._count))
            deepest.append(len(unclosed))
            self._count += 1
        elif isinstance(event, events.CollectionEndEvent):
            (anchor, before), depth = unclosed.pop(), deepest.pop()
            anchored[anchor] = (self._count - before, depth - len(unclosed))
            deepest[-1] = max(deepest[-1], depth)
        elif isinstance(event, events.AliasEvent):
            if event.anchor not in anchored:
                raise InputError(f"{where}: the alias *{event.anchor} has no finished anchor before it.")
            self._count += anchored[event.anchor][0]
            deepest[-1] = max(deepest[-1], len(unclosed) + anchored[event.anchor][1])
        elif isinstance(event, events.ScalarEvent):
            anchored[event.anchor] = (1, 0)
            self._count += 1
        if deepest[-1] > MAX_DEPTH:
            raise InputError(f"{where}: nested deeper than the limit of {MAX_DEPTH} levels.")
        if self._count > MAX_VALUES:
            raise InputError(f"{where}: more than the limit of {MAX_VALUES} values, with aliases expanded.")
        return event


def _find_keys(node: Any, path: tuple[str, ...], document: Document) -> None:
    if isinstance(node, nodes.ScalarNode):
        _check_argument(node, path, document)
    elif isinstance(node, nodes.SequenceNode):
        for index, item in enumerate(node.value):
            document.lines[*path, str(index)] = item.start_mark.line + 1
            _find_keys(item, (*path, str(index)), document)
    elif isinstance(node, nodes.MappingNode):
        for key, value in node.value:
            inner, line = (*path, str(key.value)), key.start_mark.line + 1
            where = f"{document.name}, line {line}"
            if inner in document.lines:
                raise InputError(f"{where}: duplicate key '{key.value}', first set on line {document.lines[inner]}.")
            # In {gamma: 0,99} the comma ends the value, and 99 becomes a key with no value.
            if node.flow_style and value.value == "" and not value.style and inner[-1][:1].isdigit():
                raise InputError(f"{where}: a comma splits the number before '{key.value}'. {COMMA_ADVICE}")
            document.lines[inner] = line
            _find_keys(value, inner, document)


def _check_argument(node: nodes.ScalarNode, path: tuple[str, ...], document: Document) -> None:
    """Nothing checks kwargs or options later, so what was not meant as text would reach the user's code as text."""
    keys = (*path, document.name) if document.name.startswith("--set") else path
    if node.style or not any("kwargs" in key.lower() or key.lower() == "options" for key in keys):
        return
    where = document.origin(path)
    if DECIMAL_COMMA.fullmatch(node.value):
        raise InputError(f"{where}: {node.value} is not a number. {COMMA_ADVICE} Put text in quotes.")
    if node.value.lower() in _OLD_TRUTH_WORDS:
        log.warning("%s: `%s` is passed on as text. For a truth value, write true or false.", where, node.value)


def write_yaml(value: Any) -> str:
    """Block mappings and one-line lists, which `read_yaml` and YAML 1.1 readers both read back unchanged."""
    yaml = YAML(typ="safe", pure=True)
    yaml.Representer = type("Representer", (yaml.Representer,), {})
    yaml.default_flow_style = False
    yaml.width = 1000
    representer = yaml.representer
    representer.sort_base_mapping_type_on_output = False
    representer.ignore_aliases = lambda _: True
    representer.add_representer(float, _represent_float)
    representer.add_representer(str, _represent_text)
    for sequence in (list, tuple):
        representer.add_representer(sequence, _represent_sequence)
    text = io.StringIO()
    yaml.dump(value, text)
    return text.getvalue()


def _represent_float(representer: Any, number: float) -> Any:
    node = representer.represent_float(number)
    node.value = re.sub(r"^(-?\d+)e", r"\1.0e", node.value)
    return node


def _represent_text(representer: Any, text: str) -> Any:
    ambiguous = text == "None" or text.lower() in _OLD_TRUTH_WORDS or DECIMAL_COMMA.fullmatch(text)
    return representer.represent_scalar("tag:yaml.org,2002:str", text, style="'" if ambiguous else None)


def _represent_sequence(representer: Any, items: list[Any]) -> Any:
    flat = not any(isinstance(item, dict) for item in items)
    tag = "!tuple" if isinstance(items, tuple) else "tag:yaml.org,2002:seq"
    return representer.represent_sequence(tag, items, flow_style=flat)
