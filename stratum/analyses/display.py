"""How results and progress show themselves in a terminal and in a notebook."""

import sys
from collections.abc import Iterable, Iterator
from html import escape
from importlib.util import find_spec
from time import monotonic
from typing import TypeVar

import pandas as pd
from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")
_SECONDS_BETWEEN_LINES = 20


class Displayed:
    """A result that shows as a heading and a table."""

    def _display(self) -> tuple[str, pd.DataFrame]:
        raise NotImplementedError

    def __repr__(self) -> str:
        heading, table = self._display()
        return f"{heading}\n{table.to_string(max_rows=40)}"

    def _repr_html_(self) -> str:
        heading, table = self._display()
        # These classes stop MathJax from reading a sample's name as mathematics.
        html = table.to_html(max_rows=40, classes="tex2jax_ignore mathjax_ignore")
        lines = escape(heading).replace("\n", "<br>")
        return f'<p class="tex2jax_ignore mathjax_ignore"><b>{lines}</b></p>{html}'


def with_progress(items: Iterable[Item], total: int, label: str, shown: bool) -> Iterator[Item]:
    """Pass `items` on, with a bar in a terminal or notebook, or an occasional line in a log."""
    console = Console(stderr=True)
    if not shown:
        yield from items
    elif console.is_terminal or (console.is_jupyter and find_spec("ipywidgets")):
        yield from track(items, label, total, console=console, transient=True)
    else:
        last = monotonic()
        for done, item in enumerate(items, start=1):
            if monotonic() - last > _SECONDS_BETWEEN_LINES:
                print(f"{label}: {done} of {total}", file=sys.stderr, flush=True)
                last = monotonic()
            yield item
