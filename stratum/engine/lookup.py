"""Products over markers of table look-ups, averaged over draws, for very many people."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from stratum.arrays import rows_of
from stratum.runtime import devices
from stratum.runtime.compiling import jit_for_one_core
from stratum.runtime.padding import bucket_size, padded_to
from stratum.runtime.threads import in_threads

_MARKERS_AT_ONCE = 8
_IN_CACHE = 64
"""People whose sums are held at once."""


def mean_products(
    log_tables: Float[np.ndarray, "rows ways draws"],
    rows: Int[np.ndarray, "markers people"],
    weights: Float[np.ndarray, " draws"],
) -> tuple[np.ndarray, np.ndarray]:
    """For each person, the log of the weighted mean over ways and draws of the product of their
    rows, and its standard error. Row 0 must hold zeros.

    Single precision is enough: it adds about 1e-5 to a log whose Monte Carlo error is 1e-2 or more.
    """
    tables = padded_to(log_tables.astype(np.float32), bucket_size(4096, len(log_tables)))
    shared = jax.device_put((tables, weights.astype(np.float32)))
    people = rows.shape[1]
    # An accelerator takes all the people of a call at once.
    group = 2**15 if devices.is_accelerator() and people > 4 * _IN_CACHE else _IN_CACHE
    size = group if people <= 4 * _IN_CACHE else max(group, 64 * _IN_CACHE)
    spare = -len(rows) % _MARKERS_AT_ONCE

    def block(start: int) -> np.ndarray:
        part = rows[:, start : start + size]
        part = padded_to(part, len(rows) + spare, size)
        return np.asarray(_block(*shared, part.T.reshape(-1, group, len(part))))

    found = np.concatenate(list(in_threads(block, range(0, people, size))))
    return tuple(found.reshape(-1, 2)[:people].T.astype(float))


@jit_for_one_core
def _block(tables: Array, weights: Array, rows: Int[Array, "groups people markers"]) -> Array:
    return lax.map(partial(_group, tables, weights), rows)


def _group(tables: Array, weights: Array, rows: Array) -> Array:
    def add_markers(logs: Array, rows: Array) -> tuple[Array, None]:
        return sum((rows_of(tables, marker) for marker in rows), logs), None

    start = jnp.zeros((len(rows), *tables.shape[1:]), tables.dtype)
    logs = lax.scan(add_markers, start, rows.T.reshape(-1, _MARKERS_AT_ONCE, len(rows)))[0]
    largest = logs.max(axis=(1, 2))
    ways = list(jnp.exp(logs - largest[:, None, None]).swapaxes(0, 1))
    terms = sum(ways[1:], ways[0]) * weights[None]
    total = terms.sum(axis=1)
    error = jnp.linalg.norm(terms / total[:, None] - weights[None], axis=1)
    return jnp.stack([largest + jnp.log(total / len(ways)), error], axis=1)
