"""Reference genotypes, and the table that says whose each calibration profile is."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TypeAlias

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.genetics.database import UNTYPED, Database
from stratum.genetics.genotypes import Genotype, Names, listed, match_names, some
from stratum.genetics.loci import LOCI
from stratum.genetics.names import (
    AMELOGENIN,
    OFF_LADDER,
    allele_name,
    allele_order,
    is_forensic_marker,
    is_length,
    is_quality_sensor,
    is_sex_linked,
    is_snp,
    marker_name,
)
from stratum.genetics.raw_sequences import name_sequences, needs_a_name
from stratum.io.columns import DONOR_KEYS, MARKER_KEYS, PERSON_KEYS, SAMPLE_KEYS
from stratum.io.output import without_guard
from stratum.io.record import note, recording
from stratum.io.sequencing import TYPED, as_alleles, is_report, is_sequencing, is_sequencing_header
from stratum.io.tables import (
    Source,
    Table,
    column_key,
    date_hint,
    each,
    files_of,
    has_any,
    is_blank,
    note_further_sheets,
    read_sheets,
    read_table,
    shortened,
)

Genotypes: TypeAlias = Source | Sequence[Source] | Mapping[str, Genotype] | Database
_Entry = tuple[np.ndarray, str, list[str]]
"""The rows that have these cells at this marker."""

_ALLELE_COLUMN = re.compile(r"allele\d*")
_DECIMAL_COMMA = re.compile(r"(?<![\d._\]])([4-9]|[1-9]\d),([1-3])(?![\d._:])")
"""No one has an allele 1, 2 or 3 at the forensic markers, so `9,3` is 9.3."""
_SECOND_HALF = re.compile(r"(?:A|ALLELE)?[12]|[AB]|'")
_ONE_OF_TWO = re.compile(r"(.+?)(?:(?:[\s._(-]+|[\s._-]*allele[\s._-]*)[12]\)?|[\s._-]*[ab])", re.I)
"""`TH01_1`, `TH01 Allele 2`, `TH01(1)` or `TH01b`."""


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
    for name, genotype in (own for part in parts for own in part.people().items()):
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
        tables = [own.where(each(str.casefold, own.required(TYPED)) == "yes") for own in tables]
    if not has_any(tables[0].keys, PERSON_KEYS):
        raise InputError(f"{first.name}: found no header with {expected}")
    return [table for table in tables if len(table)] or tables[:1]


def _database(table: Table) -> Database:
    owners, names = pd.factorize(each(without_guard, table.required(*PERSON_KEYS)))
    entries = list(_long_cells(table) if has_any(table.keys, MARKER_KEYS) else _wide_cells(table))
    # Where slashes divide a genotype's alleles, a comma can only be a decimal one.
    slashed = any(re.search(r"\d\s*[/;|]\s*\d", cell) for *_, cells in entries for cell in cells)
    for row in np.flatnonzero((names == "")[owners])[:1]:
        raise table.error(row, "this genotype has no name")
    found: dict[str, dict[tuple[str, ...], int]] = {}
    codes: dict[str, np.ndarray] = {}
    for rows, marker, cells in entries:
        typed = _genotype(marker, cells, slashed)
        if typed is None and (is_sex_linked(marker) or is_quality_sensor(marker)):
            note("a cell that is no genotype is left out, as this marker is never scored", [marker])
            continue
        if typed is None:
            text = shortened(" ".join(cells).strip())
            place = f"{names[owners[rows[0]]]!r}, marker {marker}"
            raise table.error(rows[0], f"{place}: {text!r} is not a genotype{date_hint(text)}")
        if not typed:
            if OFF_LADDER in _alleles(marker, cells, slashed):
                note("a genotype with an off-ladder allele is taken as untyped", [marker])
            continue
        if not marker:
            raise table.error(rows[0], "the marker has no name")
        if marker not in found:
            found[marker], codes[marker] = {(): UNTYPED}, np.zeros(len(names), dtype=np.int32)
        code, before = (
            found[marker].setdefault(typed, len(found[marker])),
            codes[marker][owners[rows]],
        )
        for row in rows[(before != UNTYPED) & (before != code)][:1]:
            person = names[owners[row]]
            raise table.error(row, f"{person!r} has two different genotypes at marker {marker}")
        codes[marker][owners[rows]] = code
    if not found:
        raise InputError(f"{table.name} holds no genotypes")
    typed_at = sum(np.count_nonzero(own) for own in codes.values())
    layout = "long" if has_any(table.keys, MARKER_KEYS) else "wide"
    table.record("genotypes", layout, samples=len(names), markers=len(found), values=int(typed_at))
    return _with_sequences_named(
        Database(names, {m: list(own) for m, own in found.items()}, codes), table.name
    )


def _with_sequences_named(database: Database, file: str) -> Database:
    alleles = database.alleles()
    raw = {
        (m, allele): 1.0 for m in alleles for allele in sorted(alleles[m]) if needs_a_name(allele)
    }
    if not raw:
        return database
    names, notes = name_sequences(raw, file)
    for marker, text in notes:
        note(text, [marker])
    return database.renamed(lambda marker, allele: names.get((marker, allele), allele))


def _genotype(marker: str, cells: list[str], slashed: bool) -> tuple[str, ...] | None:
    """No alleles if the person is untyped, and None if the cells are no genotype."""
    alleles = _alleles(marker, cells, slashed)
    # A zero is a common code for a missing allele.
    if not alleles or OFF_LADDER in alleles or "0" in alleles:
        return ()
    typed = tuple(sorted(filter(None, alleles), key=allele_order))
    typed = typed * 2 if len(typed) == 1 and not is_sex_linked(marker) else typed
    sexed = typed in (("X", "X"), ("X", "Y")) if marker == AMELOGENIN else not {"X", "Y"} & {*typed}
    return None if None in alleles or not (sexed or is_sex_linked(marker)) else typed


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
    """Genotypes that may have been typed in by hand, under stratum's names."""
    return read_genotypes(people) if people else {}


def genotypes_from_doses(peaks: pd.DataFrame) -> dict[str, Genotype]:
    """The donors of a calibration table that marks their alleles in a column `Dose`."""
    people: dict[str, dict[str, tuple[str, ...]]] = {donor: {} for donor in peaks["donor"].unique()}
    own = peaks[peaks["dose"] > 0].drop_duplicates(["donor", "marker", "allele"])
    for donor, marker, allele, dose in own[["donor", "marker", "allele", "dose"]].to_numpy():
        people[donor][marker] = people[donor].get(marker, ()) + (allele,) * int(dose)
    return dict(people)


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
    for name in [name for name in names if name not in matches][:1]:
        raise InputError(f"{name!r} is not among the references ({some(database.names)})")
    if len(set(matches.values())) < len(names):
        raise InputError(f"one person is named twice among {', '.join(names)}")
    people = {n: database.person(int(np.argmax(database.names == n))) for n in matches.values()}
    for name in [name for name, genotype in people.items() if not genotype][:1]:
        raise InputError(f"{name!r} is not typed at any marker")
    return people


def assign_donors(
    samples: Iterable[str], people: Iterable[str], donors: Source | None, pattern: str | None
) -> dict[str, str]:
    """Each sample's donor: from a table, from a pattern in its name, or the name itself."""
    samples, people = list(samples), list(people)
    if donors is not None and pattern is not None:
        raise InputError("give either a table of donors or a pattern, not both")
    if donors is not None:
        table = _read_donors(donors)
        names = {sample: table[entry] for sample, entry in match_names(samples, table).items()}
    elif pattern is not None:
        try:
            matches = {sample: re.search(pattern, sample) for sample in samples}
        except re.error as error:
            raise InputError(f"the donor pattern is not a regular expression: {error}") from None
        names = {sample: match[match.lastindex or 0] for sample, match in matches.items() if match}
    else:
        names = match_names(samples, people)
    if not names:
        raise InputError(
            f"no profile ({some(samples)}) has a donor among the genotypes ({some(people)}); "
            "give a table of donors with the columns sample and donor"
        )
    typed = match_names(names.values(), people)
    for sample, donor in names.items():
        if donor not in typed:
            raise InputError(f"donor {donor!r} of sample {sample!r} is not among the genotypes")
    return {sample: typed[donor] for sample, donor in names.items()}


def _read_donors(source: Source) -> dict[str, str]:
    table = read_table(
        source,
        lambda keys: has_any(keys, SAMPLE_KEYS) and has_any(keys, DONOR_KEYS),
        "the columns sample and donor",
        "donors",
    )
    donors: dict[str, str] = {}
    pairs = zip(table.required(*SAMPLE_KEYS), table.required(*DONOR_KEYS), strict=True)
    for row, (sample, donor) in enumerate(pairs):
        if donor and donors.setdefault(sample, donor) != donor:
            raise table.error(row, f"sample {sample!r} has two donors")
    return donors


def _alleles(marker: str, cells: list[str], decimal_commas: bool = False) -> list[str | None]:
    texts = [cell for cell in cells if not is_blank(cell)]
    if len(cells) == 1 and texts:
        if is_forensic_marker(marker):
            texts[0] = _DECIMAL_COMMA.sub(r"\1.\2", texts[0])
        # Spaces divide the blocks of a bracket name, and not its alleles.
        dividers = "/;|" + "," * (not decimal_commas) + r"\s" * ("[" not in texts[0])
        joined = texts[0].upper() in ("XX", "XY") or (
            is_snp(marker) and texts[0].isalpha() and len(texts[0]) < 3
        )
        texts = list(texts[0]) if joined else re.split(f"[{dividers}]+", texts[0])
    return [allele_name(text) for text in texts if text]


def _distinct(cells: np.ndarray) -> list[tuple[np.ndarray, list[str]]]:
    """Each distinct row, and where it stands. A database has few at any marker."""
    codes = np.zeros(len(cells), dtype=int)
    for column in cells.T:
        own, texts = pd.factorize(column)
        codes = pd.factorize(codes * len(texts) + own)[0]
    groups = np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))[:-1]
    return [(rows, cells[rows[0]].tolist()) for rows in groups]


def _long_cells(table: Table) -> Iterator[_Entry]:
    columns = [index for index, key in enumerate(table.keys) if _ALLELE_COLUMN.fullmatch(key)]
    markers = each(marker_name, table.required(*MARKER_KEYS))
    if columns and table.keys[columns[-1] + 1 : columns[-1] + 2] == [""]:
        for row in np.flatnonzero(table.codes[:, columns[-1] + 1])[:1]:
            raise table.error(row, "this row has a cell beyond the header's alleles")
    if len(columns) != 1:
        for rows, (marker, *cells) in _distinct(
            np.column_stack([markers, table.cells[:, columns]])
        ):
            yield rows, marker, cells
        return
    for rows, (marker, _) in _distinct(np.column_stack([markers, table.required(*PERSON_KEYS)])):
        yield rows[:1], marker, list(table.cells[rows, columns[0]])


def _wide_cells(table: Table) -> Iterator[_Entry]:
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
    for marker, own in columns.items():
        distinct = _distinct(table.cells[:, own])
        filled = [alleles for _, cells in distinct if (alleles := _alleles(marker, cells))]
        # Columns of notes, populations or study names are no markers, even if some spell bases.
        numbered = any(all(a and (is_length(a) or a == OFF_LADDER) for a in own) for own in filled)
        spelt = all(None not in own for own in filled) and any(len(own) > 1 for own in filled)
        if numbered or spelt or is_forensic_marker(marker) or is_snp(marker):
            yield from ((rows, marker, cells) for rows, cells in distinct)
        else:
            note(f"{table.name}: the column {table.header[own[0]]!r} holds no genotypes")


def _marker_of(title: str, keys: list[str]) -> str:
    """The marker of a column, which may be one of a pair that hold an allele each."""
    stem, match = column_key(title)[:-1], _ONE_OF_TWO.fullmatch(title)
    # pandas heads the second of two like-named columns with `.1`.
    pairs = [{stem + "1", stem + "2"}, {stem + "a", stem + "b"}, {stem, stem + "1"}]
    if match and any(pair <= set(keys) for pair in pairs) and stem + "3" not in keys:
        return marker_name(match[1])
    name = marker_name(title)
    known = (own for own in (*LOCI, "SE33", AMELOGENIN) if name.startswith(own))
    return next((own for own in known if _SECOND_HALF.fullmatch(name.removeprefix(own))), name)
