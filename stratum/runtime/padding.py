"""Arrays brought to a few sizes, so that a compiled function serves any number of rows."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def doubled(room: int, needed: int) -> int:
    return room if room >= needed else doubled(2 * room, needed)


def padded_to(values: np.ndarray, length: int) -> np.ndarray:
    padded = np.zeros((length, *values.shape[1:]), dtype=values.dtype)
    padded[: len(values)] = values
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
