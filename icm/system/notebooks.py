"""A progress bar for notebooks, in plain HTML, so that it needs no widgets."""

import sys
from html import escape


def in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return hasattr(ipython and ipython.get_ipython(), "kernel")


class NotebookBar:
    def __init__(self, text: str, share: float = 0.0) -> None:
        from IPython.display import display

        self._handle = display(self._content(text, share), raw=True, display_id=True)

    def show(self, text: str, share: float) -> None:
        self._handle.update(self._content(text, share), raw=True)

    def _content(self, text: str, share: float) -> dict[str, str]:
        label = f'<span style="white-space: pre-wrap" class="tex2jax_ignore mathjax_ignore">{escape(text)}</span>'
        return {"text/plain": text, "text/html": f'<progress value="{share:.3f}" max="1"></progress> {label}'}
