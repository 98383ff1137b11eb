"""Fit the molecular model: first the background, then the amounts, then the alleles."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from stratum.components.background import (
    Background,
    BackgroundParameters,
    Site,
    background_at,
    log_background,
)
from stratum.components.molecules import log_peak
from stratum.engine.regression import fit_records
from stratum.errors import InputError
from stratum.genetics.genotypes import Genotype
from stratum.genetics.kit import tallest_calls
from stratum.models.capillary.blocks import in_blocks
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.capillary.training import marker_grids
from stratum.models.molecular.amounts import Amounts, estimate_amounts, signal_above_background
from stratum.models.molecular.parameters import (
    AlleleParameters,
    Dosing,
    allele_priors,
    background_priors,
)
from stratum.models.molecular.sites import Layout, Peaks, dyes_of

_STRATUM_RECORDS = 6000
"""Commonplace background records are thinned to about this many of a kind, and weighted up."""
_MAX_MARKER_RECORDS = 16_000
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(3)


class MolecularParameters(NamedTuple):
    background: BackgroundParameters
    alleles: AlleleParameters
    efficiencies: Float[np.ndarray, " markers"]
    """Each marker's signal relative to the others', or 0 for one that was not calibrated."""
    baseline: Float[np.ndarray, " dyes"]
    """The usual log height of off-ladder peaks."""


def fit_parameters(
    peaks: pd.DataFrame, genotypes: Mapping[str, Genotype], protocol: LabProtocol
) -> MolecularParameters:
    """`peaks` are located and above the threshold, and `genotypes` goes by sample."""
    grids = list(marker_grids(tallest_calls(peaks), genotypes, protocol.kit, bins=peaks))
    layout = Layout(protocol, {g.marker: (g.alleles, g.sizes, g.copies.mean(0) / 2) for g in grids})
    copies = np.full((len(genotypes), len(layout.sizes)), -1)
    for grid in grids:
        copies[np.ix_(grid.samples, layout.markers == list(protocol.kit).index(grid.marker))] = grid.copies

    arrays, rows = layout.arrays(peaks), peaks.groupby("sample").indices
    samples = [Peaks(*(column[rows.get(name, [])] for column in arrays)) for name in genotypes]
    levels, counts = np.transpose([layout.baseline(sample) for sample in samples], (1, 0, 2))
    baseline = (levels * counts).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    uncut = protocol.is_uncut
    sites = Site(*map(np.stack, zip(*(layout.sites(s, baseline if uncut else None) for s in samples), strict=True)))
    if ((copies > 0) & (sites.height > 0)).sum() < 300:
        raise InputError("calibration needs at least 300 peaks of its donors' alleles")

    binned = np.concatenate([grid.binned for grid in grids])
    noise = float(np.exp(baseline[counts.any(axis=0)].mean())) if uncut and counts.any() else 6.0
    priors = background_priors(len(protocol.kit), len(dyes_of(protocol.kit)), noise)
    background = fit_records(_log_background, priors, *_thinned(sites, (copies == 0) & binned), "the background")

    # Only sites with a peak or an allele matter from here on.
    relevant = np.nonzero((sites.height > 0) | (copies > 0))
    found = in_blocks(lambda own: backgrounds(background, own), jax.tree.map(lambda v: v[relevant], sites), size=4096)
    signal = np.zeros(copies.shape)
    signal[relevant] = signal_above_background(sites.height[relevant], found.artefact, found.noise)
    places = np.zeros(copies.shape, dtype=int)
    places[relevant] = np.arange(len(relevant[0]))

    gains = np.full(len(protocol.kit), _rough_gain(sites.height, copies, layout.markers))
    efficiencies = 1.0 * np.isin(np.arange(len(gains)), layout.markers)
    for _ in range(6):
        amounts = amounts_of(layout, signal, efficiencies, gains)
        weights = np.minimum(amounts.trend / gains, 20)
        efficiencies = efficiencies * (weights * amounts.amount / amounts.trend).sum(0) / weights.sum(0)
        efficiencies /= np.exp(np.log(efficiencies[efficiencies > 0]).mean())
    amounts = amounts_of(layout, signal, efficiencies, gains)
    records = _marker_records(layout, amounts, copies, sites, found, places)
    alleles = fit_records(
        _log_marker, allele_priors(len(gains), gains[0]), records, np.ones(len(records.copies)), "the alleles"
    )
    return MolecularParameters(background, alleles, efficiencies, baseline)


backgrounds = jax.jit(jax.vmap(background_at, (None, 0)))


def amounts_of(layout: Layout, signal: np.ndarray, efficiencies: np.ndarray, gains: np.ndarray) -> Amounts:
    members = 1.0 * (layout.markers[:, None] == np.arange(len(gains)))
    totals, moments = signal @ members, (signal * layout.sizes) @ members
    return estimate_amounts(totals, moments, layout.centres, efficiencies, gains)


def dosings(layout: Layout, amounts: Amounts, samples: np.ndarray, positions: np.ndarray) -> Dosing:
    markers = layout.markers[positions]
    own = Amounts(*(values[samples, markers] for values in amounts))
    level = np.log(own.trend / 1000) - own.decay
    conditions = np.stack([np.log(own.amount / own.trend), own.decay, level, own.slope], axis=-1)
    is_y = 1.0 * (layout.index.get_level_values(1) == "Y")[positions]
    return Dosing(markers, own.amount / 2, layout.sizes[positions] - own.size, is_y, conditions)


def _log_background(parameters: BackgroundParameters, site: Site) -> Array:
    return log_background(background_at(parameters, site), site.height, site.limit)


def _thinned(sites: Site, wanted: np.ndarray) -> tuple[Site, np.ndarray]:
    """A weighted sample of the wanted sites that keeps every unusual one."""
    stutter = sites.neighbours[..., 0] > 30
    other = np.maximum(sites.neighbours[..., 1:7].max(axis=-1), sites.other_dyes[..., :2].max(axis=(-1, -2))) > 300
    present = sites.height[wanted & (sites.height > 0) & ~stutter]
    tall = np.searchsorted([0, *np.percentile(present if len(present) else [0], [85, 97])], sites.height)
    strata = (4 * tall + 2 * stutter + other)[wanted]
    chances = np.minimum(1, _STRATUM_RECORDS / np.bincount(strata)[strata])
    kept = np.random.default_rng(0).random(len(strata)) < chances
    at = tuple(index[kept] for index in np.nonzero(wanted))
    return jax.tree.map(lambda values: values[at], sites), 1 / chances[kept]


def _rough_gain(heights: np.ndarray, copies: np.ndarray, markers: np.ndarray) -> float:
    """The gain that the imbalance of heterozygotes suggests, as a start for the fit."""
    samples, positions = np.nonzero(copies == 1)
    first, second = heights[samples, positions].reshape(-1, 2).T
    seen = (first > 0) & (second > 0)
    if seen.sum() < 50:
        raise InputError("calibration needs at least 50 heterozygous markers with both peaks")
    return float(max(1, 1.6 * np.median((first - second)[seen] ** 2 / (first + second)[seen])))


class _MarkerRecord(NamedTuple):
    """A donor's two alleles at a marker. A homozygote's second has no copies."""

    copies: Float[Array, " 2"]
    heights: Float[Array, " 2"]
    limits: Float[Array, " 2"]
    backgrounds: Background
    dosings: Dosing
    scales: Float[Array, " nodes"]
    log_weights: Float[Array, " nodes"]


def _marker_records(
    layout: Layout, amounts: Amounts, copies: np.ndarray, sites: Site, found: Background, places: np.ndarray
) -> _MarkerRecord:
    samples, positions = np.nonzero(copies > 0)
    twice = copies[samples, positions]
    samples, positions = (np.repeat(index, twice).reshape(-1, 2) for index in (samples, positions))
    kept = np.random.default_rng(0).permutation(len(samples))[:_MAX_MARKER_RECORDS]
    samples, positions = samples[kept], positions[kept]
    own_copies = copies[samples, positions] * 1.0
    own_copies[own_copies[:, 0] == 2, 1] = 0

    # Plugging in the marker's amount would explain away some of the peaks' variance. So it is
    # integrated out, by Gauss-Hermite quadrature about its estimate.
    own = Amounts(*(values[samples[:, 0], layout.markers[positions[:, 0]], None] for values in amounts))
    shifts = own.error * _NODES
    prior = (np.log(own.amount / own.trend) + shifts) / own.scatter + own.scatter / 2
    return _MarkerRecord(
        own_copies,
        sites.height[samples, positions],
        sites.limit[samples, positions],
        jax.tree.map(lambda values: values[places[samples, positions]], found),
        dosings(layout, amounts, samples, positions),
        np.exp(shifts),
        np.log(_NODE_WEIGHTS * own.error / own.scatter / np.sqrt(2 * np.pi)) + (_NODES**2 - prior**2) / 2,
    )


def _log_marker(parameters: AlleleParameters, record: _MarkerRecord) -> Array:
    def log_allele(copies: Array, height: Array, limit: Array, background: Background, dosing: Dosing) -> Array:
        shape, molecules, gain = parameters.at(dosing)
        by_node = jax.vmap(lambda x: log_peak(shape, x, gain, background, height, limit))
        return jnp.where(copies > 0, by_node(molecules * jnp.maximum(copies, 1) * record.scales), 0.0)

    return jax.nn.logsumexp(record.log_weights + jax.vmap(log_allele)(*record[:5]).sum(axis=0))
