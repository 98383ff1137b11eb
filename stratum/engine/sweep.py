"""The genotype sum for one draw with every message kept, and the pass back through them.

All messages lie end to end in one array, and all tables in another. Going back hands each state's
probability to the terms that made it, which gives the posterior of every table entry: the gradient
of the log-likelihood with respect to the log tables.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from stratum.engine.recursion import (
    LOG_TRUSTED,
    added,
    finite_or_zero,
    raised,
    row_of,
    rows_of,
    safe_log,
)
from stratum.engine.terms import END_STATE, Terms

ByEntry = Float[Array, " entries"]
ByState = Float[Array, " states"]
ByMarker = Float[Array, " markers"]
Carry = TypeVar("Carry")
Weigh = Callable[[Array, Array, Array], Array]
"""What multiplies the source of each term, given the sources, entries and targets."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Circuit:
    """Steps in order. Every chain of them starts from the first message."""

    terms: Terms
    steps: Int[Array, "steps 5"]
    """A step's first chunk, the one after its last, and where its source, table and target are."""
    step_count: Int[Array, ""]
    ends: Int[Array, "markers chains"]
    weights: Float[Array, "markers chains"]
    """A marker's likelihood is the sum of its chains' end states with these weights."""
    states: int = field(metadata={"static": True})

    def start(self, one: float, zero: float) -> ByState:
        # Were the place a constant, XLA would store the whole array in the program.
        return jnp.full(self.states, zero).at[jnp.minimum(self.step_count, END_STATE)].set(one)

    def fold(
        self, body: Callable[[Carry, Array, Array, Array], Carry], start: Carry, back: bool = False
    ) -> Carry:
        """Run `body` over the sources, entries and targets of each chunk of each step."""

        def step(index: Array, carry: Carry) -> Carry:
            place = self.step_count - 1 - index if back else index
            first, stop, *offsets = row_of(self.steps, place)

            def chunk(at: Array, carry: Carry) -> Carry:
                parts = zip(self.terms, offsets, strict=True)
                return body(carry, *(row_of(jnp.asarray(p), at) + offset for p, offset in parts))

            return lax.fori_loop(first, stop, chunk, carry)

        return lax.fori_loop(0, self.step_count, step, start)


def sums(circuit: Circuit, logs: ByEntry, tables: ByEntry) -> ByMarker:
    """Each marker's log-likelihood. `tables` are the exponentials of `logs`, none much above 1."""
    return _solve(circuit, logs, tables, with_posterior=False)[0]


@jax.custom_jvp
def total(circuit: Circuit, logs: ByEntry, owners: Int[Array, " entries"]) -> ByMarker:
    """The `sums`, differentiable in the log tables. `owners` are the entries' markers."""
    return sums(circuit, logs, jnp.exp(logs))


@total.defjvp
def _total_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[ByMarker, ByMarker]:
    circuit, logs, owners = primals
    found, posterior = sums_and_posterior(circuit, logs, jnp.exp(logs))
    return found, jnp.zeros_like(found).at[owners].add(posterior * tangents[1], mode="drop")


def sums_and_posterior(
    circuit: Circuit, logs: ByEntry, tables: ByEntry
) -> tuple[ByMarker, ByEntry]:
    """The `sums`, and the posterior probability of each entry."""
    found, posterior = _solve(circuit, logs, tables, with_posterior=True)
    return found, posterior


def _solve(
    circuit: Circuit, logs: ByEntry, tables: ByEntry, with_posterior: bool
) -> tuple[Array, ...]:
    def plain(sources: Array, entries: Array, targets: Array) -> Array:
        return rows_of(tables, entries)

    def finish(weigh: Weigh, states: ByState, shifts: Array) -> tuple[Array, ...]:
        largest = finite_or_zero(jnp.where(circuit.weights > 0, shifts, -jnp.inf).max(axis=1))
        weights = circuit.weights * jnp.exp(jnp.minimum(shifts - largest[:, None], 0))
        found = safe_log((weights * rows_of(states, circuit.ends)).sum(axis=1))
        if not with_posterior:
            return (found + largest,)
        # The derivative of a division would square the divisor, and overflow.
        seeds = weights * jnp.exp(-jnp.where(jnp.isneginf(found), jnp.inf, found))[:, None]
        return found + largest, _backward(circuit, weigh, states, seeds, jnp.zeros_like(logs))

    def rescaled() -> tuple[Array, ...]:
        """With each state divided by its most probable path, so that nothing can underflow."""
        best = lax.stop_gradient(_best_paths(circuit, lax.stop_gradient(logs)))

        def weigh(sources: Array, entries: Array, targets: Array) -> Array:
            shift = finite_or_zero(rows_of(best, targets))[None]
            return jnp.exp(rows_of(best, sources) + rows_of(logs, entries) - shift)

        return finish(weigh, _forward(circuit, weigh), rows_of(best, circuit.ends))

    states = _forward(circuit, plain)
    totals = (circuit.weights * rows_of(states, circuit.ends)).sum(axis=1)
    trusted = (safe_log(totals) >= LOG_TRUSTED).all()
    return lax.cond(trusted, lambda: finish(plain, states, 0 * circuit.weights), rescaled)


def _forward(circuit: Circuit, weigh: Weigh) -> ByState:
    def add_rows(states: ByState, sources: Array, entries: Array, targets: Array) -> ByState:
        terms = list(rows_of(states, sources) * weigh(sources, entries, targets))
        return added(states, targets, sum(terms[1:], terms[0]))

    return circuit.fold(add_rows, circuit.start(1.0, 0.0))


def _best_paths(circuit: Circuit, logs: ByEntry) -> ByState:
    def keep_best(best: ByState, sources: Array, entries: Array, targets: Array) -> ByState:
        return raised(best, targets, (rows_of(best, sources) + rows_of(logs, entries)).max(axis=0))

    return circuit.fold(keep_best, circuit.start(0.0, -jnp.inf))


def _backward(
    circuit: Circuit, weigh: Weigh, states: ByState, seeds: Array, posterior: ByEntry
) -> ByEntry:
    """Carry back the slope of the log-likelihood in each state, from `seeds` at the ends."""

    def hand_back(
        carry: tuple[ByState, ByEntry], sources: Array, entries: Array, targets: Array
    ) -> tuple[ByState, ByEntry]:
        slopes, posterior = carry
        flows = rows_of(slopes, targets)[None] * weigh(sources, entries, targets)
        shares = flows * rows_of(states, sources)
        return added(slopes, sources, flows), added(posterior, entries, shares)

    slopes = added(jnp.zeros_like(states), circuit.ends, seeds)
    return circuit.fold(hand_back, (slopes, posterior), back=True)[1]
