"""Match each calibration profile to its donor."""

import re
from collections.abc import Iterable

import pandas as pd

from stratum.errors import InputError
from stratum.genetics.genotypes import Genotype, match_names, some
from stratum.io.cells import has_any
from stratum.io.columns import DONOR_KEYS, SAMPLE_KEYS
from stratum.io.tables import Source, read_table


def genotypes_from_doses(peaks: pd.DataFrame) -> dict[str, Genotype]:
    """The donors of a calibration table that marks their alleles in a column `Dose`."""
    people: dict[str, dict[str, tuple[str, ...]]] = {donor: {} for donor in peaks["donor"].unique()}
    carried = peaks[peaks["dose"] > 0].drop_duplicates(["donor", "marker", "allele"])
    for donor, marker, allele, dose in carried[["donor", "marker", "allele", "dose"]].to_numpy():
        people[donor][marker] = people[donor].get(marker, ()) + (allele,) * int(dose)
    return dict(people)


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
