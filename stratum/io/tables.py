"""The one reader of tables: text with any usual separator, gzip, xlsx or a DataFrame."""

import csv
import gzip
import hashlib
import io
import os
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeAlias
from zipfile import BadZipFile, ZipFile

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.genetics.genotypes import some
from stratum.io.record import Input, current, note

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
_BLANKS = frozenset({"", "NA", "N/A", "NAN", "NULL", "NONE", "-", "#N/A"})


class NoHeaderError(InputError):
    """The source can be read, but is not the kind of table that was looked for."""


@dataclass(frozen=True)
class Table:
    """A table's cells as stripped text, with what a message needs to point at one."""

    name: str
    header: list[str]
    codes: np.ndarray
    """Each cell's place in `texts`, which starts with the empty one. Most are padding."""
    texts: np.ndarray
    lines: np.ndarray
    titles: tuple[list[str], ...] = ()
    """The rows above the header."""
    sheet: str = ""
    """Of a workbook that has others."""
    sha256: str = ""
    layout: str = ""

    def __len__(self) -> int:
        return len(self.codes)

    @cached_property
    def cells(self) -> np.ndarray:
        return self.texts[self.codes]

    @cached_property
    def keys(self) -> list[str]:
        return [column_key(title) for title in self.header]

    def column(self, *keys: str) -> np.ndarray | None:
        """The first of these columns that the table has."""
        own = self.keys
        for key in keys:
            if key in own:
                first, *twins = (self.codes[:, i] for i, found in enumerate(own) if found == key)
                if any((twin != first).any() for twin in twins):
                    title = self.header[own.index(key)]
                    raise InputError(f"{self.name}: two different columns are headed {title!r}")
                return self.texts[first]
        return None

    def required(self, *keys: str) -> np.ndarray:
        """A column that the header test has already found."""
        column = self.column(*keys)
        assert column is not None
        return column

    def each(self, function: Callable[[str], object], codes: np.ndarray, dtype: Any) -> np.ndarray:
        """Apply `function` to these cells, calling it once for each distinct text."""
        used = np.flatnonzero(np.bincount(codes.ravel(), minlength=1))
        results = np.zeros(len(self.texts), dtype)
        results[used] = np.fromiter(map(function, self.texts[used]), dtype, len(used))
        return results[codes]

    def rewritten(self, columns: Mapping[str, np.ndarray], layout: str = "") -> "Table":
        """With other columns for the same rows. Those that are then empty are left out."""
        codes, texts = _coded(np.column_stack(list(columns.values())))
        kept = codes.max(axis=1, initial=0) > 0
        return replace(self, header=list(columns), codes=codes, texts=texts, layout=layout).where(
            kept
        )

    def where(self, kept: np.ndarray) -> "Table":
        return replace(self, codes=self.codes[kept], lines=self.lines[kept])

    def under(self, header: list[str]) -> "Table":
        """For a file without a header, whose first row was taken for one."""
        codes, texts = _coded(np.vstack([np.array(self.header, dtype=object), self.cells]))
        lines = np.r_[len(self.titles) + 1, self.lines].astype(int)
        return replace(self, header=header, codes=codes, texts=texts, lines=lines)

    def error(self, row: int, problem: str) -> InputError:
        sheet = f", sheet {self.sheet!r}" * bool(self.sheet)
        return InputError(f"{self.name}{sheet}, line {self.lines[row]}: {problem}")

    def record(self, kind: str, layout: str = "", **counts: int) -> None:
        """Say on the result that this was read."""
        layout = ", ".join(
            filter(None, [self.layout or layout, self.sheet and f"sheet {self.sheet}"])
        )
        current().inputs.append(Input(kind, self.name, layout, sha256=self.sha256, **counts))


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


def shortened(text: str) -> str:
    return text if len(text) <= 60 else f"{text[:57]}..."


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
            yield _of_frame(source)
            return
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"a table is a path or a DataFrame, and not {type(source).__name__}")
    name, found = FRAME if isinstance(source, pd.DataFrame) else str(source), False
    try:
        for rows, sheet, sha256 in _readings(source):
            titles: list[list[str]] = []
            for row in islice(rows, _TITLE_LINES):
                if is_header([column_key(cell) for cell in row]):
                    table, found = _of_rows(name, row, rows, len(titles) + 2), True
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


def date_hint(text: str) -> str:
    """A spreadsheet turns 9.3 into 09-Mar, or into a number of days."""
    dated = re.search(
        r"\d[-/. ]+[^\W\d]{3}|[^\W\d]{3}[-/ ]\d|\d+([-/.])\d+\1\d+|^4\d{4}$|^\d+/\d+$", text
    )
    return " (a date from a spreadsheet?)" * bool(dated)


def files_of(sources: Source | Sequence[Source]) -> list[Source]:
    """With each folder replaced by the tables in it."""
    files: list[Source] = []
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        if not (isinstance(source, str | os.PathLike) and Path(source).is_dir()):
            files.append(source)
            continue
        # Excel keeps a lock file beside an open workbook.
        inside = [
            own for own in sorted(Path(source).iterdir()) if not own.name.startswith((".", "~$"))
        ]
        tables = [own for own in inside if own.suffix.lower() in TABLE_SUFFIXES and own.is_file()]
        if not tables:
            raise InputError(
                f"the folder {source} has no file that ends in {', '.join(TABLE_SUFFIXES)}"
            )
        if others := [own.name for own in inside if own not in tables]:
            note(f"{source}: what is no table is skipped ({some(others)})")
        files += tables
    return files


def _readings(source: Source) -> Iterator[tuple[Iterator[list[str]], str, str]]:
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
        _refuse_large(path, sum(own.file_size for own in ZipFile(io.BytesIO(content)).filelist))
        with pd.ExcelFile(io.BytesIO(content), engine="openpyxl") as book:
            for sheet in book.sheet_names:
                frame = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
                yield iter(_as_text(frame)), str(sheet) * (len(book.sheet_names) > 1), sha256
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


def _coded(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, texts = pd.factorize(np.concatenate([[""], cells.ravel()], dtype=object))
    return codes[1:].astype(np.int32).reshape(cells.shape), texts


class _Texts(dict[str, int]):
    """The distinct texts so far, each with its code."""

    def coded(self, codes: np.ndarray, texts: Iterable[str]) -> np.ndarray:
        # Text that is pasted from a page has no-break spaces.
        own = [self.setdefault(text.strip().replace("\xa0", " "), len(self)) for text in texts]
        # pandas codes a missing value as -1.
        return np.array([*own, 0], dtype=np.int32)[codes]

    def table(self, name: str, header: list[str], codes: np.ndarray, first_line: int) -> Table:
        header = [title.strip() for title in header] + [""] * (codes.shape[1] - len(header))
        kept = codes.any(axis=1) & (codes != [self.get(title, -1) for title in header]).any(axis=1)
        texts, lines = np.array(list(self), dtype=object), np.flatnonzero(kept) + first_line
        return Table(name, header, codes if kept.all() else codes[kept], texts, lines)


def _of_frame(frame: pd.DataFrame) -> Table:
    texts, codes = _Texts({"": 0}), np.zeros(frame.shape, dtype=np.int32)
    for at, (_, column) in enumerate(frame.items()):
        # A cell may hold a list, which cannot be hashed.
        column = column.astype(str).astype(float) if column.dtype == np.float32 else column
        plain = column.map(_cell_text, na_action="ignore") if column.dtype == object else column
        own, values = plain.factorize()
        codes[:, at] = texts.coded(own, map(_cell_text, values.tolist()))
    # pandas makes up a heading where the file had none.
    header = [re.sub(r"^Unnamed: \d+$", "", str(title)) for title in frame.columns]
    return texts.table(FRAME, header, codes, 2)


def _of_rows(name: str, header: list[str], rows: Iterator[list[str]], first_line: int) -> Table:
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
    for text in (own for own in table.texts if "\n" in own):
        if max(map(text.split("\n")[1].count, _SEPARATORS)) >= min(max(len(header) - 2, 1), 3):
            row = int(np.argmax((table.codes == texts[text]).any(axis=1)))
            raise table.error(row, "a quote is not closed, so the rows after it cannot be read")
    return table
