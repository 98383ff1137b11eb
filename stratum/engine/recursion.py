"""One step of the genotype sum, forward or backward, in linear or in log space."""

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


def rows_of(values: Array, indices: Array) -> Array:
    """``values[indices]``, for indices that are known to be in range."""
    return values.at[indices].get(**_TRUSTED)  # type: ignore[arg-type]


def _added(totals: Array, indices: Array, values: Array) -> Array:
    return totals.at[indices].add(values, **_TRUSTED)  # type: ignore[arg-type]


def finite_or_zero(log_values: Array) -> Array:
    """A shift that is safe to subtract, and that carries no gradient."""
    return lax.stop_gradient(jnp.where(jnp.isneginf(log_values), 0.0, log_values))


class Step(NamedTuple):
    """Which chunks of terms a step takes, and where its table starts among `tables`."""

    terms: Terms
    first: Array
    stop: Array
    tables: Tables
    offset: Array | int

    def fold(self, body: Callable[[Carry, Array, Array, Array], Carry], start: Carry) -> Carry:
        """Run `body` over the sources, entries and targets of each chunk."""

        def chunk(index: Array, carry: Carry) -> Carry:
            sources, entries, targets = (rows_of(jnp.asarray(part), index) for part in self.terms)
            return body(carry, sources, entries + self.offset, targets)

        return lax.fori_loop(self.first, self.stop, chunk, start)


def _advance_linear(step: Step, before: Message) -> Message:
    def add_rows(after: Message, sources: Array, entries: Array, targets: Array) -> Message:
        # Written out term by term, a row fuses into one loop. As a reduction it is 5 times slower.
        terms = [
            rows_of(before, source) * rows_of(step.tables, entry)
            for source, entry in zip(sources, entries, strict=True)
        ]
        return _added(after, targets, sum(terms[1:], terms[0]))

    return step.fold(add_rows, jnp.zeros_like(before))


def _advance_log(step: Step, before: Message) -> Message:
    def log_terms(sources: Array, entries: Array) -> Array:
        return rows_of(before, sources) + rows_of(step.tables, entries)

    def keep_largest(largest: Message, sources: Array, entries: Array, targets: Array) -> Message:
        rows = lax.stop_gradient(log_terms(sources, entries)).max(axis=0)
        return largest.at[targets].max(rows, **_TRUSTED)  # type: ignore[arg-type]

    shift = finite_or_zero(step.fold(keep_largest, jnp.full_like(before, -jnp.inf)))

    def add_rows(after: Message, sources: Array, entries: Array, targets: Array) -> Message:
        terms = jnp.exp(log_terms(sources, entries) - rows_of(shift, targets)[None])
        return _added(after, targets, terms.sum(axis=0))

    return shift + _safe_log(step.fold(add_rows, jnp.zeros_like(before)))


def _safe_log(values: Array) -> Array:
    lost = values < _TINY
    return jnp.where(lost, -jnp.inf, jnp.log(jnp.where(lost, 1.0, values)))


class Space(NamedTuple):
    """How probabilities are held: as they are, which is fast, or as logs, which is safe."""

    zero: float
    one: float
    advance: Callable[[Step, Message], Message]
    to_log: Callable[[Array], Array]
    reciprocal: Callable[[Array], Array]
    product_as_number: Callable[[Array, Array, Array], Array]


LINEAR = Space(
    zero=0.0,
    one=1.0,
    advance=_advance_linear,
    to_log=_safe_log,
    # The derivative of a division would square the divisor, and overflow.
    reciprocal=lambda values: jnp.exp(-jnp.log(jnp.maximum(values, _TINY))),
    product_as_number=lambda a, b, c: a * b * c,
)
LOG = Space(
    zero=-jnp.inf,
    one=0.0,
    advance=_advance_log,
    to_log=lambda values: values,
    reciprocal=lambda values: -jnp.where(jnp.isneginf(values), 0.0, values),
    product_as_number=lambda a, b, c: jnp.exp(a + b + c),
)


def at_end_state(states: int, value: Float[Array, " draws"], elsewhere: Array | float) -> Message:
    return jnp.where(jnp.arange(states)[:, None] == END_STATE, value[None], elsewhere)


def retreat(
    space: Space, step: Step, before: Message, after: Message, later: Message, posterior: Tables
) -> tuple[Message, Tables]:
    """Hand the probability of each state after a step to the terms that made it, in proportion.

    This gives the probability of the states before the step, and adds that of its table's entries
    to `posterior`. Only probabilities are carried, so nothing that matters can underflow.
    """
    per_after = space.reciprocal(after)

    def hand_back(
        carry: tuple[Message, Tables], sources: Array, entries: Array, targets: Array
    ) -> tuple[Message, Tables]:
        flows = rows_of(later, targets)[None] * space.product_as_number(
            rows_of(before, sources),
            rows_of(step.tables, entries),
            rows_of(per_after, targets)[None],
        )
        return _added(carry[0], sources, flows), _added(carry[1], entries, flows)

    return step.fold(hand_back, (jnp.zeros_like(later), posterior))
