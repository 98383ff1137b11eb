"""The alleles that the genotype sum tells apart at a marker."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stratum.genetics.frequencies import Frequencies
from stratum.genetics.kit import Marker
from stratum.genetics.names import AMELOGENIN, shifted, stutter_order
from stratum.models.factored import REMAINDER


class Positions(NamedTuple):
    marker: str
    alleles: list[str]
    """In stutter order, with any remainder last: one empty position, at its alleles' mean size."""
    frequencies: Float[np.ndarray, " alleles"]
    sizes: Float[np.ndarray, " alleles"]
    seen: Collection[str]
    """The alleles whose frequencies are raised to the floor."""


def positions_of(
    name: str, marker: Marker, seen: set[str], frequencies: Frequencies, pool_below: float
) -> Positions:
    """Every allele that was `seen` or is at least `pool_below` common, and the rest."""
    if name == AMELOGENIN:
        return Positions(name, ["Y", "X"], np.array([0.5, 0.5]), marker.sizes("YX"), "YX")
    table = frequencies.covering(name, seen)
    alleles = sorted((a for a in table if a in seen or table[a] >= pool_below), key=stutter_order)
    shares, sizes = [table[allele] for allele in alleles], list(marker.sizes(alleles))
    if pooled := sorted(set(table) - set(alleles)):
        weights = [table[allele] for allele in pooled]
        alleles.append(REMAINDER)
        shares.append(sum(weights))
        sizes.append(np.average(marker.sizes(pooled), weights=weights))
    return Positions(name, alleles, np.array(shares), np.array(sizes), seen)


def beside(positions: Positions) -> list[str]:
    """The further alleles that a marker's positions stutter into."""
    named = set(positions.alleles) - {REMAINDER}
    return sorted({shifted(a, step) or a for a in named for step in (1, -1)} - named)
