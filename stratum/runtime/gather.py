"""Many small calls of one function, from any threads, gathered into few large ones.

A step of the genotype sum is too small to fill a GPU. Samples are padded to a few shapes, so calls
for different samples and draws can be stacked and run under `vmap`. No call waits for company:
those that queue up while the device is busy go together.
"""

from collections.abc import Callable
from threading import Lock
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from stratum.runtime.devices import current_device, device_bytes

_SIZES = (1, 4, 16, 64, 256)
"""Each is compiled for each shape."""
_SHARE_OF_MEMORY = 0.5


class Pending:
    """A result that is computed once NumPy asks for it, or along with another that is."""

    def __init__(self, queue: "_Queue", arguments: tuple[Any, ...]) -> None:
        self.queue, self.arguments = queue, arguments
        self.value: np.ndarray | None = None

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        while self.value is None:
            self.queue.run(self)
        return np.asarray(self.value, dtype)


class _Queue:
    """The calls of one shape."""

    def __init__(self, program: Any, device: Lock) -> None:
        self.program, self.device, self.most = program, device, 0
        self.waiting: dict[Pending, None] = {}

    def run(self, wanted: Pending) -> None:
        with self.device:
            if wanted.value is not None:
                return
            self.most = self.most or self._most_that_fit(wanted)
            calls = [wanted, *(own for own in list(self.waiting) if own is not wanted)][: self.most]
            # If the call fails, each of the others tries again and meets its own error.
            for own in calls:
                self.waiting.pop(own, None)
            size = next(size for size in _SIZES if size >= len(calls))
            padded = [own.arguments for own in (calls * size)[:size]]
            for own, value in zip(calls, np.asarray(self.program(padded)), strict=False):
                own.value = value

    def _most_that_fit(self, call: Pending) -> int:
        used = self.program.lower([call.arguments]).compile().memory_analysis()
        # Stacking copies the arguments.
        each = used.temp_size_in_bytes + 2 * used.argument_size_in_bytes
        return max(
            size for size in _SIZES if size == 1 or size * each < _SHARE_OF_MEMORY * device_bytes()
        )


def gathered(function: Callable[..., jax.Array]) -> Callable[..., Pending]:
    """Make all the calls that can be made before turning any result into an array."""

    @jax.jit
    def program(calls: list[tuple[Any, ...]]) -> jax.Array:
        return jax.vmap(function)(*jax.tree.map(lambda *leaves: jnp.stack(leaves), *calls))

    queues: dict[Any, _Queue] = {}
    locks: dict[Any, Lock] = {}

    def call(*arguments: Any) -> Pending:
        (leaves, structure), device = jax.tree.flatten(arguments), current_device()
        shape = device, structure, *((np.shape(own), jnp.result_type(own)) for own in leaves)
        queue = queues.setdefault(shape, _Queue(program, locks.setdefault(device, Lock())))
        queue.waiting[pending := Pending(queue, arguments)] = None
        return pending

    return call
