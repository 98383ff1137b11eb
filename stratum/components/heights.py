"""Distributions of a peak's height, each given by its mean and standard deviation."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr
from jaxtyping import Array, ArrayLike

from stratum.components.special import log, log1p, log_gamma, log_gamma_cdf

OfHeight = Callable[[ArrayLike, Array, Array], Array]
_LOG_ROOT_TWO_PI = np.log(2 * np.pi) / 2


class Distribution(NamedTuple):
    name: str
    log_density: OfHeight
    """From the height, the mean and the standard deviation."""
    log_cdf: OfHeight
    draw: Callable[[float, float, np.random.Generator], float]


NORMAL = Distribution(
    "normal",
    jax.jit(lambda y, mean, sd: -0.5 * ((y - mean) / sd) ** 2 - log(sd) - _LOG_ROOT_TWO_PI),
    jax.jit(lambda y, mean, sd: log_ndtr((y - mean) / sd)),
    lambda mean, sd, rng: rng.normal(mean, sd),
)


def _to_log_scale(height: ArrayLike, mean: Array, sd: Array) -> tuple[Array, Array, Array]:
    variance = log1p((sd / mean) ** 2)
    return log(jnp.asarray(height, float)), log(mean) - variance / 2, jnp.sqrt(variance)


@jax.jit
def _log_normal_density(height: ArrayLike, mean: Array, sd: Array) -> Array:
    logs = _to_log_scale(height, mean, sd)
    return NORMAL.log_density(*logs) - logs[0]


def _draw_log_normal(mean: float, sd: float, rng: np.random.Generator) -> float:
    variance = np.log1p((sd / mean) ** 2)
    return rng.lognormal(np.log(mean) - variance / 2, np.sqrt(variance))


LOG_NORMAL = Distribution(
    "log-normal",
    _log_normal_density,
    jax.jit(lambda y, mean, sd: NORMAL.log_cdf(*_to_log_scale(y, mean, sd))),
    _draw_log_normal,
)


@jax.jit
def _gamma_density(height: ArrayLike, mean: Array, sd: Array) -> Array:
    shape, scaled = (mean / sd) ** 2, height * mean / sd**2
    return shape * log(scaled) - scaled - log_gamma(shape) - log(jnp.asarray(height, float))


GAMMA_HEIGHTS = Distribution(
    "gamma",
    _gamma_density,
    jax.jit(lambda y, mean, sd: log_gamma_cdf((mean / sd) ** 2, y * mean / sd**2)),
    lambda mean, sd, rng: rng.gamma((mean / sd) ** 2, sd**2 / mean),
)

DISTRIBUTIONS = {law.name: law for law in (NORMAL, LOG_NORMAL, GAMMA_HEIGHTS)}
