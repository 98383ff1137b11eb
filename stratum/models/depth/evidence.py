"""One sample, or its replicates, as a depth model sees it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from stratum.components.depth import GAMMA, Family
from stratum.engine.circuit_plan import bytes_needed
from stratum.errors import InputError
from stratum.genetics.genotypes import Proposition
from stratum.models.base import MixtureParameters, Nuisance
from stratum.models.depth import parameters as priors
from stratum.models.depth.likelihood import (
    DepthLikelihood,
    MarkerSignal,
    PlannedMarker,
    depth_factored,
    depth_likelihood,
    plan_marker,
)
from stratum.models.depth.parameters import NAMES, Efficiencies, LogNormal
from stratum.models.depth.peaks import depth_peaks
from stratum.models.depth.seen import Notes
from stratum.models.factored import Factored, Peak
from stratum.models.joint.likelihood import JointLikelihood, with_relative


@dataclass(frozen=True)
class DepthEvidence:
    personal_degradation: ClassVar[bool] = False
    cells: ClassVar[float] = float("inf")

    family: Family
    signals: Sequence[MarkerSignal]
    efficiencies: Efficiencies
    notes: Notes
    settings: dict[str, Any]
    own_priors: Mapping[str, LogNormal] | None = None
    """Those of a researcher's model, which take the place of the cv."""

    @property
    def markers(self) -> list[str]:
        return [signal.readings.marker for signal in self.signals]

    @property
    def nuisance(self) -> list[Nuisance]:
        return self._parameters[1]

    @property
    def nuisance_count(self) -> int:
        return len(self.nuisance)

    @property
    def log_likelihood_without_dna(self) -> float:
        return sum(
            own.log_constant + sum(position.log_noise for position in own.positions)
            for own in self.signals
        )

    def alleles(self, marker: str) -> list[str]:
        readings = self.signals[self.markers.index(marker)].readings
        return [readings.alleles[at] for at in np.argsort(-readings.heights.sum(axis=1))]

    def memory(self, proposition: Proposition) -> float:
        return bytes_needed([own.marker.graph for own in self._planned(proposition)])

    def likelihood(self, proposition: Proposition) -> DepthLikelihood | JointLikelihood:
        if proposition.relative:
            return JointLikelihood.of(self.factored(proposition))
        return self._likelihood(self._planned(proposition))

    def factored(self, proposition: Proposition) -> Factored:
        planned, people = self._planned(proposition), proposition.contributors
        unrelated = depth_factored(self._likelihood(planned), self.signals, planned, people)
        return with_relative(unrelated, proposition) if proposition.relative else unrelated

    def peaks(
        self, proposition: Proposition, factored: Factored, draw: MixtureParameters
    ) -> list[Peak]:
        markers = list(zip(self.signals, self._planned(proposition), factored.sums, strict=True))
        sample = self._parameters[0].at(draw.nuisance[:, 0])
        return depth_peaks(self.family, markers, draw.proportions[:, 0], sample)

    def _planned(self, proposition: Proposition) -> list[PlannedMarker]:
        return [plan_marker(signal, proposition) for signal in self.signals]

    def _likelihood(self, planned: list[PlannedMarker]) -> DepthLikelihood:
        return depth_likelihood(self.family, self.signals, self._parameters[0], planned)

    def describe(self, nuisance: np.ndarray) -> dict[str, float]:
        own = self._parameters[0].at(nuisance)
        cv = np.sqrt(self.family.squared_cv(own.mean, own.dispersion))
        values = own.mean, cv, np.exp(own.log_slope), own.back, own.forward
        named = dict(zip(NAMES, map(float, values), strict=True))
        named |= dict(zip(self.own_priors or (), own.own.tolist(), strict=True))
        named = {n.name: named[n.name] for n in self.nuisance if n.name in named}
        if self.efficiencies.sds is not None:
            pairs = zip(self.markers, own.efficiencies.tolist(), strict=True)
            named |= {f"efficiency {marker}": value for marker, value in pairs}
        return named

    def parameters(self, proportions: Sequence[float], **values: float) -> MixtureParameters:
        """One draw, from the `mean`, `cv` and the other values that `describe` names."""
        names = [own.name for own in self.nuisance if own.free]
        if set(values) != set(names):
            raise InputError(f"this model's parameters are {', '.join(names)}")
        given: Mapping[str, float] = dict.fromkeys(NAMES, 0.0) | values
        mean, cv, slope, back, forward = (given[name] for name in NAMES)
        dispersion = cv**2 - self.family.squared_cv(mean, 0.0)
        natural = np.r_[mean, dispersion, slope, np.divide([back, forward], 1 - back - forward)]
        further = list(self.own_priors or ())
        natural = np.r_[natural, np.ones(len(self.signals)), [given[name] for name in further]]
        rows = [[*NAMES, *[""] * len(self.signals), *further].index(name) for name in names]
        if not (natural[rows] > 0).all():
            raise InputError("every parameter must be positive, and the cv above the Poisson's")
        own, nuisance = self._parameters[0], np.zeros(self.nuisance_count)
        nuisance[: len(rows)] = np.linalg.solve(
            own.loadings[rows, : len(rows)], np.log(natural[rows]) - own.centres[rows]
        )
        shares = np.array(proportions, dtype=float)[:, None]
        return MixtureParameters(shares, 0 * shares, nuisance[:, None])

    @cached_property
    def _parameters(self) -> tuple[priors.SampleParameters, list[Nuisance]]:
        readings = [signal.readings for signal in self.signals]
        heights = np.concatenate([own.heights.mean(axis=1) for own in readings])
        sizes = np.concatenate([signal.sizes[:-1] for signal in self.signals])
        # An empty marker hides some signal below the threshold.
        total = sum(max(own.heights.mean(axis=1).sum(), own.threshold / 2) for own in readings)
        flows = np.array([f for s in self.signals for p in s.positions for f in p.sources.values()])
        dispersion = priors.GAMMA_DISPERSION if self.family is GAMMA else priors.COUNT_DISPERSION
        usual = (
            LogNormal(total / self.efficiencies.values.sum() / 2, priors.MEAN_SPREAD),
            dispersion if self.own_priors is None else None,
            priors.SLOPE if any(signal.sizes.any() for signal in self.signals) else None,
            priors.BACK_RATIO if flows[:, 1].any() else None,
            priors.FORWARD_RATIO if flows[:, 2].any() else None,
        )
        seen = sum(int(np.count_nonzero(own.heights)) for own in readings)
        centre = np.average(sizes, weights=heights)
        return priors.sample_parameters(
            usual, self.own_priors or {}, centre, seen, self.efficiencies
        )
