"""The read depth, or peak height, of an allele with a given dose (Bleka et al. 2022).

A dose of 1 is one allele copy of a single source. Its height has the given `mean` (the paper's mu).
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratum.components.special import (
    log,
    log1p,
    log_gamma,
    log_gamma_cdf,
    log_relative_rising,
    repeat_while,
    with_partials,
)

Summary = tuple[Array, Array, Array, Array]
_LARGE, _SMALL = 1e200, 1e-300
_HIGHEST_THRESHOLD = 1000


class Family(NamedTuple):
    """A distribution of heights. The heights of replicates enter through a summary of them."""

    summarise: Callable[..., Any]
    """From heights by replicate (0 if unseen), the mean, the dispersion and any further values."""
    log_seen: Callable[[Array, Array, Summary], Array]
    """From the dose, the number of heights seen and their summary."""
    log_drop_out: Callable[..., Array]
    """From the dose, the threshold and those parameters."""
    squared_cv: Callable[[Any, Any], Any]
    """At a dose of 1 (the paper's omega, squared), from the mean and the dispersion."""
    draw: Callable[[np.ndarray, float, float, np.random.Generator], np.ndarray]
    log_above: Callable[..., np.ndarray]
    """As `log_drop_out`, but of reaching that height, and in NumPy. It is exact far in the tail."""
    rounding: float = 0.5
    """A recorded height stands for those from this much below it, up to 1 more."""

    def log_density(
        self, height: Array, dose: Array, mean: Array, dispersion: Array, *further: Array
    ) -> Array:
        summary = self.summarise(jnp.asarray(height, float)[..., None], mean, dispersion, *further)
        return self.log_seen(jnp.asarray(dose, float), jnp.ones(()), summary)


@jax.jit
def _summarise_gamma(heights: Array, mean: Array, dispersion: Array) -> Summary:
    seen, scale = heights > 0, mean * dispersion
    log_heights = jnp.log(jnp.where(seen, heights, 1.0)).sum(axis=-1)
    slope = log_heights - seen.sum(axis=-1) * jnp.log(scale)
    constant = -log_heights - heights.sum(axis=-1) / scale
    return constant, slope, jnp.full_like(slope, 1 / dispersion), jnp.zeros_like(slope)


@jax.jit
def _log_seen_gamma(dose: Array, count: Array, summary: Summary) -> Array:
    constant, slope, shape_per_dose, _ = summary
    shape = dose * shape_per_dose
    return constant + slope * shape - count * log_gamma(shape)


@jax.jit
def _log_drop_out_gamma(dose: Array, threshold: Array, mean: Array, dispersion: Array) -> Array:
    return log_gamma_cdf(dose / dispersion, threshold / (mean * dispersion))


def _log_above_gamma(dose: np.ndarray, height: np.ndarray, mean: float, dispersion: float) -> Any:
    from scipy.special import gammaincc  # Only checks of the fit need SciPy.

    return np.log(gammaincc(dose / dispersion, height / (mean * dispersion)) + _SMALL)


GAMMA = Family(
    _summarise_gamma,
    _log_seen_gamma,
    _log_drop_out_gamma,
    squared_cv=lambda mean, dispersion: dispersion,
    draw=lambda dose, mean, dispersion, rng: rng.gamma(dose / dispersion, mean * dispersion),
    log_above=_log_above_gamma,
)
"""Shape ``dose / dispersion`` and scale ``mean * dispersion``."""


@jax.jit
def _summarise_counts(heights: Array, mean: Array, dispersion: Array) -> Summary:
    step = jnp.asarray(dispersion)[..., None]
    constant = (log_relative_rising(heights, step) - log_gamma(heights + 1)).sum(axis=-1)
    return tuple(jnp.broadcast_arrays(constant, heights.sum(axis=-1), mean, dispersion))  # type: ignore[return-value]


@jax.jit
def _log_seen_counts(dose: Array, count: Array, summary: Summary) -> Array:
    constant, total, mean, dispersion = summary
    expected = dose * mean
    spread = log1p(dispersion * expected)
    return constant + total * (log(expected) - spread) - count / dispersion * spread


@jax.jit
def _log_drop_out_counts(dose: Array, threshold: Array, mean: Array, dispersion: Array) -> Array:
    expected, dispersion, threshold = jnp.broadcast_arrays(dose * mean, dispersion, threshold)
    odds = expected / (1 + dispersion * expected)
    log_none = -log1p(dispersion * expected) / dispersion
    return log_none + _log_counts_below(odds, dispersion, threshold)


@with_partials
def _log_counts_below(odds: Array, dispersion: Array, threshold: Array) -> Array:
    """The probability of a count below the threshold over that of 0, in logs."""

    def add_terms(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        count, term, total, rescalings = carry
        for _ in range(4):
            count += 1
            term *= jnp.where(count < threshold, odds * (1 + (count - 1) * dispersion), 0) / count
            total += term
        large = total > _LARGE
        scale = jnp.where(large, 1 / _LARGE, 1.0)
        return count, term * scale, total * scale, rescalings + large

    start: tuple[Array, ...] = jnp.zeros(()), jnp.ones_like(odds), jnp.ones_like(odds), 0 * odds
    last = threshold.max() - 1
    count, _, total, rescalings = repeat_while(
        lambda carry: carry[0] < last, add_terms, start, _HIGHEST_THRESHOLD // 4
    )
    return jnp.where(count < last, jnp.nan, log(total) + np.log(_LARGE) * rescalings)


def _log_above_counts(dose: np.ndarray, count: np.ndarray, mean: float, dispersion: float) -> Any:
    from scipy.special import betainc

    odds = dispersion * dose * mean
    return np.log(betainc(count, 1 / dispersion, odds / (1 + odds)) + _SMALL)


NEGATIVE_BINOMIAL = Family(
    _summarise_counts,
    _log_seen_counts,
    _log_drop_out_counts,
    squared_cv=lambda mean, dispersion: dispersion + 1 / mean,
    draw=lambda dose, mean, dispersion, rng: rng.poisson(
        rng.gamma(1 / dispersion, dose * mean * dispersion)
    ),
    log_above=_log_above_counts,
    rounding=0.0,
)
"""Mean ``dose * mean`` and size ``1 / dispersion``. It holds its accuracy to the Poisson limit."""
