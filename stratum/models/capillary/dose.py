"""The mixture likelihood of any model in which a position's signal depends on one total dose.

A dose is the sum, over contributors, of their share of the DNA times their copies of the allele: 1
for an allele of a heterozygous single source. A model evaluates the log probability of what was
seen at `DOSES`, once a sample, and the thousands of doses in each genotype sum are then read off a
cubic through those points. So a costly density costs nothing in the sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, Int

from stratum.arrays import AnyArray
from stratum.engine.genotype_sum import genotype_sum, stored_tables
from stratum.engine.graph import Factor, MarkerGraph
from stratum.engine.plan import Plan, plan_sum
from stratum.engine.precision import require_double_precision
from stratum.engine.recursion import rows_of
from stratum.engine.terms import NEVER_CARRIED, table_copies
from stratum.genetics.genotypes import Proposition
from stratum.genetics.names import AMELOGENIN, shifted, stutter_order
from stratum.models.base import REFERENCE_SIZE, MixtureParameters
from stratum.models.capillary.positions import REMAINDER, Positions

_INTERVALS = 128
_LARGEST_DOSE = 6.0
DOSES = _LARGEST_DOSE * (np.arange(1, _INTERVALS + 4) / (_INTERVALS + 2)) ** 4
"""Evenly spaced in the fourth root, which is nearly as good as the log and much faster to take."""

LEVELS = np.array([-2.4, -1.0, 1.0, 2.4])
"""Where a standard normal parameter that changes the curves' shape is evaluated."""

_LAST_LEVEL = 2.8
_CUBIC_THROUGH_LEVELS = np.linalg.inv(np.vander(LEVELS, increasing=True))
_CUBIC_THROUGH_FOUR = np.linalg.inv(np.vander([-1, 0, 1, 2], increasing=True))
_POSITIONS_A_MARKER = 20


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
    background: dict[str, Float[np.ndarray, "2 2"]] | None = None
    """When nobody carries the allele, by whether those a repeat up and down are carried."""


@dataclass(frozen=True)
class DoseEvidence:
    responses: Sequence[MarkerResponse]
    notes: list[tuple[str, str]]
    cells: float = float("inf")

    @property
    def markers(self) -> list[str]:
        return [response.positions.marker for response in self.responses]

    @property
    def nuisance_count(self) -> int:
        return self.responses[0].loadings.shape[1]

    @property
    def log_likelihood_without_dna(self) -> float:
        return float(
            sum(
                r.uncarried.sum() + sum(table[0, 0] for table in (r.background or {}).values())
                for r in self.responses
            )
        )

    @cached_property
    def _cubics(self) -> Float[np.ndarray, "alleles settings levels intervals 4"]:
        curves = np.concatenate([response.curves for response in self.responses])
        return np.lib.stride_tricks.sliding_window_view(curves, 4, axis=3) @ _CUBIC_THROUGH_FOUR.T

    def likelihood(self, proposition: Proposition) -> "DoseLikelihood":
        require_double_precision()
        people = [*proposition.known.values(), *[{}] * proposition.unknowns]
        # A known person who is untyped at a marker is one more unknown there.
        drawn = [k for k, own in enumerate(people) if any(m not in own for m in self.markers)]
        parts = [_lay_out(response, proposition, drawn) for response in self.responses]
        fixed = np.concatenate([part.fixed for part in parts])
        cubics, backgrounds = self._cubics, None
        room = _POSITIONS_A_MARKER * len(parts)
        if self.responses[0].background is None:
            plan = plan_sum([part.graph for part in parts], {(1, 0): room})
        else:
            plan = plan_sum([part.graph for part in parts], {(1, 1): room, (0, 3): 2 * room})
            backgrounds = plan.padded((0, 3), np.concatenate([part.backgrounds for part in parts]))
            parent_known = np.concatenate([part.parent_known for part in parts])
            cubics = np.where(parent_known[:, None, None, None, None], cubics[:, 1:], cubics)
        columns = zip(
            *((r.uncarried, r.positions.sizes, r.loadings) for r in self.responses), strict=True
        )
        signals = _Signals(cubics, fixed, *map(np.concatenate, columns))
        signals = jax.tree.map(partial(plan.padded, plan.shapes[0]), signals)
        arrays = jax.device_put((signals, np.array(drawn, dtype=np.int32), backgrounds))
        return DoseLikelihood(len(parts), plan, *arrays)


class _Layout(NamedTuple):
    graph: MarkerGraph
    fixed: Float[np.ndarray, "alleles contributors"]
    parent_known: Bool[np.ndarray, " alleles"]
    backgrounds: Float[np.ndarray, "positions 8"]


def _lay_out(response: MarkerResponse, proposition: Proposition, drawn: list[int]) -> _Layout:
    """One marker's factors, and the copies that the proposition fixes."""
    positions = response.positions
    index = {allele: place for place, allele in enumerate(positions.alleles)}
    fixed = np.zeros((len(index), proposition.contributors))
    # Everyone has an X, and then an X or a Y with equal probability.
    sex_marker = positions.marker == AMELOGENIN
    copies = [1 if sex_marker else 2] * proposition.contributors
    for person, genotype in enumerate(proposition.known.values()):
        for allele in genotype.get(positions.marker, ()):
            fixed[index[allele], person] += 1
            copies[person] = 0
    typed = fixed.sum(axis=1)
    if sex_marker:
        fixed[index["X"]] += copies

    factors = [Factor((place,)) for place in index.values()]
    parent_known, backgrounds = [], []
    if response.background is not None:
        factors = []
        for allele in [
            *sorted(set(response.background) - {REMAINDER}, key=stutter_order),
            REMAINDER,
        ]:
            around = (
                [shifted(allele, 1), allele, shifted(allele, -1)]
                if allele
                else [None, allele, None]
            )
            flags = tuple(index.get(a, NEVER_CARRIED) for a in around)  # type: ignore[arg-type]
            up, own, down = (flag != NEVER_CARRIED and fixed[flag].any() for flag in flags)
            if allele in index:
                factors.append(Factor((index[allele],), flags[:1]))
                parent_known.append(up)
            if allele in response.background:
                factors.append(Factor((), flags))
                table = np.zeros((2, 2, 2))
                if not own:
                    table[:, 0] = response.background[allele][np.ix_([int(up), 1], [int(down), 1])]
                backgrounds.append(table.ravel())
    graph = MarkerGraph(
        tuple(factors),
        positions.frequencies,
        tuple(copies[person] for person in drawn),
        0.0 if sex_marker else proposition.theta,
        typed,
    )
    return _Layout(graph, fixed, np.array(parent_known), np.array(backgrounds))


class _Signals(NamedTuple):
    cubics: Float[AnyArray, "*alleles settings levels intervals 4"]
    fixed: Float[AnyArray, "*alleles contributors"]
    uncarried: Float[AnyArray, " *alleles"]
    sizes: Float[AnyArray, " *alleles"]
    loadings: Float[AnyArray, "*alleles nuisance"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DoseLikelihood:
    markers: int = field(metadata={"static": True})
    plan: Plan
    signals: _Signals
    drawn: Int[Array, " unknowns"]
    backgrounds: Float[Array, "positions 8"] | None

    def __call__(self, parameters: MixtureParameters) -> Float[Array, " draws"]:
        require_double_precision()
        return self._evaluate(parameters)[0]

    def by_marker(self, parameters: MixtureParameters) -> Float[Array, "markers draws"]:
        require_double_precision()
        return self._evaluate(parameters)[1]

    @jax.jit
    def _evaluate(self, parameters: MixtureParameters) -> tuple[Array, Array]:
        beyond = (self.signals.sizes - REFERENCE_SIZE)[:, None, None]
        shares = parameters.proportions * jnp.exp(-parameters.degradation * beyond)
        shares /= shares.sum(axis=1, keepdims=True)
        shares *= jnp.exp(self.signals.loadings @ parameters.nuisance)[:, None]
        fixed = (self.signals.fixed[:, :, None] * shares).sum(axis=1)
        blend = jnp.ones((1, fixed.shape[1]))
        if self.signals.cubics.shape[2] > 1:
            level = jnp.clip(parameters.nuisance[0], -_LAST_LEVEL, _LAST_LEVEL)
            blend = (jnp.vander(level, 4, increasing=True) @ _CUBIC_THROUGH_LEVELS).T
        tables = [Partial(_log_table, self.signals, fixed, shares[:, self.drawn], blend)]
        if self.backgrounds is not None:
            tables.append(stored_tables(self.backgrounds[:, :, None]))
        by_marker = genotype_sum(self.plan, tuple(tables))[: self.markers]
        return by_marker.sum(axis=0), by_marker


def _log_table(
    signals: _Signals,
    fixed_doses: Float[Array, "alleles draws"],
    shares: Float[Array, "alleles unknowns draws"],
    blend: Float[Array, "levels draws"],
    row: Array,
) -> Float[Array, "entries draws"]:
    signal, doses, own_shares = jax.tree.map(
        lambda v: rows_of(v, row), (signals, fixed_doses, shares)
    )
    copies = table_copies(len(own_shares), 1)[:, :, 0]
    doses = doses[None] + copies.astype(float) @ own_shares
    carried = (signal.fixed.any() | copies.any(axis=1))[:, None]
    table = jnp.where(carried[None], _interpolate(signal.cubics, doses, blend), signal.uncarried)
    return table.reshape(-1, table.shape[2])


def _interpolate(
    cubics: Float[Array, "settings levels intervals 4"], doses: Array, blend: Array
) -> Array:
    doses = jnp.clip(doses, DOSES[1], DOSES[-2])
    place = jnp.sqrt(jnp.sqrt(doses * (1 / _LARGEST_DOSE))) * (_INTERVALS + 2) - 2
    interval = jnp.minimum(place.astype(jnp.int32), _INTERVALS - 1)
    within = (place - interval)[None]
    # One gather of whole rows is several times faster than one for each coefficient.
    if doses.shape[0] > _INTERVALS and len(blend) > 1:
        # With more doses than intervals, it is less work to blend each draw's curve first.
        blended = jnp.einsum("slic,ld->idsc", cubics, blend).reshape(-1, len(cubics), 1, 4)
        own = interval * blend.shape[1] + np.arange(blend.shape[1], dtype=np.int32)[None]
        cubics, interval, blend = jnp.moveaxis(blended, 0, 2), own, jnp.ones_like(blend[:1])
    gathered = rows_of(jnp.moveaxis(cubics, 2, 0), interval).transpose(3, 4, 2, 0, 1)
    levels = [
        weight * (a + within * (b + within * (c + within * d)))
        for weight, (a, b, c, d) in zip(blend[:, None, None], gathered, strict=True)
    ]
    return sum(levels[1:], levels[0])
