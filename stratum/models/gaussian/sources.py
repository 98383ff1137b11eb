"""Models of the paper's shape: an allele, two stutters and noise, each present or not."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from stratum.components.gaussian import (
    LOWEST_LIMIT,
    Reading,
    Source,
    log_reading,
    log_reading_of_two,
)
from stratum.genetics.calls import tallest_calls
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.names import shifted
from stratum.models.capillary.curves import DOSES
from stratum.models.capillary.dose import DoseEvidence
from stratum.models.capillary.model import CapillaryModel
from stratum.models.capillary.peaks import Expected, Run
from stratum.models.capillary.positions import MarkerResponse, Positions, positions_of
from stratum.models.factored import REMAINDER
from stratum.models.gaussian.amplitude import decayed_amplitudes
from stratum.models.gaussian.filters import Filters
from stratum.models.gaussian.records import COMPONENTS, Place
from stratum.models.gaussian.simulation import simulate_peaks
from stratum.models.mixture import REFERENCE_SIZE, Mixture
from stratum.runtime.padding import in_blocks
from stratum.runtime.traces import traced_once

_POOL_BELOW = 0.01


@dataclass(frozen=True)
class FourSourceModel(CapillaryModel):
    parameters: pd.DataFrame
    """A row for each marker and component."""
    filters: Filters
    pool_dyes: bool = False

    @property
    def components(self) -> dict[str, Float[np.ndarray, "4 parameters"]]:
        """Each marker's parameters, in the order of `COMPONENTS`."""
        raise NotImplementedError

    @property
    def law(self) -> Callable[[str, Any, Place], Source]:
        """A component's peak at a place, from its parameters."""
        raise NotImplementedError

    def draw(
        self, component: str, values: Any, place: Place, rng: np.random.Generator
    ) -> list[float]:
        """The height that a component adds, or nothing if it is absent."""
        raise NotImplementedError

    def lowest(self, marker: str) -> float:
        return LOWEST_LIMIT

    def source(self, marker: str, component: str, x: Any) -> Source:
        """A component's peak in an undegraded sample, by amplitude or by its parent's height."""
        values = self.components[marker][COMPONENTS.index(component)]
        return source_at(self.law, component, values, Place(x, x, REFERENCE_SIZE + 0 * x, x))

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
            amplitudes = decayed_amplitudes(calls[~artefacts], kit, [sample], self.pool_dyes).loc[
                sample
            ]

        heights: dict[str, dict[Any, float]] = {marker: {} for marker in kit}
        filtered: dict[str, dict[Any, float]] = {marker: {} for marker in kit}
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
                place = Place(level * np.exp(decay * size), level, size, 0.0)
                inputs.append((self.components[marker], place, limit, self.lowest(marker), *around))
        values, places, limits, lowest, own_heights, *beside = map(
            np.array, zip(*inputs, strict=True)
        )
        starts = np.cumsum([0, *(len(scored) for _, scored in layouts)])
        rows_of = [
            slice(at, at + len(own.alleles)) for (own, _), at in zip(layouts, starts, strict=False)
        ]

        def respond(limits: np.ndarray, seen: np.ndarray) -> list[MarkerResponse]:
            columns = values, places, limits, lowest, seen, *beside
            curves, backgrounds = in_blocks(partial(_respond, self.law), *columns)
            responses = []
            for (positions, scored), at in zip(layouts, rows_of, strict=True):
                none = np.zeros(len(positions.alleles)), np.zeros((len(positions.alleles), 0))
                background = dict(zip(scored, backgrounds[at.start :], strict=False))
                responses.append(MarkerResponse(positions, curves[at, :, None], *none, background))
            return responses

        def below(margin: float | None) -> list[MarkerResponse]:
            cuts = limits if margin is None else np.maximum(own_heights + margin, limits)
            return respond(cuts, 0 * own_heights)

        def expected() -> dict[str, Expected]:
            means = in_blocks(partial(_expect, self.law), values, places, beside[0])
            return {m: Expected(*means[at].T) for m, at in zip(markers, rows_of, strict=True)}

        run = Run(peaks["sample"].iloc[0], heights, respond(limits, own_heights), below, expected)
        return DoseEvidence(run.responses, notes, self.protocol.thresholds, [run])

    def _with_neighbours(self, positions: Positions) -> tuple[list[str], np.ndarray]:
        """The positions, then the further ones that they stutter into, and the sizes of all."""
        named = set(positions.alleles) - {REMAINDER}
        beside = sorted({shifted(a, step) or a for a in named for step in (1, -1)} - named)
        sizes = self.protocol.kit[positions.marker].sizes(beside)
        return positions.alleles + beside, np.concatenate([positions.sizes, sizes])

    def simulate(self, mixture: Mixture, rng: np.random.Generator) -> pd.DataFrame:
        return simulate_peaks(self.components, self.draw, self.protocol, mixture, rng)

    def curves(self) -> pd.DataFrame:
        """Each component's mean height and drop-out against its covariate, by marker."""
        x = np.geomspace(5, 5000, 40)
        frames = []
        for marker, component in self.parameters.index:
            peak = self.source(marker, component, x)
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


@partial(jax.jit, static_argnums=(0, 1))
def source_at(law: Callable[..., Source], component: str, values: Array, place: Place) -> Source:
    return law(component, values, place)


@partial(jax.jit, static_argnums=0)
@traced_once
def _respond(law: Callable[..., Source], *columns: Array) -> tuple[Array, Array]:
    return jax.vmap(partial(_respond_at, law))(*columns)


@partial(jax.jit, static_argnums=0)
@partial(jax.vmap, in_axes=(None, 0, 0, 0))
def _expect(law: Callable[..., Source], components: Array, covariates: Array, up: Array) -> Array:
    """An allele's mean height at a dose of 1, and the mean reverse stutter of the peak above."""
    place = Place(*covariates)
    allele = law(COMPONENTS[0], components[0], place.dosed(1.0))
    stutter = law(COMPONENTS[1], components[1], place._replace(parent=up))
    return jax.numpy.array(
        [allele.mean, (up > 0) * stutter.mean * jax.numpy.exp(stutter.log_present)]
    )


def _respond_at(
    law: Callable[..., Source],
    components: Float[Array, "4 parameters"],
    covariates: Float[Array, " 4"],
    limit: Array,
    lowest: Array,
    height: Array,
    height_up: Array,
    height_down: Array,
) -> tuple[Float[Array, "2 doses"], Float[Array, "2 2"]]:
    """One position's log probability when it is carried, and when it is not."""
    place = Place(*covariates)
    places = (
        place.dosed(DOSES),
        place._replace(parent=height_up),
        place._replace(parent=height_down),
        place,
    )
    allele, reverse, forward, noise = map(law, COMPONENTS, components, places)
    reading = Reading(height, limit, lowest)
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
