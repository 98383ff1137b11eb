"""Where a batch's samples are worked on: in threads here, or on a Dask cluster."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial
from typing import Any, NamedTuple

from threadpoolctl import threadpool_limits

from stratum.errors import InputError
from stratum.runtime import devices
from stratum.runtime.compiling import enable_compile_cache
from stratum.runtime.devices import on_device
from stratum.runtime.precision import double_precision
from stratum.runtime.threads import as_here, cores

LOCAL = "local"
_SAMPLES_A_GPU = 256
_SAMPLES_A_WORKER = 64
"""Fewer, so that a batch of a few plates reaches every GPU of a cluster."""
_SECONDS_TO_CONNECT = 10


class Workers(NamedTuple):
    submit: Callable[[list[Any]], Future]
    group_size: int
    """How many samples one of them steps together."""
    groups: Callable[[], int]
    """How many groups keep them busy."""


def samples_at_once(device: str | None = None) -> int:
    """One sample's draws fill a core, and it takes many samples' to fill an accelerator."""
    with on_device(device):
        return _SAMPLES_A_GPU if devices.is_accelerator() else 1


def workers_for(
    job: Callable[[Any], Any], scheduler: Any, count: int | None, device: str | None
) -> AbstractContextManager[Workers]:
    """`scheduler` is an address, a client, `local` for a process on each core, or None."""
    # A process on each core would each claim the accelerator, which this one can keep busy.
    if scheduler is None or (scheduler == LOCAL and samples_at_once(device) > 1):
        return _in_this_process(job, count, device)
    return _on_dask(job, scheduler, count, device)


@contextmanager
def _in_this_process(
    job: Callable[[Any], Any], count: int | None, device: str | None
) -> Iterator[Workers]:
    size = samples_at_once(device)
    # One to spare keeps the cores busy while another waits for Python's lock.
    threads, size = (1, count or size) if size > 1 else (count or cores() + 1, 1)
    pool = ThreadPoolExecutor(threads)
    # The matrices here are tiny, so BLAS threads would only spin.
    try:
        with threadpool_limits(1, "blas"), on_device(device):
            yield Workers(partial(pool.submit, as_here(job)), size, lambda: 2 * threads)
    finally:
        pool.shutdown(cancel_futures=True)


@contextmanager
def _on_dask(
    job: Callable[[Any], Any], scheduler: Any, count: int | None, device: str | None
) -> Iterator[Workers]:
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
        size = client.submit(samples_at_once, device, pure=False).result()

        def groups() -> int:
            # A group fills an accelerator, however many threads its worker has.
            threads = client.nthreads().values()
            return 2 * (max(sum(threads), 2) if size == 1 else max(len(threads), 1))

        def submit(items: list[Any]) -> Future:
            return executor.submit(_on_worker, shared, _Sealed(items), device)

        yield Workers(submit, 1 if size == 1 else count or _SAMPLES_A_WORKER, groups)


def _client(address: str, count: int | None) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("a scheduler needs Dask: install stratum-dna[dask]") from None
    if address == LOCAL:
        settings = {"threads_per_worker": 1, "dashboard_address": None, "memory_limit": 0}
        client = Client(
            env={"JAX_PLATFORMS": "cpu"},
            n_workers=count or cores(),
            host="127.0.0.1",
            set_as_default=False,
            **settings,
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
