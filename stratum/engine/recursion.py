"""The forward and backward passes over one marker's steps, in linear or in log space."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from stratum.engine.plan import Plan
from stratum.engine.terms import END_STATE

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


def _over_chunks(
    plan: Plan, step: Array, body: Callable[[Carry, Array, Array, Array], Carry], start: Carry
) -> Carry:
    first, stop, table_start = rows_of(plan.steps, step)

    def chunk(index: Array, carry: Carry) -> Carry:
        sources, entries, targets = (rows_of(jnp.asarray(part), index) for part in plan.terms)
        return body(carry, sources, entries + table_start, targets)

    return lax.fori_loop(first, stop, chunk, start)


def _advance_linear(plan: Plan, tables: Tables, step: Array, before: Message) -> Message:
    def add_rows(after: Message, sources: Array, entries: Array, targets: Array) -> Message:
        # Written out term by term, a row fuses into one loop. As a reduction it is 5 times slower.
        terms = [
            rows_of(before, source) * rows_of(tables, entry)
            for source, entry in zip(sources, entries, strict=True)
        ]
        return _added(after, targets, sum(terms[1:], terms[0]))

    return _over_chunks(plan, step, add_rows, jnp.zeros_like(before))


def _advance_log(plan: Plan, tables: Tables, step: Array, before: Message) -> Message:
    def log_terms(sources: Array, entries: Array) -> Array:
        return rows_of(before, sources) + rows_of(tables, entries)

    def keep_largest(largest: Message, sources: Array, entries: Array, targets: Array) -> Message:
        rows = lax.stop_gradient(log_terms(sources, entries)).max(axis=0)
        return largest.at[targets].max(rows, **_TRUSTED)  # type: ignore[arg-type]

    shift = finite_or_zero(_over_chunks(plan, step, keep_largest, jnp.full_like(before, -jnp.inf)))

    def add_rows(after: Message, sources: Array, entries: Array, targets: Array) -> Message:
        terms = jnp.exp(log_terms(sources, entries) - rows_of(shift, targets)[None])
        return _added(after, targets, terms.sum(axis=0))

    return shift + _safe_log(_over_chunks(plan, step, add_rows, jnp.zeros_like(before)))


def _safe_log(values: Array) -> Array:
    lost = values < _TINY
    return jnp.where(lost, -jnp.inf, jnp.log(jnp.where(lost, 1.0, values)))


class Space(NamedTuple):
    """How probabilities are held: as they are, which is fast, or as logs, which is safe."""

    zero: float
    one: float
    advance: Callable[[Plan, Tables, Array, Message], Message]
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


def _only_end_state(plan: Plan, value: Array, elsewhere: float) -> Message:
    return jnp.where(jnp.arange(plan.states)[:, None] == END_STATE, value[None], elsewhere)


def forward(
    space: Space, plan: Plan, tables: Tables, marker: Int[Array, ""]
) -> Float[Array, " draws"]:
    """The log of the sum of the product of one marker's tables."""
    first, stop = rows_of(plan.marker_steps, marker)
    start = _only_end_state(plan, jnp.full_like(tables[0], space.one), space.zero)
    end = lax.fori_loop(first, stop, jax.tree_util.Partial(space.advance, plan, tables), start)
    return space.to_log(end[END_STATE])


def add_posterior(
    space: Space,
    plan: Plan,
    tables: Tables,
    marker: Int[Array, ""],
    wanted: Float[Array, " draws"],
    posterior: Tables,
) -> Tables:
    """Add the probability of every entry of one marker's tables, in the draws that are wanted.

    The backward pass hands each state's probability to the terms that made it, in proportion.
    It carries probabilities, so it cannot underflow where the forward pass did not.
    """
    first, stop = rows_of(plan.marker_steps, marker)
    start = _only_end_state(plan, jnp.full_like(tables[0], space.one), space.zero)

    def remember(step: Array, messages: Array) -> Array:
        return messages.at[step - first + 1].set(
            space.advance(plan, tables, step, messages[step - first])
        )

    messages = jnp.broadcast_to(start, (len(plan.steps) + 1, *start.shape))
    messages = lax.fori_loop(first, stop, remember, messages)

    def retreat(done: Array, carry: tuple[Message, Tables]) -> tuple[Message, Tables]:
        later, posterior = carry
        step = stop - 1 - done
        before, per_after = messages[step - first], space.reciprocal(messages[step - first + 1])

        def hand_back(
            carry: tuple[Message, Tables], sources: Array, entries: Array, targets: Array
        ) -> tuple[Message, Tables]:
            flows = rows_of(later, targets)[None] * space.product_as_number(
                rows_of(before, sources),
                rows_of(tables, entries),
                rows_of(per_after, targets)[None],
            )
            return _added(carry[0], sources, flows), _added(carry[1], entries, flows)

        return _over_chunks(plan, step, hand_back, (jnp.zeros_like(later), posterior))

    end = _only_end_state(plan, wanted, 0.0)
    return lax.fori_loop(0, stop - first, retreat, (end, posterior))[1]
