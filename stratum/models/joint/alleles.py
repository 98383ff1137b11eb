"""The alleles of a marker that several profiles share, when some name only their lengths."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from stratum.genetics.frequencies import Frequencies
from stratum.genetics.names import identity
from stratum.genetics.repeat_numbers import RepeatNumbers
from stratum.models.factored import REMAINDER, MarkerSum
from stratum.models.frequencies import MarkerPool, first_rows
from stratum.models.joint.factors import Part
from stratum.models.joint.sums import JointMarker


class Naming(NamedTuple):
    """How a profile names alleles."""

    by_length: bool
    lengths: RepeatNumbers

    def __call__(self, marker: str, alleles: Sequence[str]) -> list[str]:
        return [self.lengths(marker, a) for a in alleles] if self.by_length else list(alleles)


def shared_marker(
    sums: Mapping[int, MarkerSum],
    namings: Sequence[Naming],
    finest: int,
    table: Frequencies,
    typed: Sequence[str],
    first: int,
) -> tuple[JointMarker, MarkerPool]:
    """Two alleles are one here if no profile tells them apart.

    `sums` and `namings` go by profile, and `table` is that of the profile with the `finest` names.
    The marker's alleles begin at `first`. The pool reads each profile's table and then its alleles.
    """
    sources = [(marker_sum, namings[profile]) for profile, marker_sum in sums.items()]
    leading, naming = sources[0]
    marker, finely = leading.marker, namings[finest]
    if all(other.alleles == leading.alleles for other in sums.values()):
        joint = JointMarker.of(sums)
        joint = joint._replace(places=lambda alleles: leading.places(naming(marker, alleles)))
        places = {allele: at for at, allele in enumerate(leading.alleles, first)}
        first_row, source = leading.summand.first_allele, len(namings) + min(sums)
        return joint, MarkerPool(leading.alleles, first_row, (), places, source=source)

    def signatures(alleles: Sequence[str]) -> list[tuple[int, ...]]:
        """Each allele's place in every profile."""
        places = [source.places(naming(marker, alleles)) for source, naming in sources]
        return list(map(tuple, np.transpose(places).tolist()))

    named = [
        (allele, naming == finely)
        for source, naming in sources
        for allele in source.alleles
        if allele != REMAINDER
    ]
    shown = [*(allele for allele, fine in named if fine), *finely(marker, typed)]
    names = {identity(allele): allele for allele in [*table.markers[marker], *shown]}
    # A length that no listed sequence has is as rare as any other new allele.
    coarse = [allele for allele, fine in named if not fine]
    listed = {finely.lengths(marker, allele) for allele in names.values()} if coarse else set()
    unlisted = [allele for allele in coarse if allele not in listed]
    names |= {allele: allele for allele in unlisted}

    by_name = dict(zip(names, signatures(list(names.values())), strict=True))
    order = {signature: at for at, signature in enumerate(dict.fromkeys(by_name.values()))}
    labels = [_label(sources, signature, finely) for signature in order]
    by_profile = zip(sums.items(), np.transpose(list(order)), strict=True)
    parts = [Part(profile, its_sum, row) for (profile, its_sum), row in by_profile]

    def joint_places(alleles: Sequence[str]) -> np.ndarray:
        return np.array([order[signature] for signature in signatures(alleles)], dtype=int)

    joint = JointMarker(labels, parts, joint_places)
    places = {name: first + order[signature] for name, signature in by_name.items()}
    raised = list(dict.fromkeys([*map(identity, shown), *unlisted]))
    return joint, MarkerPool.of(table, marker, first_rows(table)[marker], raised, places, 0, finest)


def _label(
    sources: Sequence[tuple[MarkerSum, Naming]], signature: tuple[int, ...], finest: Naming
) -> str:
    """Its finest name or, for the other sequences of some length, that length."""
    pairs = zip(sources, signature, strict=True)
    names = [(source.alleles[at], naming == finest) for (source, naming), at in pairs]
    return max(names, key=lambda name: (name[0] != REMAINDER, name[1]))[0]
