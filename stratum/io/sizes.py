"""Fragment sizes: GeneMapper tables, long ones, or wide ones with some columns for each marker."""

import re
from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.io.cells import Table, column_key, each, has_any, is_blank, number
from stratum.io.columns import DONOR_KEYS, MARKER_KEYS, SAMPLE_KEYS
from stratum.io.output import without_guard
from stratum.io.peaks import MAX_HEIGHT, sample_names
from stratum.io.profile_checks import refuse_overflow
from stratum.io.profiles import Profiles
from stratum.io.tables import Source, files_of, read_table

SMALLEST, LARGEST = 20, 2000
GIVEN_ALLELE = "given_allele"
RUN_KEYS = ("run", "runname", "runid", "plate", "plateid", "platename", "gel", "rundate")
POPULATION_KEYS = ("population", "pop", "popid")
_NAME_KEYS = (*SAMPLE_KEYS, *DONOR_KEYS, "id", "ind", "indid", "name")
_PER_PEAK = re.compile(
    r"(size|fragment|fragmentsize|allele|height|area|peakarea|datapoint)(?:bp)?(\d*)"
)
_SIZE_KINDS = ("size", "fragment", "fragmentsize", "allele")
_ONE_OF_SEVERAL = re.compile(
    r"(.+?)(?:(?:[\s._(-]+|[\s._-]*(?:allele|size)[\s._-]*)(\d)\)?|[\s._-]*([a-h]))", re.I
)
_WRITTEN = ("sample", "marker", "size", "allele", "flag", "probability", "length")


class SizeTable(NamedTuple):
    rows: pd.DataFrame
    """`sample, marker, size` and every other column, with a row a size. A missing size is NaN."""
    injections: np.ndarray
    """The same number for sizes that were measured together."""
    runs: np.ndarray
    run_column: str | None


def read_sizes(sources: Profiles, sample_column: str | None, run: str | bool) -> SizeTable:
    """`run` names the column of runs. If it is True, they are in a usual one, or are the files."""
    sources = files_of(sources)
    if not sources:
        raise InputError("no sizes were given")
    frames, keys, titles = [], [], []
    for number_of_file, source in enumerate(sources):
        rows, lines, name = _read_one(source, sample_column)
        title = find_column(rows, RUN_KEYS, run, name)
        of_file = f"{name} {number_of_file + 1}" if isinstance(source, pd.DataFrame) else name
        runs = rows[title] if title else of_file if run and len(sources) > 1 else ""
        # A row with one size says nothing of its injection, but its sample and run do.
        origin = {"file": number_of_file, "line": lines, "sample": rows["sample"], "run": runs}
        keys.append(pd.DataFrame(origin))
        frames.append(rows)
        titles.append(title or ("file" if run and len(sources) > 1 else None))
    rows, key = pd.concat(frames, ignore_index=True), pd.concat(keys, ignore_index=True)
    # Locus 7 is locus 7 in every file, whatever the case.
    codes, spellings = pd.factorize(rows["marker"])
    first: dict[str, str] = {}
    names = [first.setdefault("".join(text.split()).casefold(), text) for text in spellings]
    rows["marker"] = np.array(names, dtype=object)[codes]
    injections = key.groupby(list(key), sort=False).ngroup().to_numpy()
    return SizeTable(
        rows, injections, key["run"].to_numpy(object), next(filter(None, titles), None)
    )


def find_column(
    rows: pd.DataFrame, usual: Sequence[str], wanted: str | bool, name: str
) -> str | None:
    """The column of this name, or for True the first of the `usual` ones, if there is one."""
    titles = {column_key(title): title for title in rows.columns}
    if isinstance(wanted, bool):
        return next((titles[key] for key in usual if key in titles and wanted), None)
    if column_key(wanted) not in titles:
        raise InputError(f"{name} has no column {wanted!r}, but has {', '.join(rows.columns[3:])}")
    return titles[column_key(wanted)]


def _read_one(source: Source, sample_column: str | None) -> tuple[pd.DataFrame, np.ndarray, str]:
    name_keys = (column_key(sample_column),) if sample_column else _NAME_KEYS
    table = read_table(
        source,
        lambda keys: (
            _is_headerless(keys) or (has_any(keys, name_keys) and sum(map(bool, keys)) > 1)
        ),
        f"{sample_column or 'a sample name'}, and Marker and Size or some columns for each marker",
    )
    if not has_any(table.keys, name_keys):
        table = _with_a_header(table)
    if not len(table.cells):
        raise InputError(f"{table.name} has a header and no rows")
    name_key = next(key for key in (*name_keys, "sample") if key in table.keys)
    samples = (
        sample_names(table)
        if name_key in SAMPLE_KEYS and not sample_column
        else table.required(name_key)
    )
    samples = each(without_guard, samples)
    long = has_any(table.keys, MARKER_KEYS)
    rows, markers, texts, others = _long_cells(table) if long else _wide_cells(table, name_key)

    sizes = each(_size, texts).astype(float)
    for at in np.flatnonzero(~(np.isnan(sizes) | ((sizes >= SMALLEST) & (sizes < LARGEST))))[:1]:
        place = f"sample {samples[rows[at]]!r}, marker {markers[at]}"
        raise table.error(rows[at], f"{place}: {texts[at]!r} is not a fragment size in bp")
    if np.isnan(sizes).all():
        raise InputError(f"{table.name} holds no sizes")
    columns = {"sample": samples[rows], "marker": markers, "size": sizes}
    for title, cells in others.items():
        if column_key(title) != name_key:
            heading = f"given_{title}" if column_key(title) in _WRITTEN else title
            columns[heading] = each(without_guard, cells)
    if "height" in columns:
        heights = each(number, columns["height"]).astype(float)
        for at in np.flatnonzero(~np.isnan(sizes) & ~((heights >= 0) & (heights < MAX_HEIGHT)))[:1]:
            if not all(map(is_blank, set(columns["height"]))):
                place = f"sample {samples[rows[at]]!r}, marker {markers[at]}"
                raise table.error(rows[at], f"{place}: {columns['height'][at]!r} is not a height")
        columns["height"] = heights
    counts = {"samples": len(set(samples)), "markers": len(set(markers))}
    table.record(
        "sizes", "long" if long else "wide", values=int(np.isfinite(sizes).sum()), **counts
    )
    together = np.bincount(rows).max() > 1
    return pd.DataFrame(columns), np.where(together | (samples[rows] == ""), rows, -1), table.name


def _size(text: str) -> float:
    """The size in a cell: NaN if it is missing, and infinite if it is no number."""
    value = number(text)
    if is_blank(text) or text == "?" or value in (0, -1, -9):
        return np.nan
    return np.inf if np.isnan(value) else value


def _is_headerless(keys: list[str]) -> bool:
    """Whether this is a row of AlleloBin's, which has no header: marker, sample and two sizes."""
    return (
        len(keys) == 4 and all(keys) and all(map(str.isdigit, keys[2:])) and not keys[0].isdigit()
    )


def _with_a_header(table: Table) -> Table:
    table = table.under(["marker", "sample", "size 1", "size 2"])
    if table.codes.shape[1] != 4 or len(set(table.codes[:, 0])) > len(set(table.codes[:, 1])):
        raise InputError(f"{table.name} needs a header that names the sample, marker and sizes")
    return table


_Cells = tuple[np.ndarray, np.ndarray, np.ndarray, dict[str, np.ndarray]]
"""For each size: its row, its marker, its text, and the other columns."""


def _long_cells(table: Table) -> _Cells:
    kinds: dict[str, dict[str, int]] = {}
    plain: dict[str, int] = {}
    for index, (title, key) in enumerate(zip(table.header, table.keys, strict=True)):
        if match := _PER_PEAK.fullmatch(key):
            if kinds.setdefault(match[1], {}).setdefault(match[2], index) != index:
                raise InputError(f"{table.name}: two columns are headed {title!r}")
        elif key not in MARKER_KEYS and (key or (table.cells[:, index] != "").any()):
            plain[_unique_title(title or "column", plain)] = index
    sized = next((kind for kind in _SIZE_KINDS if kind in kinds), None)
    if sized is None:
        raise InputError(f"{table.name} has a column Marker, but none headed Size")
    markers = each(without_guard, table.required(*MARKER_KEYS))
    for row in np.flatnonzero(markers == "")[:1]:
        raise table.error(row, "the marker has no name")
    refuse_overflow(table, table.cells[:, 0], markers)

    labels = sorted(kinds[sized], key=lambda label: int(label or 0))
    padded = np.column_stack([table.cells, np.full(len(markers), "", dtype=object)])
    cells = {
        kind: padded[:, [columns.get(n, columns.get("", -1)) for n in labels]]
        for kind, columns in kinds.items()
    }
    rows, places = _filled_cells(cells[sized])
    others = {kind: values[rows, places] for kind, values in cells.items() if kind != sized}
    others |= {title: table.cells[rows, index] for title, index in plain.items()}
    return rows, markers[rows], cells[sized][rows, places], others


def _filled_cells(texts: np.ndarray) -> tuple[np.ndarray, ...]:
    """The cells that hold a size. A row without any keeps its first, so that it is not lost."""
    filled = ~np.isnan(each(_size, texts).astype(float))
    filled[:, 0] |= ~filled.any(axis=1)
    return np.nonzero(filled)


def _unique_title(title: str, taken: dict[str, int]) -> str:
    return title if title not in taken else _unique_title(f"{title}_", taken)


def _wide_cells(table: Table, name_key: str) -> _Cells:
    parts = []
    plain: dict[str, int] = {}
    for title, columns in _column_groups(table):
        sizes = each(_size, table.cells[:, columns]).astype(float)
        given = sizes[~np.isnan(sizes)]
        plausible = given[(given >= SMALLEST) & (given < LARGEST)]
        # One column of numbers may be a year or a weight. Sizes have decimals, or come in pairs.
        if column_key(title) in (name_key, *RUN_KEYS, *POPULATION_KEYS):
            marker = False
        elif len(columns) > 1:
            marker = 2 * len(plausible) >= len(given)
        else:
            marker = table.header[columns[0]] != "" and (plausible % 1).any() and _is_haploid(table)
        if marker:
            rows, places = _filled_cells(table.cells[:, columns])
            names = np.full(len(rows), without_guard(title), dtype=object)
            parts.append((rows, names, table.cells[:, columns][rows, places]))
        else:
            for index in columns:
                if table.header[index] or (table.cells[:, index] != "").any():
                    plain[_unique_title(table.header[index] or "column", plain)] = index
    if not parts:
        raise InputError(
            f"{table.name} has neither Marker and Size, nor columns of sizes by marker"
        )
    rows, markers, texts = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(rows, kind="stable")
    others = {title: table.cells[rows[order], index] for title, index in plain.items()}
    return rows[order], markers[order], texts[order], others


def _is_haploid(table: Table) -> bool:
    """Whether the table is haploid: no marker has several columns."""
    return all(len(columns) == 1 for _, columns in _column_groups(table))


def _column_groups(table: Table) -> list[tuple[str, list[int]]]:
    """Neighbouring columns of one marker: `A, A`, `A, ` or `A_1, A_2`, `Aa, Ab`, `A, A.1`."""
    groups: list[tuple[str, list[int]]] = []
    for index, title in enumerate(table.header):
        before = groups[-1][0] if groups else None
        if (
            before is not None
            and column_key(before) not in _NAME_KEYS
            and (
                title in ("", before, f"{before}.{len(groups[-1][1])}")
                or title.startswith("Unnamed:")
            )
        ):
            groups[-1][1].append(index)
        else:
            groups.append((title, [index]))

    def stem(group: tuple[str, list[int]]) -> object:
        match = _ONE_OF_SEVERAL.fullmatch(group[0]) if len(group[1]) == 1 else None
        return match[1] if match else group

    merged = []
    for key, members in groupby(groups, stem):
        neighbours = list(members)
        ends = "".join(title.rstrip(")")[-1:].casefold() for title, _ in neighbours)
        in_order = "12345678".startswith(ends) or "abcdefgh".startswith(ends)
        if isinstance(key, str) and len(neighbours) > 1 and in_order:
            neighbours = [(key, [columns[0] for _, columns in neighbours])]
        merged += neighbours
    return merged
