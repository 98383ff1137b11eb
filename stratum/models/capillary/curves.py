"""A position's log probability as a piecewise cubic in its dose.

A model evaluates its density at `DOSES` once a sample, and the thousands of doses in each genotype
sum are read off these cubics. So a costly density costs nothing in the sum.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from stratum.arrays import rows_of

_INTERVALS = 128
_LARGEST_DOSE = 6.0
DOSES = _LARGEST_DOSE * (np.arange(1, _INTERVALS + 4) / (_INTERVALS + 2)) ** 4
"""Evenly spaced in the fourth root, which is nearly as good as the log and much faster to take."""

LEVELS = np.array([-2.4, -1.0, 1.0, 2.4])
"""Where a standard normal parameter that changes the curves' shape is evaluated."""

FURTHEST_LEVEL = 2.8
_CUBIC_THROUGH_LEVELS = np.linalg.inv(np.vander(LEVELS, increasing=True))


def level_weights(level: Float[Array, " draws"]) -> Float[Array, "levels draws"]:
    """How to blend the curves at `LEVELS` into the one at each draw's level."""
    level = jnp.clip(level, -FURTHEST_LEVEL, FURTHEST_LEVEL)
    # The powers of `jnp.vander` have no slope at 0.
    return jnp.dot(_CUBIC_THROUGH_LEVELS.T, jnp.stack([level**power for power in range(4)]))


def interpolate(
    curves: Float[Array, "positions settings levels doses"],
    doses: Float[Array, "positions entries draws"],
    blend: Float[Array, "levels draws"],
) -> Float[Array, "positions settings entries draws"]:
    """Read each curve off the cubic through the four nearest of `DOSES`."""
    doses = jnp.clip(doses, DOSES[1], DOSES[-2])
    place = jnp.sqrt(jnp.sqrt(doses[:, None] * (1 / _LARGEST_DOSE))) * (_INTERVALS + 2) - 2
    interval = jnp.minimum(place.astype(jnp.int32), _INTERVALS - 1)
    within = place - interval

    (*leading, levels, count), (_, entries, draws) = curves.shape, doses.shape
    curve: Any = np.arange(np.prod(leading), dtype=np.int32).reshape(*leading, 1, 1)
    nearest: list[Any]
    if levels > 1 and 2 * entries > count:
        # With many doses, it is less work to blend each draw's curve first.
        flat = (curves.swapaxes(2, 3).reshape(-1, levels) @ blend).ravel()
        first = (curve * count + interval) * draws + np.arange(draws, dtype=np.int32)
        nearest = [rows_of(flat, first + step * draws) for step in range(4)]
    else:
        flat, first = curves.ravel(), curve * (levels * count) + interval
        nearest = [
            sum(blend[at] * rows_of(flat, first + (step + at * count)) for at in range(levels))
            for step in range(4)
        ]
    # The cubic through a, b, c and d at -1, 0, 1 and 2, by Horner's rule.
    a, b, c, d = nearest
    slope, bend = c - a * (1 / 3) - b * 0.5 - d * (1 / 6), (a + c) * 0.5 - b
    return b + within * (slope + within * (bend + within * ((d - a) * (1 / 6) + (b - c) * 0.5)))
