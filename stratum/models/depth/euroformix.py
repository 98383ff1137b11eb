"""EuroForMix's model: gamma heights, stutter that is estimated from the evidence, and drop-in."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np
import pandas as pd

from stratum.arrays import AnyArray, namespace, safe_log
from stratum.components.depth import GAMMA, Family
from stratum.components.noise import log_drop_in, log_drop_in_tails
from stratum.errors import InputError
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.names import identity
from stratum.genetics.stutter import BACK, FORWARD, product_of
from stratum.models.depth.evidence import DepthEvidence
from stratum.models.depth.model import DepthModel
from stratum.models.depth.observed import STAYS, Depths, Flow, MarkerSignal, Observed
from stratum.models.depth.parameters import BACK_RATIO, FORWARD_RATIO
from stratum.models.depth.seen import SeenAlleles, default_threshold, read_markers, scored_markers
from stratum.models.depth.simulation import MarkerDraw, simulate_markers
from stratum.models.factored import Alleles, alleles_of_people
from stratum.models.likelihood import Response
from stratum.models.mixture import Mixture

STUTTER = {"none": (), "back": (BACK,), "both": (BACK, FORWARD)}

_FEWEST_READS = 30
"""The lowest threshold at which the sequencing paper found this model to fit."""
_SIMULATED_THRESHOLD = 50


@dataclass(frozen=True)
class EuroformixModel(DepthModel):
    name: ClassVar[str] = "euroformix"
    family: ClassVar[Family] = GAMMA
    takes_any_names: ClassVar[bool] = True
    """No calibration ties it to sequences, so it can take their lengths or LUS names instead."""
    calibrated = ("drop_in", "drop_in_rate")
    has_drop_in = True
    options: ClassVar[tuple[str, ...]] = (
        *("threshold", "kit", "degradation", "stutter", "drop_in", "drop_in_rate"),
    )

    drop_in: float = 0.05
    drop_in_rate: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        # A whole number would not be a leaf that JAX can differentiate by.
        vars(self).update(drop_in=float(self.drop_in), drop_in_rate=float(self.drop_in_rate))
        if not 0 <= self.drop_in <= 0.5:
            raise InputError(f"the drop-in probability must be from 0 to 0.5, not {self.drop_in}")
        if not 0 < self.drop_in_rate <= 1:
            raise InputError(f"the drop-in rate must be in (0, 1], not {self.drop_in_rate}")

    def observe(
        self,
        peaks: pd.DataFrame,
        frequencies: Frequencies,
        typed: Mapping[str, Genotype] | None = None,
        *,
        extra_alleles: Alleles | None = None,
    ) -> DepthEvidence:
        """Prepare one sample, or its replicates, for likelihoods."""
        carried = alleles_of_people([*(typed or {}).values(), extra_alleles or {}])
        listed = list(self.kit.sizes) if self.kit else []
        markers, notes = scored_markers(peaks, listed, False, frequencies)
        dyes = dict(zip(peaks["marker"], peaks["dye"], strict=True))
        default = default_threshold(peaks, _FEWEST_READS, slack=1.2)
        thresholds = self.thresholds(dyes, dict.fromkeys([*listed, *dyes], default))
        thresholds = {marker: thresholds[marker] for marker in markers}
        readings, more_notes = read_markers(peaks, thresholds, frequencies, carried)
        if self.threshold is None:
            notes.append(("all", f"no threshold was given, so it is {min(thresholds.values()):g}"))
        signals = list(map(self._signal, readings))
        stutters = any(len(signal.positions) > len(signal.readings.alleles) for signal in signals)
        settings = self.settings(thresholds, "drop_in", "drop_in_rate")
        if not stutters:
            settings["stutter"] = "none"
        again = partial(self.observe, peaks, frequencies, extra_alleles=carried)
        sources: Any = {"models": (self,), "tables": (frequencies,), "observe_again": again}
        return DepthEvidence(signals, None, notes + more_notes, settings, **sources)

    def respond(self, observed: Observed, frequencies: AnyArray) -> Response:
        xp, positions = namespace(self, observed, frequencies), observed.positions
        each = log_drop_in(positions.heights, positions.thresholds[:, None], self.drop_in_rate)
        each += safe_log(self.drop_in * frequencies[observed.alleles])[:, None]
        log_noise = xp.where(positions.seen, each, 0.0).sum(axis=1)
        parameters = observed.parameters.with_efficiencies(xp.ones(len(observed.thresholds)))
        values = Depths(positions, log_noise, parameters)
        return Response(values, frequencies, xp.ones(1) * self.drop_in, 0.0 * observed.thresholds)

    def noise_tails(self, readings: SeenAlleles, height: float) -> np.ndarray:
        return log_drop_in_tails(height, readings.threshold, float(self.drop_in_rate))

    def _products(self, marker: str, allele: str) -> dict[int, str]:
        """An allele's stutter products: 0 is the back one, and 1 the forward one."""
        products = [product_of(marker, allele, kind) for kind in STUTTER[self.stutter]]
        return {kind: product.allele for kind, product in enumerate(products) if product}

    def _signal(self, readings: SeenAlleles) -> MarkerSignal:
        places = readings.places
        sources: dict[str, dict[int, Flow]] = {key: {at: STAYS} for key, at in places.items()}
        for place, allele in enumerate(readings.alleles):
            products = self._products(readings.marker, allele)
            sources[identity(allele)][place] = (1.0, -float(0 in products), -float(1 in products))
            for kind, product in products.items():
                flow = 0.0, float(kind == 0), float(kind == 1)
                sources.setdefault(identity(product), {})[place] = flow
        return MarkerSignal.of(readings, list(sources.values()), self.sizes(readings))

    def markers_to_simulate(self, frequencies: Frequencies) -> list[str]:
        return list(self.kit.sizes if self.kit else frequencies.markers)

    def simulate(self, mixture: Mixture, rng: np.random.Generator) -> pd.DataFrame:
        """Stutter is at the medians of its prior."""
        ratios = np.array([BACK_RATIO.median, FORWARD_RATIO.median])[: len(STUTTER[self.stutter])]
        proportions = ratios / (1 + ratios.sum())
        markers = [m for m in mixture.people[0] if m in mixture.frequencies.markers]
        thresholds = self.thresholds({}, dict.fromkeys(markers, _SIMULATED_THRESHOLD))

        def draw_of(marker: str) -> MarkerDraw:
            def stutter(allele: str) -> list[tuple[str, float]]:
                products = self._products(marker, allele)
                return [(product, proportions[kind]) for kind, product in products.items()]

            def drop_in(covered: set[str]) -> dict[str, float]:
                table = mixture.frequencies.markers[marker]
                count = rng.geometric(1 - self.drop_in) - 1
                drawn = rng.choice(list(table), count, p=list(table.values())).tolist()
                heights = thresholds[marker] + rng.exponential(1 / self.drop_in_rate, count)
                return {a: h for a, h in zip(drawn, heights, strict=True) if a not in covered}

            return MarkerDraw(thresholds[marker], 1.0, stutter, drop_in)

        draws = {marker: draw_of(marker) for marker in markers}
        return simulate_markers(self.family, draws, self.kit, mixture, rng)
