"""Reference genotypes, and the table that says whose each calibration profile is."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TypeAlias

import pandas as pd

from stratum.errors import InputError
from stratum.genetics.genotypes import Genotype, match_names
from stratum.genetics.names import (
    AMELOGENIN,
    OFF_LADDER,
    allele_name,
    allele_order,
    is_forensic_marker,
    is_length,
    is_snp,
    is_y_marker,
    marker_name,
)
from stratum.io.profiles import DONOR_KEYS, MARKER_KEYS, SAMPLE_KEYS
from stratum.io.tables import Source, Table, column_key, has_any, is_blank, read_table

Genotypes: TypeAlias = Source | Mapping[str, Genotype]

_PERSON_KEYS = (*DONOR_KEYS, *SAMPLE_KEYS, "id", "name")
_ALLELE_COLUMN = re.compile(r"allele\d*")
_ONE_OF_TWO = re.compile(r"(.+?)(?:(?:[\s._(-]+|[\s._-]*allele[\s._-]*)[12]\)?|[\s._-]*[ab])", re.I)
"""`TH01_1`, `TH01 Allele 2`, `TH01(1)` or `TH01b`."""


def read_genotypes(genotypes: Genotypes) -> dict[str, Genotype]:
    """Read people's genotypes, as ``{person: {marker: alleles}}``.

    The table has a row a person and cells like `14,18` (or two columns a marker), or a row for each
    person and marker with `Allele 1, Allele 2`. One allele is a homozygote. An empty cell, or one
    with an off-ladder allele, leaves the person untyped at that marker.
    """
    if isinstance(genotypes, Mapping):
        genotypes = genotype_table(genotypes)
    table = read_table(
        genotypes,
        lambda keys: has_any(keys, _PERSON_KEYS) and len(keys) > 1,
        "a person's name (Sample ID, Sample Name or Donor) and markers",
    )
    people = table.required(*_PERSON_KEYS)
    long = has_any(table.keys, MARKER_KEYS)
    found: dict[str, dict[str, tuple[str, ...]]] = {person: {} for person in people}
    entries = list(_long_cells(table) if long else _wide_cells(table))
    # Where slashes divide a genotype's alleles, a comma can only be a decimal one.
    slashed = any(re.search(r"\d\s*[/;|]\s*\d", cell) for *_, cells in entries for cell in cells)
    for row, marker, cells in entries:
        person = people[row]
        if not person:
            raise table.error(row, "this genotype has no name")
        alleles = _alleles(marker, cells, slashed)
        # A zero is a common code for a missing allele.
        if not alleles or OFF_LADDER in alleles or "0" in alleles:
            continue
        typed = tuple(sorted(filter(None, alleles), key=allele_order))
        typed = typed * 2 if len(typed) == 1 and not is_y_marker(marker) else typed
        sexed = (
            typed in (("X", "X"), ("X", "Y")) if marker == AMELOGENIN else not {"X", "Y"} & {*typed}
        )
        if None in alleles or not (sexed or is_y_marker(marker)):
            raise table.error(
                row, f"{person!r}, marker {marker}: {' '.join(cells).strip()!r} is not a genotype"
            )
        if found[person].setdefault(marker, typed) != typed:
            raise table.error(row, f"{person!r} has two different genotypes at marker {marker}")
    if not any(found.values()):
        raise InputError(f"{table.name} holds no genotypes")
    return dict(found)


def genotype_table(genotypes: Mapping[str, Genotype]) -> pd.DataFrame:
    """A row a person, with cells like `14,18`."""
    return pd.DataFrame(
        {"Sample ID": person, **{m: ",".join(map(str, pair)) for m, pair in genotype.items()}}
        for person, genotype in genotypes.items()
    )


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


def pick_people(references: Genotypes | None, names: Iterable[str]) -> dict[str, Genotype]:
    """The genotypes of the people with these names."""
    names = [names] if isinstance(names, str) else [str(name) for name in names]
    if not names:
        if references is not None:
            raise InputError("references were given, but nobody in them was named as known")
        return {}
    if references is None:
        raise InputError(f"give the references that hold the genotype of {names[0]!r}")
    people = read_genotypes(references)
    matches = match_names(names, people)
    for name in names:
        if name not in matches:
            raise InputError(f"{name!r} is not among the references ({_some(people)})")
        if not people[matches[name]]:
            raise InputError(f"{name!r} is not typed at any marker")
    if len(set(matches.values())) < len(names):
        raise InputError(f"one person is named twice among {', '.join(names)}")
    return {person: people[person] for person in matches.values()}


def assign_donors(
    samples: Iterable[str], people: Iterable[str], donors: Source | None, pattern: str | None
) -> dict[str, str]:
    """Each sample's donor: from a table, from a pattern in its name, or the name itself."""
    samples, people = list(samples), list(people)
    if donors is not None and pattern is not None:
        raise InputError("give either a table of donors or a pattern, not both")
    if donors is not None:
        listed = _read_donors(donors)
        names = {sample: listed[entry] for sample, entry in match_names(samples, listed).items()}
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
            f"no profile ({_some(samples)}) has a donor among the genotypes ({_some(people)}); "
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
    )
    donors: dict[str, str] = {}
    pairs = zip(table.required(*SAMPLE_KEYS), table.required(*DONOR_KEYS), strict=True)
    for row, (sample, donor) in enumerate(pairs):
        if donor and donors.setdefault(sample, donor) != donor:
            raise table.error(row, f"sample {sample!r} has two donors")
    return donors


def _some(names: Iterable[str]) -> str:
    names = list(names)
    return ", ".join(map(repr, names[:3])) + (", ..." if len(names) > 3 else "")


def _alleles(marker: str, cells: list[str], decimal_commas: bool = False) -> list[str | None]:
    texts = [cell for cell in cells if not is_blank(cell)]
    if len(cells) == 1 and texts:
        # Spaces divide the blocks of a bracket name, and not its alleles.
        dividers = "/;|" + "," * (not decimal_commas) + r"\s" * ("[" not in texts[0])
        joined = texts[0].upper() in ("XX", "XY") or (is_snp(marker) and texts[0].isalpha())
        texts = list(texts[0]) if joined else re.split(f"[{dividers}]+", texts[0])
    return [allele_name(text) for text in texts if text]


def _long_cells(table: Table) -> Iterator[tuple[int, str, list[str]]]:
    columns = [index for index, key in enumerate(table.keys) if _ALLELE_COLUMN.fullmatch(key)]
    places = zip(table.required(*_PERSON_KEYS), table.required(*MARKER_KEYS), strict=True)
    if len(columns) != 1:
        for row, (_, marker) in enumerate(places):
            yield row, marker_name(marker), list(table.cells[row, columns])
        return
    rows: dict[tuple[str, str], list[int]] = {}
    for row, (person, marker) in enumerate(places):
        rows.setdefault((person, marker_name(marker)), []).append(row)
    for (_, marker), own in rows.items():
        yield own[0], marker, list(table.cells[own, columns[0]])


def _wide_cells(table: Table) -> Iterator[tuple[int, str, list[str]]]:
    columns: dict[str, list[int]] = {}
    marker, keys = "", table.keys
    for index, (title, key) in enumerate(zip(table.header, keys, strict=True)):
        if key in _PERSON_KEYS:
            marker = ""
        elif title:
            marker = _marker_of(title, keys)
        # A column without a heading holds the second allele of the marker before it.
        if marker and (table.cells[:, index] != "").any():
            columns.setdefault(marker, []).append(index)
    for marker, own in columns.items():
        rows = table.cells[:, own].tolist()
        filled = [alleles for cells in rows if (alleles := _alleles(marker, cells))]
        # Columns of notes, populations or study names are no markers, even if some spell bases.
        numbered = any(all(a and (is_length(a) or a == OFF_LADDER) for a in own) for own in filled)
        spelt = all(None not in own for own in filled) and any(len(own) > 1 for own in filled)
        if numbered or spelt or is_forensic_marker(marker) or is_snp(marker):
            yield from ((row, marker, cells) for row, cells in enumerate(rows))


def _marker_of(title: str, keys: list[str]) -> str:
    """The marker of a column, which may be one of a pair that hold an allele each."""
    stem, match = column_key(title)[:-1], _ONE_OF_TWO.fullmatch(title)
    # pandas heads the second of two like-named columns with `.1`.
    pairs = [{stem + "1", stem + "2"}, {stem + "a", stem + "b"}, {stem, stem + "1"}]
    if match and any(pair <= set(keys) for pair in pairs) and stem + "3" not in keys:
        return marker_name(match[1])
    return marker_name(title)
