"""Genotypes for population-genetics programs: Genepop, GenAlEx and STRUCTURE."""

import csv
import io
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.io.output import as_text, without_guard

Genotypes: TypeAlias = pd.DataFrame
"""A row for each `population` and `sample`, and a column for each `marker` and `copy`, from 1. It
holds lengths in bp, in rising order, and 0 where one is missing."""


def _markers(table: Genotypes) -> list[str]:
    return list(table.columns.unique("marker"))


def _by_copy(table: Genotypes) -> np.ndarray:
    return table.to_numpy().reshape(len(table), len(_markers(table)), -1)


def _safe_names(names: Iterable[str]) -> list[str]:
    """The names with underscores for spaces and commas, which end a name in these formats."""
    words = {name: re.sub(r"[\s,]+", "_", name) for name in names}
    if len(set(words.values())) < len(words):
        twin = next(
            n for n, word in words.items() if n != word and [*words.values()].count(word) > 1
        )
        raise InputError(f"without its spaces and commas, {twin!r} is the same as another name")
    return [str(as_text(words[name])) for name in names]


def _genepop_text(table: Genotypes) -> str:
    lengths = _by_copy(table)
    if lengths.shape[2] > 2 or lengths.max() > 999:
        raise InputError("Genepop holds up to two alleles a marker, of up to 999 bp")
    lines, before = ["Allele lengths from stratum", *_safe_names(_markers(table))], None
    names = _safe_names(table.index.get_level_values(1))
    for (population, _), name, pairs in zip(table.index, names, lengths.tolist(), strict=True):
        if population != before:
            lines.append("Pop")
        lines.append(f"{name} , " + " ".join("".join(f"{n:03}" for n in pair) for pair in pairs))
        before = population
    return "\n".join(lines) + "\n"


def _genalex_text(table: Genotypes) -> str:
    counts, ploidy = table.groupby("population", sort=False).size(), _by_copy(table).shape[2]
    headings = [cell for marker in _markers(table) for cell in [marker, *[""] * (ploidy - 1)]]
    rows: list[list[Any]] = [
        [len(_markers(table)), len(table), len(counts), *counts],
        ["Allele lengths from stratum", "", "", *counts.index],
        ["Sample", "Pop", *headings],
    ]
    for (population, sample), lengths in zip(table.index, table.to_numpy().tolist(), strict=True):
        rows.append([sample, population, *lengths])
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(as_text, row) for row in rows)
    return text.getvalue()


def _structure_text(table: Genotypes) -> str:
    """A row of marker names, then one for each copy of each sample, with a population's number."""
    numbers, lengths = table.index.get_level_values(0).factorize()[0] + 1, _by_copy(table)
    lines = ["\t".join(_safe_names(_markers(table)))]
    names = _safe_names(table.index.get_level_values(1))
    for name, number, pairs in zip(names, numbers, np.where(lengths, lengths, -9), strict=True):
        lines += ["\t".join(map(str, [name, number, *copy])) for copy in pairs.T.tolist()]
    return "\n".join(lines) + "\n"


_Parsed = tuple[list[str], list[tuple[object, str, list[list[int]]]]]
"""The markers, and each row's population, sample and lengths by marker."""


def _genepop_lengths(field: str) -> list[int]:
    width = {3: 3, 6: 3, 2: 2, 4: 2}[len(field)]
    return [int(field[at : at + width]) for at in range(0, len(field), width)]


def _genepop_rows(lines: list[str]) -> _Parsed:
    markers: list[str] = []
    rows, population = [], 0
    for line in lines[1:]:
        if line.strip().casefold() == "pop":
            population += 1
        elif not population:
            markers += [name.strip() for name in line.split(",") if name.strip()]
        else:
            name, fields = line.split(",")
            lengths = [_genepop_lengths(field) for field in fields.split()]
            rows.append((population, name.strip(), lengths))
    return markers, rows  # type: ignore[return-value]


def _genalex_rows(lines: list[str]) -> _Parsed:
    _, _, header, *rows = csv.reader(lines)
    markers = list(filter(None, header[2:]))
    return markers, [
        (row[1], row[0], np.array(row[2:], int).reshape(len(markers), -1).tolist()) for row in rows
    ]


def _structure_rows(lines: list[str]) -> _Parsed:
    copies: dict[tuple[str, str], list[list[int]]] = {}
    for name, population, *lengths in map(str.split, lines[1:]):
        copies.setdefault((population, name), []).append([max(0, int(n)) for n in lengths])
    return lines[0].split(), [(*key, np.transpose(rows).tolist()) for key, rows in copies.items()]


FORMATS: dict[str, tuple[Callable[[Genotypes], str], Callable[[list[str]], _Parsed]]] = {
    "genepop": (_genepop_text, _genepop_rows),
    "genalex": (_genalex_text, _genalex_rows),
    "structure": (_structure_text, _structure_rows),
}


def genotypes_frame(keys: list, markers: list[str], lengths: np.ndarray) -> Genotypes:
    """From each row's population and sample, and lengths as [rows, markers, copies]."""
    columns = pd.MultiIndex.from_product(
        [markers, range(1, lengths.shape[2] + 1)], names=["marker", "copy"]
    )
    index = pd.MultiIndex.from_tuples(keys, names=["population", "sample"])
    return pd.DataFrame(lengths.reshape(len(keys), -1), index, columns)


def read_population_file(path: str | Path, format: str) -> Genotypes:
    """Read what `Binning.export` wrote. Genepop and STRUCTURE keep only a population's number."""
    if format.casefold() not in FORMATS:
        raise InputError(f"the format is one of {', '.join(FORMATS)}, not {format!r}")
    try:
        lines = Path(path).read_text(encoding="utf-8-sig").splitlines()
        markers, rows = FORMATS[format.casefold()][1]([line for line in lines if line.strip()])
        keys = [
            (without_guard(str(population)), without_guard(name)) for population, name, _ in rows
        ]
        lengths = np.array([row[-1] for row in rows])
        return genotypes_frame(keys, list(map(without_guard, markers)), lengths)
    except (OSError, ValueError, LookupError) as error:
        raise InputError(f"cannot read {path} as {format}: {error}") from None
