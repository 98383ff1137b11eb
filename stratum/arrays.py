"""Indexing and log-space arithmetic that the whole package shares."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array

AnyArray: TypeAlias = Any
"""A NumPy array where a record is built, and a JAX array or tracer where it is used."""

# Planned indices are in range, and checking them would cost more than the arithmetic.
_IN_RANGE: Any = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
_TINY = 1e-280


def namespace(*values: Any) -> Any:
    """`jax.numpy` if any of these pytrees holds a JAX array, and otherwise `numpy`.

    Light arithmetic is written once for both: NumPy compiles nothing, and JAX can differentiate.
    """
    return jnp if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(values)) else np


def rows_of(values: AnyArray, indices: AnyArray) -> Array:
    """``values[indices]``, for indices that are known to be in range."""
    return jnp.asarray(values).at[indices].get(**_IN_RANGE)


def row_of(values: Array, index: Array) -> Array:
    """``values[index]`` for one index, which is a slice and so much faster than a gather."""
    return lax.dynamic_index_in_dim(values, index, keepdims=False, allow_negative_indices=False)


def rows_among(arrays: Sequence[AnyArray], which: AnyArray, rows: AnyArray) -> AnyArray:
    """``arrays[which[i]][rows[i]]`` for each i. The arrays may differ in length."""
    xp = namespace(arrays, rows)
    chosen = xp.reshape(which, which.shape + (1,) * (arrays[0].ndim - 1))
    return sum(
        xp.where(chosen == place, xp.asarray(array)[xp.minimum(rows, len(array) - 1)], 0.0)
        for place, array in enumerate(arrays)
    )


def scatter_add(totals: Array, indices: Array, values: Array) -> Array:
    return totals.at[indices].add(values, **_IN_RANGE)


def scatter_max(largest: Array, indices: Array, values: Array) -> Array:
    return largest.at[indices].max(values, **_IN_RANGE)


def segment_sum(values: AnyArray, segments: AnyArray, count: int) -> AnyArray:
    """The total of the values in each of `count` segments."""
    if namespace(values, segments) is np:
        return np.bincount(segments, values, count)
    return jax.ops.segment_sum(values, segments, count)


def finite_or_zero(log_values: Array) -> Array:
    """A shift that is safe to subtract, and that carries no gradient."""
    return lax.stop_gradient(jnp.where(jnp.isneginf(log_values), 0.0, log_values))


def safe_log(values: AnyArray) -> AnyArray:
    """The log, which at 0 is minus infinity with a gradient of 0."""
    xp, lost = namespace(values), values < _TINY
    return xp.where(lost, -np.inf, xp.log(xp.where(lost, 1.0, values)))


def log_add(first: Array, second: Array) -> Array:
    """`logaddexp`, with a gradient of 0 and not NaN where both are minus infinity."""
    neither = jnp.isneginf(first) & jnp.isneginf(second)
    return jnp.where(neither, -jnp.inf, jnp.logaddexp(jnp.where(neither, 0.0, first), second))
