"""One marker's positions as factors of the genotype sum, under a proposition."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stratum.engine.graph import Factor, MarkerGraph
from stratum.engine.terms import NEVER_CARRIED
from stratum.genetics.genotypes import Proposition
from stratum.genetics.names import AMELOGENIN, shifted, stutter_order
from stratum.models.capillary.positions import Backgrounds, Positions
from stratum.models.factored import REMAINDER


class MarkerFactors(NamedTuple):
    graph: MarkerGraph
    fixed: Float[np.ndarray, "alleles contributors"]
    """The copies that the proposition fixes."""
    parent_known: list[bool]
    """With backgrounds, whether a known person carries the allele a repeat above each position."""
    tables: list[Float[np.ndarray, " 8"]]
    """The table of each factor that has only flags."""


def marker_factors(
    positions: Positions,
    backgrounds: Backgrounds | None,
    proposition: Proposition,
    drawn: list[int],
) -> MarkerFactors:
    """`drawn` are the contributors whose genotypes are summed over at any marker."""
    fixed = np.zeros((len(positions.alleles), proposition.contributors))
    # Everyone has an X, and then an X or a Y with equal probability.
    sex_marker = positions.marker == AMELOGENIN
    copies = [1 if sex_marker else 2] * proposition.contributors
    for person, genotype in enumerate(proposition.known.values()):
        for allele in genotype.get(positions.marker, ()):
            fixed[positions.alleles.index(allele), person] += 1
            copies[person] = 0
    typed = fixed.sum(axis=1)
    for genotype in proposition.typed.values():
        typed += [genotype.get(positions.marker, ()).count(allele) for allele in positions.alleles]
    if sex_marker:
        fixed[positions.alleles.index("X")] += copies

    factors = [Factor((place,)) for place in range(len(fixed))]
    parent_known: list[bool] = []
    tables: list[np.ndarray] = []
    if backgrounds is not None:
        factors, parent_known, tables = _flagged(positions.alleles, fixed, backgrounds)
    theta = 0.0 if sex_marker else proposition.theta
    drawn_copies = tuple(copies[person] for person in drawn)
    graph = MarkerGraph(tuple(factors), positions.frequencies, drawn_copies, theta, typed)
    return MarkerFactors(graph, fixed, parent_known, tables)


def _flagged(
    alleles: list[str], fixed: np.ndarray, backgrounds: Backgrounds
) -> tuple[list[Factor], list[bool], list[np.ndarray]]:
    """Two factors for a position: one for when it is carried, and one for when it is not.

    As one factor with both neighbours' flags, each step would cost twice as much.
    """
    index: dict[str | None, int] = {allele: place for place, allele in enumerate(alleles)}
    ordered = sorted(set(backgrounds) - {REMAINDER}, key=stutter_order)
    factors, parent_known, tables = [], [], []
    for allele in ordered + [REMAINDER] * (REMAINDER in backgrounds):
        up, down = (shifted(allele, step) if allele else None for step in (1, -1))
        flags = tuple(index.get(place, NEVER_CARRIED) for place in (up, allele, down))
        up_known, own_known, down_known = (
            int(f != NEVER_CARRIED and fixed[f].any()) for f in flags
        )
        if allele in index:
            factors.append(Factor((index[allele],), flags[:1]))
            parent_known.append(bool(up_known))
        table = np.zeros((2, 2, 2))
        if not own_known:
            table[:, 0] = backgrounds[allele][np.ix_([up_known, 1], [down_known, 1])]
        factors.append(Factor((), flags))
        tables.append(table.ravel())
    return factors, parent_known, tables
