"""Checks that typed people can be compared with a sample."""

from stratum.errors import InputError
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Proposition
from stratum.genetics.names import AMELOGENIN, identity


def notes_on_people(
    proposition: Proposition, markers: list[str], table: Frequencies
) -> list[tuple[str, str]]:
    """Where someone is untyped or has a new allele. Alleles under other names are refused."""
    notes, autosomal = [], [marker for marker in markers if marker != AMELOGENIN]
    listed = {marker: table.by_identity(marker) for marker in autosomal if proposition.people}
    for person, genotype in proposition.people.items():
        if not set(genotype) & set(autosomal):
            raise InputError(f"{person!r} is typed at none of the markers that can be scored")
        strange = []
        for marker in markers:
            if marker not in genotype and person in proposition.known:
                notes.append((marker, f"{person} is untyped, and counts as an unknown"))
            elif marker in genotype and marker != AMELOGENIN:
                new = [identity(allele) not in listed[marker] for allele in genotype[marker]]
                notes += [(marker, f"{person} has an allele that the frequency table lacks")] * any(
                    new
                )
                strange += [marker] * all(new)
        # Alleles under other names would never match the sample's, and so exclude a true donor.
        if len(strange) > 2:
            raise InputError(
                f"the frequency table has none of the alleles of {person!r} at "
                f"{', '.join(strange)}; do both name alleles alike?"
            )
    return notes
