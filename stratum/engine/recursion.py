"""One step of the genotype sum for a batch of draws, in linear or in log space."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from stratum.engine.terms import END_STATE, Terms

Message = Float[Array, "states draws"]
Tables = Float[Array, "entries draws"]
Carry = TypeVar("Carry")

# The planner's indices are in range, and checking them would cost more than the arithmetic.
_TRUSTED = {"mode": "promise_in_bounds", "wrap_negative_indices": False}
_TINY = 1e-280
LOG_TRUSTED = -575.0
"""With no table entry much above 1, underflow cannot have touched a sum above this."""


def rows_of(values: Array, indices: Array) -> Array:
    """``values[indices]``, for indices that are known to be in range."""
    return values.at[indices].get(**_TRUSTED)  # type: ignore[arg-type]


def row_of(values: Array, index: Array) -> Array:
    """``values[index]`` for one index, which is a slice and so much faster than a gather."""
    return lax.dynamic_index_in_dim(values, index, keepdims=False, allow_negative_indices=False)


def raised(largest: Array, indices: Array, values: Array) -> Array:
    return largest.at[indices].max(values, **_TRUSTED)  # type: ignore[arg-type]


def added(totals: Array, indices: Array, values: Array) -> Array:
    return totals.at[indices].add(values, **_TRUSTED)  # type: ignore[arg-type]


def finite_or_zero(log_values: Array) -> Array:
    """A shift that is safe to subtract, and that carries no gradient."""
    return lax.stop_gradient(jnp.where(jnp.isneginf(log_values), 0.0, log_values))


class Operands(NamedTuple):
    """Which chunks of terms a step takes, and its table."""

    terms: Terms
    first: Array
    stop: Array
    table: Tables

    def fold(self, body: Callable[[Carry, Array, Array, Array], Carry], start: Carry) -> Carry:
        """Run `body` over the sources, entries and targets of each chunk."""

        def chunk(index: Array, carry: Carry) -> Carry:
            sources, entries, targets = (rows_of(jnp.asarray(part), index) for part in self.terms)
            return body(carry, sources, entries, targets)

        return lax.fori_loop(self.first, self.stop, chunk, start)


def advance_linear(step: Operands, before: Message) -> Message:
    def add_rows(after: Message, sources: Array, entries: Array, targets: Array) -> Message:
        # Written out term by term, a row fuses into one loop. As a reduction it is 5 times slower.
        terms = [
            rows_of(before, source) * rows_of(step.table, entry)
            for source, entry in zip(sources, entries, strict=True)
        ]
        return added(after, targets, sum(terms[1:], terms[0]))

    return step.fold(add_rows, jnp.zeros_like(before))


def advance_log(step: Operands, before: Message) -> Message:
    def log_terms(sources: Array, entries: Array) -> Array:
        return rows_of(before, sources) + rows_of(step.table, entries)

    def keep_largest(largest: Message, sources: Array, entries: Array, targets: Array) -> Message:
        rows = lax.stop_gradient(log_terms(sources, entries)).max(axis=0)
        return raised(largest, targets, rows)

    shift = finite_or_zero(step.fold(keep_largest, jnp.full_like(before, -jnp.inf)))

    def add_rows(after: Message, sources: Array, entries: Array, targets: Array) -> Message:
        terms = jnp.exp(log_terms(sources, entries) - rows_of(shift, targets)[None])
        return added(after, targets, terms.sum(axis=0))

    return shift + safe_log(step.fold(add_rows, jnp.zeros_like(before)))


def safe_log(values: Array) -> Array:
    lost = values < _TINY
    return jnp.where(lost, -jnp.inf, jnp.log(jnp.where(lost, 1.0, values)))


def at_end_state(states: int, value: Float[Array, " draws"], elsewhere: Array | float) -> Message:
    return jnp.where(jnp.arange(states)[:, None] == END_STATE, value[None], elsewhere)
