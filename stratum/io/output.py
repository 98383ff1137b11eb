"""Results are written whole or not at all, never over an input, and with names kept as text."""

import csv
import json
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.io.tables import TABLE_SUFFIXES

_RESULTS_MARK = ".stratum-results"
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def check_destination(path: str | Path, inputs: Iterable[object] = ()) -> None:
    """Fail before the work is done if its result could not, or should not, be written here."""
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder; name a file to write")
    if path.suffix.lower() in (".xlsx", ".xls"):
        raise InputError(f"stratum writes CSV and not workbooks, so {path} needs another name")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise InputError(f"cannot write {path}: {folder} is not a folder that can be written to")
    paths = [Path(given) for given in inputs if isinstance(given, str | Path) and given != ""]
    for source in paths:
        if source.exists() and path.exists() and source.samefile(path):
            raise InputError(f"{path} is also an input; write the result somewhere else")
        if (
            source.is_dir()
            and path.resolve().parent == source.resolve()
            and path.suffix.lower() in TABLE_SUFFIXES
        ):
            raise InputError(f"the tables in {source} are inputs; write {path.name} somewhere else")


def claim_folder(path: str | Path) -> Path:
    """Make a folder for simulated files. One with other files is refused, so none is replaced."""
    folder = Path(path)
    mark = folder / ".stratum-simulated"
    check_destination(mark)
    if folder.exists() and any(folder.iterdir()) and not mark.exists():
        raise InputError(f"{folder} already holds other files; name a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    mark.touch()
    return folder


def check_folder(path: str | Path, names: Iterable[str]) -> None:
    """Files with these names may be replaced only if an earlier run wrote them."""
    for file in (Path(path) / name for name in names):
        check_destination(file)
        if file.exists() and not (file.parent / _RESULTS_MARK).exists():
            raise InputError(f"{file} is there already, and not from stratum; name another folder")


def replace_in_folder(path: str | Path, names: Sequence[str]) -> None:
    """Make room for a set of results, so that none of an earlier set stays among them."""
    check_folder(path, names)
    Path(path).mkdir(parents=True, exist_ok=True)
    (Path(path) / _RESULTS_MARK).touch()
    for name in names:
        (Path(path) / name).unlink(missing_ok=True)


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A scratch file that takes the place of `path` once it has been written in full."""
    check_destination(path)
    path = Path(path).resolve()
    if path.exists() and not path.is_file():  # a pipe or a device cannot be replaced
        yield path
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{os.getpid()}.{path.name}")
    try:
        # A result that its owner has made private stays so.
        scratch.touch(mode=path.stat().st_mode if path.exists() else 0o666)
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(text: str, path: str | Path) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(content: object, path: str | Path) -> None:
    write_text(json.dumps(content, indent=1, allow_nan=False) + "\n", path)


def write_csv(table: pd.DataFrame, path: str | Path) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    columns = [_cells(column).tolist() for _, column in table.items()]
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(as_text, table.columns))
        writer.writerows(zip(*columns, strict=True))


def _cells(column: pd.Series) -> np.ndarray:
    """The column as text. Each distinct value is formatted once, which is most of the work."""
    codes, distinct = column.factorize()
    values = distinct.tolist() if column.dtype.kind in "biuf" else map(as_text, distinct.tolist())
    return np.array([*map(str, values), ""], dtype=object)[codes]


def as_text(cell: object) -> object:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell


def without_guard(text: str) -> str:
    """Text as it was before `write_csv`."""
    return text[1:] if as_text(text[1:]) == text else text
