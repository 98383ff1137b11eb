"""The mixture likelihood of any model in which a position's signal depends on one total dose.

A dose is the sum, over contributors, of their share of the DNA times their copies of the allele: 1
for an allele of a heterozygous single source.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import count
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int

from stratum.arrays import AnyArray
from stratum.engine.genotype_sum import genotype_sum, stored_tables
from stratum.engine.plan import Plan, plan_sum
from stratum.engine.recursion import rows_of
from stratum.engine.terms import entry_count, table_copies
from stratum.genetics.genotypes import Proposition
from stratum.models.base import MixtureParameters, Nuisance
from stratum.models.capillary.curves import FURTHEST_LEVEL, interpolate, level_weights, to_cubics
from stratum.models.capillary.factors import MarkerFactors, marker_factors
from stratum.models.capillary.peaks import Run
from stratum.models.capillary.positions import MarkerResponse
from stratum.models.factored import Factored, MarkerSum, Peak
from stratum.models.joint.likelihood import JointLikelihood, with_relative
from stratum.models.mixture import REFERENCE_SIZE
from stratum.runtime.compiling import jit_for_one_core
from stratum.runtime.precision import require_double_precision

_POSITIONS_A_MARKER = 20
"""Room enough, on average over a kit, that no real profile makes the program compile again."""


@dataclass(frozen=True)
class DoseEvidence:
    personal_degradation: ClassVar[bool] = True

    responses: Sequence[MarkerResponse]
    notes: list[tuple[str, str]]
    thresholds: Mapping[str, float]
    runs: Sequence[Run]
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
        heights: Counter[str] = Counter()
        for run in self.runs:
            heights.update(run.heights.get(marker, {}))
        return [allele for allele, _ in heights.most_common()]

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

    def likelihood(self, proposition: Proposition) -> "DoseLikelihood | JointLikelihood":
        if proposition.relative:
            return JointLikelihood.of(self.factored(proposition))
        return self._planned(proposition)[0]

    def factored(self, proposition: Proposition) -> Factored:
        likelihood, parts = self._planned(proposition)
        plan, drawn = likelihood.plan, tuple(np.asarray(likelihood.drawn).tolist())
        lengths = [entry_count(len(drawn), alleles) << flags for alleles, flags in plan.shapes]
        bounds = np.cumsum(
            [0, *(n * len(own.owners) for n, own in zip(lengths, plan.factors, strict=True))]
        )
        starts = dict(zip(plan.shapes, map(count, bounds.tolist(), lengths), strict=True))
        sums = [
            MarkerSum(
                own.marker,
                own.alleles,
                part.graph,
                [next(starts[f.shape]) for f in part.graph.factors],
                drawn,
                part.fixed,
            )
            for (own, *_), part in zip(self.responses, parts, strict=True)
        ]
        unrelated = Factored(sums, Partial(DoseLikelihood.log_tables, likelihood), int(bounds[-1]))
        return with_relative(unrelated, proposition) if proposition.relative else unrelated

    def peaks(
        self, proposition: Proposition, factored: Factored, draw: MixtureParameters
    ) -> list[Peak]:
        def log_tables(responses: Sequence[MarkerResponse]) -> np.ndarray:
            """With one run's responses in place of those of all runs."""
            given = {own.positions.marker: own for own in responses}
            swapped = [
                given.get(own.positions.marker, own)._replace(loadings=own.loadings)
                for own in self.responses
            ]
            likelihood = replace(self, responses=swapped)._planned(proposition)[0]
            return np.asarray(_log_tables(likelihood, draw))[:, 0]

        shares = {
            own.positions.marker: _shares(draw, own.positions.sizes, own.loadings)[:, :, 0]
            for own in self.responses
        }
        peaks = []
        for run in self.runs:
            # An impossible entry has no posterior, so what it is divided by does not matter.
            scored = np.nan_to_num(log_tables(run.responses), neginf=0.0)
            tails = np.array(list(map(log_tables, run.tails()))) - scored
            peaks += run.peaks(factored.sums, tails, shares)
        return peaks

    def _planned(self, proposition: Proposition) -> tuple["DoseLikelihood", list[MarkerFactors]]:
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
        return DoseLikelihood(len(parts), plan, *arrays), parts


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
    cells, each = sum(run.cells for run in runs), [own for run in runs for own in run.runs]
    return replace(runs[0], responses=responses, notes=notes, runs=each, cells=cells)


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

    def log_tables(self, parameters: MixtureParameters) -> Float[Array, "entries draws"]:
        draws, flat = parameters.proportions.shape[1], []
        for table, own in zip(self._tables(parameters), self.plan.factors, strict=True):
            tables = lax.map(table, jnp.arange(len(own.owners), dtype=jnp.int32))
            flat.append(jnp.broadcast_to(tables, (*tables.shape[:2], draws)).reshape(-1, draws))
        return jnp.concatenate(flat)

    @jax.jit
    def _evaluate(self, parameters: MixtureParameters) -> tuple[Array, Array]:
        by_marker = genotype_sum(self.plan, self._tables(parameters))[: self.markers]
        return by_marker.sum(axis=0), by_marker

    def _tables(self, parameters: MixtureParameters) -> tuple[Partial, ...]:
        parameters = parameters.padded(self.signals.fixed.shape[1], self.signals.loadings.shape[1])
        shares = _shares(parameters, self.signals.sizes, self.signals.loadings)
        fixed = (self.signals.fixed[:, :, None] * shares).sum(axis=1)
        blend = jnp.ones((1, fixed.shape[1]))
        if self.signals.cubics.shape[2] > 1:
            blend = level_weights(parameters.nuisance[0])
        tables = [Partial(_log_table, self.signals, fixed, shares[:, self.drawn], blend)]
        if self.backgrounds is not None:
            tables.append(stored_tables(self.backgrounds[:, :, None]))
        return tuple(tables)


_log_tables = jit_for_one_core(DoseLikelihood.log_tables)


def _shares(
    parameters: MixtureParameters, sizes: AnyArray, loadings: AnyArray
) -> Float[AnyArray, "alleles contributors draws"]:
    """The dose that one copy of each allele gives, from each person."""
    xp, beyond = sizes.__array_namespace__(), (sizes - REFERENCE_SIZE)[:, None, None]
    shares = parameters.proportions * xp.exp(-parameters.degradation * beyond)
    amounts = xp.exp(loadings @ parameters.nuisance)[:, None]
    return shares / shares.sum(axis=1, keepdims=True) * amounts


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
