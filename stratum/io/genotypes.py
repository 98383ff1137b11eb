"""Reference genotypes, from any number of files."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.genetics.database import UNTYPED, Database
from stratum.genetics.genotypes import Genotype, Names, listed, match_names, some
from stratum.genetics.names import (
    OFF_LADDER,
    is_quality_sensor,
    is_sex_linked,
)
from stratum.genetics.raw_sequences import name_sequences, needs_a_name
from stratum.io.cells import Table, date_hint, each, has_any, shortened
from stratum.io.columns import MARKER_KEYS, PERSON_KEYS
from stratum.io.genotype_cells import alleles_in, genotype_in, long_cells, wide_cells
from stratum.io.output import without_guard
from stratum.io.record import note, recording
from stratum.io.sequencing import TYPED, as_alleles, is_report, is_sequencing, is_sequencing_header
from stratum.io.tables import Source, files_of, note_further_sheets, read_sheets

Genotypes: TypeAlias = Source | Sequence[Source] | Mapping[str, Genotype] | Database


def read_genotypes(genotypes: Genotypes) -> dict[str, Genotype]:
    """Read people's genotypes, as ``{person: {marker: alleles}}``.

    The table has a row a person and cells like `14,18` (or two columns a marker), or a row for each
    person and marker with `Allele 1, Allele 2`. One allele is a homozygote. An empty cell, or one
    with an off-ladder allele, leaves the person untyped at that marker. A ForenSeq report gives its
    typed alleles. A list or a folder of files gives everyone in them.
    """
    return read_database(genotypes).people()


def read_database(genotypes: Genotypes) -> Database:
    """As `read_genotypes`, in the compact form that `search` takes."""
    if isinstance(genotypes, Database):
        return genotypes
    if isinstance(genotypes, Mapping):
        # These came from no file, or from one that is on record already.
        with recording():
            return read_database(genotype_table(genotypes))
    parts = [_database(table) for source in files_of(genotypes) for table in _tables(source)]
    if len(parts) == 1:
        return parts[0]
    people: dict[str, dict[str, tuple[str, ...]]] = {}
    for name, genotype in (person for part in parts for person in part.people().items()):
        for marker, alleles in genotype.items():
            if people.setdefault(name, {}).setdefault(marker, alleles) != alleles:
                raise InputError(f"two files give {name!r} different genotypes at marker {marker}")
    if not people:
        raise InputError("no genotypes were given")
    return read_database(people)


def is_genotypes_header(keys: list[str]) -> bool:
    return (has_any(keys, PERSON_KEYS) and len(keys) > 1) or is_sequencing_header(keys)


def _tables(source: Source) -> list[Table]:
    expected = "a person's name (Sample ID, Sample Name or Donor) and markers"
    sheets = read_sheets(source, is_genotypes_header, expected)
    if is_report(first := next(sheets)):
        # A report's title, which names its sample, has passed for the header.
        sheets = read_sheets(source, is_sequencing_header, expected)
        first = next(sheets)
    tables = as_alleles(first, sheets) if is_sequencing(first) else [first]
    note_further_sheets(first, sheets)
    if TYPED in first.keys:
        tables = [t.where(each(str.casefold, t.required(TYPED)) == "yes") for t in tables]
    if not has_any(tables[0].keys, PERSON_KEYS):
        raise InputError(f"{first.name}: found no header with {expected}")
    return [table for table in tables if len(table)] or tables[:1]


def _database(table: Table) -> Database:
    owners, names = pd.factorize(each(without_guard, table.required(*PERSON_KEYS)))
    entries = list(long_cells(table) if has_any(table.keys, MARKER_KEYS) else wide_cells(table))
    # Where slashes divide a genotype's alleles, a comma can only be a decimal one.
    slashed = any(re.search(r"\d\s*[/;|]\s*\d", cell) for *_, cells in entries for cell in cells)
    for row in np.flatnonzero((names == "")[owners])[:1]:
        raise table.error(row, "this genotype has no name")
    found: dict[str, dict[tuple[str, ...], int]] = {}
    codes: dict[str, np.ndarray] = {}
    for rows, marker, cells in entries:
        typed = genotype_in(marker, cells, slashed)
        if typed is None and (is_sex_linked(marker) or is_quality_sensor(marker)):
            note("a cell that is no genotype is left out, as this marker is never scored", [marker])
            continue
        if typed is None:
            text = shortened(" ".join(cells).strip())
            place = f"{names[owners[rows[0]]]!r}, marker {marker}"
            raise table.error(rows[0], f"{place}: {text!r} is not a genotype{date_hint(text)}")
        if not typed:
            if OFF_LADDER in alleles_in(marker, cells, slashed):
                note("a genotype with an off-ladder allele is taken as untyped", [marker])
            continue
        if not marker:
            raise table.error(rows[0], "the marker has no name")
        if marker not in found:
            found[marker], codes[marker] = {(): UNTYPED}, np.zeros(len(names), dtype=np.int32)
        code = found[marker].setdefault(typed, len(found[marker]))
        before = codes[marker][owners[rows]]
        for row in rows[(before != UNTYPED) & (before != code)][:1]:
            person = names[owners[row]]
            raise table.error(row, f"{person!r} has two different genotypes at marker {marker}")
        codes[marker][owners[rows]] = code
    if not found:
        raise InputError(f"{table.name} holds no genotypes")
    typed_at = sum(np.count_nonzero(column) for column in codes.values())
    layout = "long" if has_any(table.keys, MARKER_KEYS) else "wide"
    table.record("genotypes", layout, samples=len(names), markers=len(found), values=int(typed_at))
    database = Database(names, {m: list(pairs) for m, pairs in found.items()}, codes)
    return _with_sequences_named(database, table.name)


def _with_sequences_named(database: Database, file: str) -> Database:
    alleles = database.alleles()
    raw = {(m, a): 1.0 for m in alleles for a in sorted(alleles[m]) if needs_a_name(a)}
    if not raw:
        return database
    names, notes = name_sequences(raw, file)
    for marker, text in notes:
        note(text, [marker])
    return database.renamed(lambda marker, allele: names.get((marker, allele), allele))


def genotype_table(genotypes: Mapping[str, Genotype]) -> pd.DataFrame:
    """A row a person, with cells like `14,18`."""
    return pd.DataFrame(
        {"Sample ID": person, **{m: _cell(pair) for m, pair in genotype.items()}}
        for person, genotype in genotypes.items()
    )


def _cell(alleles: object) -> str:
    several = isinstance(alleles, Iterable) and not isinstance(alleles, str)
    return ",".join(map(str, alleles)) if several else str(alleles)  # type: ignore[call-overload]


def respelt(people: Mapping[str, Genotype]) -> dict[str, Genotype]:
    """The genotypes, with markers and alleles under stratum's names."""
    return read_genotypes(people) if people else {}


def pick_people(references: Genotypes | None, names: Names) -> dict[str, Genotype]:
    """The genotypes of the people with these names."""
    names = listed(names)
    if not names:
        if references is not None:
            raise InputError("references were given, but nobody in them was named as known")
        return {}
    if references is None:
        raise InputError(f"give the references that hold the genotype of {names[0]!r}")
    database = read_database(references)
    matches = match_names(names, database.names)
    for name in names:
        if name not in matches:
            raise InputError(f"{name!r} is not among the references ({some(database.names)})")
    if len(set(matches.values())) < len(names):
        raise InputError(f"one person is named twice among {', '.join(names)}")
    people = {n: database.person(int(np.argmax(database.names == n))) for n in matches.values()}
    for name, genotype in people.items():
        if not genotype:
            raise InputError(f"{name!r} is not typed at any marker")
    return people
