"""Alleles that come from no contributor. These take NumPy arrays as well as JAX's."""

import numpy as np

from stratum.arrays import AnyArray

NOISE_HEIGHTS = np.arange(1.0, 1001)
_LOG_TALLER = -100.0


def pareto_weights(threshold: AnyArray | float, exponent: AnyArray | float) -> AnyArray:
    """MPSproto's discrete Pareto at `NOISE_HEIGHTS`, relative to the threshold's."""
    relative = (NOISE_HEIGHTS / threshold).clip(1.0)
    return (threshold <= NOISE_HEIGHTS) * relative ** -(exponent + 1)


def log_pareto(heights: np.ndarray, threshold: float, exponent: float) -> np.ndarray:
    """The log probability of noise's heights. `exponent` is the paper's lambda."""
    log_weights = -(exponent + 1) * np.log(np.round(heights) / threshold)
    log_total = np.log(pareto_weights(threshold, exponent).sum())
    return np.where(np.round(heights) > NOISE_HEIGHTS[-1], _LOG_TALLER, log_weights - log_total)


def log_drop_in(heights: np.ndarray, threshold: float, rate: float) -> np.ndarray:
    """EuroForMix's exponential density of a drop-in's height."""
    return np.log(rate) - rate * (heights - threshold)
