"""Fit the molecular model: first the background, then the amounts, then the alleles."""

from collections.abc import Mapping
from functools import partial

import jax
import numpy as np
import pandas as pd
from jaxtyping import Array

from stratum.components.background import (
    BackgroundParameters,
    Site,
    background_at,
    backgrounds_at,
    log_background,
)
from stratum.errors import InputError
from stratum.genetics.calls import tallest_calls
from stratum.genetics.genotypes import Genotype
from stratum.inference.regression import fit_records
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.capillary.training import marker_grids
from stratum.models.molecular.allele_fit import fit_alleles, marker_records
from stratum.models.molecular.amounts import (
    estimate_amounts,
    signal_above_background,
)
from stratum.models.molecular.parameters import (
    MolecularParameters,
    allele_priors,
    background_priors,
)
from stratum.models.molecular.sites import Layout, Peaks, distinct_dyes
from stratum.runtime.padding import in_blocks

_STRATUM_RECORDS = 6000
"""Commonplace background records are thinned to about this many of a kind, and weighted up."""
_USUAL_NOISE = 6.0
"""Where the prior puts baseline noise, in RFU, if the export does not show it."""


def fit_parameters(
    peaks: pd.DataFrame, genotypes: Mapping[str, Genotype], protocol: LabProtocol
) -> MolecularParameters:
    """`peaks` are located and above the threshold, and `genotypes` goes by sample."""
    kit = protocol.kit
    grids = list(marker_grids(tallest_calls(peaks), genotypes, kit, bins=peaks))
    layout = Layout(protocol, {g.marker: (g.alleles, g.sizes, g.copies.mean(0) / 2) for g in grids})
    # Where a donor is untyped, copies stay at -1.
    copies = np.full((len(genotypes), len(layout.sizes)), -1)
    for grid in grids:
        columns = layout.markers == list(kit).index(grid.marker)
        copies[np.ix_(grid.samples, columns)] = grid.copies
    sites, baseline = _read_sites(layout, peaks, list(genotypes))
    if ((copies > 0) & (sites.height > 0)).sum() < 300:
        raise InputError("calibration needs at least 300 peaks of its donors' alleles")

    shown = protocol.is_uncut and baseline.any()
    noise = float(np.exp(baseline[baseline > 0].mean())) if shown else _USUAL_NOISE
    priors = background_priors(len(kit), len(distinct_dyes(kit)), noise)
    free = (copies == 0) & np.concatenate([grid.binned for grid in grids])
    background = fit_records(_log_background, priors, *_thinned(sites, free), "the background")

    # Only sites with a peak or an allele matter from here on.
    relevant = np.nonzero((sites.height > 0) | (copies > 0))
    relevant_sites = jax.tree.map(lambda values: values[relevant], sites)
    found = in_blocks(partial(backgrounds_at, background), relevant_sites, size=4096)
    signal, places = np.zeros(copies.shape), np.zeros(copies.shape, dtype=int)
    signal[relevant] = signal_above_background(relevant_sites.height, found.artefact, found.noise)
    places[relevant] = np.arange(len(found.noise))

    gains = np.full(len(kit), _rough_gain(sites.height, copies))
    efficiencies = _efficiencies(layout, signal, gains)
    amounts = estimate_amounts(layout.grid, signal, efficiencies, gains)
    records, owners = marker_records(layout, amounts, copies, sites, found, places)
    alleles, gain_sd = fit_alleles(records, owners, allele_priors(len(kit), gains[0]))
    return MolecularParameters(background, alleles, efficiencies, baseline, gain_sd)


def _read_sites(layout: Layout, peaks: pd.DataFrame, names: list[str]) -> tuple[Site, np.ndarray]:
    """Every sample's sites, as [samples, positions], and the usual baseline of each dye."""
    arrays, rows = layout.arrays(peaks), peaks.groupby("sample").indices
    samples = [Peaks(*(column[rows.get(name, [])] for column in arrays)) for name in names]
    levels, counts = np.transpose([layout.baseline(sample) for sample in samples], (1, 0, 2))
    baseline = (levels * counts).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    sites = [layout.sites(sample, baseline) for sample in samples]
    return jax.tree.map(lambda *fields: np.stack(fields), *sites), baseline


def _efficiencies(layout: Layout, signal: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Alternate between the samples' trends and the markers' mean departures from them."""
    efficiencies = 1.0 * np.isin(np.arange(len(gains)), layout.markers)
    for _ in range(6):
        amounts = estimate_amounts(layout.grid, signal, efficiencies, gains)
        weights = np.minimum(amounts.trend / gains, 20)
        efficiencies *= np.average(amounts.amount / amounts.trend, axis=0, weights=weights)
        efficiencies /= np.exp(np.log(efficiencies[efficiencies > 0]).mean())
    return efficiencies


def _log_background(parameters: BackgroundParameters, site: Site) -> Array:
    background = background_at(parameters, site)
    return log_background(background, site.height, site.limit) + background.log_on_size


def _thinned(sites: Site, wanted: np.ndarray) -> tuple[Site, np.ndarray]:
    """A weighted sample of the wanted sites that keeps every unusual one."""
    stutter = sites.neighbours[..., 0] > 30
    other = (
        np.maximum(
            sites.neighbours[..., 1:].max(axis=-1), sites.other_dyes[..., :2].max(axis=(-1, -2))
        )
        > 300
    )
    present = sites.height[wanted & (sites.height > 0) & ~stutter]
    tall = np.searchsorted(
        [0, *np.percentile(present if len(present) else [0], [85, 97])], sites.height
    )
    strata = (4 * tall + 2 * stutter + other)[wanted]
    chances = np.minimum(1, _STRATUM_RECORDS / np.bincount(strata)[strata])
    kept = np.random.default_rng(0).random(len(strata)) < chances
    at = tuple(index[kept] for index in np.nonzero(wanted))
    return jax.tree.map(lambda values: values[at], sites), 1 / chances[kept]


def _rough_gain(heights: np.ndarray, copies: np.ndarray) -> float:
    """The gain that the imbalance of heterozygotes suggests, as a start for the fit."""
    samples, positions = np.nonzero(copies == 1)
    first, second = heights[samples, positions].reshape(-1, 2).T
    seen = (first > 0) & (second > 0)
    if seen.sum() < 50:
        raise InputError("calibration needs at least 50 heterozygous markers with both peaks")
    return float(max(1, 1.6 * np.median((first - second)[seen] ** 2 / (first + second)[seen])))
