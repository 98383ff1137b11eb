"""Allele frequency tables: wide or long, in proportions, percentages or counts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeAlias

import pandas as pd

from stratum.errors import InputError
from stratum.genetics.frequencies import DEFAULT_MIN_FREQUENCY, Frequencies
from stratum.genetics.names import AMELOGENIN, OFF_LADDER, allele_name, is_y_marker, marker_name
from stratum.io.built_in import locate
from stratum.io.profiles import MARKER_KEYS
from stratum.io.tables import Source, Table, column_key, has_any, is_blank, number, read_table

FrequencySource: TypeAlias = Source | Frequencies

_ALLELE_KEYS = ("allele", "alleles")
_VALUE_KEYS = ("frequency", "freq", "proportion", "percent", "percentage", "count")
_SUMMARY_ROWS = ("n", "2n", "total", "sum", "samplesize")


def read_frequencies(source: FrequencySource | None, minimum: float | None = None) -> Frequencies:
    """Read the autosomal frequencies of a table, and scale each marker's to sum to 1.

    The table has a column `Allele` and a column a marker, or the columns `Marker, Allele,
    Frequency`. `minimum` is the floor for an allele that a profile shows: 0.001 unless given.
    `nist1036`, alone or with a population as in `nist1036-caucasian`, names a built-in table.
    """
    if source is None:
        raise InputError("give the allele frequencies")
    if isinstance(source, Frequencies):
        return source if minimum is None else replace(source, minimum=minimum)
    table = read_table(
        source if isinstance(source, pd.DataFrame) else locate(source, "frequencies"),
        lambda keys: has_any(keys, _ALLELE_KEYS) and len(keys) > 1,
        "Allele and a column for each marker, or with Marker, Allele and Frequency",
    )
    labels = table.required(*_ALLELE_KEYS)
    values: dict[str, dict[str, float]] = {}
    for row, marker, text in _cells(table):
        if is_blank(text) or column_key(labels[row]) in _SUMMARY_ROWS:
            continue
        if marker == AMELOGENIN or is_y_marker(marker):
            continue
        value, allele = number(text.removesuffix("%")), allele_name(labels[row])
        if not 0 <= value < float("inf"):
            raise table.error(row, f"marker {marker}: {text!r} is not a frequency")
        if not value:
            continue
        if allele is None:
            raise table.error(row, f"{labels[row]!r} is not an allele (a date from a spreadsheet?)")
        own = values.setdefault(marker, {})
        if allele != OFF_LADDER and own.setdefault(allele, value) != value:
            raise table.error(row, f"marker {marker} lists allele {allele} twice")
    if not values:
        raise InputError(f"{table.name} holds no frequencies")
    markers = {marker: _proportions(own, table.name, marker) for marker, own in values.items()}
    return Frequencies(markers, DEFAULT_MIN_FREQUENCY if minimum is None else minimum)


def _cells(table: Table) -> Iterator[tuple[int, str, str]]:
    if (markers := table.column(*MARKER_KEYS)) is not None:
        if (values := table.column(*_VALUE_KEYS)) is None:
            raise InputError(f"{table.name} has Marker and Allele columns but no Frequency")
        for row, (marker, text) in enumerate(zip(markers, values, strict=True)):
            yield row, marker_name(marker), text
        return
    for index, key in enumerate(table.keys):
        numeric = any(number(text.removesuffix("%")) >= 0 for text in table.cells[:, index])
        if key and key not in _ALLELE_KEYS and numeric:
            marker = marker_name(table.header[index])
            yield from ((row, marker, text) for row, text in enumerate(table.cells[:, index]))


def _proportions(values: dict[str, float], name: str, marker: str) -> dict[str, float]:
    total = sum(values.values())
    counted = all(value.is_integer() for value in values.values())
    # Published tables raise rare alleles to a minimum, and so sum to a little more than 1.
    if not (total and counted) and not 0.95 <= total <= 1.25 and not 95 <= total <= 125:
        raise InputError(
            f"{name}: the frequencies of marker {marker} sum to {total:.4g}, "
            "so they are neither proportions, percentages nor counts"
        )
    return {allele: value / total for allele, value in values.items()}
