"""The options that all depth models take."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from stratum.errors import InputError
from stratum.genetics.kit import Threshold, thresholds_by_marker
from stratum.genetics.lengths import FragmentLengths
from stratum.genetics.names import length_of
from stratum.genetics.ranges import covers_just_the_range
from stratum.genetics.repeat_numbers import by_rule
from stratum.genetics.sequences import bases_of, blocks_of
from stratum.models.base import Calibrated
from stratum.models.depth.parameters import SLOPE_ORIGIN, LogNormal
from stratum.models.depth.seen import SeenAlleles


@dataclass(frozen=True, kw_only=True)
class DepthModel(Calibrated):
    has_drop_in: ClassVar[bool] = False
    """Whether a replicate in which every peak has a source is made less probable by drop-in."""
    further_priors: ClassVar[Mapping[str, LogNormal] | None] = None
    """Those of a researcher's model, which take the place of the cv."""

    threshold: Threshold = None
    kit: FragmentLengths | None = None
    degradation: bool | None = None
    """On whenever there are lengths for it, unless it is turned off."""
    stutter: str = "both"

    def __post_init__(self) -> None:
        if self.degradation and self.kit is None:
            raise InputError(
                "degradation needs fragment lengths; give the kit, by name or as a table"
            )

    @property
    def degrades(self) -> bool:
        return self.kit is not None and self.degradation is not False

    def configured(self, **options: Any) -> Self:
        return replace(self, **options)

    def thresholds(
        self, dyes: Mapping[str, str], otherwise: Mapping[str, float]
    ) -> dict[str, float]:
        """At the markers of `otherwise`. The kit gives a dye where the export has none."""
        of_kit = self.kit.dyes if self.kit else {}
        dyes = {marker: dyes.get(marker) or of_kit.get(marker, "") for marker in otherwise}
        return thresholds_by_marker(self.threshold, dyes, otherwise)

    def sizes(self, readings: SeenAlleles) -> np.ndarray:
        """In hundreds of bp from the origin. The remainder allele takes the marker's longest."""
        if self.kit is None or not self.degrades:
            return np.zeros(len(readings.alleles) + 1)
        marker, alleles = readings.marker, readings.alleles
        bare = [bases_of(name) for name in alleles if blocks_of(name) and not length_of(name)]
        if covers_just_the_range(marker, bare):
            alleles = [getattr(by_rule(marker, name), "length", "0") for name in alleles]
        seen = [self.kit.size(marker, allele) for allele in alleles]
        return (np.array([*seen, self.kit.largest(readings.marker)]) - SLOPE_ORIGIN) / 100

    def settings(self, thresholds: Mapping[str, float], *names: str) -> dict[str, Any]:
        common = {
            "threshold": thresholds,
            "kit": self.kit and self.kit.name,
            "degradation": self.degrades,
        }
        return common | {name: getattr(self, name) for name in ("stutter", *names)}
