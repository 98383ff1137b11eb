"""The one reader of tables: text with any usual separator, gzip, xlsx or a DataFrame."""

import csv
import gzip
import hashlib
import io
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TypeAlias
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.genetics.genotypes import some
from stratum.io.cells import (
    Table,
    column_key,
)
from stratum.io.record import note

Source: TypeAlias = str | Path | pd.DataFrame
IsHeader = Callable[[list[str]], bool]

MAX_BYTES = 1_000_000_000
MAX_COLUMNS = 5_000
MAX_CELLS = 500_000_000
FRAME = "the table"
"""What messages call a DataFrame."""
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".xlsm", ".gz")
_ROWS_AT_A_TIME = 10_000
_SEPARATORS = ",\t;|"
_TITLE_LINES = 250


class NoHeaderError(InputError):
    """The source can be read, but is not the kind of table that was looked for."""


def read_table(source: Source, is_header: IsHeader, expected: str, kind: str = "") -> Table:
    """Read the table below the first row whose column keys pass `is_header`.

    Titles above the header, empty rows and repeats of the header are skipped. `expected` describes
    the header for the message that says it was not found. With a `kind`, it is put on record.
    """
    table = next(sheets := read_sheets(source, is_header, expected))
    note_further_sheets(table, sheets)
    if kind:
        table.record(kind, values=len(table))
    return table


def read_sheets(source: Source, is_header: IsHeader, expected: str) -> Iterator[Table]:
    """As `read_table`, and then the further sheets of a workbook that have such a header."""
    if isinstance(source, pd.DataFrame):
        named = [name for name in source.index.names if name and name not in source.columns]
        source = source.reset_index(named) if named else source
        if is_header([column_key(str(title)) for title in source.columns]):
            yield _from_frame(source)
            return
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"a table is a path or a DataFrame, and not {type(source).__name__}")
    name, found = FRAME if isinstance(source, pd.DataFrame) else str(source), False
    try:
        for rows, sheet, sha256 in _row_readers(source):
            titles: list[list[str]] = []
            for row in islice(rows, _TITLE_LINES):
                if is_header([column_key(cell) for cell in row]):
                    table, found = _from_rows(name, row, rows, len(titles) + 2), True
                    yield replace(table, titles=tuple(titles), sheet=sheet, sha256=sha256)
                    if not sheet:
                        return
                    break
                titles.append(row)
    except UnicodeDecodeError:
        raise InputError(f"{name} is not UTF-8 text; save it as CSV UTF-8 or as xlsx") from None
    except (OSError, EOFError, KeyError, SyntaxError, zlib.error, BadZipFile, csv.Error) as error:
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', 0) or error}") from None
    if not found:
        raise NoHeaderError(f"{name}: found no header with {expected}")


def note_further_sheets(first: Table, sheets: Iterator[Table]) -> None:
    if further := next(sheets, None):
        note(f"{first.name}: only sheet {first.sheet!r} is read, and not {further.sheet!r}")


def files_of(sources: Source | Sequence[Source]) -> list[Source]:
    """With each folder replaced by the tables in it."""
    files: list[Source] = []
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        if not (isinstance(source, str | os.PathLike) and Path(source).is_dir()):
            files.append(source)
            continue
        # Excel keeps a lock file beside an open workbook.
        inside = sorted(p for p in Path(source).iterdir() if not p.name.startswith((".", "~$")))
        tables = [p for p in inside if p.suffix.lower() in TABLE_SUFFIXES and p.is_file()]
        if not tables:
            raise InputError(
                f"the folder {source} has no file that ends in {', '.join(TABLE_SUFFIXES)}"
            )
        if others := [path.name for path in inside if path not in tables]:
            note(f"{source}: what is no table is skipped ({some(others)})")
        files += tables
    return files


def _row_readers(source: Source) -> Iterator[tuple[Iterator[list[str]], str, str]]:
    """The ways to split the source into rows: by each separator, or each sheet in turn."""
    if isinstance(source, pd.DataFrame):
        yield iter([[str(title) for title in source.columns], *_as_text(source)]), "", ""
        return
    path = Path(source)
    _refuse_large(path, path.stat().st_size)
    content = path.read_bytes()
    sha256 = hashlib.sha256(content).hexdigest()
    if path.suffix.lower() == ".gz":
        content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
        _refuse_large(path, len(content))
    if not content or content.isspace():
        raise InputError(f"{path} is empty")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        members = ZipFile(io.BytesIO(content)).filelist
        _refuse_large(path, sum(member.file_size for member in members))
        with pd.ExcelFile(io.BytesIO(content), engine="openpyxl") as book:
            for sheet in book.sheet_names:
                frame = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
                yield iter(_as_text(frame)), str(sheet) if len(book.sheet_names) > 1 else "", sha256
        return
    for separator in _SEPARATORS:
        lines, ends = io.TextIOWrapper(io.BytesIO(content), "utf-8-sig"), separator + "\n"
        # Exports pad every row to a hundred peaks, which would take most of the time to split.
        trimmed = (line.rstrip(ends) + "\n" for line in lines)
        yield csv.reader(trimmed, delimiter=separator, skipinitialspace=True), "", sha256


def _refuse_large(path: Path, size: int) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_BYTES // 10**6} MB; split it")


def _as_text(frame: pd.DataFrame) -> list[list[str]]:
    cells = frame.astype(object).where(frame.notna(), "").to_numpy().tolist()
    return [[_cell_text(cell) for cell in row] for row in cells]


def _cell_text(cell: object) -> str:
    if not isinstance(cell, float):
        return str(cell)
    # A number's three decimals must not look like thousands.
    return str(int(cell)) if cell.is_integer() else re.sub(r"(\.\d{3})$", r"\g<1>0", str(cell))


class _Texts(dict[str, int]):
    """The distinct texts so far, each with its code."""

    def coded(self, codes: np.ndarray, texts: Iterable[str]) -> np.ndarray:
        # Text that is pasted from a page has no-break spaces.
        known = [self.setdefault(text.strip().replace("\xa0", " "), len(self)) for text in texts]
        # pandas codes a missing value as -1.
        return np.array([*known, 0], dtype=np.int32)[codes]

    def table(self, name: str, header: list[str], codes: np.ndarray, first_line: int) -> Table:
        header = [title.strip() for title in header] + [""] * (codes.shape[1] - len(header))
        kept = codes.any(axis=1) & (codes != [self.get(title, -1) for title in header]).any(axis=1)
        texts, lines = np.array(list(self), dtype=object), np.flatnonzero(kept) + first_line
        return Table(name, header, codes if kept.all() else codes[kept], texts, lines)


def _from_frame(frame: pd.DataFrame) -> Table:
    texts, codes = _Texts({"": 0}), np.zeros(frame.shape, dtype=np.int32)
    for at, (_, column) in enumerate(frame.items()):
        # A cell may hold a list, which cannot be hashed.
        column = column.astype(str).astype(float) if column.dtype == np.float32 else column
        plain = column.map(_cell_text, na_action="ignore") if column.dtype == object else column
        column_codes, values = plain.factorize()
        codes[:, at] = texts.coded(column_codes, map(_cell_text, values.tolist()))
    # pandas makes up a heading where the file had none.
    header = [re.sub(r"^Unnamed: \d+$", "", str(title)) for title in frame.columns]
    return texts.table(FRAME, header, codes, 2)


def _from_rows(name: str, header: list[str], rows: Iterator[list[str]], first_line: int) -> Table:
    texts, cells, widths = _Texts({"": 0}), [np.zeros(0, np.int32)], [np.zeros(0, int)]
    # A few rows at a time, so that their strings do not all stay in memory.
    while chunk := list(islice(rows, _ROWS_AT_A_TIME)):
        widths.append(np.fromiter(map(len, chunk), int, len(chunk)))
        flat = np.fromiter(chain.from_iterable(chunk), object, widths[-1].sum())
        cells.append(texts.coded(*pd.factorize(flat)))
    lengths = np.concatenate(widths)
    width = lengths.max(initial=len(header))
    if width > MAX_COLUMNS or width * len(lengths) > MAX_CELLS:
        raise InputError(
            f"{name} is over the limit of {MAX_COLUMNS} columns or {MAX_CELLS:,} cells"
        )
    codes = np.zeros((len(lengths), width), dtype=np.int32)
    codes[np.arange(width) < lengths[:, None]] = np.concatenate(cells)
    table = texts.table(name, header, codes, first_line)
    # A quote that is not closed takes in the rows after it.
    for text in (text for text in table.texts if "\n" in text):
        if max(map(text.split("\n")[1].count, _SEPARATORS)) >= min(max(len(header) - 2, 1), 3):
            row = int(np.argmax((table.codes == texts[text]).any(axis=1)))
            raise table.error(row, "a quote is not closed, so the rows after it cannot be read")
    return table
