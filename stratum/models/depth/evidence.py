"""One sample, or its replicates, as a depth model sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import jax
import numpy as np
from jax.tree_util import Partial

from stratum.arrays import AnyArray, namespace
from stratum.components.depth import GAMMA
from stratum.engine.plan import bytes_needed
from stratum.genetics.genotypes import Proposition
from stratum.inference.evidence import MixtureParameters, Nuisance
from stratum.models.depth import parameters as priors
from stratum.models.depth.observed import MarkerSignal, Observed, first_alleles
from stratum.models.depth.parameters import NAMES, LogNormal, SampleParameters
from stratum.models.depth.peaks import depth_peaks
from stratum.models.depth.seen import Notes
from stratum.models.depth.tables import PlannedMarker, plan_marker, plan_tables
from stratum.models.factored import REMAINDER, Factored, FactoredEvidence, Peak
from stratum.models.frequencies import table_rows
from stratum.models.joint.sums import with_relative
from stratum.models.likelihood import Response
from stratum.runtime.lockstep import Task, without_calls
from stratum.runtime.precision import double_precision


@dataclass(frozen=True)
class DepthEvidence(FactoredEvidence):
    personal_degradation: ClassVar[bool] = False
    cells: ClassVar[float] = float("inf")

    signals: Sequence[MarkerSignal]
    details: Any
    """What else the model's `respond` needs."""
    notes: Notes
    settings: dict[str, Any]

    @property
    def model(self) -> Any:
        return self.models[0]

    @property
    def markers(self) -> list[str]:
        return [signal.readings.marker for signal in self.signals]

    @cached_property
    def scored_alleles(self) -> dict[str, list[str]]:
        rest = self.response.frequencies[np.array(first_alleles(self.signals)[1:]) - 1]
        return {
            readings.marker: [*readings.alleles, REMAINDER] if frequency else readings.alleles
            for (readings, _, _), frequency in zip(self.signals, rest, strict=True)
        }

    @property
    def nuisance(self) -> list[Nuisance]:
        return self._priors[1]

    @property
    def log_likelihood_without_dna(self) -> float:
        return float(self.response.log_constants.sum() + self.response.values.log_noise.sum())

    def alleles(self, marker: str) -> list[str]:
        readings = self.signals[self.markers.index(marker)].readings
        return [readings.alleles[at] for at in np.argsort(-readings.heights.sum(axis=1))]

    def memory(self, proposition: Proposition) -> float:
        return bytes_needed([marker.graph for marker in self._planned(proposition)])

    @cached_property
    def observed(self) -> Observed:
        return Observed.of(self.signals, self.tables[0], self._priors[0], self.details)

    @cached_property
    def response(self) -> Response:
        with double_precision():
            # This is light, and NumPy compiles nothing.
            model, rows = jax.device_get((self.model, table_rows(self.tables[0])))
            return self.observed.respond((model,), (rows,))

    def factor(self, proposition: Proposition) -> Factored:
        planned, shape = self._planned(proposition), self.observed.positions.sizes.shape
        parts = plan_tables(self.signals, planned, shape, self.model.family)
        respond = Partial(Observed.respond, self.observed)
        unrelated = Factored(*parts, self.response, respond, proposition.theta)
        return with_relative(unrelated, proposition, self.nuisance_count)

    def peaks(
        self, proposition: Proposition, factored: Factored, draw: MixtureParameters
    ) -> Task[list[Peak]]:
        evidence = self.with_room_for(proposition)
        planned = evidence._planned(proposition)
        return without_calls(depth_peaks(self.model, evidence.signals, planned, factored, draw))

    def _planned(self, proposition: Proposition) -> list[PlannedMarker]:
        return [
            plan_marker(signal, REMAINDER in alleles, self.model.has_drop_in, proposition)
            for signal, alleles in zip(self.signals, self.scored_alleles.values(), strict=True)
        ]

    def describe(self, nuisance: AnyArray) -> dict[str, AnyArray]:
        xp, sample = namespace(nuisance), self.response.values.parameters.at(nuisance)
        cv = xp.sqrt(self.model.family.squared_cv(sample.mean, sample.dispersion))
        values = sample.mean, cv, xp.exp(sample.log_slope), sample.back, sample.forward
        named = dict(zip(self._names, [*values, *sample.further], strict=True))
        named = {name: named[name] for name in self._free_names}
        if len(named) < self.nuisance_count:
            for at, marker in enumerate(self.markers):
                named[f"efficiency {marker}"] = sample.efficiencies[at]
        return named

    def standardised(self, values: Mapping[str, AnyArray], ones: AnyArray) -> AnyArray:
        xp, linear = namespace(ones), self.response.values.parameters
        given = [values.get(name, 0 * ones) for name in self._names]
        mean, cv, slope, back, forward, *further = given
        dispersion, staying = cv**2 - self.model.family.squared_cv(mean, 0.0), 1 - back - forward
        natural = [mean, dispersion, slope, back / staying, forward / staying, *further]
        rows = list(map(self._names.index, self._free_names))
        logs = xp.log(xp.stack([natural[row] for row in rows])) - linear.centres[rows, None]
        free = np.linalg.inv(linear.loadings[rows, : len(rows)]) @ logs
        if len(rows) == self.nuisance_count:
            return free
        calibrated = zip(self.markers, linear.efficiencies, strict=False)
        relative = [values.get(f"efficiency {m}", usual * ones) / usual for m, usual in calibrated]
        ratios = xp.stack(relative)
        changes = xp.log(ratios) if linear.log_spread.any() else ratios - 1
        spread = (linear.log_spread + linear.spread)[: len(ratios), len(rows) : self.nuisance_count]
        return xp.concatenate([free, np.linalg.pinv(spread) @ changes])

    @property
    def _free_names(self) -> list[str]:
        return [parameter.name for parameter in self.nuisance if parameter.free]

    @property
    def _names(self) -> list[str]:
        return [*NAMES, *(self.model.further_priors or ())]

    @cached_property
    def _priors(self) -> tuple[SampleParameters, list[Nuisance]]:
        readings, further = [signal.readings for signal in self.signals], self.model.further_priors
        heights = np.concatenate([marker.heights.mean(axis=1) for marker in readings])
        sizes = np.concatenate([signal.sizes[:-1] for signal in self.signals])
        # An empty marker hides some signal below the threshold.
        total = sum(max(m.heights.mean(axis=1).sum(), m.threshold / 2) for m in readings)
        flows = np.array([f for s in self.signals for p in s.positions for f in p.sources.values()])
        is_gamma = self.model.family is GAMMA
        dispersion = priors.GAMMA_DISPERSION if is_gamma else priors.COUNT_DISPERSION
        usual = (
            LogNormal(total / 2, priors.MEAN_SPREAD),
            dispersion if further is None else None,
            priors.SLOPE if any(signal.sizes.any() for signal in self.signals) else None,
            priors.BACK_RATIO if flows[:, 1].any() else None,
            priors.FORWARD_RATIO if flows[:, 2].any() else None,
        )
        seen = sum(int(np.count_nonzero(marker.heights)) for marker in readings)
        centre, straying = np.average(sizes, weights=heights), self.settings.get("efficiency_prior")
        return priors.sample_parameters(usual, further or {}, centre, seen, len(readings), straying)
