"""Draw a profile from the molecular model: alleles first, then what they leave around them."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array

from stratum.components.background import Site, background_at, true_size_sd
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.capillary.simulation import peak_table
from stratum.models.mixture import Mixture
from stratum.models.molecular.amounts import USUAL_SCATTER, Amounts, dosings
from stratum.models.molecular.parameters import AlleleParameters, MolecularParameters
from stratum.models.molecular.sites import Layout, Peaks
from stratum.runtime.padding import in_blocks

_GENERATIONS = 3
"""Artefacts of alleles, of those artefacts, and of those in turn. Later ones are below 1 RFU."""


def simulate_peaks(
    fitted: MolecularParameters,
    protocol: LabProtocol,
    markers: list[str],
    mixture: Mixture,
    rng: np.random.Generator,
) -> pd.DataFrame:
    places, doses = {}, []
    for marker in mixture.markers(markers):
        alleles = mixture.positions(marker)
        table = mixture.frequencies.markers.get(marker, {"X": 0.5, "Y": 0.5})
        sizes = protocol.kit[marker].sizes(alleles)
        places[marker] = alleles, sizes, np.array([table.get(allele, 0.0) for allele in alleles])
        doses.append(mixture.doses(marker, alleles, sizes))
    layout = Layout(protocol, places)
    signal = _allele_heights(fitted, layout, mixture, np.concatenate(doses), rng)

    # Each generation reuses the same random numbers, so the profile settles instead of wandering.
    count = len(signal)
    chances = rng.random((count, 2)), rng.normal(size=(count, 2)), rng.standard_t(4, count)
    heights, offsets = np.round(signal), np.zeros(count)
    for _ in range(_GENERATIONS):
        at = np.flatnonzero(heights)
        sized = np.ones(len(at), dtype=bool)
        peaks = Peaks(
            layout.markers[at], at, ~sized, sized, (layout.sizes + offsets)[at], heights[at]
        )
        draw = partial(_add_background, fitted)
        heights, offsets = in_blocks(draw, layout.sites(peaks), signal, *chances, size=512)

    starts = np.cumsum([len(alleles) for alleles, _, _ in places.values()])[:-1]
    parts = zip(np.split(layout.sizes + offsets, starts), np.split(heights, starts), strict=True)
    return peak_table(
        protocol, {m: (places[m][0], *part) for m, part in zip(places, parts, strict=True)}
    )


def _allele_heights(
    fitted: MolecularParameters,
    layout: Layout,
    mixture: Mixture,
    doses: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    totals = np.bincount(layout.markers, doses, len(layout.centres))
    sizes = np.bincount(layout.markers, doses * layout.sizes, len(totals)) / np.maximum(
        totals, 1e-9
    )
    trend = np.maximum(fitted.efficiencies, 1e-9) * mixture.amplitudes(sizes)
    amount = trend * rng.lognormal(-(USUAL_SCATTER**2) / 2, USUAL_SCATTER, len(trend))
    zeros, slope = np.zeros(len(trend)), np.full(len(trend), mixture.decay)
    amounts = Amounts(trend, amount, zeros, zeros, sizes, slope, slope * (sizes - 100))
    dosing = dosings(
        layout.grid, Amounts(*np.array(amounts)[:, None]), np.zeros(1, int), np.arange(len(doses))
    )
    dosing = dosing._replace(log_run_gain=dosing.log_run_gain + rng.normal(0, fitted.gain_sd))
    shape, molecules, gain = in_blocks(partial(alleles_at, fitted.alleles), dosing, size=512)

    counts = rng.poisson(molecules * doses)
    yields = rng.gamma(counts / shape.molecule_cv**2, gain * shape.molecule_cv**2)
    cv = np.where(rng.random(len(doses)) < shape.stray_share, shape.stray_cv, shape.extra_cv)
    return yields * rng.gamma(1 / cv**2, cv**2)


alleles_at = jax.jit(jax.vmap(AlleleParameters.at, (None, 0)))


@jax.jit
@partial(jax.vmap, in_axes=(None, 0, 0, 0, 0, 0))
def _add_background(
    fitted: MolecularParameters, site: Site, signal: Array, uniform: Array, normal: Array, t: Array
) -> tuple[Array, Array]:
    """The recorded height at one site, and the offset of its size."""
    background = background_at(fitted.background, site)
    part = (jnp.cumsum(jnp.exp(background.log_weights))[:-1] < uniform[0]).sum() - 1
    added = jnp.exp(background.log_medians[part] + jnp.exp(background.log_sds[part]) * normal[0])
    height = jnp.round(signal + jnp.where(part < 0, 0.0, added))

    sure = site._replace(height=height, offset_doubt=jnp.zeros(()))
    on_size = t * true_size_sd(fitted.background, sure, background.noise)
    off_size = normal[1] * jnp.exp(fitted.background.log_offset_sds[3])
    offset = jnp.where((signal > 0) | (uniform[1] < background.on_size[part]), on_size, off_size)
    return height, offset.clip(-0.6, 0.6)
