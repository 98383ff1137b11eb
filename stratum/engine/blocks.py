"""Run a compiled function over any number of rows without compiling it again."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np


def in_blocks(function: Callable[..., Any], *rows: Any, size: int = 128) -> Any:
    """Apply a function of rows to blocks of one size, and join its results as NumPy arrays."""
    count = len(jax.tree.leaves(rows)[0])
    blocks = np.minimum(np.arange(-(-count // size) * size), count - 1).reshape(-1, size)
    results = [function(*jax.tree.map(lambda values, at=at: values[at], rows)) for at in blocks]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[:count], *results)
