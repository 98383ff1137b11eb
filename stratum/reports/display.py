"""How results show themselves in a terminal and in a notebook."""

from collections.abc import Mapping
from html import escape
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import pandas as pd

from stratum.io.output import check_destination
from stratum.io.record import ALL, Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Displayed:
    """A result that shows as a heading and a table."""

    inputs: pd.DataFrame = Record().inputs_table()
    """The files that were read: `kind, file, layout, samples, markers, values, sha256`."""
    notes: pd.DataFrame
    """What was dropped or assumed, in reading and afterwards."""

    arguments: Mapping[str, Any] = MappingProxyType({})
    """The call's arguments that are text, numbers or paths, defaults included."""
    drawable = True
    """Whether `plot` has anything to show."""

    def plot(self) -> "Figure":
        raise NotImplementedError

    def destination(self, path: str | Path) -> str | Path:
        """Return `path`, or raise if writing there would replace one of the inputs."""
        check_destination(path, self.inputs["file"])
        return path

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


def grouped_notes(notes: pd.DataFrame, samples: int | None = None) -> list[str]:
    """One line for each distinct note, naming its markers and which of the `samples` have it."""
    lines = []
    for note, rows in notes.groupby("note", sort=False):
        place = _listed([marker for marker in rows["marker"].unique() if marker != ALL], 8)
        names = [name for name in rows.iloc[:, 0].unique() if name not in (ALL, "inputs")]
        if rows.shape[1] > 2 and names:
            whose = "every sample" if len(names) == samples else _listed(names, 5)
            place = f"{place} in {whose}" if place else whose
        lines.append(f"{place}: {note}" if place else str(note))
    return lines


def _listed(names: list[str], most: int) -> str:
    if len(names) > most + 1:
        return f"{', '.join(names[:most])} and {len(names) - most} more"
    return ", ".join(names)
