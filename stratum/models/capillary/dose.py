"""The mixture likelihood of any model in which a position's signal depends on one total dose.

A dose is the sum, over contributors, of their share of the DNA times their copies of the allele: 1
for an allele of a heterozygous single source. A model evaluates the log probability of what was
seen at `DOSES`, once a sample, and the thousands of doses in each genotype sum are then read off a
cubic through those points. So a costly density costs nothing in the sum.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from stratum.engine.genotype_sum import genotype_sum
from stratum.engine.graph import Factor, MarkerGraph
from stratum.engine.plan import Plan, plan_pages
from stratum.engine.precision import require_double_precision
from stratum.engine.recursion import rows_of
from stratum.engine.terms import NEVER_CARRIED, table_copies
from stratum.genetics.genotypes import Proposition
from stratum.genetics.names import AMELOGENIN, shifted, stutter_order
from stratum.models.base import REFERENCE_SIZE, MixtureParameters
from stratum.models.capillary.positions import REMAINDER, Positions

_INTERVALS = 192
_LARGEST_DOSE = 6.0
DOSES = _LARGEST_DOSE * (np.arange(1, _INTERVALS + 4) / (_INTERVALS + 2)) ** 4
"""Evenly spaced in the fourth root, which is nearly as good as the log and much faster to take."""

_CUBIC_THROUGH_FOUR = np.linalg.inv(np.vander([-1, 0, 1, 2], increasing=True))
_PAGE = 48


class MarkerResponse(NamedTuple):
    """The log probability of what was seen at each of a marker's positions."""

    positions: Positions
    curves: Float[np.ndarray, "alleles settings doses"]
    """At each of `DOSES`. A second setting is for when the allele one repeat up is carried too."""
    uncarried: Float[np.ndarray, " alleles"]
    """When nobody carries the allele."""
    loadings: Float[np.ndarray, "alleles nuisance"]
    """The change in the log of the dose for a unit of each nuisance parameter."""
    background: dict[str, Float[np.ndarray, "2 2"]] | None = None
    """When nobody carries the allele, by whether those a repeat up and a repeat down are carried."""


@dataclass(frozen=True)
class DoseEvidence:
    responses: Sequence[MarkerResponse]
    notes: list[tuple[str, str]]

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
    def _cubics(self) -> Float[np.ndarray, "alleles settings intervals 4"]:
        curves = np.concatenate([response.curves for response in self.responses])
        return np.lib.stride_tricks.sliding_window_view(curves, 4, axis=2) @ _CUBIC_THROUGH_FOUR.T

    def likelihood(self, proposition: Proposition) -> "DoseLikelihood":
        require_double_precision()
        people = [*proposition.known.values(), *[{}] * proposition.unknowns]
        # A known person who is untyped at a marker is one more unknown there.
        drawn = [k for k, own in enumerate(people) if any(m not in own for m in self.markers)]
        parts = [_lay_out(response, proposition, drawn) for response in self.responses]
        fixed = np.concatenate([part.fixed for part in parts])
        cubics, backgrounds = self._cubics, None
        capacity = {(1, 0): _PAGE}
        if self.responses[0].background is not None:
            capacity = {(1, 1): _PAGE, (0, 3): 2 * _PAGE}
            backgrounds = np.concatenate([part.backgrounds for part in parts])
            parent_known = np.concatenate([part.parent_known for part in parts])
            cubics = np.where(parent_known[:, None, None, None], cubics[:, 1:], cubics)
        sizes = np.concatenate([response.positions.sizes for response in self.responses])
        uncarried = np.concatenate([response.uncarried for response in self.responses])
        loadings = np.concatenate([response.loadings for response in self.responses])

        pages = plan_pages([part.graph for part in parts], capacity)
        signals = [
            _PageSignal(
                *(values[page.rows[0]] for values in (cubics, uncarried, sizes, fixed, loadings)),
                drawn=np.array(drawn, dtype=np.int32),
                backgrounds=None if backgrounds is None else backgrounds[page.rows[1]],
            )
            for page in pages
        ]
        return DoseLikelihood(
            [page.plan for page in pages], jax.device_put(signals), [page.markers for page in pages]
        )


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
        for allele in [*sorted(set(response.background) - {REMAINDER}, key=stutter_order), REMAINDER]:
            around = [shifted(allele, 1), allele, shifted(allele, -1)] if allele else [None, allele, None]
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


class _PageSignal(NamedTuple):
    cubics: Float[Array, "rows settings intervals 4"]
    uncarried: Float[Array, " rows"]
    sizes: Float[Array, " rows"]
    fixed: Float[Array, "rows contributors"]
    loadings: Float[Array, "rows nuisance"]
    drawn: Int[Array, " unknowns"]
    backgrounds: Float[Array, "positions 8"] | None


@dataclass(frozen=True)
class DoseLikelihood:
    plans: list[Plan]
    signals: list[_PageSignal]
    markers: list[list[int]]

    def __call__(self, parameters: MixtureParameters) -> Float[Array, " draws"]:
        total = np.zeros(parameters.proportions.shape[1])
        for plan, signal in zip(self.plans, self.signals, strict=True):
            total = _add_page(total, plan, signal, parameters)[0]
        return total  # type: ignore[return-value]

    def by_marker(self, parameters: MixtureParameters) -> Float[Array, "markers draws"]:
        zeros = np.zeros(parameters.proportions.shape[1])
        pages = zip(self.plans, self.signals, self.markers, strict=True)
        rows = [_add_page(zeros, plan, signal, parameters)[1][: len(m)] for plan, signal, m in pages]
        return jnp.concatenate(rows)[np.argsort(np.concatenate(self.markers))]


@jax.jit
def _add_page(
    total: Array, plan: Plan, signal: _PageSignal, parameters: MixtureParameters
) -> tuple[Float[Array, " draws"], Float[Array, "markers draws"]]:
    beyond = (signal.sizes - REFERENCE_SIZE)[:, None, None]
    shares = parameters.proportions * jnp.exp(-parameters.degradation * beyond)
    scale = jnp.exp(signal.loadings @ parameters.nuisance) / shares.sum(axis=1)
    shares *= scale[:, None]

    copies = table_copies(len(signal.drawn), 1)[:, :, 0]
    doses = (signal.fixed[:, :, None] * shares).sum(axis=1, keepdims=True)
    for own, share in zip(copies.T, jnp.moveaxis(shares[:, signal.drawn], 1, 0), strict=True):
        doses = doses + own[:, None] * share[:, None]
    carried = signal.fixed.any(axis=1)[:, None] | copies.any(axis=1)

    table = jnp.where(
        carried[:, None, :, None],
        _interpolate(signal.cubics, doses),
        signal.uncarried[:, None, None, None],
    )
    tables: tuple[Array, ...] = (table.reshape(len(table), -1, table.shape[-1]),)
    if signal.backgrounds is not None:
        tables += (signal.backgrounds[:, :, None],)
    by_marker = genotype_sum(plan, tables)
    return total + by_marker.sum(axis=0), by_marker


def _interpolate(
    cubics: Float[Array, "rows settings intervals 4"], doses: Float[Array, "rows entries draws"]
) -> Float[Array, "rows settings entries draws"]:
    doses = jnp.clip(doses, DOSES[1], DOSES[-2])
    place = jnp.sqrt(jnp.sqrt(doses * (1 / _LARGEST_DOSE))) * (_INTERVALS + 2) - 2
    interval = jnp.minimum(place.astype(jnp.int32), _INTERVALS - 1)
    within = (place - interval)[:, None]
    curves = np.arange(cubics.shape[0] * cubics.shape[1], dtype=np.int32)
    first = 4 * (curves.reshape(*cubics.shape[:2], 1, 1) * _INTERVALS + interval[:, None])
    a, b, c, d = map(partial(rows_of, cubics.ravel()), [first, first + 1, first + 2, first + 3])
    return a + within * (b + within * (c + within * d))
