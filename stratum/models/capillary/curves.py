"""A position's log probability as a piecewise cubic in its dose.

A model evaluates its density at `DOSES` once a sample, and the thousands of doses in each genotype
sum are read off these cubics. So a costly density costs nothing in the sum.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from stratum.engine.recursion import rows_of

_INTERVALS = 128
_LARGEST_DOSE = 6.0
DOSES = _LARGEST_DOSE * (np.arange(1, _INTERVALS + 4) / (_INTERVALS + 2)) ** 4
"""Evenly spaced in the fourth root, which is nearly as good as the log and much faster to take."""

LEVELS = np.array([-2.4, -1.0, 1.0, 2.4])
"""Where a standard normal parameter that changes the curves' shape is evaluated."""

FURTHEST_LEVEL = 2.8
_CUBIC_THROUGH_LEVELS = np.linalg.inv(np.vander(LEVELS, increasing=True))
_CUBIC_THROUGH_FOUR = np.linalg.inv(np.vander([-1, 0, 1, 2], increasing=True))


def to_cubics(
    curves: Float[np.ndarray, "*curves doses"],
) -> Float[np.ndarray, "*curves intervals 4"]:
    """In each interval, the coefficients of the cubic through the four nearest doses."""
    return np.lib.stride_tricks.sliding_window_view(curves, 4, axis=-1) @ _CUBIC_THROUGH_FOUR.T


def level_weights(level: Float[Array, " draws"]) -> Float[Array, "levels draws"]:
    """How to blend the curves at `LEVELS` into the one at each draw's level."""
    level = jnp.clip(level, -FURTHEST_LEVEL, FURTHEST_LEVEL)
    # The powers of `jnp.vander` have no slope at 0.
    return jnp.dot(_CUBIC_THROUGH_LEVELS.T, jnp.stack([level**power for power in range(4)]))


def interpolate(
    cubics: Float[Array, "settings levels intervals 4"],
    doses: Float[Array, "entries draws"],
    blend: Float[Array, "levels draws"],
) -> Float[Array, "settings entries draws"]:
    doses = jnp.clip(doses, DOSES[1], DOSES[-2])
    place = jnp.sqrt(jnp.sqrt(doses * (1 / _LARGEST_DOSE))) * (_INTERVALS + 2) - 2
    interval = jnp.minimum(place.astype(jnp.int32), _INTERVALS - 1)
    within = (place - interval)[None]

    entries, draws = doses.shape
    rows = jnp.moveaxis(cubics, 2, 0)
    if entries > _INTERVALS and len(blend) > 1:
        # With more doses than intervals, it is less work to blend each draw's curve first.
        rows = jnp.einsum("slic,ld->idsc", cubics, blend).reshape(-1, len(cubics), 1, 4)
        interval = interval * draws + np.arange(draws, dtype=np.int32)[None]
        blend = jnp.ones((1, draws))
    # One gather of whole rows is several times faster than one for each coefficient.
    gathered = rows_of(rows, interval).transpose(3, 4, 2, 0, 1)
    levels = [
        weight * (a + within * (b + within * (c + within * d)))
        for weight, (a, b, c, d) in zip(blend[:, None, None], gathered, strict=True)
    ]
    return sum(levels[1:], levels[0])
