"""The same question for many samples, none of which can stop the others."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from threading import Lock
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from stratum.analyses.display import with_progress
from stratum.engine.threads import in_threads
from stratum.errors import InputError, StratumError
from stratum.genetics.genotypes import Proposition
from stratum.models.base import Evidence

OK = "ok"
Item = TypeVar("Item")
Result = TypeVar("Result")
_LARGE_BYTES = 1e9
_ONE_AT_A_TIME = Lock()


def for_each(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    label: str,
    progress: bool,
    workers: int | None,
) -> list[Result | StratumError]:
    """Each item's result, or why it has none."""
    if workers is not None and workers < 1:
        raise InputError(f"the workers must be positive, not {workers}")

    def attempt(item: Item) -> Result | StratumError:
        try:
            return function(item)
        except StratumError as error:
            # The traceback would keep the sample's arrays alive.
            return type(error)(str(error))

    # The matrices here are tiny, so BLAS threads would only spin.
    with threadpool_limits(1, "blas"):
        return list(with_progress(in_threads(attempt, items, workers), len(items), label, progress))


def room_for(evidence: Evidence, proposition: Proposition) -> AbstractContextManager[Any]:
    """Large sums take turns."""
    return _ONE_AT_A_TIME if evidence.memory(proposition) > _LARGE_BYTES else nullcontext()
