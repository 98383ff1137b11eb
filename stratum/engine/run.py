"""The one loop over a plan's terms, on either of its two schedules."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import custom_vmap
from jaxtyping import Array, Int

from stratum.arrays import AnyArray, finite_or_zero, row_of, rows_of, scatter_add, scatter_max
from stratum.engine.terms import Terms

Carry = TypeVar("Carry")
Body = Callable[[Carry, Array, Array, Array], Carry]
"""Takes the carry, and the sources, entries and targets of some rows of terms."""
Weigh = Callable[[Array, Array, Array], Array]
"""What multiplies the source of some terms, given their sources, entries and targets."""

_TRUSTED = 1e-250
_LOG_LARGEST = 5.0


class InTurn(NamedTuple):
    """For a CPU: one small chunk after another, and no padding. The loops' bounds are data."""

    terms: Terms
    operations: Int[AnyArray, "operations columns"]
    """The first chunk and the one after the last; where the sources, entries and targets begin."""
    length: Int[AnyArray, ""]

    def fold(self, body: Body[Carry], start: Carry, back: bool = False) -> Carry:
        def operate(index: Array, carry: Carry) -> Carry:
            operation = row_of(self.operations, self.length - 1 - index if back else index)
            return self.operate(body, carry, *operation)

        return lax.fori_loop(0, self.length, operate, start)

    def operate(
        self, body: Body[Carry], start: Carry, first: Array, stop: Array, *offsets: Array | int
    ) -> Carry:
        def chunk(at: Array, carry: Carry) -> Carry:
            parts = zip(self.terms, offsets, strict=True)
            return body(carry, *(row_of(jnp.asarray(part), at) + offset for part, offset in parts))

        return lax.fori_loop(first, stop, chunk, start)


class InWaves(NamedTuple):
    """For an accelerator: a fixed number of wide waves, in which all markers advance together."""

    terms: Terms
    waves: Int[AnyArray, "waves 4 width"]
    """Independent chunks, and where their sources, entries and targets begin."""

    def fold(self, body: Body[Carry], start: Carry, back: bool = False) -> Carry:
        def advance(carry: Carry, wave: Array) -> tuple[Carry, None]:
            sources, entries, targets = (rows_of(part, wave[0]) for part in self.terms)
            sources, entries = _side_by_side(sources, wave[1]), _side_by_side(entries, wave[2])
            return body(carry, sources, entries, (targets + wave[3][:, None]).ravel()), None

        return lax.scan(advance, start, self.waves, reverse=back)[0]


def _side_by_side(chunks: Array, offsets: Array) -> Array:
    """Several chunks of indices as one wide chunk, each moved by its offset."""
    return (chunks + offsets[:, None, None]).swapaxes(0, 1).reshape(chunks.shape[1], -1)


def multiply_add(weigh: Weigh, before: Array | None = None) -> Body[Array]:
    """``values[target] += values[source] * weight``, for each term.

    Here and below, the sources are in `before` if that is given.
    """

    def body(values: Array, sources: Array, entries: Array, targets: Array) -> Array:
        # Written out term by term, a row fuses into one loop. As a reduction it is 5 times slower.
        terms = [
            rows_of(values if before is None else before, source) * weigh(source, entry, targets)
            for source, entry in zip(sources, entries, strict=True)
        ]
        return scatter_add(values, targets, sum(terms[1:], terms[0]))

    return body


def by_table(tables: Array) -> Weigh:
    return lambda sources, entries, targets: rows_of(tables, entries)


def keep_best(log_tables: Array, before: Array | None = None) -> Body[Array]:
    """Give each target the log probability of the most probable path to it."""
    constant = lax.stop_gradient(log_tables)

    def body(best: Array, sources: Array, entries: Array, targets: Array) -> Array:
        paths = rows_of(best if before is None else before, sources) + rows_of(constant, entries)
        return scatter_max(best, targets, paths.max(axis=0))

    return body


def relative_to(best: Array, log_tables: Array, before: Array | None = None) -> Weigh:
    """For states that are divided by their `best` paths, and so cannot underflow."""

    def weigh(sources: Array, entries: Array, targets: Array) -> Array:
        shift = finite_or_zero(rows_of(best, targets))
        paths = rows_of(best if before is None else before, sources) + rows_of(log_tables, entries)
        return jnp.exp(paths - shift)

    return weigh


def plain_numbers(log_tables: Array) -> Array:
    """The exponentials. One so large that it could hide an underflow is NaN, and so `is_lost`."""
    return jnp.where(log_tables > _LOG_LARGEST, jnp.nan, jnp.exp(log_tables))


def is_lost(totals: Array) -> Array:
    """Whether a sum of `plain_numbers` may have underflowed.

    A term that underflows adds at most 1e-280, so a sum above 1e-250 is right to rounding.
    """
    return ~(totals >= _TRUSTED)


def one_at_a_time(function: Callable[..., Any]) -> Callable[..., Any]:
    """Under `vmap`, call it in a loop. Batched, an `InTurn` would copy its state at every chunk."""
    wrapped = custom_vmap(function)

    @wrapped.def_vmap
    def rule(_: int, batched: list[Any], *arguments: Any) -> tuple[Any, Any]:
        leaves, structure = jax.tree.flatten(arguments)
        mapped = {at: leaves[at] for at, flag in enumerate(jax.tree.leaves(batched)) if flag}

        def of_one(row: dict[int, Array]) -> Any:
            its_leaves = [row.get(at, leaf) for at, leaf in enumerate(leaves)]
            return wrapped(*jax.tree.unflatten(structure, its_leaves))

        # A Hessian batches the tangents alone, which JAX's `sequential_vmap` cannot take.
        results = lax.map(of_one, mapped) if mapped else function(*arguments)
        return results, jax.tree.map(lambda _: bool(mapped), results)

    return wrapped
