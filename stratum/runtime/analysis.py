"""What every analysis does around its work: its device, its record of inputs, its progress."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from importlib.util import find_spec
from inspect import signature
from pathlib import Path
from time import monotonic
from typing import Any, ParamSpec, TypeVar

import pandas as pd
from rich.console import Console
from rich.progress import track

from stratum.io.record import recording
from stratum.reports.display import Displayed

Item = TypeVar("Item")
Result = TypeVar("Result", bound=Displayed)
Arguments = ParamSpec("Arguments")
_SECONDS_BETWEEN_LINES = 20
_HOW = ("options", "progress", "checkpoint", "scheduler", "workers", "genotypes", "references")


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
