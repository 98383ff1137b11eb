"""Fit the molecular model: first the background, then the amounts, then the alleles."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from stratum.arrays import AnyArray
from stratum.components.background import (
    Background,
    BackgroundParameters,
    Site,
    background_at,
    backgrounds_at,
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
from stratum.models.molecular.amounts import (
    Amounts,
    dosings,
    estimate_amounts,
    signal_above_background,
)
from stratum.models.molecular.parameters import (
    AlleleParameters,
    Dosing,
    MolecularParameters,
    allele_priors,
    background_priors,
)
from stratum.models.molecular.sites import Layout, Peaks, dyes_of

_STRATUM_RECORDS = 6000
"""Commonplace background records are thinned to about this many of a kind, and weighted up."""
_MAX_MARKER_RECORDS = 16_000
_GAIN_KNOTS = np.array([-0.9, -0.5, 0.0, 0.5, 0.9])
_LOG_GAINS = np.linspace(-1, 1, 101)
_GAIN_SDS = np.linspace(0.05, 0.4, 36)
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(3)


def fit_parameters(
    peaks: pd.DataFrame, genotypes: Mapping[str, Genotype], protocol: LabProtocol
) -> MolecularParameters:
    """`peaks` are located and above the threshold, and `genotypes` goes by sample."""
    grids = list(marker_grids(tallest_calls(peaks), genotypes, protocol.kit, bins=peaks))
    layout = Layout(protocol, {g.marker: (g.alleles, g.sizes, g.copies.mean(0) / 2) for g in grids})
    copies = np.full((len(genotypes), len(layout.sizes)), -1)
    for grid in grids:
        copies[np.ix_(grid.samples, layout.markers == list(protocol.kit).index(grid.marker))] = (
            grid.copies
        )

    arrays, rows = layout.arrays(peaks), peaks.groupby("sample").indices
    samples = [Peaks(*(column[rows.get(name, [])] for column in arrays)) for name in genotypes]
    levels, counts = np.transpose([layout.baseline(sample) for sample in samples], (1, 0, 2))
    baseline = (levels * counts).sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    uncut = protocol.is_uncut
    sites = Site(
        *map(
            np.stack,
            zip(*(layout.sites(s, baseline if uncut else None) for s in samples), strict=True),
        )
    )
    if ((copies > 0) & (sites.height > 0)).sum() < 300:
        raise InputError("calibration needs at least 300 peaks of its donors' alleles")

    binned = np.concatenate([grid.binned for grid in grids])
    noise = float(np.exp(baseline[counts.any(axis=0)].mean())) if uncut and counts.any() else 6.0
    priors = background_priors(len(protocol.kit), len(dyes_of(protocol.kit)), noise)
    background = fit_records(
        _log_background, priors, *_thinned(sites, (copies == 0) & binned), "the background"
    )

    # Only sites with a peak or an allele matter from here on.
    relevant = np.nonzero((sites.height > 0) | (copies > 0))
    found = in_blocks(
        lambda own: backgrounds_at(background, own),
        jax.tree.map(lambda v: v[relevant], sites),
        size=4096,
    )
    signal = np.zeros(copies.shape)
    signal[relevant] = signal_above_background(sites.height[relevant], found.artefact, found.noise)
    places = np.zeros(copies.shape, dtype=int)
    places[relevant] = np.arange(len(relevant[0]))

    gains = np.full(len(protocol.kit), _rough_gain(sites.height, copies, layout.markers))
    efficiencies = 1.0 * np.isin(np.arange(len(gains)), layout.markers)
    for _ in range(6):
        amounts = estimate_amounts(layout, signal, efficiencies, gains)
        weights = np.minimum(amounts.trend / gains, 20)
        efficiencies = (
            efficiencies * (weights * amounts.amount / amounts.trend).sum(0) / weights.sum(0)
        )
        efficiencies /= np.exp(np.log(efficiencies[efficiencies > 0]).mean())
    amounts = estimate_amounts(layout, signal, efficiencies, gains)
    records, owners = _marker_records(layout, amounts, copies, sites, found, places)
    alleles, gain_sd = _fit_alleles(records, owners, allele_priors(len(gains), gains[0]))
    return MolecularParameters(background, alleles, efficiencies, baseline, gain_sd)


def _fit_alleles(
    records: "_MarkerRecord", owners: np.ndarray, priors: AlleleParameters
) -> tuple[AlleleParameters, np.ndarray]:
    """Stochastic EM: draw each run's gain from its posterior, then fit the rest given the gains."""
    rng, weights = np.random.default_rng(0), np.ones(len(owners))

    def with_gains(log_gains: np.ndarray) -> _MarkerRecord:
        by_allele = np.broadcast_to(log_gains[..., None], records.copies.shape)
        return records._replace(dosings=records.dosings._replace(log_run_gain=by_allele))

    parameters = fit_records(_log_marker, priors, records, weights, "the alleles")
    for _ in range(2):
        score = partial(_log_markers, parameters)
        knots = [
            np.bincount(owners, in_blocks(score, with_gains(g), size=2048)) for g in _GAIN_KNOTS
        ]
        by_run = (
            np.vander(_LOG_GAINS, len(knots)) @ np.linalg.solve(np.vander(_GAIN_KNOTS), knots)
        ).T
        likelihood = np.exp(by_run - by_run.max(axis=1, keepdims=True))
        spreads = np.exp(-((_LOG_GAINS / _GAIN_SDS[:, None]) ** 2) / 2)
        spreads /= spreads.sum(axis=1, keepdims=True)
        best = np.log(likelihood @ spreads.T).sum(axis=0).argmax()
        cumulative = np.cumsum(likelihood * spreads[best], axis=1)
        drawn = (cumulative < rng.random((len(by_run), 1)) * cumulative[:, -1:]).sum(axis=1)
        own = with_gains(_LOG_GAINS[drawn][owners])
        parameters = fit_records(_log_marker, priors, own, weights, "the alleles", parameters)
    return parameters, _GAIN_SDS[best]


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

    copies: Float[AnyArray, " 2"]
    heights: Float[AnyArray, " 2"]
    limits: Float[AnyArray, " 2"]
    backgrounds: Background
    dosings: Dosing
    shifts: Float[AnyArray, " nodes"]
    log_weights: Float[AnyArray, " nodes"]


def _marker_records(
    layout: Layout,
    amounts: Amounts,
    copies: np.ndarray,
    sites: Site,
    found: Background,
    places: np.ndarray,
) -> tuple[_MarkerRecord, np.ndarray]:
    """The records, and the sample of each."""
    carried = np.nonzero(copies > 0)
    samples, positions = (np.repeat(index, copies[carried]).reshape(-1, 2) for index in carried)
    kept = np.argsort(
        np.random.default_rng(0).permutation(len(copies))[samples[:, 0]], kind="stable"
    )
    kept = kept[:_MAX_MARKER_RECORDS]
    samples, positions = samples[kept], positions[kept]
    own_copies = copies[samples, positions] * 1.0
    own_copies[own_copies[:, 0] == 2, 1] = 0

    # Plugging in the marker's amount would explain away some of the peaks' variance. So it is
    # integrated out, by Gauss-Hermite quadrature about its estimate.
    own = Amounts(
        *(values[samples[:, 0], layout.markers[positions[:, 0]], None] for values in amounts)
    )
    shifts = own.error * _NODES
    prior = (np.log(own.amount / own.trend) + shifts) / own.scatter + own.scatter / 2
    return _MarkerRecord(
        own_copies,
        sites.height[samples, positions],
        sites.limit[samples, positions],
        jax.tree.map(lambda values: values[places[samples, positions]], found),
        dosings(layout, amounts, samples, positions),
        shifts,
        np.log(_NODE_WEIGHTS * own.error / own.scatter / np.sqrt(2 * np.pi))
        + (_NODES**2 - prior**2) / 2,
    ), samples[:, 0]


def _log_marker(parameters: AlleleParameters, record: _MarkerRecord) -> Array:
    def log_allele(
        copies: Array, height: Array, limit: Array, background: Background, dosing: Dosing
    ) -> Array:
        def at_node(shift: Array) -> Array:
            signal = dosing.signal * jnp.maximum(copies, 1) * jnp.exp(shift)
            own = dosing._replace(signal=signal, conditions=dosing.conditions.at[0].add(shift))
            return log_peak(*parameters.at(own), background, height, limit)

        return jnp.where(copies > 0, jax.vmap(at_node)(record.shifts), 0.0)

    return jax.nn.logsumexp(record.log_weights + jax.vmap(log_allele)(*record[:5]).sum(axis=0))


_log_markers = jax.jit(jax.vmap(_log_marker, (None, 0)))
