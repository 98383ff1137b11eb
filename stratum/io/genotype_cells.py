"""The cells of a long or wide table of genotypes, and the alleles in them."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from stratum.genetics.loci import LOCI
from stratum.genetics.names import (
    AMELOGENIN,
    OFF_LADDER,
    allele_name,
    allele_order,
    is_forensic_marker,
    is_length,
    is_sex_linked,
    is_snp,
    marker_name,
)
from stratum.io.cells import Table, column_key, each, is_blank
from stratum.io.columns import MARKER_KEYS, PERSON_KEYS
from stratum.io.record import note

Entry = tuple[np.ndarray, str, list[str]]
"""The rows that have these cells at this marker."""
_ALLELE_COLUMN = re.compile(r"allele\d*")
_DECIMAL_COMMA = re.compile(r"(?<![\d._\]])([4-9]|[1-9]\d),([1-3])(?![\d._:])")
"""No one has an allele 1, 2 or 3 at the forensic markers, so `9,3` is 9.3."""
_SECOND_HALF = re.compile(r"(?:A|ALLELE)?[12]|[AB]|'")
_ONE_OF_TWO = re.compile(r"(.+?)(?:(?:[\s._(-]+|[\s._-]*allele[\s._-]*)[12]\)?|[\s._-]*[ab])", re.I)
"""`TH01_1`, `TH01 Allele 2`, `TH01(1)` or `TH01b`."""


def genotype_in(marker: str, cells: list[str], slashed: bool) -> tuple[str, ...] | None:
    """No alleles if the person is untyped, and None if the cells are no genotype."""
    alleles = alleles_in(marker, cells, slashed)
    # A zero is a common code for a missing allele.
    if not alleles or OFF_LADDER in alleles or "0" in alleles:
        return ()
    typed = tuple(sorted(filter(None, alleles), key=allele_order))
    typed = typed * 2 if len(typed) == 1 and not is_sex_linked(marker) else typed
    sexed = typed in (("X", "X"), ("X", "Y")) if marker == AMELOGENIN else not {"X", "Y"} & {*typed}
    return None if None in alleles or not (sexed or is_sex_linked(marker)) else typed


def alleles_in(marker: str, cells: list[str], decimal_commas: bool = False) -> list[str | None]:
    texts = [cell for cell in cells if not is_blank(cell)]
    if len(cells) == 1 and texts:
        if is_forensic_marker(marker):
            texts[0] = _DECIMAL_COMMA.sub(r"\1.\2", texts[0])
        # Spaces divide the blocks of a bracket name, and not its alleles.
        dividers = "/;|" if decimal_commas else "/;|,"
        if "[" not in texts[0]:
            dividers += r"\s"
        joined = texts[0].upper() in ("XX", "XY") or (
            is_snp(marker) and texts[0].isalpha() and len(texts[0]) < 3
        )
        texts = list(texts[0]) if joined else re.split(f"[{dividers}]+", texts[0])
    return [allele_name(text) for text in texts if text]


def _distinct(cells: np.ndarray) -> list[tuple[np.ndarray, list[str]]]:
    """Each distinct row, and where it stands. A database has few at any marker."""
    codes = np.zeros(len(cells), dtype=int)
    for column in cells.T:
        column_codes, texts = pd.factorize(column)
        codes = pd.factorize(codes * len(texts) + column_codes)[0]
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))[:-1]
    return [(rows, cells[rows[0]].tolist()) for rows in groups]


def long_cells(table: Table) -> Iterator[Entry]:
    columns = [index for index, key in enumerate(table.keys) if _ALLELE_COLUMN.fullmatch(key)]
    markers = each(marker_name, table.required(*MARKER_KEYS))
    if columns and table.keys[columns[-1] + 1 : columns[-1] + 2] == [""]:
        for row in np.flatnonzero(table.codes[:, columns[-1] + 1])[:1]:
            raise table.error(row, "this row has a cell beyond the header's alleles")
    if len(columns) != 1:
        stacked = np.column_stack([markers, table.cells[:, columns]])
        for rows, (marker, *cells) in _distinct(stacked):
            yield rows, marker, cells
        return
    for rows, (marker, _) in _distinct(np.column_stack([markers, table.required(*PERSON_KEYS)])):
        yield rows[:1], marker, list(table.cells[rows, columns[0]])


def wide_cells(table: Table) -> Iterator[Entry]:
    columns: dict[str, list[int]] = {}
    marker, keys = "", table.keys
    for index, (title, key) in enumerate(zip(table.header, keys, strict=True)):
        if key in PERSON_KEYS:
            marker = ""
        elif title:
            marker = _marker_of(title, keys)
        # A column without a heading holds the second allele of the marker before it.
        if marker and (table.cells[:, index] != "").any():
            columns.setdefault(marker, []).append(index)
    for marker, places in columns.items():
        distinct = _distinct(table.cells[:, places])
        filled = [alleles for _, cells in distinct if (alleles := alleles_in(marker, cells))]
        # Columns of notes, populations or study names are no markers, even if some spell bases.
        numbered = any(all(a and (is_length(a) or a == OFF_LADDER) for a in row) for row in filled)
        spelt = all(None not in row for row in filled) and any(len(row) > 1 for row in filled)
        if numbered or spelt or is_forensic_marker(marker) or is_snp(marker):
            yield from ((rows, marker, cells) for rows, cells in distinct)
        else:
            note(f"{table.name}: the column {table.header[places[0]]!r} holds no genotypes")


def _marker_of(title: str, keys: list[str]) -> str:
    """The marker of a column, which may be one of a pair that hold an allele each."""
    stem, match = column_key(title)[:-1], _ONE_OF_TWO.fullmatch(title)
    # pandas heads the second of two like-named columns with `.1`.
    pairs = [{stem + "1", stem + "2"}, {stem + "a", stem + "b"}, {stem, stem + "1"}]
    if match and any(pair <= set(keys) for pair in pairs) and stem + "3" not in keys:
        return marker_name(match[1])
    name = marker_name(title)
    known = (stem for stem in (*LOCI, "SE33", AMELOGENIN) if name.startswith(stem))
    return next((stem for stem in known if _SECOND_HALF.fullmatch(name.removeprefix(stem))), name)
