"""How much DNA there is at each marker of a sample, in RFU, whoever it came from."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stratum.models.mixture import REFERENCE_SIZE
from stratum.models.molecular.parameters import Dosing
from stratum.models.molecular.sites import Layout

ByMarker = Float[np.ndarray, "samples markers"]

_TREND_PRECISION = np.diag([1e-3, 0.3, 20.0])
"""Of the level, slope and bend of a sample's log signal against size, in hundreds of bp."""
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


def signal_above_background(
    heights: np.ndarray, artefacts: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """The part of each peak that is probably DNA."""
    excess = np.maximum(heights - artefacts, 0)
    return excess**5 / (excess**4 + (2 * noise + 0.3 * artefacts) ** 4)


def unseen_signal(thresholds: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """A first guess at a marker's RFU below the threshold: about one peak's, if one can hide."""
    return (thresholds - 1) ** 2 / (thresholds + gains)


def dosings(layout: Layout, amounts: Amounts, samples: np.ndarray, positions: np.ndarray) -> Dosing:
    markers = layout.markers[positions]
    own = Amounts(*(values[samples, markers] for values in amounts))
    level = np.log(own.trend / 1000) - own.decay
    conditions = np.stack([np.log(own.amount / own.trend), own.decay, level, own.slope], axis=-1)
    is_y = 1.0 * (layout.alleles == "Y")[positions]
    return Dosing(
        markers, own.amount / 2, layout.sizes[positions] - own.size, is_y, 0 * is_y, conditions
    )


def estimate_amounts(
    layout: Layout,
    signal: Float[np.ndarray, "samples positions"],
    efficiencies: Float[np.ndarray, " markers"],
    gains: Float[np.ndarray, " markers"],
) -> Amounts:
    """Fit each sample's trend by negative binomial regression of its molecules on their sizes.

    An efficiency of 0 leaves a marker out.
    """
    members = 1.0 * (layout.markers[:, None] == np.arange(len(gains)))
    totals, moments = signal @ members, (signal * layout.sizes) @ members
    sizes = (moments + gains * layout.centres / 2) / (totals + gains / 2)
    totals = totals + unseen_signal(layout.thresholds, gains)
    x = (sizes - REFERENCE_SIZE) / 100
    design = np.stack([np.ones_like(x), x, x**2], axis=2)
    used = efficiencies > 0
    counts, expected = used * (totals / gains + 0.02), efficiencies / gains
    coefficients = np.zeros((len(totals), 3))
    coefficients[:, 0] = np.log(counts.sum(axis=1) / expected.sum())
    variance = np.full((len(totals), 1), USUAL_SCATTER**2)
    for _ in range(25):
        means = expected * np.exp((design @ coefficients[:, :, None])[:, :, 0]) + 1e-9
        damping = 1 / (1 + variance * means)
        slope = ((counts - means) * damping)[:, None] @ design - coefficients[
            :, None
        ] @ _TREND_PRECISION
        curvature = means * (1 + variance * counts) * damping**2
        information = (design * curvature[:, :, None]).swapaxes(1, 2) @ design + _TREND_PRECISION
        step = np.linalg.solve(information, slope.swapaxes(1, 2))[:, :, 0]
        coefficients += step / np.maximum(1, abs(step).max(axis=1, keepdims=True))
        # Markers with many molecules show the scatter that sampling does not explain.
        weights = used * (variance * means * damping) ** 2
        excess = ((counts - means) ** 2 - counts) / means**2
        variance = ((weights * excess).sum(axis=1) + 3 * USUAL_SCATTER**2) / (
            0.85 * weights.sum(axis=1) + 3
        )
        variance = variance.clip(0.1**2, 1)[:, None]

    shape = 1 / variance + counts
    _, linear, bend = coefficients.T[:, :, None]
    return Amounts(
        trend=means * gains,
        amount=shape / (1 / (variance * means) + 1) * gains,
        scatter=np.broadcast_to(np.sqrt(np.log1p(variance)), sizes.shape),
        error=np.sqrt(1 / shape),
        size=sizes,
        slope=(linear + 2 * bend * x) / 100,
        decay=linear * (x + 1) + bend * (x**2 - 1),
    )
