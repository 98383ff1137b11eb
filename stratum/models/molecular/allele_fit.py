"""Fit the peaks of alleles, given each site's background and each marker's amount."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from stratum.arrays import AnyArray
from stratum.components.background import (
    Background,
    Site,
)
from stratum.components.molecules import log_peak
from stratum.inference.regression import fit_records
from stratum.models.molecular.amounts import (
    Amounts,
    dosings,
)
from stratum.models.molecular.parameters import (
    AlleleParameters,
    Dosing,
)
from stratum.models.molecular.sites import Layout
from stratum.runtime.padding import in_blocks

_MAX_MARKER_RECORDS = 16_000
_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(3)
_GAIN_KNOTS = np.array([-0.9, -0.5, 0.0, 0.5, 0.9])
_LOG_GAINS = np.linspace(-1, 1, 101)
_GAIN_SDS = np.linspace(0.05, 0.4, 36)


class MarkerRecord(NamedTuple):
    """A donor's two alleles at a marker. A homozygote's second has no copies."""

    copies: Float[AnyArray, " 2"]
    heights: Float[AnyArray, " 2"]
    limits: Float[AnyArray, " 2"]
    backgrounds: Background
    dosings: Dosing
    shifts: Float[AnyArray, " nodes"]
    log_weights: Float[AnyArray, " nodes"]


def marker_records(
    layout: Layout,
    amounts: Amounts,
    copies: np.ndarray,
    sites: Site,
    found: Background,
    places: np.ndarray,
) -> tuple[MarkerRecord, np.ndarray]:
    """The records, and the sample of each."""
    carried = np.nonzero(copies > 0)
    samples, positions = (np.repeat(index, copies[carried]).reshape(-1, 2) for index in carried)
    shuffled = np.random.default_rng(0).permutation(len(copies))[samples[:, 0]]
    kept = np.argsort(shuffled, kind="stable")[:_MAX_MARKER_RECORDS]
    samples, positions = samples[kept], positions[kept]
    doses = copies[samples, positions] * 1.0
    doses[doses[:, 0] == 2, 1] = 0

    # Plugging in the marker's amount would explain away some of the peaks' variance. So it is
    # integrated out, by Gauss-Hermite quadrature about its estimate.
    at = samples[:, 0], layout.markers[positions[:, 0]]
    estimate = Amounts(*(values[at][:, None] for values in amounts))
    shifts, scatter = estimate.error * _NODES, estimate.scatter
    prior = (np.log(estimate.amount / estimate.trend) + shifts) / scatter + scatter / 2
    return MarkerRecord(
        doses,
        sites.height[samples, positions],
        sites.limit[samples, positions],
        jax.tree.map(lambda values: values[places[samples, positions]], found),
        dosings(layout.grid, amounts, samples, positions),
        shifts,
        np.log(_NODE_WEIGHTS * estimate.error / scatter / np.sqrt(2 * np.pi))
        + (_NODES**2 - prior**2) / 2,
    ), samples[:, 0]


def _log_marker(parameters: AlleleParameters, record: MarkerRecord) -> Array:
    def log_allele(
        copies: Array, height: Array, limit: Array, background: Background, dosing: Dosing
    ) -> Array:
        def at_node(shift: Array) -> Array:
            signal = dosing.signal * jnp.maximum(copies, 1) * jnp.exp(shift)
            moved = dosing._replace(signal=signal, conditions=dosing.conditions.at[0].add(shift))
            return log_peak(*parameters.at(moved), background, height, limit)

        return jnp.where(copies > 0, jax.vmap(at_node)(record.shifts), 0.0)

    return jax.nn.logsumexp(record.log_weights + jax.vmap(log_allele)(*record[:5]).sum(axis=0))


_log_markers = jax.jit(jax.vmap(_log_marker, (None, 0)))


def fit_alleles(
    records: MarkerRecord, owners: np.ndarray, priors: AlleleParameters
) -> tuple[AlleleParameters, np.ndarray]:
    """The parameters, and the spread of gains between runs, by stochastic EM."""
    rng, weights = np.random.default_rng(0), np.ones(len(owners))

    def with_gains(log_gains: np.ndarray) -> MarkerRecord:
        by_allele = np.broadcast_to(log_gains[..., None], records.copies.shape)
        return records._replace(dosings=records.dosings._replace(log_run_gain=by_allele))

    parameters = fit_records(_log_marker, priors, records, weights, "the alleles")
    for _ in range(2):
        score = partial(_log_markers, parameters)
        by_record = [in_blocks(score, with_gains(knot), size=2048) for knot in _GAIN_KNOTS]
        log_gains, gain_sd = _draw_gains([np.bincount(owners, scores) for scores in by_record], rng)
        gained = with_gains(log_gains[owners])
        parameters = fit_records(_log_marker, priors, gained, weights, "the alleles", parameters)
    return parameters, gain_sd


def _draw_gains(
    at_knots: list[np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each run's log gain, drawn from its posterior under the spread that fits the runs best."""
    polynomials = np.linalg.solve(np.vander(_GAIN_KNOTS), at_knots)
    by_run = (np.vander(_LOG_GAINS, len(_GAIN_KNOTS)) @ polynomials).T
    likelihood = np.exp(by_run - by_run.max(axis=1, keepdims=True))
    priors = np.exp(-((_LOG_GAINS / _GAIN_SDS[:, None]) ** 2) / 2)
    priors /= priors.sum(axis=1, keepdims=True)
    best = np.log(likelihood @ priors.T).sum(axis=0).argmax()
    cumulative = np.cumsum(likelihood * priors[best], axis=1)
    drawn = (cumulative < rng.random((len(by_run), 1)) * cumulative[:, -1:]).sum(axis=1)
    return _LOG_GAINS[drawn], _GAIN_SDS[best]
