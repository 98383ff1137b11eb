"""The alleles of a marker that several profiles share, when some name only their lengths."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stratum.genetics.frequencies import Frequencies
from stratum.genetics.names import identity
from stratum.genetics.repeat_numbers import RepeatNumbers
from stratum.models.factored import REMAINDER, MarkerSum
from stratum.models.joint.factors import Part
from stratum.models.joint.likelihood import JointMarker


class Naming(NamedTuple):
    """How a profile names alleles."""

    by_length: bool
    lengths: RepeatNumbers

    def __call__(self, marker: str, alleles: Sequence[str]) -> list[str]:
        return [self.lengths(marker, a) for a in alleles] if self.by_length else list(alleles)


def shared_marker(
    sources: Sequence[tuple[MarkerSum, Naming]],
    table: Frequencies,
    finest: Naming,
    typed: Sequence[str],
) -> JointMarker:
    """Two alleles are one here if no profile tells them apart. `table` has the `finest` names."""
    sums = [source for source, _ in sources]
    marker = sums[0].marker
    if all(own.alleles == sums[0].alleles for own in sums):
        joint = JointMarker.of(*sums)
        return joint._replace(places=lambda own: sums[0].places(sources[0][1](marker, own)))

    def signatures(alleles: Sequence[str]) -> list[tuple[int, ...]]:
        places = [source.places(naming(marker, alleles)) for source, naming in sources]
        return list(map(tuple, np.transpose(places).tolist()))

    named = [
        (allele, naming == finest)
        for source, naming in sources
        for allele in source.alleles
        if allele != REMAINDER
    ]
    shown = [*(allele for allele, fine in named if fine), *finest(marker, typed)]
    names = {identity(allele): allele for allele in [*table.markers[marker], *shown]}
    shares = {names[key]: share for key, share in table.covering(marker, shown).items()}
    # A length that no listed sequence has is as rare as any other new allele.
    listed = {finest.lengths(marker, allele) for allele in shares if not all(f for _, f in named)}
    shares |= {allele: table.minimum for allele, fine in named if not (fine or allele in listed)}

    pools: dict[tuple[int, ...], float] = {}
    for signature, share in zip(signatures(list(shares)), shares.values(), strict=True):
        pools[signature] = pools.get(signature, 0.0) + share
    order = {signature: at for at, signature in enumerate(pools)}
    return JointMarker(
        [_label(sources, signature, finest) for signature in pools],
        np.array(list(pools.values())) / sum(pools.values()),
        [Part(*own) for own in zip(sums, np.transpose(list(pools)), strict=True)],
        lambda alleles: np.array([order[own] for own in signatures(alleles)], dtype=int),
    )


def _label(
    sources: Sequence[tuple[MarkerSum, Naming]], signature: tuple[int, ...], finest: Naming
) -> str:
    """Its finest name or, for the other sequences of some length, that length."""
    pairs = zip(sources, signature, strict=True)
    names = [(source.alleles[at], naming == finest) for (source, naming), at in pairs]
    return max(names, key=lambda own: (own[0] != REMAINDER, own[1]))[0]
