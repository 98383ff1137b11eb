"""EuroForMix's model: gamma heights, stutter that is estimated from the evidence, and drop-in."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

import numpy as np
import pandas as pd

from stratum.components.depth import GAMMA, Family
from stratum.components.noise import log_drop_in, log_drop_in_tails
from stratum.errors import InputError
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.names import identity
from stratum.genetics.stutter import BACK, FORWARD, product_of
from stratum.models.depth.evidence import DepthEvidence
from stratum.models.depth.likelihood import Flow, MarkerSignal, Position
from stratum.models.depth.model import DepthModel
from stratum.models.depth.parameters import BACK_RATIO, FORWARD_RATIO, Efficiencies, LogNormal
from stratum.models.depth.seen import SeenAlleles, default_threshold, read_markers, scored_markers
from stratum.models.depth.simulation import MarkerDraw, simulate_markers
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
    own_priors: ClassVar[Mapping[str, LogNormal] | None] = None
    options: ClassVar[tuple[str, ...]] = (
        *("threshold", "kit", "degradation", "stutter", "drop_in", "drop_in_rate"),
    )

    drop_in: float = 0.05
    drop_in_rate: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        if not 0 <= self.drop_in <= 0.5:
            raise InputError(f"the drop-in probability must be from 0 to 0.5, not {self.drop_in}")
        if not 0 < self.drop_in_rate <= 1:
            raise InputError(f"the drop-in rate must be in (0, 1], not {self.drop_in_rate}")

    def observe(
        self, peaks: pd.DataFrame, frequencies: Frequencies, typed: Mapping[str, Genotype]
    ) -> DepthEvidence:
        listed = list(self.kit.sizes) if self.kit else []
        markers, notes = scored_markers(peaks, listed, False, frequencies)
        dyes = dict(zip(peaks["marker"], peaks["dye"], strict=True))
        default = default_threshold(peaks, _FEWEST_READS, slack=1.2)
        thresholds = self.thresholds(dyes, dict.fromkeys([*listed, *dyes], default))
        thresholds = {marker: thresholds[marker] for marker in markers}
        readings, more_notes = read_markers(peaks, thresholds, frequencies, typed)
        if self.threshold is None:
            notes.append(("all", f"no threshold was given, so it is {min(thresholds.values()):g}"))
        signals = [self._signal(own) for own in readings]
        stutters = any(len(own.positions) > len(own.readings.alleles) for own in signals)
        settings = self.settings(thresholds, "drop_in", "drop_in_rate")
        settings |= {} if stutters else {"stutter": "none"}
        efficiencies = Efficiencies(markers, np.ones(len(markers)))
        return DepthEvidence(
            self.family, signals, efficiencies, notes + more_notes, settings, self.own_priors
        )

    def _products(self, marker: str, allele: str) -> dict[int, str]:
        """An allele's stutter products: 0 is the back one, and 1 the forward one."""
        products = [product_of(marker, allele, kind) for kind in STUTTER[self.stutter]]
        return {kind: product.allele for kind, product in enumerate(products) if product}

    def _signal(self, readings: SeenAlleles) -> MarkerSignal:
        sources: dict[str, dict[int, Flow]] = {key: {} for key in readings.places}
        for place, allele in enumerate(readings.alleles):
            products = self._products(readings.marker, allele)
            sources[identity(allele)][place] = (1.0, -float(0 in products), -float(1 in products))
            for kind, product in products.items():
                sources.setdefault(identity(product), {})[place] = (
                    0.0,
                    float(kind == 0),
                    float(kind == 1),
                )

        positions = [Position(own, np.zeros(readings.heights.shape[1])) for own in sources.values()]
        for place, heights in enumerate(readings.heights):
            with np.errstate(divide="ignore"):
                log_chance = np.log(self.drop_in * readings.frequencies[place])
            each = log_drop_in(heights[heights > 0], readings.threshold, self.drop_in_rate)
            positions[place] = Position(
                positions[place].sources,
                heights,
                (log_chance + each).sum(),
                readings.alleles[place],
            )
        tails = partial(log_drop_in_tails, threshold=readings.threshold, rate=self.drop_in_rate)
        return MarkerSignal(readings, positions, self.sizes(readings), tails, drop_in=self.drop_in)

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
