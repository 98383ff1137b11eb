"""Where a batch's samples are worked on: in threads here, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from stratum.errors import InputError
from stratum.runtime.compiling import enable_compile_cache
from stratum.runtime.devices import is_accelerator, on_device
from stratum.runtime.precision import double_precision
from stratum.runtime.threads import as_here, cores

LOCAL = "local"
_THREADS_A_GPU = 32
"""They mostly wait, and their calls go to the device together."""
_SECONDS_TO_CONNECT = 10


class Workers(NamedTuple):
    submit: Callable[[Any], Future]
    at_once: Callable[[], int]
    """How many samples keep them busy."""


@contextmanager
def in_this_process(job: Callable[[Any], Any], count: int | None) -> Iterator[Workers]:
    # One to spare keeps the cores busy while another waits for Python's lock.
    threads = count or (_THREADS_A_GPU if is_accelerator() else cores() + 1)
    pool = ThreadPoolExecutor(threads)
    # The matrices here are tiny, so BLAS threads would only spin.
    try:
        with threadpool_limits(1, "blas"):
            yield Workers(partial(pool.submit, as_here(job)), lambda: 2 * threads)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def on_dask(
    job: Callable[[Any], Any], scheduler: Any, count: int | None, device: str | None
) -> Iterator[Workers]:
    """`scheduler` is an address, a client, or `local` for a process on each core."""
    if scheduler == LOCAL:
        on_device(device)  # It is absent for the workers if it is for us.
    with ExitStack() as stack:
        client = (
            stack.enter_context(_client(scheduler, count))
            if isinstance(scheduler, str)
            else scheduler
        )
        # As a task, the job travels once to each worker, and is made again if a worker dies.
        shared = client.submit(_unchanged, _Sealed(job), pure=False)
        executor = client.get_executor(pure=False)
        stack.callback(executor.shutdown, wait=False)
        yield Workers(
            lambda item: executor.submit(_on_worker, shared, _Sealed(item), device),
            lambda: 2 * max(sum(client.nthreads().values()), 2),
        )


def _client(address: str, count: int | None) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: install stratum-dna[dask]") from None
    if address == LOCAL:
        settings = {"threads_per_worker": 1, "dashboard_address": None, "memory_limit": 0}
        client = Client(
            n_workers=count or cores(), host="127.0.0.1", set_as_default=False, **settings
        )
        client.run(enable_compile_cache)
        return client
    try:
        return Client(address, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the Dask scheduler at {address}: {error}") from None


class _Sealed:
    """Dask would take tuples, dataclasses and tables apart, to look for futures in them."""

    def __init__(self, content: Any) -> None:
        self.content = content


def _unchanged(job: _Sealed) -> _Sealed:
    return job


def _on_worker(job: _Sealed, item: _Sealed, device: str | None) -> Any:
    with on_device(device), double_precision():
        return job.content(item.content)
