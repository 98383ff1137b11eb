"""Allele frequencies: wide or long tables of proportions, percentages or counts, or genotypes."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TypeAlias

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.genetics.database import Database
from stratum.genetics.frequencies import DEFAULT_MIN_FREQUENCY, Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.names import (
    AMELOGENIN,
    OFF_LADDER,
    allele_name,
    allele_order,
    is_forensic_marker,
    is_sex_linked,
    marker_name,
)
from stratum.genetics.raw_sequences import name_sequences, needs_a_name
from stratum.io.built_in import locate
from stratum.io.cells import Table, column_key, date_hint, has_any, is_blank, number
from stratum.io.columns import MARKER_KEYS, PERSON_KEYS
from stratum.io.genotypes import is_genotypes_header, read_database
from stratum.io.peaks import is_peaks_header
from stratum.io.record import note
from stratum.io.sequencing import allele_of
from stratum.io.tables import NoHeaderError, Source, read_table

FrequencySource: TypeAlias = Source | Frequencies | Mapping[str, Genotype] | Database

FEWEST_PEOPLE = 50
_ALLELE_KEYS = ("sequence", "allele", "alleles")
_VALUE_KEYS = ("frequency", "freq", "proportion", "percent", "percentage", "count")
_SUMMARY_ROWS = ("n", "2n", "total", "sum", "samplesize")


def read_frequencies(source: FrequencySource | None, minimum: float | None = None) -> Frequencies:
    """Read the autosomal frequencies of a table, and scale each marker's to sum to 1.

    The table has a column `Allele` and a column a marker, or the columns `Marker, Allele,
    Frequency`; or it holds the genotypes of 50 people or more, which are counted.
    `minimum` is the floor for an allele that a profile shows: 0.001 unless given.
    `nist1036`, alone or with a population as in `nist1036-caucasian`, names a built-in table.
    """
    if source is None:
        raise InputError("give the allele frequencies")
    if isinstance(source, Frequencies):
        return source if minimum is None else replace(source, minimum=minimum)
    minimum = DEFAULT_MIN_FREQUENCY if minimum is None else minimum
    if isinstance(source, Mapping | Database):
        return Frequencies(_count_alleles(read_database(source), "the genotypes"), minimum)
    source = source if isinstance(source, pd.DataFrame) else locate(source, "frequencies")
    expected = "Allele and a column for each marker, or with Marker, Allele and Frequency"
    try:
        table = read_table(source, _is_header, expected)
    except NoHeaderError:
        table = read_table(source, is_genotypes_header, f"{expected}, nor one of genotypes")
        if is_peaks_header(table.keys):
            raise InputError(f"{table.name} holds profiles, and not frequencies") from None
        return Frequencies(_count_alleles(read_database(source), table.name), minimum)
    labels, rows = table.required(*_ALLELE_KEYS), dict[tuple[str, str], int]()
    if "sequence" in table.keys and (lengths := table.column("allele", "ce")) is not None:
        labels = np.array([allele_of(*pair) for pair in zip(lengths, labels, strict=True)], object)
    values: dict[str, dict[str, float]] = {}
    for row, marker, text in _cells(table):
        if is_blank(text) or column_key(labels[row]) in _SUMMARY_ROWS:
            continue
        if marker == AMELOGENIN or is_sex_linked(marker):
            continue
        value, allele = number(text.removesuffix("%")), allele_name(labels[row])
        if not 0 <= value < float("inf"):
            raise table.error(row, f"marker {marker}: {text!r} is not a frequency")
        if not value:
            continue
        if allele is None:
            raise table.error(row, f"{labels[row]!r} is not an allele{date_hint(labels[row])}")
        if allele == OFF_LADDER:
            note("the frequency of an off-ladder allele is left out", [marker])
            continue
        if (table.codes[rows.setdefault((marker, allele), row)] != table.codes[row]).any():
            raise table.error(row, f"marker {marker} lists allele {allele} twice")
        values.setdefault(marker, {})[allele] = value
    if not values:
        raise InputError(f"{table.name} holds no frequencies")
    markers = {marker: _proportions(values[marker], table.name, marker) for marker in values}
    layout = "long" if has_any(table.keys, MARKER_KEYS) else "wide"
    table.record("frequencies", layout, markers=len(markers), values=sum(map(len, values.values())))
    return Frequencies(_with_sequences_named(markers, table.name), minimum)


def _is_header(keys: list[str]) -> bool:
    of_people = (
        has_any(keys, PERSON_KEYS) and has_any(keys, MARKER_KEYS) and not has_any(keys, _VALUE_KEYS)
    )
    return has_any(keys, _ALLELE_KEYS) and len(keys) > 1 and not of_people


def _count_alleles(people: Database, name: str) -> dict[str, dict[str, float]]:
    """Count frequencies in genotypes. Too few people, as in a case's references, are refused."""
    markers, few = {}, []
    for marker, genotypes in people.genotypes.items():
        counts: Counter[str] = Counter()
        for pair, count in zip(genotypes, np.bincount(people.codes[marker]).tolist(), strict=False):
            for allele in pair if len(pair) == 2 and count else ():
                counts[allele] += count
        if marker == AMELOGENIN or is_sex_linked(marker):
            continue
        if counts.total() < 2 * FEWEST_PEOPLE:
            few.append(marker)
            continue
        markers[marker] = {a: counts[a] / counts.total() for a in sorted(counts, key=allele_order)}
    if not markers:
        raise InputError(
            f"{name} holds the genotypes of {len(people)} people, and counting frequencies needs "
            f"{FEWEST_PEOPLE} or more"
        )
    note(f"the frequencies are counted from the genotypes of {len(people):,} people")
    note(f"no frequencies, as fewer than {FEWEST_PEOPLE} people are typed", few)
    return markers


def _with_sequences_named(
    markers: dict[str, dict[str, float]], file: str
) -> dict[str, dict[str, float]]:
    raw = {(m, a): share for m in markers for a, share in markers[m].items() if needs_a_name(a)}
    names, notes = name_sequences(raw, file)
    for marker, text in notes:
        note(text, [marker])
    for (marker, allele), name in names.items():
        share = markers[marker].pop(allele)
        if name != OFF_LADDER:
            markers[marker][name] = markers[marker].get(name, 0.0) + share
    return markers


def _cells(table: Table) -> Iterator[tuple[int, str, str]]:
    if (markers := table.column(*MARKER_KEYS)) is not None:
        if (values := table.column(*_VALUE_KEYS)) is None:
            raise InputError(f"{table.name} has Marker and Allele columns but no Frequency")
        for row, (marker, text) in enumerate(zip(markers, values, strict=True)):
            yield row, marker_name(marker), text
        return
    for index, key in enumerate(table.keys):
        numeric = any(number(text.removesuffix("%")) >= 0 for text in table.cells[:, index])
        marker = marker_name(table.header[index])
        if key and key not in _ALLELE_KEYS and (numeric or is_forensic_marker(marker)):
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
    if not counted and abs(np.log(total / (100 if total > 2 else 1))) > 0.01:
        note("the frequencies are off their sum by over 1%, and are scaled", [marker])
    return {allele: value / total for allele, value in values.items()}
