"""One notation for a sample, a frequency table and typed people who are named in different ones.

A sequence has a LUS+ name, that has a LUS name, and that has a length. None goes the other way.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import partial
from statistics import mode
from typing import Self

import pandas as pd

from stratum.errors import InputError
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.loci import LOCI
from stratum.genetics.names import OFF_LADDER, allele_order, is_length, is_snp
from stratum.genetics.repeat_numbers import RepeatNumbers
from stratum.genetics.sequences import blocks_of

Alleles = Mapping[str, Collection[str]]
"""By marker."""

DETAIL = {"length": 1, "lus": 2, "lus+": 4, "sequence": 99}
"""How many numbers a name has, at most."""
_SEQUENCE = DETAIL["sequence"]


def detail_of(allele: str) -> int:
    return _SEQUENCE if blocks_of(allele) else allele.count("_") + 1


def described(detail: int) -> str:
    return {1: "lengths", 2: "LUS names", _SEQUENCE: "sequences"}.get(detail, "LUS+ names")


@dataclass(frozen=True)
class Notation:
    details: Mapping[str, int]
    """At the markers where some name has more."""
    lengths: RepeatNumbers

    @classmethod
    def of(cls, details: Mapping[str, int], *sources: Alleles) -> Self:
        names = [
            (m, allele)
            for source in sources
            for m in source
            if not is_snp(m)
            for allele in source[m]
        ]
        finer = {m for m, allele in names if detail_of(allele) > details.get(m, _SEQUENCE)}
        return cls(
            {m: details[m] for m in details if m in finer}, RepeatNumbers(names if finer else [])
        )

    @classmethod
    def shared(cls, sample: Alleles, table: Frequencies, people: Alleles, others: Alleles) -> Self:
        """The finest that the sample, the table and `people` all have. `others` may lack it."""
        by_length = sample and all(
            is_length(allele) for alleles in sample.values() for allele in alleles
        )
        details = {}
        for marker, listed in table.markers.items():
            shown = list(map(detail_of, sample.get(marker, ()))) or [1 if by_length else _SEQUENCE]
            typed = map(detail_of, people.get(marker, ()))
            details[marker] = min(mode(map(detail_of, listed)), mode(shown), *typed)
        return cls.of(details, sample, table.markers, people, others)

    def __call__(self, marker: str, allele: str) -> str:
        detail = self.details.get(marker, _SEQUENCE)
        if detail == _SEQUENCE or allele in ("", OFF_LADDER):
            return allele
        if detail == 1:
            return self.lengths(marker, allele)
        if blocks_of(allele):
            if not (names := self.lengths.by_rule(marker, allele)):
                raise InputError(
                    f"marker {marker}: {allele!r} has no LUS name, as those are known only over "
                    "the ranges of ForenSeq's autosomal markers"
                )
            allele = names.lus_plus
        # A count that we cannot make must not tell two names of one sequence apart.
        motifs = ("length", *LOCI[marker].lus) if marker in LOCI else ()
        fields = enumerate(allele.split("_")[:detail])
        return "_".join("0" if motifs[at : at + 1] == (None,) else field for at, field in fields)

    def genotype(self, genotype: Genotype) -> Genotype:
        return {
            marker: tuple(sorted((self(marker, allele) for allele in alleles), key=allele_order))
            for marker, alleles in genotype.items()
        }

    def table(self, table: Frequencies) -> Frequencies:
        markers = dict(table.markers)
        for marker in self.details.keys() & markers.keys():
            shares = pd.Series(markers[marker])
            markers[marker] = shares.groupby(partial(self, marker), sort=False).sum().to_dict()
        return replace(table, markers=markers)

    def peaks(self, peaks: pd.DataFrame) -> pd.DataFrame:
        names = list(map(self, peaks["marker"].tolist(), peaks["allele"].tolist()))
        return with_names(peaks, names) if names != peaks["allele"].tolist() else peaks


def with_names(peaks: pd.DataFrame, names: list[str]) -> pd.DataFrame:
    """The reads of sequences that get one name add up."""
    keys, renamed = ["sample", "marker", "allele"], peaks.assign(allele=names)
    groups = renamed.groupby(keys, sort=False, observed=True)
    added = {name: groups[name].transform("sum") for name in ("height", "dose") if name in peaks}
    return renamed.assign(**added).drop_duplicates(keys).reset_index(drop=True)
