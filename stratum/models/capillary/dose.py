"""The mixture likelihood of any model in which a position's signal depends on one total dose.

A dose is the sum, over contributors, of their share of the DNA times their copies of the allele: 1
for an allele of a heterozygous single source.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int

from stratum.arrays import AnyArray
from stratum.engine.genotype_sum import genotype_sum, stored_tables
from stratum.engine.plan import Plan, plan_sum
from stratum.engine.precision import require_double_precision
from stratum.engine.recursion import rows_of
from stratum.engine.terms import table_copies
from stratum.genetics.genotypes import Proposition
from stratum.models.base import MixtureParameters, Nuisance
from stratum.models.capillary.curves import FURTHEST_LEVEL, interpolate, level_weights, to_cubics
from stratum.models.capillary.factors import Backgrounds, marker_factors
from stratum.models.capillary.positions import Positions
from stratum.models.mixture import REFERENCE_SIZE

_POSITIONS_A_MARKER = 20
"""Room enough, on average over a kit, that no real profile makes the program compile again."""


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


@dataclass(frozen=True)
class DoseEvidence:
    personal_degradation: ClassVar[bool] = True

    responses: Sequence[MarkerResponse]
    notes: list[tuple[str, str]]
    thresholds: Mapping[str, float]
    cells: float = float("inf")
    log_factors: Mapping[str, float] = field(default_factory=dict)
    """Each nuisance parameter stands for a factor, whose log has this standard deviation."""

    @property
    def markers(self) -> list[str]:
        return [response.positions.marker for response in self.responses]

    @property
    def settings(self) -> dict[str, Any]:
        return {"threshold": {m: self.thresholds[m] for m in self.markers}, "degradation": True}

    @property
    def nuisance(self) -> list[Nuisance]:
        return [Nuisance(name, resolution=0.6, limit=FURTHEST_LEVEL) for name in self.log_factors]

    def describe(self, nuisance: np.ndarray) -> dict[str, float]:
        sds = self.log_factors.items()
        return {name: float(np.exp(sd * z)) for (name, sd), z in zip(sds, nuisance, strict=True)}

    def alleles(self, marker: str) -> list[str]:
        positions, curves, uncarried, *_ = self.responses[self.markers.index(marker)]
        order = np.argsort(uncarried - curves.max(axis=(1, 2, 3)))
        return [positions.alleles[at] for at in order if positions.alleles[at]]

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
        return to_cubics(np.concatenate([response.curves for response in self.responses]))

    def memory(self, proposition: Proposition) -> float:
        # Terms are listed once for each of a few kinds of step.
        return 1000.0 * 6**proposition.unknowns

    def likelihood(self, proposition: Proposition) -> "DoseLikelihood":
        require_double_precision()
        people = [*proposition.known.values(), *[{}] * proposition.unknowns]
        # A known person who is untyped at a marker is one more unknown there.
        drawn = [k for k, own in enumerate(people) if any(m not in own for m in self.markers)]
        parts = [
            marker_factors(r.positions, r.background, proposition, drawn) for r in self.responses
        ]
        graphs, room = [part.graph for part in parts], _POSITIONS_A_MARKER * len(parts)
        cubics, backgrounds = self._cubics, None
        if self.responses[0].background is None:
            plan = plan_sum(graphs, {(1, 0): room})
        else:
            plan = plan_sum(graphs, {(1, 1): room, (0, 3): 2 * room})
            backgrounds = plan.padded((0, 3), np.concatenate([part.tables for part in parts]))
            parent_known = np.concatenate([part.parent_known for part in parts])
            cubics = np.where(parent_known[:, None, None, None, None], cubics[:, 1:], cubics)
        signals = _Signals(
            cubics=cubics,
            fixed=np.concatenate([part.fixed for part in parts]),
            uncarried=np.concatenate([own.uncarried for own in self.responses]),
            sizes=np.concatenate([own.positions.sizes for own in self.responses]),
            loadings=np.concatenate([own.loadings for own in self.responses]),
        )
        signals = jax.tree.map(partial(plan.padded, plan.shapes[0]), signals)
        arrays = jax.device_put((signals, np.array(drawn, dtype=np.int32), backgrounds))
        return DoseLikelihood(len(parts), plan, *arrays)


def of_replicates(runs: Sequence[DoseEvidence]) -> DoseEvidence:
    """Runs of one extract, scored at the same positions. Each keeps its own amount of DNA."""
    by_marker: dict[str, list[MarkerResponse]] = {}
    for response in (response for run in runs for response in run.responses):
        by_marker.setdefault(response.positions.marker, []).append(response)
    responses = []
    for own in by_marker.values():
        positions, curves, uncarried, loadings, backgrounds = zip(*own, strict=True)
        background = backgrounds[0] and {a: sum(b[a] for b in backgrounds) for a in backgrounds[0]}
        mean_loadings = np.mean(loadings, axis=0)
        responses.append(
            MarkerResponse(
                positions[0], np.sum(curves, 0), np.sum(uncarried, 0), mean_loadings, background
            )
        )
    notes = list(dict.fromkeys(note for run in runs for note in run.notes))
    return replace(runs[0], responses=responses, notes=notes, cells=sum(run.cells for run in runs))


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
        parameters = parameters.padded(self.signals.fixed.shape[1], self.signals.loadings.shape[1])
        beyond = (self.signals.sizes - REFERENCE_SIZE)[:, None, None]
        shares = parameters.proportions * jnp.exp(-parameters.degradation * beyond)
        shares /= shares.sum(axis=1, keepdims=True)
        shares *= jnp.exp(self.signals.loadings @ parameters.nuisance)[:, None]
        fixed = (self.signals.fixed[:, :, None] * shares).sum(axis=1)
        blend = jnp.ones((1, fixed.shape[1]))
        if self.signals.cubics.shape[2] > 1:
            blend = level_weights(parameters.nuisance[0])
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
    table = jnp.where(carried[None], interpolate(signal.cubics, doses, blend), signal.uncarried)
    return table.reshape(-1, table.shape[2])
