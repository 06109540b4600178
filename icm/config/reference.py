"""Rewrites the list of settings in a page: `python -m icm.config.reference docs/settings.md`."""

import json
import sys
from pathlib import Path
from typing import Literal, get_args, get_origin

from icm.config.keys import all_keys
from icm.config.section import is_section

MARKER = "<!-- Generated from icm/config/settings.py by `python -m icm.config.reference docs/settings.md`. -->"
EVERYDAY = (
    *("env.id", "env.kwargs", "env.wrappers", "env.max_episode_steps", "env.success_return", "env.frame_stack"),
    *("env.num_envs", "total_steps", "seed", "policy.memory", "curiosity.kind", "evaluation.every_steps"),
)


def _row(key: str) -> str:
    """The default comes first among the choices."""
    field = all_keys()[key]
    default = json.dumps(field.default).replace('"', "")
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    values = "/".join(f"`{value}`" for value in dict.fromkeys([default, *choices]))
    return f"- `{key}` ({values}): {field.description}"


def settings_page(page: str) -> str:
    """`page`, with everything after the marker written afresh."""
    by_section: dict[str, list[str]] = {"The ones that you may need": list(map(_row, EVERYDAY)), "": []}
    for key, field in all_keys().items():
        if not is_section(field.annotation) and key not in EVERYDAY:
            by_section.setdefault(key.rpartition(".")[0], []).append(_row(key))
    lines = [page.partition(MARKER)[0] + MARKER]
    for section, rows in by_section.items():
        lines += ["", f"## {section or 'Top level'}", "", *rows]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    file = Path(sys.argv[1])
    file.write_text(settings_page(file.read_text(encoding="utf-8")), encoding="utf-8")
