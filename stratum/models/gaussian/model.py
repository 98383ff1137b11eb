"""A calibrated Gaussian model, and what it makes of one profile."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array

from stratum.components.gaussian import (
    GaussianComponent,
    Source,
    source,
)
from stratum.genetics.genotypes import Genotype
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.capillary.training import marker_grids
from stratum.models.gaussian.amplitude import decayed_amplitudes
from stratum.models.gaussian.calibration import PARAMETERS, fit_components
from stratum.models.gaussian.filters import Filters
from stratum.models.gaussian.records import Place, filtered_calls
from stratum.models.gaussian.sources import FourSourceModel


@dataclass(frozen=True)
class GaussianModel(FourSourceModel):
    name: ClassVar[str] = "gaussian"
    calibration_options = ("saturation", "filters", "amplitudes")

    @classmethod
    def fit(
        cls,
        peaks: pd.DataFrame,
        genotypes: Mapping[str, Genotype],
        protocol: LabProtocol,
        *,
        filters: Filters = Filters(),  # noqa: B008 (it is frozen)
        amplitudes: pd.DataFrame | None = None,
    ) -> "GaussianModel":
        """Fit to single-source profiles. `amplitudes`, if they are known, replace the estimates."""
        samples = list(genotypes)
        kept = filtered_calls(peaks, protocol, filters)
        if amplitudes is None:
            amplitudes = decayed_amplitudes(kept, protocol.kit, samples)
        grids = marker_grids(kept, genotypes, protocol.kit, bins=peaks)
        by_dye = amplitudes.unstack("dye").loc[samples]
        return cls.of(protocol, fit_components(grids, by_dye, protocol), filters)

    @property
    def law(self) -> "PapersLaw":
        return PapersLaw()

    def draw(
        self, component: str, values: Any, place: Place, rng: np.random.Generator
    ) -> list[float]:
        # Plain arithmetic is much faster than a call to JAX for each peak.
        a, b, c, d, drop_out, decay = values.tolist()
        x = place.parent if "stutter" in component else place.amplitude
        return (
            []
            if rng.random() < drop_out * np.exp(-decay * x)
            else [rng.normal(a * x + b, c * x + d)]
        )

    def to_json(self) -> dict[str, Any]:
        return self.protocol.to_json() | {
            "filters": asdict(self.filters),
            "parameters": self.parameters.reset_index().to_dict("records"),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "GaussianModel":
        protocol = LabProtocol.from_json(stored)
        parameters = pd.DataFrame(stored["parameters"]).set_index(["marker", "component"])
        return cls.of(protocol, parameters, Filters(**stored["filters"]))


@jax.tree_util.register_static
@dataclass(frozen=True)
class PapersLaw:
    def columns(self, component: str) -> list[str]:
        return PARAMETERS

    def __call__(self, component: str, values: Array, place: Place) -> Source:
        covariate = place.parent if "stutter" in component else place.amplitude
        return source(GaussianComponent(*values), covariate)
