"""How much DNA there is at each marker of a sample, in RFU, whoever it came from."""

from typing import NamedTuple

import numpy as np
from jax import lax
from jaxtyping import Float

from stratum.arrays import AnyArray, namespace
from stratum.models.mixture import REFERENCE_SIZE
from stratum.models.molecular.parameters import Dosing
from stratum.models.molecular.sites import Grid

ByMarker = Float[AnyArray, "samples markers"]

_TREND_PRECISION = np.array([1e-3, 0.3, 20.0])
"""Of the level, slope and bend of a sample's log signal against size, in hundreds of bp."""
_STEPS = 25
USUAL_SCATTER = 0.2
"""How far a marker's amount strays from the trend, beyond sampling, when a sample cannot tell."""


class Amounts(NamedTuple):
    """Each marker's signal in a sample, for both copies of everyone's DNA together."""

    trend: ByMarker
    """What the marker's efficiency and the sample's degradation alone would give."""
    amount: ByMarker
    """The marker's own total, shrunk towards the trend."""
    scatter: ByMarker
    """The standard deviation of the log of the amount about the trend. Inhibition raises it."""
    error: ByMarker
    """The standard error of the log of the amount."""
    size: ByMarker
    """The mean size of the signal."""
    slope: ByMarker
    """Of the log trend, per bp."""
    decay: ByMarker
    """The log of the trend at this size over that at 100 bp."""


def signal_above_background(heights: AnyArray, artefacts: AnyArray, noise: AnyArray) -> AnyArray:
    """The part of each peak that is probably DNA."""
    excess = namespace(artefacts).maximum(heights - artefacts, 0)
    return excess**5 / (excess**4 + (2 * noise + 0.3 * artefacts) ** 4)


def unseen_signal(thresholds: AnyArray, gains: AnyArray) -> AnyArray:
    """A first guess at a marker's RFU below the threshold: about one peak's, if one can hide."""
    return (thresholds - 1) ** 2 / (thresholds + gains)


def dosings(grid: Grid, amounts: Amounts, samples: AnyArray, positions: AnyArray) -> Dosing:
    xp, markers = namespace(amounts), grid.markers[positions]
    here = Amounts(*(values[samples, markers] for values in amounts))
    level = xp.log(here.trend / 1000) - here.decay
    excess = xp.log(here.amount / here.trend)
    conditions = xp.stack([excess, here.decay, level, here.slope], axis=-1)
    is_y, extra_size = 1.0 * grid.is_y[positions], grid.sizes[positions] - here.size
    return Dosing(markers, here.amount / 2, extra_size, is_y, 0 * is_y, conditions)


def estimate_amounts(
    grid: Grid,
    signal: Float[AnyArray, "samples positions"],
    efficiencies: Float[AnyArray, " markers"],
    gains: Float[AnyArray, " markers"],
) -> Amounts:
    """Fit each sample's trend by negative binomial regression of its molecules on their sizes.

    An efficiency of 0 leaves a marker out.
    """
    xp = namespace(signal, efficiencies, gains)
    members = 1.0 * (grid.markers[:, None] == np.arange(len(gains)))
    totals, moments = signal @ members, (signal * grid.sizes) @ members
    sizes = (moments + gains * grid.centres / 2) / (totals + gains / 2)
    totals = totals + unseen_signal(grid.thresholds, gains)
    x = (sizes - REFERENCE_SIZE) / 100
    design = xp.stack([xp.ones_like(x), x, x**2], axis=2)
    used = efficiencies > 0
    counts, expected = used * (totals / gains + 0.02), efficiencies / gains

    def newton_step(_: int, fit: tuple[AnyArray, ...]) -> tuple[AnyArray, ...]:
        coefficients, variance, _ = fit
        means = expected * xp.exp((design * coefficients[:, None]).sum(axis=2)) + 1e-9
        damping = 1 / (1 + variance * means)
        slope = (((counts - means) * damping)[..., None] * design).sum(axis=1)
        curvature = means * (1 + variance * counts) * damping**2
        information = (design * curvature[:, :, None]).swapaxes(1, 2) @ design
        information += np.diag(_TREND_PRECISION)
        step = _solve_three(information, slope - coefficients * _TREND_PRECISION)
        coefficients = coefficients + step / xp.maximum(1, abs(step).max(axis=1, keepdims=True))
        # Markers with many molecules show the scatter that sampling does not explain.
        weights = used * (variance * means * damping) ** 2
        excess = ((counts - means) ** 2 - counts) / means**2
        total_excess = (weights * excess).sum(axis=1) + 3 * USUAL_SCATTER**2
        variance = total_excess / (0.85 * weights.sum(axis=1) + 3)
        return coefficients, variance.clip(0.1**2, 1)[:, None], means

    level = xp.log(counts.sum(axis=1, keepdims=True) / expected.sum())
    fit: tuple[AnyArray, ...] = level * np.eye(3)[0], xp.full(level.shape, USUAL_SCATTER**2), counts
    if xp is np:
        for at in range(_STEPS):
            fit = newton_step(at, fit)
    else:
        fit = lax.fori_loop(0, _STEPS, newton_step, fit)
    coefficients, variance, means = fit

    shape = 1 / variance + counts
    _, linear, bend = coefficients.T[:, :, None]
    return Amounts(
        trend=means * gains,
        amount=shape / (1 / (variance * means) + 1) * gains,
        scatter=xp.broadcast_to(xp.sqrt(xp.log1p(variance)), sizes.shape),
        error=xp.sqrt(1 / shape),
        size=sizes,
        slope=(linear + 2 * bend * x) / 100,
        decay=linear * (x + 1) + bend * (x**2 - 1),
    )


def _solve_three(matrices: AnyArray, vectors: AnyArray) -> AnyArray:
    """By Cramer's rule, for symmetric 3 by 3 matrices. JAX's solver would have to load SciPy."""
    cofactors = namespace(matrices).cross(matrices[:, [1, 2, 0]], matrices[:, [2, 0, 1]])
    determinants = (cofactors[:, 0] * matrices[:, 0]).sum(axis=1, keepdims=True)
    return (cofactors * vectors[:, None]).sum(axis=2) / determinants
