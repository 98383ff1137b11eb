"""Many samples' work, stepped together so that the device is called once a round.

A piece of work is a generator, a `Task`. Where it needs compiled code it yields its calls, and is
sent their results. So it reads as the plain sequence of steps for one sample, and `side_by_side`
makes one task of many, whose calls of one shape `finish` runs as one.
"""

import warnings
from collections.abc import Callable, Generator, Hashable, Iterable, Sequence
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from stratum.runtime import devices
from stratum.runtime.compiling import jit_for_one_core
from stratum.runtime.traces import traced_once

Result = TypeVar("Result")

_SIZES = (1, 4, 16, 64, 256, 1024)
"""Of a stacked call. Each is compiled for each shape."""
_SHARE_OF_MEMORY = 0.4


class Resident:
    """A pytree that many calls take, and that goes to the device once."""

    def __init__(self, tree: Any) -> None:
        self.tree = tree

    @cached_property
    def on_device(self) -> Any:
        return jax.device_put(self.tree)

    @cached_property
    def shape(self) -> Hashable:
        return _shape(self.tree)


class Program:
    """``function(resident, *arguments)``, compiled for one call and for a stack of them."""

    def __init__(self, function: Callable[..., Any]) -> None:
        def of_rows(stack: Any, rows: jax.Array, *arguments: Any) -> Any:
            return jax.vmap(function)(jax.tree.map(lambda leaf: leaf[rows], stack), *arguments)

        self.alone = jit_for_one_core(traced_once(function))
        self.stacked = jit_for_one_core(of_rows)
        self._bytes: dict[Hashable, int] = {}

    def bytes_a_call(self, call: "Call", shape: Hashable) -> int:
        if shape not in self._bytes:
            compiled = self.alone.lower(call.resident.tree, *call.arguments).compile()  # type: ignore[attr-defined]
            used = compiled.memory_analysis()
            # The arguments are held in a pool with room to spare, and copied for the call.
            held = 3 * used.argument_size_in_bytes + used.output_size_in_bytes
            self._bytes[shape] = used.temp_size_in_bytes + held
        return self._bytes[shape]


class Call(NamedTuple):
    program: Program
    resident: Resident
    arguments: tuple[Any, ...]

    def alone(self) -> Any:
        return self.program.alone(self.resident.on_device, *self.arguments)


Task = Generator[list[Call], list[Any], Result]


def results_of(calls: Iterable[Call]) -> Task[list[Any]]:
    """Within a task: the results of calls that do not depend on each other, as NumPy arrays."""
    results = yield list(calls)
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


def without_calls(result: Result) -> Task[Result]:
    """For work that needs no device, where a task is expected."""
    yield from ()
    return result


def side_by_side(tasks: Iterable[Task[Result]], at_once: int) -> Task[list[Result]]:
    """One task of several, of which up to `at_once` are under way. The results are in order."""
    waiting, done = enumerate(tasks), {}
    ready: list[tuple[int, Task[Result], Any]] = []
    while ready := ready + [(*task, None) for task in islice(waiting, at_once - len(ready))]:
        asking = []
        for place, task, answer in ready:
            try:
                asking.append((place, task, task.send(answer)))
            except StopIteration as end:
                done[place] = end.value
        answers = iter((yield [call for *_, calls in asking for call in calls]))
        ready = [(place, task, list(islice(answers, len(calls)))) for place, task, calls in asking]
    return [done[place] for place in range(len(done))]


def finish(task: Task[Result]) -> Result:
    """Run a task to its end on the current device."""
    stacking = devices.is_accelerator()
    pools: dict[Hashable, _Pool] = {}
    answers: Any = None
    while True:
        try:
            calls = task.send(answers)
        except StopIteration as end:
            return end.value
        # A CPU is full with one call, and its other cores take other samples.
        answers = _stacked(calls, pools) if stacking else list(map(_alone, calls))


def _alone(call: Call) -> Any:
    """A failure is handed to the task whose call it was, and stops no other."""
    try:
        return jax.tree.map(np.asarray, call.alone())
    except Exception as error:
        return error


def _stacked(calls: list[Call], pools: dict[Hashable, "_Pool"]) -> list[Any]:
    groups: dict[Hashable, list[int]] = {}
    for at, (program, resident, arguments) in enumerate(calls):
        groups.setdefault((program, resident.shape, _shape(arguments)), []).append(at)
    results: dict[int, Any] = {}
    for shape, places in groups.items():
        try:
            first, room = calls[places[0]], _SHARE_OF_MEMORY * devices.device_bytes()
            fitting = room / first.program.bytes_a_call(first, shape)
            most = max(size for size in _SIZES if size == 1 or size <= fitting)
            for start in range(0, len(places), most):
                some, pool = places[start : start + most], pools.setdefault(shape, _Pool())
                results |= zip(some, pool.run([calls[at] for at in some]), strict=False)
        except Exception as error:
            # Memory may have run out, and each call may yet succeed by itself.
            pools.clear()
            results |= {at: _alone(calls[at]) for at in places if at not in results}
            if not any(isinstance(results[at], Exception) for at in places):
                reason = str(error).partition("\n")[0]
                warnings.warn(f"calls ran one by one, as a stack failed: {reason}", stacklevel=1)
    return [results[at] for at in range(len(calls))]


class _Pool:
    """The residents of one shape, stacked on the device from one round to the next."""

    def __init__(self) -> None:
        self._rows: dict[Resident, int] = {}
        self._stack: Any = None
        self._room = 0

    def run(self, calls: list[Call]) -> list[Any]:
        padded = _to_a_size(calls)
        self._admit(list(dict.fromkeys(call.resident for call in calls)))
        rows = np.array([self._rows[call.resident] for call in padded])
        arguments = _stack([call.arguments for call in padded])
        leaves, structure = jax.tree.flatten(
            calls[0].program.stacked(self._stack, rows, *arguments)
        )
        return [
            jax.tree.unflatten(structure, row) for row in zip(*map(np.asarray, leaves), strict=True)
        ]

    def _admit(self, residents: list[Resident]) -> None:
        new = [resident for resident in residents if resident not in self._rows]
        if len(self._rows) + len(new) > self._room:
            # Those that this round does not need have mostly finished.
            self._rows, new, self._room = {}, residents, 2 * len(_to_a_size(residents))
            self._stack = jax.tree.map(
                lambda leaf: jnp.zeros_like(leaf, shape=(self._room, *np.shape(leaf))), new[0].tree
            )
        if new:
            self._rows |= {resident: at for at, resident in enumerate(new, len(self._rows))}
            rows = np.array([self._rows[resident] for resident in _to_a_size(new)])
            trees = _stack([resident.tree for resident in _to_a_size(new)])
            self._stack = _with_rows(self._stack, rows, trees)


def _set_rows(stack: Any, rows: jax.Array, values: Any) -> Any:
    return jax.tree.map(lambda leaf, new: leaf.at[rows].set(new), stack, values)


_with_rows = jax.jit(_set_rows, donate_argnums=0)


def _to_a_size(items: list[Result]) -> list[Result]:
    return items + items[-1:] * (next(n for n in _SIZES if n >= len(items)) - len(items))


def _stack(trees: Sequence[Any]) -> Any:
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def _shape(tree: Any) -> Hashable:
    leaves, structure = jax.tree.flatten(tree)
    return structure, *((np.shape(leaf), np.result_type(leaf)) for leaf in leaves)
