"""A saved agent's settings as they are used: with its secrets back, and with the user's changes to its task."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from icm.config import Settings, SettingsDraft, settings_to_yaml
from icm.config.loading import saved_settings
from icm.config.secret_values import lacks_secrets, with_secrets_from
from icm.config.yaml_text import Document, read_yaml
from icm.errors import InputError
from icm.saving.folder import read_settings
from icm.saving.named_code import Call, named_code

# The weights do not depend on these. The last two are here for the secrets in their arguments.
_CHANGEABLE = (
    *("env.id", "env.kwargs", "env.wrappers", "env.max_episode_steps", "env.success_return", "env.success_at"),
    *("policy.encoder", "curiosity.kwargs"),
)


def settings_to_use(saved: Settings, source: Path, changes: Mapping[str, Any] | None) -> tuple[Settings, list[Call]]:
    """Those settings, and the code in them that `source` names, rather than the user."""
    settings = saved
    if source.is_dir() and lacks_secrets(saved):
        with suppress(InputError):  # only its owner can read it, and anyone else is asked for them
            settings = with_secrets_from(read_settings(source), saved)
    calls = named_code(settings)
    draft = SettingsDraft()
    draft.merge(Document(changes, "settings"))
    for key in draft.origins:
        if key not in _CHANGEABLE:
            raise InputError(f"{key} cannot change in a trained agent. These can: {', '.join(_CHANGEABLE)}.")
    if changes:
        settings = saved_settings(read_yaml(settings_to_yaml(settings), str(source)), changes)
    named_again = draft.origins.keys() & {"env.id", "env.wrappers"}
    return settings, [call for call in calls if call.key not in named_again]
