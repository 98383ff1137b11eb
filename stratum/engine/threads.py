"""Independent jobs side by side. Compiled code runs without Python's lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from stratum.engine.precision import double_precision

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], workers: int | None = None
) -> Iterator[Result]:
    """Results in order, each computed in double precision. One worker a core, up to 8."""

    def run(item: Item) -> Result:
        with double_precision():
            return function(item)

    pool = ThreadPoolExecutor(workers or min(8, os.cpu_count() or 1))
    try:
        yield from pool.map(run, items)
    finally:
        pool.shutdown(cancel_futures=True)
