"""A calibrated Gaussian model, and what it makes of one profile."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, ClassVar

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from stratum.components.gaussian import (
    GaussianComponent,
    Reading,
    log_reading,
    log_reading_of_two,
    source,
)
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.kit import located, tallest_calls
from stratum.genetics.names import shifted
from stratum.models.capillary.blocks import in_blocks
from stratum.models.capillary.curves import DOSES
from stratum.models.capillary.dose import DoseEvidence, MarkerResponse
from stratum.models.capillary.model import CapillaryModel
from stratum.models.capillary.positions import REMAINDER, Positions, positions_of
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.capillary.training import marker_grids
from stratum.models.gaussian.amplitude import decayed_amplitudes
from stratum.models.gaussian.calibration import COMPONENTS, PARAMETERS, fit_components
from stratum.models.gaussian.filters import Filters
from stratum.models.gaussian.simulation import simulate_peaks
from stratum.models.mixture import Mixture

_POOL_BELOW = 0.01


@dataclass(frozen=True)
class GaussianModel(CapillaryModel):
    name: ClassVar[str] = "gaussian"
    calibration_options = ("saturation", "filters", "amplitudes")

    parameters: pd.DataFrame
    """A row for each marker and component."""
    filters: Filters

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
        calls = tallest_calls(protocol.above_threshold(located(peaks, protocol.kit)))
        kept = calls[~filters.artefacts(calls, protocol.kit)]
        if amplitudes is None:
            amplitudes = decayed_amplitudes(kept, protocol.kit, samples)
        grids = marker_grids(kept, genotypes, protocol.kit, bins=peaks)
        by_dye = amplitudes.unstack("dye").loc[samples]
        return cls(protocol, fit_components(grids, by_dye, protocol), filters)

    @cached_property
    def components(self) -> dict[str, Float[np.ndarray, "4 6"]]:
        """Each marker's parameters, in the order of `COMPONENTS`."""
        # Amelogenin has no neighbours, so what stands in for its stutter is never used.
        return {
            marker: own.droplevel(0).reindex(COMPONENTS).bfill().to_numpy()
            for marker, own in self.parameters[PARAMETERS].groupby("marker", sort=False)
        }

    def observe_run(
        self,
        peaks: pd.DataFrame,
        frequencies: Frequencies,
        typed: Mapping[str, Genotype],
        amplitudes: pd.DataFrame | None = None,
    ) -> DoseEvidence:
        """`amplitudes`, with `A` and `B` by dye, replace the estimates if they are known."""
        kit = self.protocol.kit
        calls = tallest_calls(self.protocol.admit(peaks))
        markers, notes = self.protocol.scored_markers(peaks, list(self.components), frequencies)
        artefacts = self.filters.artefacts(calls, kit)
        if amplitudes is None:
            sample = calls["sample"].iloc[0]
            amplitudes = decayed_amplitudes(calls[~artefacts], kit, [sample]).loc[sample]

        heights: dict[str, dict[str | None, float]] = {marker: {} for marker in kit}
        filtered: dict[str, dict[str | None, float]] = {marker: {} for marker in kit}
        rows = calls[["marker", "allele", "height"]].to_numpy()
        for (marker, allele, height), artefact in zip(rows, artefacts, strict=True):
            (filtered if artefact else heights)[marker][allele] = height

        layouts, inputs = [], []
        for marker in markers:
            seen = set(filter(None, heights[marker]))
            positions = positions_of(marker, kit[marker], seen, frequencies, typed, _POOL_BELOW)
            scored, sizes = self._with_neighbours(positions)
            level, decay = amplitudes.loc[kit[marker].dye, ["A", "B"]]
            layouts.append((positions, scored))
            for allele, size in zip(scored, sizes, strict=True):
                up, down = (shifted(allele, step) if allele else None for step in (1, -1))
                # A filtered peak may hide a true one, but none taller than itself.
                limit = filtered[marker].get(allele, self.protocol.thresholds[marker] - 1) + 0.5
                around = [heights[marker].get(place, 0.0) for place in (allele, up, down)]
                inputs.append(
                    (self.components[marker], level * np.exp(decay * size), limit, *around)
                )
        curves, backgrounds = in_blocks(_respond, *map(np.array, zip(*inputs, strict=True)))

        responses, start = [], 0
        for positions, scored in layouts:
            count = len(positions.alleles)
            background = dict(zip(scored, backgrounds[start:], strict=False))
            own = curves[start : start + count, :, None]
            responses.append(
                MarkerResponse(positions, own, np.zeros(count), np.zeros((count, 0)), background)
            )
            start += len(scored)
        return DoseEvidence(responses, notes, self.protocol.thresholds)

    def _with_neighbours(self, positions: Positions) -> tuple[list[str], np.ndarray]:
        """The positions, then the further ones that they stutter into, and the sizes of all."""
        named = set(positions.alleles) - {REMAINDER}
        beside = sorted({shifted(a, step) or a for a in named for step in (1, -1)} - named)
        sizes = self.protocol.kit[positions.marker].sizes(beside)
        return positions.alleles + beside, np.concatenate([positions.sizes, sizes])

    def simulate(self, mixture: Mixture, rng: np.random.Generator) -> pd.DataFrame:
        return simulate_peaks(self.components, self.protocol, mixture, rng)

    def curves(self) -> pd.DataFrame:
        """Each component's mean height and drop-out against its covariate, by marker."""
        x = np.geomspace(5, 5000, 40)
        frames = []
        for (marker, component), row in self.parameters[PARAMETERS].iterrows():
            peak = source(GaussianComponent(*row), x)
            covariate = "parent height (RFU)" if "stutter" in component else "amplitude (RFU)"
            for quantity, y in [("mean height", peak.mean), ("absent", np.exp(peak.log_absent))]:
                panel = f"{component.replace('_', ' ')}: {quantity}"
                frames.append(
                    {
                        "panel": panel,
                        "covariate": covariate,
                        "marker": marker,
                        "x": x,
                        "y": np.asarray(y),
                    }
                )
        return pd.concat(map(pd.DataFrame, frames), ignore_index=True)

    def to_json(self) -> dict[str, Any]:
        return self.protocol.to_json() | {
            "filters": asdict(self.filters),
            "parameters": self.parameters.reset_index().to_dict("records"),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "GaussianModel":
        protocol = LabProtocol.from_json(stored)
        parameters = pd.DataFrame(stored["parameters"]).set_index(["marker", "component"])
        if not np.isfinite(parameters[PARAMETERS].to_numpy(float)).all():
            raise ValueError("a parameter is missing")
        return cls(protocol, parameters, Filters(**stored["filters"]))


@jax.jit
@jax.vmap
def _respond(
    components: Float[Array, "4 6"],
    amplitude: Array,
    limit: Array,
    height: Array,
    height_up: Array,
    height_down: Array,
) -> tuple[Float[Array, "2 doses"], Float[Array, "2 2"]]:
    """One position's log probability when it is carried, and when it is not."""
    covariates = [amplitude * DOSES, height_up, height_down, amplitude]
    allele, reverse, forward, noise = (
        source(GaussianComponent(*own), x) for own, x in zip(components, covariates, strict=True)
    )
    reading = Reading(height, limit)
    only_noise = log_reading(noise, reading)
    carried = [
        log_reading(allele, reading, only_noise),
        log_reading_of_two(allele, reverse, reading),
    ]
    uncarried = [
        [only_noise, log_reading(forward, reading)],
        [log_reading(reverse, reading), log_reading_of_two(reverse, forward, reading)],
    ]
    return jax.numpy.array(carried), jax.numpy.array(uncarried)
