"""A sample, a frequency table and people, brought to the finest notation that they share."""

from collections.abc import Sequence
from statistics import mode
from typing import NamedTuple

import pandas as pd

from stratum.errors import InputError
from stratum.genetics.calls import alleles_of
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Proposition
from stratum.genetics.notation import Alleles, Notation, described, detail_of
from stratum.models.base import SignalModel
from stratum.models.factored import alleles_of_people


class Alike(NamedTuple):
    peaks: pd.DataFrame
    table: Frequencies
    propositions: list[Proposition]
    notation: Notation
    notes: list[tuple[str, str]]


def named_alike(
    peaks: pd.DataFrame,
    model: SignalModel,
    table: Frequencies,
    propositions: Sequence[Proposition],
    others: Alleles | None = None,
) -> Alike:
    """`others` are the alleles of people who are to be compared later."""
    sample = alleles_of(peaks)
    flexible, others = getattr(model, "takes_any_names", False), others or {}
    named = [genotype for proposition in propositions for genotype in proposition.people.values()]
    notation = Notation.shared(
        sample, table, alleles_of_people([*named, others] if flexible else named), others
    )
    if not notation.details:
        return Alike(peaks, table, list(propositions), notation, [])
    finer = [
        m
        for m, most in notation.details.items()
        if any(detail_of(a) > most for a in sample.get(m, ()))
    ]
    coarsest = described(max(notation.details.values()))
    if finer and not flexible:
        detail = notation.details[finer[0]]
        of_table = mode(map(detail_of, table.markers[finer[0]])) == detail
        raise InputError(
            f"{'the frequency table' if of_table else 'a reference'} has {described(detail)} at "
            f"{finer[0]}, where the sample has finer names, and a calibration holds for one kind; "
            "name them as the sample does, or choose the euroformix model"
        )
    renamed = [
        proposition.with_people(
            {name: notation.genotype(g) for name, g in proposition.people.items()}
        )
        for proposition in propositions
    ]
    notes = [("all", f"alleles are compared by their {coarsest}, as not every file has more")]
    return Alike(notation.peaks(peaks), notation.table(table), renamed, notation, notes)
