"""The likelihood of every depth model: a marker's positions as tables of the genotype sum."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int

from stratum.arrays import AnyArray
from stratum.components.depth import Family, Summary
from stratum.engine.dose_plan import DoseMarker, DosePlan, plan_doses, table_starts
from stratum.engine.dose_sum import Doses, Kernel, dose_sum, dose_tables
from stratum.engine.graph import Factor, MarkerGraph, cheapest_order
from stratum.genetics.genotypes import MAX_CONTRIBUTORS, Proposition
from stratum.genetics.names import identity
from stratum.models.base import MixtureParameters
from stratum.models.depth.parameters import SampleParameters
from stratum.models.depth.seen import SeenAlleles
from stratum.models.factored import REMAINDER, Factored, MarkerSum
from stratum.runtime.padding import doubled, padded_to
from stratum.runtime.precision import require_double_precision

Flow = tuple[float, float, float]
"""The part of an allele's dose that reaches a position: a constant, and the multiples of the
sample's own back and forward stutter proportions."""

SEEN, MISSED = 0, 1


class Position(NamedTuple):
    sources: Mapping[int, Flow]
    """By the allele's place among the marker's."""
    heights: Float[np.ndarray, " replicates"]
    log_noise: float = 0.0
    """The log probability of its heights when nobody carries any of its sources."""
    allele: str = REMAINDER
    """If it has a peak."""


class MarkerSignal(NamedTuple):
    readings: SeenAlleles
    positions: Sequence[Position]
    """Of the alleles seen, and of unseen stutter products. That of the remainder is implied."""
    sizes: Float[np.ndarray, " alleles+1"]
    noise_tails: Callable[[float], np.ndarray]
    """From the height of a peak without a source to its `Peak.log_tails`."""
    log_constant: float = 0.0
    drop_in: float = 0.0
    """A replicate in which every peak has a source has its probability lowered by this part."""


class PlannedMarker(NamedTuple):
    marker: DoseMarker
    positions: list[Position]
    """Of each factor."""
    known: Float[np.ndarray, "alleles contributors"]


class _Rows(NamedTuple):
    """What a factor needs, apart from the unknowns' genotypes."""

    flows: Float[AnyArray, "*rows width 3"]
    sizes: Float[AnyArray, "*rows width"]
    known_copies: Float[AnyArray, "*rows width contributors"]
    heights: Float[AnyArray, "*rows replicates"]
    count: Float[AnyArray, " *rows"]
    """The replicates in which the position was seen or, for the other kernel, missed."""
    threshold: Float[AnyArray, " *rows"]
    log_noise: Float[AnyArray, " *rows"]
    marker: Int[AnyArray, " *rows"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DepthLikelihood:
    family: Family = field(metadata={"static": True})
    markers: int = field(metadata={"static": True})
    plan: DosePlan
    rows: _Rows
    parameters: SampleParameters
    log_constants: Float[Array, " markers"]

    def __call__(self, parameters: MixtureParameters) -> Float[Array, " draws"]:
        return self.by_marker(parameters).sum(axis=0)

    def by_marker(self, parameters: MixtureParameters) -> Float[Array, "markers draws"]:
        require_double_precision()
        return self._by_marker(*self._padded(parameters))

    def log_tables(self, parameters: MixtureParameters) -> Float[Array, "entries draws"]:
        return _each_draw(
            lambda *draw: dose_tables(*self._inputs(*draw)), *self._padded(parameters)
        )

    def _padded(self, parameters: MixtureParameters) -> tuple[Array, Array]:
        rows = self.rows.known_copies.shape[2], self.parameters.loadings.shape[1]
        proportions, _, nuisance = jax.tree.map(jnp.asarray, parameters).padded(*rows)
        return proportions, nuisance

    @jax.jit
    def _by_marker(self, proportions: Array, nuisance: Array) -> Array:
        sums = _each_draw(lambda *draw: dose_sum(*self._inputs(*draw)), proportions, nuisance)
        return sums[: self.markers] + self.log_constants[:, None]

    def _inputs(self, proportions: Array, nuisance: Array) -> tuple[Any, ...]:
        sample, rows = self.parameters.at(nuisance), self.rows
        # Written out, these small products fuse with their neighbours.
        flows = rows.flows[..., 0] + sample.back * rows.flows[..., 1]
        flows += sample.forward * rows.flows[..., 2]
        weights = flows * jnp.exp(sample.log_slope * rows.sizes)
        weights *= sample.efficiencies[rows.marker][:, None]
        known = (weights * (rows.known_copies @ proportions)).sum(axis=1)
        values = sample.mean, sample.dispersion, *sample.own
        depth = [jnp.full_like(known, value) for value in values]
        summary = self.family.summarise(rows.heights, *values)
        constants = rows.count, rows.threshold, rows.log_noise
        doses = Doses(proportions, weights, known)
        return _kernels(self.family), self.plan, doses, (summary, depth), constants


def _each_draw(function: Callable[..., Array], proportions: Array, nuisance: Array) -> Array:
    if proportions.shape[1] == 1:
        return function(proportions[:, 0], nuisance[:, 0])[:, None]
    return lax.map(lambda draw: function(*draw), (proportions.T, nuisance.T)).T


@cache
def _kernels(family: Family) -> tuple[Kernel, Kernel]:
    def seen(dose: Array, variables: tuple[Summary, list], constants: tuple[Array, ...]) -> Array:
        count, _, log_noise = constants
        log_signal = family.log_seen(jnp.where(dose > 0, dose, 1.0), count, variables[0])
        return jnp.where(dose > 0, log_signal, log_noise)

    def missed(dose: Array, variables: tuple[Summary, list], constants: tuple[Array, ...]) -> Array:
        count, threshold, _ = constants
        log_below = family.log_drop_out(jnp.where(dose > 0, dose, 1.0), threshold, *variables[1])
        return jnp.where(dose > 0, count * log_below, 0.0)

    return seen, missed


def depth_likelihood(
    family: Family,
    signals: Sequence[MarkerSignal],
    parameters: SampleParameters,
    planned: Sequence[PlannedMarker],
) -> DepthLikelihood:
    require_double_precision()
    width = doubled(8, max((len(p.sources) for own in signals for p in own.positions), default=1))
    plan = plan_doses([marker for marker, *_ in planned], 2, width)

    replicates = signals[0].readings.heights.shape[1]
    shapes = (width, 3), (width,), (width, MAX_CONTRIBUTORS), (replicates,), (), (), ()
    empty = [np.zeros((len(plan.owners), *shape)) for shape in shapes]
    rows: Any = _Rows._make([*empty, np.zeros(len(plan.owners), dtype=np.int32)])
    row = 0
    for index, (signal, (marker, positions, known)) in enumerate(
        zip(signals, planned, strict=True)
    ):
        for position, kernel in zip(positions, marker.kernels, strict=True):
            sources, seen = list(position.sources), np.count_nonzero(position.heights)
            at = row, slice(len(sources))
            rows.flows[at], rows.sizes[at] = list(position.sources.values()), signal.sizes[sources]
            rows.known_copies[at], rows.heights[row] = known[sources], position.heights
            rows.count[row] = seen if kernel == SEEN else replicates - seen
            rows.threshold[row], rows.log_noise[row] = signal.readings.threshold, position.log_noise
            rows.marker[row], row = index, row + 1
    constants = np.array([signal.log_constant for signal in signals])
    return DepthLikelihood(
        family, len(signals), plan, *jax.device_put((rows, parameters, constants))
    )


def depth_factored(
    likelihood: DepthLikelihood,
    signals: Sequence[MarkerSignal],
    planned: Sequence[PlannedMarker],
    people: int,
) -> Factored:
    starts, sums = iter(table_starts([own.marker for own in planned], 2)[0].tolist()), []
    for signal, ((graph, drawn, _), _, known) in zip(signals, planned, strict=True):
        alleles = [*signal.readings.alleles, REMAINDER][: len(graph.frequencies)]
        own, fixed = [next(starts) for _ in graph.factors], known[: len(alleles), :people]
        sums.append(
            MarkerSum(
                signal.readings.marker, alleles, graph, own, drawn, fixed, signal.log_constant
            )
        )
    log_tables = Partial(DepthLikelihood.log_tables, likelihood)
    return Factored(sums, log_tables, likelihood.plan.log_prior.size)


def plan_marker(signal: MarkerSignal, proposition: Proposition) -> PlannedMarker:
    readings, places = signal.readings, signal.readings.places
    rest, replicates = len(readings.alleles), readings.heights.shape[1]

    def copies(alleles: Sequence[str]) -> np.ndarray:
        return np.bincount([places.get(identity(a), rest) for a in alleles], minlength=rest + 1)

    own = [genotype.get(readings.marker, ()) for genotype in proposition.known.values()]
    own += [()] * proposition.unknowns
    known = padded_to(np.array([copies(alleles) for alleles in own]), MAX_CONTRIBUTORS).T
    typed = copies([a for g in proposition.people.values() for a in g.get(readings.marker, ())])
    # A known person who is untyped at a marker is one more unknown there.
    drawn = tuple(person for person, alleles in enumerate(own) if not alleles)

    alleles = rest + bool(readings.frequencies[rest] or typed[rest])
    remainder = [Position({rest: (1.0, 0.0, 0.0)}, np.zeros(replicates))] * (alleles - rest)
    scored = [
        (position, kernel)
        for position in [*signal.positions, *remainder]
        for kernel, needed in [
            (SEEN, position.heights.any()),
            (MISSED, not position.heights.all()),
        ]
        if needed
    ]
    factors = [Factor(tuple(position.sources)) for position, _ in scored]
    order = cheapest_order(factors, len(drawn))
    positions, kernels = [scored[at][0] for at in order], tuple(scored[at][1] for at in order)
    # The product over replicates of 1 - drop_in * [no peak lacks a source], multiplied out.
    chains: dict[frozenset[int], float] = {frozenset(): 1.0}
    for replicate in range(replicates if signal.drop_in else 0):
        needy = frozenset(
            at
            for at, (position, kernel) in enumerate(zip(positions, kernels, strict=True))
            if kernel == SEEN and position.heights[replicate]
            if not known[list(position.sources)].any()
        )
        for carried, weight in list(chains.items()):
            chains[carried | needy] = chains.get(carried | needy, 0.0) - signal.drop_in * weight
    graph = MarkerGraph(
        tuple(factors[at] for at in order),
        readings.frequencies[:alleles],
        (2,) * len(drawn),
        proposition.theta,
        typed[:alleles],
        [(weight, carried) for carried, weight in chains.items()],
    )
    return PlannedMarker(DoseMarker(graph, drawn, kernels), positions, known)
