"""The same question for many samples, none of which can stop the others."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

import pandas as pd
import psutil

from stratum.digests import digest, has_foreign_code
from stratum.errors import InputError, StratumError
from stratum.io.checkpoints import Checkpoint
from stratum.runtime.analysis import with_progress
from stratum.runtime.lockstep import Result, Task, finish, side_by_side
from stratum.runtime.workers import Workers, samples_at_once, workers_for

OK = "ok"
_UNEXPECTED = "unexpected error"
_LARGE_BYTES = 1e9
_ONE_AT_A_TIME = Lock()


class Outcome(NamedTuple):
    """One sample's result, in a form that JSON keeps exactly."""

    columns: Mapping[str, Any]
    notes: Sequence[Sequence[str]] = ()
    settings: Mapping[str, Any] | None = None
    failure: str | None = None

    @classmethod
    def of(cls, rows: pd.DataFrame, notes: Sequence[tuple[str, str]]) -> "Outcome":
        return cls({name: column.to_numpy() for name, column in rows.items()}, notes)

    @classmethod
    def failed(cls, reason: str) -> "Outcome":
        return cls({"status": [reason]}, failure=reason)


@dataclass(frozen=True)
class Batch:
    """How a batch runs. None of this changes a result."""

    workers: int | None = None
    progress: bool = True
    scheduler: Any = None
    checkpoint: str | Path | None = None
    device: str | None = None
    """For a cluster's workers. Threads here take the caller's."""

    def __post_init__(self) -> None:
        if self.workers is not None and self.workers < 1:
            raise InputError(f"the workers must be positive, not {self.workers}")

    def run(
        self, label: str, job: partial[Task[Outcome]], samples: Mapping[str, Any]
    ) -> dict[str, Outcome]:
        """Each sample's outcome, in order. The job's keywords are all else that they depend on."""
        saved, done = None, {}
        if self.checkpoint is not None:
            saved = Checkpoint(self.checkpoint, _digests(label, job.keywords, samples))
            done = {name: Outcome(*fields) for name, fields in saved.finished().items()}
        left = [name for name in samples if name not in done]
        with self._workers(partial(_together, job)) as workers:
            ended = _as_they_end(workers, ((name, samples[name]) for name in left))
            for name, outcome in with_progress(ended, len(left), label, self.progress):
                done[name] = outcome
                # Running out of memory, or losing a worker, may not happen next time.
                if saved and not (outcome.failure or "").startswith(_UNEXPECTED):
                    saved.add(name, outcome)
        return {name: done[name] for name in samples}

    def _workers(
        self, job: Callable[[list[Any]], list[Outcome]]
    ) -> AbstractContextManager[Workers]:
        return workers_for(job, self.scheduler, self.workers, self.device)


def _digests(label: str, keywords: Mapping[str, Any], samples: Mapping[str, Any]) -> dict[str, str]:
    if has_foreign_code(keywords):
        raise InputError("a checkpoint cannot tell whether your own model has changed; do without")
    inputs = {"analysis": label, "version of stratum": version("stratum-dna"), **keywords}
    # So that a message can say which of its settings has changed.
    inputs |= vars(inputs.pop("searcher")) if "searcher" in inputs else {}
    # A file may be moved or renamed.
    kind = (
        "profiles"
        if isinstance(next(iter(samples.values())), pd.DataFrame)
        else "profiles or truth"
    )
    inputs[kind] = [(name, digest(_without_files(item))) for name, item in samples.items()]
    return {name.replace("_", " "): digest(value) for name, value in inputs.items()}


def _without_files(item: Any) -> Any:
    if isinstance(item, pd.DataFrame):
        return item.drop(columns="file").reset_index(drop=True)
    return [_without_files(item[0]), *item[1:]]


def _together(job: partial[Task[Outcome]], items: list[Any]) -> list[Outcome]:
    return finish(side_by_side((_attempt(job, item) for item in items), len(items)))


def _attempt(job: partial[Task[Outcome]], item: Any) -> Task[Outcome]:
    try:
        return (yield from job(item))
    except StratumError as error:
        return Outcome.failed(str(error))
    except Exception as error:
        return _unexpected(error)


def _unexpected(error: BaseException) -> Outcome:
    return Outcome.failed(f"{_UNEXPECTED}: {type(error).__name__}: {error}".partition("\n")[0])


def _as_they_end(
    workers: Workers, samples: Iterator[tuple[str, Any]]
) -> Iterator[tuple[str, Outcome]]:
    """Only a few are handed out at a time, so that memory does not grow with the batch."""
    running: dict[Future, list[tuple[str, Any]]] = {}

    def submit(group: list[tuple[str, Any]]) -> None:
        running[workers.submit([item for _, item in group])] = group

    while True:
        while len(running) < workers.groups() and (group := [*islice(samples, workers.group_size)]):
            submit(group)
        if not running:
            return
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            if future.cancelled():
                raise StratumError("the scheduler has dropped the batch; run it again")
            group, error = running.pop(future), future.exception()
            # Dask gives up on a group that has killed several workers. One sample is to blame.
            if error is None or type(error).__name__ != "KilledWorker":
                yield from zip([name for name, _ in group], future.result(), strict=True)
            elif len(group) == 1:
                yield group[0][0], _unexpected(error)
            else:
                submit(group[: len(group) // 2])
                submit(group[len(group) // 2 :])


def with_room(needed_bytes: float, task: Task[Result]) -> Task[Result]:
    """A task that needs much memory runs by itself, and takes turns with others like it."""
    if needed_bytes < min(_LARGE_BYTES, psutil.virtual_memory().total / 4 / samples_at_once()):
        return (yield from task)
    with _ONE_AT_A_TIME:
        return finish(task)
