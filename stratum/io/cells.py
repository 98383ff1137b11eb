"""A table's cells as text, and what they can mean."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.io.record import Input, current

_BLANKS = frozenset({"", "NA", "N/A", "NAN", "NULL", "NONE", "-", "#N/A"})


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
    """The sheet's name, if the workbook has several."""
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
        for key in keys:
            if key in self.keys:
                first, *twins = (self.codes[:, i] for i, k in enumerate(self.keys) if k == key)
                if any((twin != first).any() for twin in twins):
                    title = self.header[self.keys.index(key)]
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
        codes, texts = _factorize(np.column_stack(list(columns.values())))
        table = replace(self, header=list(columns), codes=codes, texts=texts, layout=layout)
        return table.where(codes.max(axis=1, initial=0) > 0)

    def where(self, kept: np.ndarray) -> "Table":
        return replace(self, codes=self.codes[kept], lines=self.lines[kept])

    def under(self, header: list[str]) -> "Table":
        """With this header, and the old one as the first row: for a file that has no header."""
        codes, texts = _factorize(np.vstack([np.array(self.header, dtype=object), self.cells]))
        lines = np.r_[len(self.titles) + 1, self.lines].astype(int)
        return replace(self, header=header, codes=codes, texts=texts, lines=lines)

    def error(self, row: int, problem: str) -> InputError:
        sheet = f", sheet {self.sheet!r}" if self.sheet else ""
        return InputError(f"{self.name}{sheet}, line {self.lines[row]}: {problem}")

    def record(self, kind: str, layout: str = "", **counts: int) -> None:
        """Add this table to the inputs that the result lists."""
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


def date_hint(text: str) -> str:
    """A hint for a message if the text looks like a date: a spreadsheet turns 9.3 into 09-Mar."""
    dated = re.search(
        r"\d[-/. ]+[^\W\d]{3}|[^\W\d]{3}[-/ ]\d|\d+([-/.])\d+\1\d+|^4\d{4}$|^\d+/\d+$", text
    )
    return " (a date from a spreadsheet?)" if dated else ""


def _factorize(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    codes, texts = pd.factorize(np.concatenate([[""], cells.ravel()], dtype=object))
    return codes[1:].astype(np.int32).reshape(cells.shape), texts
