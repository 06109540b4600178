"""Text that is safe to open in a spreadsheet."""


def inert(text: str) -> str:
    """A spreadsheet runs text that starts like a formula, unless an apostrophe comes first."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
