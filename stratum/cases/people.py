"""Checks that typed people can be compared with a sample."""

from statistics import mode

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.genetics.database import UNTYPED, Database
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Proposition
from stratum.genetics.names import AMELOGENIN, identity
from stratum.genetics.notation import detail_of
from stratum.runtime.batch import OK

_MOST_STRANGE = 2
"""Markers at which the table has neither of a person's alleles. Alleles under other names would
never match the sample's, and so exclude a true donor."""


def notes_on_people(
    proposition: Proposition, markers: list[str], table: Frequencies
) -> list[tuple[str, str]]:
    """Where someone is untyped or has a new allele. Alleles under other names are refused."""
    notes, autosomal = [], [marker for marker in markers if marker != AMELOGENIN]
    listed = {marker: table.by_identity(marker) for marker in autosomal if proposition.people}
    related = proposition.relative and proposition.relative.of
    for person, genotype in proposition.people.items():
        if not set(genotype) & set(autosomal):
            raise InputError(f"{person!r} is typed at none of the markers that can be scored")
        strange = []
        for marker in markers:
            if marker not in genotype and person in proposition.known:
                notes.append((marker, f"{person} is untyped, and counts as an unknown"))
            if marker not in genotype and marker != AMELOGENIN and person == related:
                notes.append(
                    (marker, f"{person} is untyped, so their relative counts as unrelated")
                )
            if marker in genotype and marker != AMELOGENIN:
                new = [identity(allele) not in listed[marker] for allele in genotype[marker]]
                if any(new):
                    notes.append((marker, f"{person} has an allele that the frequency table lacks"))
                if all(new):
                    strange.append(marker)
        if len(strange) > _MOST_STRANGE:
            raise InputError(
                f"the frequency table has none of the alleles of {person!r} at "
                f"{', '.join(strange)}; do both name alleles alike?"
            )
    return notes


def incomparable(
    database: Database, markers: list[str], table: Frequencies
) -> tuple[pd.Categorical, list[tuple[str, str]]]:
    """Each person's status by the checks of `notes_on_people`, so that none stops a search."""
    typed, strange = np.zeros((2, len(database)), dtype=np.int16)
    notes, coarse = [], np.zeros(len(database), dtype=bool)
    for marker in (marker for marker in markers if marker != AMELOGENIN):
        codes = database.codes.get(marker, np.full(len(database), UNTYPED))
        genotypes, listed = database.genotypes.get(marker, [()]), table.by_identity(marker)
        counts = np.array([len(pair) for pair in genotypes])
        new = np.array([all(identity(a) not in listed for a in pair) for pair in genotypes])
        detail = mode(map(detail_of, table.markers[marker]))
        coarse |= np.array([any(detail_of(a) < detail for a in pair) for pair in genotypes])[codes]
        typed += (usable := (counts == 2)[codes])
        strange += (new & (counts == 2))[codes]
        if not usable.all():
            notes.append((marker, "unused for references who lack it or have three alleles"))
    statuses = [
        OK,
        "is typed at none of the markers that can be scored",
        "has no allele of the frequency table at three or more markers",
        "has coarser names of alleles than the sample, which only euroformix can compare",
    ]
    problems = np.select([typed == 0, coarse, strange > _MOST_STRANGE], [1, 3, 2])
    return pd.Categorical.from_codes(problems, statuses), notes
