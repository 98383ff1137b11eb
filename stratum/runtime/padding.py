"""Arrays brought to a few sizes, so that a compiled function serves any number of rows."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Int

PADDING = 0
"""The kind of a chunk that holds no real row."""
_GROUP = 8


def bucket_size(smallest: int, needed: int) -> int:
    """`smallest`, doubled until it holds `needed`."""
    return smallest if smallest >= needed else bucket_size(2 * smallest, needed)


def padded_to(values: np.ndarray, *shape: int) -> np.ndarray:
    """With zeros added to make the first axes this long."""
    padded = np.zeros((*shape, *values.shape[len(shape) :]), dtype=values.dtype)
    padded[tuple(map(slice, values.shape))] = values
    return padded


def block_rows(count: int, size: int) -> np.ndarray:
    """The rows of each block. The last row fills up the last block."""
    return np.minimum(np.arange(-(-count // size) * size), count - 1).reshape(-1, size)


def in_blocks(function: Callable[..., Any], *rows: Any, size: int = 128) -> Any:
    """Apply a function of rows to blocks of one size, and join its results as NumPy arrays."""
    count = len(jax.tree.leaves(rows)[0])
    blocks = block_rows(count, size)
    results = [function(*jax.tree.map(lambda values, at=at: values[at], rows)) for at in blocks]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)


def map_chunks(
    functions: Sequence[Callable[[Any], Array]],
    kinds: Int[Array, " chunks"],
    chunks: Any,
    in_turn: bool,
) -> Array:
    """Give each chunk of kind k to ``functions[k - 1]``. A chunk of `PADDING` gives zeros.

    `in_turn` suits a CPU: a chunk stays in its cache, and padding costs nothing. Otherwise every
    function takes all the chunks at once, and nothing branches.
    """
    if not in_turn:
        results = [jax.vmap(function)(chunks) for function in functions]
        kinds = kinds.reshape(-1, *[1] * (results[0].ndim - 1))
        return jnp.select([kinds == kind for kind in range(1, len(results) + 1)], results)

    # A gradient computes each chunk again. Storing its values would cost more, and every branch
    # would have to fill in zeros for those of the others.
    again = partial(jax.checkpoint, prevent_cse=False)
    branches = list(map(again, functions))
    like = jax.eval_shape(branches[0], jax.tree.map(lambda values: values[0], chunks))
    branches.insert(PADDING, lambda _: jnp.zeros(like.shape, like.dtype))

    def each(kinds: Array, chunks: Any) -> Array:
        return lax.map(again(lambda pair: lax.switch(pair[0], branches, pair[1])), (kinds, chunks))

    if len(kinds) % _GROUP or len(kinds) < _GROUP**2:
        return each(kinds, chunks)

    # Even to skip a chunk takes some microseconds, so runs of padding are skipped whole.
    def of_group(group: tuple[Array, Any]) -> Array:
        return lax.cond(
            group[0].any(), again(each), lambda *_: jnp.zeros((_GROUP, *like.shape)), *group
        )

    groups = jax.tree.map(
        lambda part: part.reshape(len(part) // _GROUP, _GROUP, *part.shape[1:]), (kinds, chunks)
    )
    return lax.map(again(of_group), groups).reshape(len(kinds), *like.shape)
