"""Names that users choose, made fit to head a column or to fill a cell."""

import re
from enum import Enum
from typing import Any

LONGEST_LABEL = 60


def text_of(value: Any) -> str:
    return str(value.value if isinstance(value, str) else value.name) if isinstance(value, Enum) else str(value)


def label(value: Any) -> str:
    """The user's text as letters, digits and underscores, which mean nothing special in a CSV file or a tag."""
    text = text_of(value)
    return text if re.fullmatch(r"-\d{1,9}", text) else re.sub(r"\W+", "_", text.strip())[:LONGEST_LABEL]
