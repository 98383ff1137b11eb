"""The alleles that the genotype sum tells apart at a marker."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.kit import Marker
from stratum.genetics.names import AMELOGENIN, stutter_order
from stratum.models.factored import REMAINDER

Backgrounds = Mapping[str, Float[np.ndarray, "2 2"]]
"""A position's log probability when nobody carries it, by whether the alleles a repeat up and a
repeat down are carried."""


class Positions(NamedTuple):
    marker: str
    alleles: list[str]
    """In stutter order, with any remainder last: one empty position, at its alleles' mean size."""
    frequencies: Float[np.ndarray, " alleles"]
    sizes: Float[np.ndarray, " alleles"]


class MarkerResponse(NamedTuple):
    """The log probability of what was seen at each of a marker's positions."""

    positions: Positions
    curves: Float[np.ndarray, "alleles settings levels doses"]
    """At each of `DOSES`. A second setting is for when the allele one repeat up is carried too.

    There is one level, or one for each of `LEVELS` of the first nuisance parameter.
    """
    uncarried: Float[np.ndarray, " alleles"]
    """When nobody carries the allele."""
    loadings: Float[np.ndarray, "alleles nuisance"]
    """The change in the log of the dose for a unit of each nuisance parameter."""
    background: Backgrounds | None = None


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
