"""How results and progress show themselves in a terminal and in a notebook."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from html import escape
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from time import monotonic
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import pandas as pd
from rich.console import Console
from rich.progress import track

from stratum.io.output import check_destination
from stratum.io.record import ALL, Record, recording

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Item = TypeVar("Item")
Result = TypeVar("Result", bound="Displayed")
Arguments = ParamSpec("Arguments")
_SECONDS_BETWEEN_LINES = 20
_HOW = ("options", "progress", "checkpoint", "scheduler", "workers", "genotypes", "references")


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


def analysis(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run an analysis on its `device`, and give its result `inputs`, `notes` and `arguments`."""

    @wraps(function)
    def recorded(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        with recording() as record, _device_of(options):
            result = function(*arguments, **options)
        notes, result_notes = record.notes_table(), getattr(result, "notes", None)
        if result_notes is not None:
            columns = result_notes.columns
            notes = notes.reindex(columns=columns, fill_value="inputs").drop_duplicates()
            notes = pd.DataFrame([*notes.to_numpy(), *result_notes.to_numpy()], columns=columns)
        # Results are frozen.
        vars(result).update(inputs=record.inputs_table(), notes=notes)
        call = signature(function).bind(*arguments, **options)
        call.apply_defaults()
        given = call.arguments | call.arguments.get("options", {})
        shown = {key: value for key, value in given.items() if key not in _HOW and _is_plain(value)}
        vars(result)["arguments"] = shown
        return result

    return recorded


def _is_plain(value: Any) -> bool:
    if isinstance(value, dict | list | tuple):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | Path)


def _device_of(options: Mapping[str, Any]) -> AbstractContextManager[Any]:
    """Switch to the `device` option, unless there is a scheduler: its workers then do so."""
    if options.get("device") is None or options.get("scheduler") is not None:
        return nullcontext()
    from stratum.runtime.devices import on_device  # Reading and binning do without JAX.

    return on_device(options["device"])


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
