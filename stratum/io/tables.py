"""The one reader of tables: text with any usual separator, gzip, xlsx or a DataFrame."""

import csv
import gzip
import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import TypeAlias
from zipfile import BadZipFile

import numpy as np
import pandas as pd

from stratum.errors import InputError

Source: TypeAlias = str | Path | pd.DataFrame
IsHeader = Callable[[list[str]], bool]

MAX_BYTES = 1_000_000_000
MAX_COLUMNS = 5_000
_SEPARATORS = ",\t;|"
_TITLE_LINES = 50
_BLANKS = frozenset({"", "NA", "N/A", "NAN", "NULL", "NONE", "-", "#N/A"})


@dataclass(frozen=True)
class Table:
    """A table's cells as stripped text, with what a message needs to point at one."""

    name: str
    header: list[str]
    cells: np.ndarray
    lines: np.ndarray

    @property
    def keys(self) -> list[str]:
        return [column_key(title) for title in self.header]

    def column(self, *keys: str) -> np.ndarray | None:
        """The first of these columns that the table has."""
        own = self.keys
        for key in keys:
            if key in own:
                first, *twins = (self.cells[:, i] for i, found in enumerate(own) if found == key)
                if any((twin != first).any() for twin in twins):
                    title = self.header[own.index(key)]
                    raise InputError(f"{self.name}: two different columns are headed {title!r}")
                return first
        return None

    def required(self, *keys: str) -> np.ndarray:
        """A column that the header test has already found."""
        column = self.column(*keys)
        assert column is not None
        return column

    def error(self, row: int, problem: str) -> InputError:
        return InputError(f"{self.name}, line {self.lines[row]}: {problem}")


def column_key(title: str) -> str:
    """A heading without case, spacing or punctuation: `Allele 1` and `allele.1` are one."""
    return re.sub(r"[\W_]", "", title.casefold())


def has_any(keys: Iterable[str], wanted: Iterable[str]) -> bool:
    return not set(keys).isdisjoint(wanted)


def each(function: Callable[[str], object], texts: np.ndarray) -> np.ndarray:
    """Apply `function` to every cell, calling it once for each distinct text."""
    codes, distinct = pd.factorize(texts.ravel())
    results = np.fromiter(map(function, distinct), dtype=object, count=len(distinct))
    return results[codes].reshape(texts.shape)


def is_blank(text: str) -> bool:
    return text.upper() in _BLANKS


def number(text: str) -> float:
    """A number with a decimal point or comma, or NaN."""
    try:
        return float(text.replace(",", "."))
    except ValueError:
        return float("nan")


def read_table(source: Source, is_header: IsHeader, expected: str) -> Table:
    """Read the table below the first row whose column keys pass `is_header`.

    Titles above the header, empty rows and repeats of the header are skipped. `expected` describes
    the header for the message that says it was not found.
    """
    name = "the table" if isinstance(source, pd.DataFrame) else str(source)
    try:
        for rows in _readings(source):
            numbered = enumerate(rows, start=1)
            for _, row in islice(numbered, _TITLE_LINES):
                if is_header([column_key(cell) for cell in row]):
                    return _table(name, [cell.strip() for cell in row], numbered)
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text; save it as CSV UTF-8 or as xlsx") from None
    except (OSError, EOFError, zlib.error, BadZipFile, csv.Error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', 0) or error}") from None
    raise InputError(f"{name}: found no header with {expected}")


def _readings(source: Source) -> Iterator[Iterable[list[str]]]:
    """The ways to split the source into rows: by each separator, or each sheet in turn."""
    if isinstance(source, pd.DataFrame):
        frame = source.reset_index() if any(source.index.names) else source
        yield [[str(title) for title in frame.columns], *_as_text(frame)]
        return
    path = Path(source)
    with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB; split it")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        with pd.ExcelFile(io.BytesIO(content), engine="openpyxl") as book:
            for sheet in book.sheet_names:
                yield _as_text(
                    pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
                )
        return
    lines = io.StringIO(content.decode("utf-8-sig"), newline=None).readlines()
    for separator in _SEPARATORS:
        # Exports pad every row to a hundred peaks, which would take most of the time to split.
        trimmed = (line.rstrip(separator + "\n") + "\n" for line in lines)
        yield csv.reader(trimmed, delimiter=separator, skipinitialspace=True)


def _as_text(frame: pd.DataFrame) -> list[list[str]]:
    cells = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    return [[_cell_text(cell) for cell in row] for row in cells]


def _cell_text(cell: object) -> str:
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def _table(name: str, header: list[str], rows: Iterable[tuple[int, list[str]]]) -> Table:
    kept = {}
    for line, row in rows:
        row = [cell.strip() for cell in row]
        if any(row) and row != header:
            kept[line] = row
    width = max(map(len, [header, *kept.values()]))
    if width > MAX_COLUMNS:
        raise InputError(f"{name} is over the limit of {MAX_COLUMNS} columns")
    cells = np.full((len(kept), width), "", dtype=object)
    for padded, row in zip(cells, kept.values(), strict=True):
        padded[: len(row)] = row
    return Table(name, header + [""] * (width - len(header)), cells, np.array(list(kept)))
