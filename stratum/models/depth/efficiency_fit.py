"""Marker efficiencies, from each calibration sample's total at each marker."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from stratum.components.depth import GAMMA
from stratum.errors import FitError, InputError
from stratum.inference.fit import Fit, maximise
from stratum.runtime.compiling import jit_for_one_core

FEWEST_SAMPLES = 5


def fit_efficiencies(
    totals: Float[np.ndarray, "samples markers"], thresholds: Float[np.ndarray, " markers"]
) -> tuple[np.ndarray, np.ndarray]:
    """The efficiencies, which have a mean of 1, and their standard deviations between samples.

    A total is gamma with a dose of twice the efficiency, and its sample's own mean and dispersion.
    """
    # A sample with next to nothing in it has no maximum.
    totals = totals[(totals > 0).sum(axis=1) >= min(4, totals.shape[1])]
    if len(totals) < FEWEST_SAMPLES or totals.shape[1] < 2:
        raise InputError(
            f"marker efficiencies need {FEWEST_SAMPLES} profiles with peaks at several markers"
        )
    filled = np.where(totals > 0, totals, thresholds / 2)
    means = filled.mean(axis=1, keepdims=True)
    shares = filled / means
    rough = shares.mean(axis=0)
    dispersions = 2 * ((shares - rough) ** 2 / rough).mean(axis=1) + 1e-4

    # With few samples the efficiencies can fit one exactly, unless all share a dispersion.
    for shared in (False, True):
        initial = np.full_like(dispersions, dispersions.mean()) if shared else dispersions
        information = 2 * rough / initial[:, None]
        of_dispersions = np.full(len(initial), len(rough) / 2)
        parts = information.sum(axis=0), information.sum(axis=1), of_dispersions
        steps = np.concatenate(parts) ** -0.5
        start = np.log(np.concatenate([rough, means[:, 0] / 2, initial]))
        fit = _maximise(start, steps, totals, thresholds, shared)
        if fit.converged:
            efficiencies = np.exp(start + steps * np.asarray(fit.point))[: len(rough)]
            return efficiencies / efficiencies.mean(), np.maximum(shares.std(axis=0, ddof=1), 1e-3)
    raise FitError("the fit of the marker efficiencies did not converge")


@jit_for_one_core
def _maximise(start: Array, steps: Array, totals: Array, thresholds: Array, shared: Array) -> Fit:
    def log_likelihood(point: Array) -> Array:
        samples, markers = totals.shape
        efficiencies, means, dispersions = jnp.split(
            start + steps * point, [markers, markers + samples]
        )
        doses = 2 * markers * jax.nn.softmax(efficiencies)[None]
        dispersions = jnp.where(shared, dispersions.mean(), dispersions)
        depth = jnp.exp(means)[:, None], jnp.exp(dispersions)[:, None]
        seen = totals > 0
        summary = jax.vmap(GAMMA.summarise)(totals[:, :, None], *depth)
        cuts = jnp.where(seen, 1e-6 * depth[0] * depth[1], thresholds[None])
        below = GAMMA.log_drop_out(doses, cuts, *depth)
        return jnp.where(seen, GAMMA.log_seen(doses, jnp.ones(()), summary), below).sum()

    return maximise(log_likelihood, 0 * start, tolerance=1e-4, max_evaluations=500)
