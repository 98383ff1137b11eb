"""Alleles that come from no contributor. These take NumPy arrays as well as JAX's."""

import numpy as np

from stratum.arrays import AnyArray

NOISE_HEIGHTS = np.arange(1.0, 1001)
_LOG_TALLER = -100.0


def pareto_weights(threshold: AnyArray | float, exponent: AnyArray | float) -> AnyArray:
    """MPSproto's discrete Pareto at `NOISE_HEIGHTS`, relative to the threshold's."""
    relative = (NOISE_HEIGHTS / threshold).clip(1.0)
    return (threshold <= NOISE_HEIGHTS) * relative ** -(exponent + 1)


def log_pareto(
    heights: AnyArray,
    threshold: AnyArray | float,
    exponent: AnyArray | float,
    total: AnyArray | None = None,
) -> AnyArray:
    """The log probability of noise's heights. `exponent` is the paper's lambda.

    With arrays of thresholds or exponents, give the `total` of each one's `pareto_weights`.
    """
    xp, heights = (heights * threshold * exponent).__array_namespace__(), heights.round()
    log_weights = -(exponent + 1) * xp.log(heights / threshold)
    log_total = xp.log(pareto_weights(threshold, exponent).sum() if total is None else total)
    return xp.where(heights > NOISE_HEIGHTS[-1], _LOG_TALLER, log_weights - log_total)


def log_drop_in(heights: AnyArray, threshold: AnyArray | float, rate: AnyArray | float) -> AnyArray:
    """EuroForMix's exponential density of a drop-in's height."""
    excess = rate * (heights - threshold)
    return excess.__array_namespace__().log(rate) - excess


def log_pareto_tails(height: float, threshold: float, exponent: float) -> np.ndarray:
    """The chance of reaching the threshold, this height and the next, over that of this height."""
    weights = pareto_weights(threshold, exponent)
    tails = [weights[round(cut) <= NOISE_HEIGHTS].sum() for cut in (0, height, height + 1)]
    with np.errstate(divide="ignore"):
        return np.log(tails / weights.sum()) - log_pareto(np.array(height), threshold, exponent)


def log_drop_in_tails(height: float, threshold: float, rate: float) -> np.ndarray:
    """As `log_pareto_tails`. A recorded height stands for all that round to it."""
    return rate * np.minimum([np.inf, 0.5, -0.5], height - threshold) - np.log(rate)
