"""Independent jobs side by side. Compiled code runs without Python's lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import psutil

from stratum.runtime.precision import double_precision

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """Those that this process may use, which under a scheduler are not all."""
    allowed = getattr(psutil.Process(), "cpu_affinity", None)
    return len(allowed()) if allowed else os.cpu_count() or 1


def as_here(function: Callable[..., Result]) -> Callable[..., Result]:
    """For another thread to run on this one's device, in double precision."""
    # Naming the default device would make JAX compile everything again.
    device = jax.default_device.value

    def run(*arguments: Any) -> Result:
        with double_precision(), jax.default_device(device):
            return function(*arguments)

    return run


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """Results in order. One worker a core, up to 8."""
    pool = ThreadPoolExecutor(workers or min(8, cores()))
    try:
        yield from pool.map(as_here(function), items)
    finally:
        pool.shutdown(cancel_futures=True)
