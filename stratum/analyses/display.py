"""How results show themselves in a terminal and in a notebook."""

from html import escape

import pandas as pd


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
        return f'<p class="tex2jax_ignore mathjax_ignore"><b>{escape(heading)}</b></p>{html}'
