"""A depth model's peaks, each with its chance of being taller under every set of genotypes."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from stratum.components.depth import Family
from stratum.engine.terms import table_copies
from stratum.inference.evidence import MixtureParameters
from stratum.models.depth.observed import MarkerSignal, first_positions
from stratum.models.depth.tables import SEEN, PlannedMarker
from stratum.models.factored import Factored, Peak
from stratum.runtime.padding import in_blocks


def depth_peaks(
    model: Any,
    signals: Sequence[MarkerSignal],
    planned: Sequence[PlannedMarker],
    factored: Factored,
    draw: MixtureParameters,
) -> list[Peak]:
    family, (positions, _, parameters) = model.family, factored.response.values
    sample = parameters.at(draw.nuisance[:, 0])
    weights = positions.flows @ [1, sample.back, sample.forward]
    weights *= np.exp(sample.log_slope * positions.sizes)
    weights *= sample.efficiencies[positions.markers, None]
    peaks, inputs, noise = [], [], []
    for signal, marker, marker_sum, first in zip(
        signals, planned, factored.sums, first_positions(signals), strict=False
    ):
        for at, kind, start in zip(marker.positions, marker.kinds, marker_sum.starts, strict=True):
            if kind != SEEN:
                continue
            position, doses = signal.positions[at], np.zeros(marker_sum.fixed.shape)
            sources = list(position.sources)
            of_sources = weights[first + at, 1 : 1 + len(sources)]
            doses[sources] = np.outer(of_sources, draw.proportions[:, 0])
            dose = np.full(1, (doses * marker_sum.fixed).sum())
            for person in marker_sum.people:
                ways = table_copies(1, len(sources))[:, 0] @ doses[sources, person]
                dose = np.add.outer(dose, ways).ravel()
            for run, height in zip(signal.readings.samples, position.heights, strict=True):
                if height:
                    named = run, marker_sum.marker, position.allele, height
                    entries = start + np.arange(len(dose))
                    peaks.append(Peak(*named, entries, np.empty(0), sample.mean * doses))
                    inputs.append(np.broadcast_arrays(dose, height, signal.readings.threshold))
                    noise_tails = model.noise_tails(signal.readings, height)
                    noise.append(np.tile(noise_tails[:, None], len(dose)))

    dose, height, threshold = np.concatenate(inputs, axis=1)
    values = sample.mean, sample.dispersion, *sample.further
    safe, lowest = np.where(dose > 0, dose, 1.0), height - family.rounding
    cuts = np.array([threshold, np.maximum(lowest, threshold), lowest + 1])
    densities = in_blocks(partial(_log_density, family, values), height, safe, size=8192)
    tails = np.where(dose > 0, family.log_above(safe, cuts, *values) - densities, np.hstack(noise))
    each = np.split(tails, np.cumsum([len(peak.entries) for peak in peaks])[:-1], axis=1)
    return [peak._replace(log_tails=part) for peak, part in zip(peaks, each, strict=True)]


@partial(jax.jit, static_argnums=0)
def _log_density(family: Family, values: tuple, height: jax.Array, dose: jax.Array) -> jax.Array:
    return family.log_density(height, dose, *values)
