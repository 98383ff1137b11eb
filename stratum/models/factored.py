"""A mixture's likelihood laid open, for the questions that need more than its value."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, runtime_checkable

import numpy as np
from jax.tree_util import Partial
from jaxtyping import Float, Int

from stratum.engine.graph import MarkerGraph
from stratum.errors import InputError
from stratum.genetics.genotypes import Proposition
from stratum.genetics.names import identity
from stratum.models.base import Evidence, MixtureParameters

REMAINDER = ""
"""Stands for all the alleles of a marker that a model does not tell apart, none with a peak."""


class MarkerSum(NamedTuple):
    """A marker's likelihood or, with a relative, one of the sums that add up to it."""

    marker: str
    alleles: list[str]
    graph: MarkerGraph
    starts: Sequence[int]
    """Where each factor's table begins."""
    people: tuple[int, ...]
    """Which contributor each of the graph's unknowns is."""
    fixed: Float[np.ndarray, "alleles contributors"]
    """The copies that are not drawn."""
    log_weight: float = 0.0

    def places(self, alleles: Sequence[str]) -> Int[np.ndarray, " alleles"]:
        """Among this marker's, or -1 for one that has no place, not even in a remainder."""
        places = {identity(allele): at for at, allele in enumerate(self.alleles)}
        return np.array([places.get(identity(a), places.get(REMAINDER, -1)) for a in alleles], int)


class Factored(NamedTuple):
    sums: list[MarkerSum]
    log_tables: Partial
    """From `MixtureParameters` to every factor's table without the prior, as [entries, draws]."""
    entries: int


class Peak(NamedTuple):
    """One peak of one run, and what each way of explaining it says of its height."""

    sample: str
    marker: str
    allele: str
    height: float
    entries: Int[np.ndarray, " ways"]
    """Of the tables. Exactly one of them holds."""
    log_tails: Float[np.ndarray, "3 ways"]
    """The chance of reaching the threshold, this height and the next, over that of this peak."""
    loadings: Float[np.ndarray, "alleles contributors"]
    """The height that each copy of each of the marker's alleles is expected to add."""
    background: float = 0.0
    """What the peaks around it are expected to add, if `loadings` leave stutter out."""


@runtime_checkable
class Factorable(Evidence, Protocol):
    def factored(self, proposition: Proposition) -> Factored: ...


@runtime_checkable
class Checkable(Factorable, Protocol):
    def peaks(
        self, proposition: Proposition, factored: Factored, draw: MixtureParameters
    ) -> list[Peak]:
        """For a proposition without a relative, and its `factored` form."""


def factorable(evidence: Evidence) -> Factorable:
    if not isinstance(evidence, Factorable):
        raise InputError("this question needs a model whose evidence has the method `factored`")
    return evidence
