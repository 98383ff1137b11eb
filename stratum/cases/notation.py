"""A sample, a frequency table and people, brought to the finest notation that they share."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import mode
from typing import NamedTuple

import pandas as pd

from stratum.errors import InputError
from stratum.genetics.calls import alleles_of
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype, Proposition
from stratum.genetics.notation import Alleles, Notation, described, detail_of
from stratum.models.base import SignalModel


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
    named = [genotype for own in propositions for genotype in own.people.values()]
    notation = Notation.shared(sample, table, _alleles_in([*named, *[others] * flexible]), others)
    if not notation.details:
        return Alike(peaks, table, list(propositions), notation, [])
    finer = [
        m
        for m, own in notation.details.items()
        if any(detail_of(a) > own for a in sample.get(m, ()))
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
        own.with_people({name: notation.genotype(g) for name, g in own.people.items()})
        for own in propositions
    ]
    notes = [("all", f"alleles are compared by their {coarsest}, as not every file has more")]
    return Alike(notation.peaks(peaks), notation.table(table), renamed, notation, notes)


def _alleles_in(people: Iterable[Genotype | Alleles]) -> Mapping[str, set[str]]:
    found: dict[str, set[str]] = {}
    for marker, alleles in (own for genotype in people for own in genotype.items()):
        found.setdefault(marker, set()).update(alleles)
    return found
