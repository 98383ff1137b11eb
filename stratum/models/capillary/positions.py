"""The alleles that the genotype sum tells apart at a marker."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.kit import Marker
from stratum.genetics.names import AMELOGENIN, stutter_order

REMAINDER = ""
"""Rare alleles without a peak are scored as this one empty position, at their mean size."""


class Positions(NamedTuple):
    marker: str
    alleles: list[str]
    """In stutter order, with any remainder last."""
    frequencies: Float[np.ndarray, " alleles"]
    sizes: Float[np.ndarray, " alleles"]


def positions_of(
    name: str,
    marker: Marker,
    seen: set[str],
    frequencies: Frequencies,
    typed: Mapping[str, Genotype],
    pool_below: float,
) -> Positions:
    """Every allele with a peak, in a typed person or at least `pool_below` common, and the rest."""
    if name == AMELOGENIN:
        return Positions(name, ["Y", "X"], np.array([0.5, 0.5]), marker.sizes("YX"))
    seen = seen.union(*(genotype.get(name, ()) for genotype in typed.values()))
    table = frequencies.covering(name, seen)
    alleles = sorted((a for a in table if a in seen or table[a] >= pool_below), key=stutter_order)
    own, sizes = [table[allele] for allele in alleles], list(marker.sizes(alleles))
    if pooled := sorted(set(table) - set(alleles)):
        weights = [table[allele] for allele in pooled]
        alleles.append(REMAINDER)
        own.append(sum(weights))
        sizes.append(np.average(marker.sizes(pooled), weights=weights))
    return Positions(name, alleles, np.array(own), np.array(sizes))
