"""A depth model's peaks, each with its chance of being taller under every set of genotypes."""

from functools import partial

import jax
import numpy as np

from stratum.components.depth import Family
from stratum.engine.terms import table_copies
from stratum.models.depth.likelihood import SEEN, MarkerSignal, PlannedMarker
from stratum.models.depth.parameters import Sample
from stratum.models.factored import MarkerSum, Peak
from stratum.runtime.padding import in_blocks


def depth_peaks(
    family: Family,
    markers: list[tuple[MarkerSignal, PlannedMarker, MarkerSum]],
    shares: np.ndarray,
    sample: Sample,
) -> list[Peak]:
    peaks, inputs, noise = [], [], []
    for efficiency, (signal, planned, own) in zip(sample.efficiencies, markers, strict=False):
        weights = efficiency * np.exp(sample.log_slope * signal.sizes)
        for position, kernel, start in zip(
            planned.positions, planned.marker.kernels, own.starts, strict=True
        ):
            if kernel != SEEN:
                continue
            sources, doses = list(position.sources), np.zeros(own.fixed.shape)
            flows = np.array(list(position.sources.values())) @ [1, sample.back, sample.forward]
            doses[sources] = np.outer(flows * weights[sources], shares)
            dose = np.full(1, (doses * own.fixed).sum())
            for person in own.people:
                ways = table_copies(1, len(sources))[:, 0] @ doses[sources, person]
                dose = np.add.outer(dose, ways).ravel()
            for run, height in zip(signal.readings.samples, position.heights, strict=True):
                if height:
                    named = run, own.marker, position.allele, height, start + np.arange(len(dose))
                    peaks.append(Peak(*named, np.empty(0), sample.mean * doses))
                    inputs.append(np.broadcast_arrays(dose, height, signal.readings.threshold))
                    noise.append(np.tile(signal.noise_tails(height)[:, None], len(dose)))

    dose, height, threshold = np.concatenate(inputs, axis=1)
    values = sample.mean, sample.dispersion, *sample.own
    safe, lowest = np.where(dose > 0, dose, 1.0), height - family.rounding
    cuts = np.array([threshold, np.maximum(lowest, threshold), lowest + 1])
    densities = in_blocks(partial(_log_density, family, values), height, safe, size=8192)
    tails = np.where(dose > 0, family.log_above(safe, cuts, *values) - densities, np.hstack(noise))
    each = np.split(tails, np.cumsum([len(peak.entries) for peak in peaks])[:-1], axis=1)
    return [peak._replace(log_tails=own) for peak, own in zip(peaks, each, strict=True)]


@partial(jax.jit, static_argnums=0)
def _log_density(family: Family, values: tuple, height: jax.Array, dose: jax.Array) -> jax.Array:
    return family.log_density(height, dose, *values)
