"""The exact sum over the genotypes of unknown people, and its derivative.

Going forward multiplies in one factor at a time. Going back hands each state's probability to the
terms that made it, which gives the posterior of every table entry. That is the derivative of the
log-likelihood by the entry's log, and the only derivative here that is not JAX's own.

A CPU first runs on plain numbers. A sum that may have underflowed is done again, with each state
divided by its most probable path. An accelerator always does that, and so never branches.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.ad_checkpoint import checkpoint_name
from jax.custom_derivatives import SymbolicZero
from jaxtyping import Array, Float

from stratum.arrays import finite_or_zero, rows_of, safe_log, scatter_add
from stratum.engine.plan import Plan
from stratum.engine.run import (
    Weigh,
    by_table,
    is_lost,
    keep_best,
    multiply_add,
    one_at_a_time,
    plain_numbers,
    relative_to,
)
from stratum.engine.terms import END_STATE
from stratum.runtime.precision import require_double_precision

SLOPES = "slopes of the genotype sum"
"""Their name, for a policy of `jax.checkpoint`."""
_NUMBERS_A_PASS = 4096

ByEntry = Float[Array, "entries ..."]
ByState = Float[Array, "states ..."]


class _Solution(NamedTuple):
    log_totals: Float[Array, "markers ..."]
    by_weight: Float[Array, "markers chains ..."]
    """The derivatives of the log totals by the chains' weights."""
    posterior: ByEntry | None
    """Their derivatives by the log tables."""


def genotype_sum(
    plan: Plan,
    log_tables: Float[Array, "entries draws"],
    frequencies: Float[Array, " alleles"],
    theta: Float[Array, ""],
    drop_in: Float[Array, " profiles"],
) -> Float[Array, "markers draws"]:
    """Each marker's log-likelihood, differentiable in every array. A spare marker gives 0."""
    require_double_precision()
    prior = plan.prior.log_terms(frequencies, theta), plan.prior.weights(theta, drop_in)
    # XLA indexes a vector faster than a matrix of one column.
    logs = log_tables[:, 0] if log_tables.shape[1] == 1 else log_tables
    return _sum(plan, logs, *prior).reshape(-1, log_tables.shape[1])


@jax.custom_jvp
def _sum(plan: Plan, logs: ByEntry, log_prior: Array, weights: Array) -> Array:
    return _solve(plan, logs, log_prior, weights, backward=False).log_totals


@partial(_sum.defjvp, symbolic_zeros=True)
def _sum_jvp(primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> tuple[Array, Array]:
    plan, logs, log_prior, weights = primals
    log_totals, by_weight, posterior = _solve(plan, logs, log_prior, weights, backward=True)
    by_weight, posterior = checkpoint_name(by_weight, SLOPES), checkpoint_name(posterior, SLOPES)
    # All of this is linear in the tangents, so JAX transposes it for reverse mode.
    of_logs, of_prior, of_weights = (None if type(t) is SymbolicZero else t for t in tangents[1:])
    change, markers = jnp.zeros_like(log_totals), _as_long_as(logs, plan.markers)
    if of_logs is not None:
        change = scatter_add(change, markers, posterior * of_logs)
    if of_prior is not None:
        by_entry = entry_priors(of_prior, _as_long_as(logs, plan.prior.terms), logs)
        change = scatter_add(change, markers, posterior * by_entry)
    if of_weights is not None:
        change += (by_weight * _for_draws(of_weights, logs)).sum(axis=1)
    return log_totals, change


def _solve(
    plan: Plan, logs: ByEntry, log_prior: Array, weights: Array, backward: bool
) -> _Solution:
    if not plan.in_turn:
        return _rescaled(plan, logs, log_prior, weights, backward)
    solve = one_at_a_time(partial(_plain_first, backward=backward))
    return solve(plan, logs, log_prior, weights)


def _plain_first(
    plan: Plan, logs: ByEntry, log_prior: Array, weights: Array, backward: bool
) -> _Solution:
    weigh = by_table(_exponentials(plan, logs, log_prior))
    states, weighted = _forward(plan, weigh, logs), _for_draws(weights, logs)
    totals = (weighted * rows_of(states, plan.ends)).sum(axis=1)
    return lax.cond(
        (~is_lost(totals) | _spare(plan, logs)).all(),
        lambda: _finish(plan, weigh, states, 0 * weighted, weights, logs, backward),
        lambda: _rescaled(plan, logs, log_prior, weights, backward),
    )


def _exponentials(plan: Plan, logs: ByEntry, log_prior: Array) -> ByEntry:
    """The tables times the prior, as far as they are in use."""
    size = min(len(logs), max(1, _NUMBERS_A_PASS // logs[0].size))
    terms = _as_long_as(logs, plan.prior.terms)

    def fill(index: Array, tables: ByEntry) -> ByEntry:
        part = lax.dynamic_slice_in_dim(logs, index * size, size)
        its_terms = lax.dynamic_slice_in_dim(terms, index * size, size, 1)
        part += entry_priors(log_prior, its_terms, logs)
        return lax.dynamic_update_slice_in_dim(tables, plain_numbers(part), index * size, 0)

    return lax.fori_loop(0, -(-plan.entries // size), fill, jnp.zeros_like(logs))


def _rescaled(
    plan: Plan, logs: ByEntry, log_prior: Array, weights: Array, backward: bool
) -> _Solution:
    logs += entry_priors(log_prior, _as_long_as(logs, plan.prior.terms), logs)
    best = plan.schedule.fold(keep_best(logs), _start(plan, logs, one=0.0, zero=-jnp.inf))
    weigh = relative_to(best, logs)
    states = _forward(plan, weigh, logs)
    return _finish(plan, weigh, states, rows_of(best, plan.ends), weights, logs, backward)


def _forward(plan: Plan, weigh: Weigh, like: ByEntry) -> ByState:
    return plan.schedule.fold(multiply_add(weigh), _start(plan, like, one=1.0, zero=0.0))


def _finish(
    plan: Plan,
    weigh: Weigh,
    states: ByState,
    log_scales: Float[Array, "markers chains ..."],
    weights: Array,
    like: ByEntry,
    backward: bool,
) -> _Solution:
    """Add up each marker's chains, whose ends are in units of `log_scales`, and then go back."""
    largest = finite_or_zero(log_scales.max(axis=1))
    scales, weights = jnp.exp(log_scales - largest[:, None]), _for_draws(weights, like)
    ends = scales * rows_of(states, plan.ends)
    log_totals = safe_log((weights * ends).sum(axis=1))
    # The derivative of a division would square the divisor, and overflow.
    inverses = jnp.exp(-jnp.where(jnp.isneginf(log_totals), jnp.inf, log_totals))[:, None]
    log_totals = jnp.where(_spare(plan, like), 0.0, log_totals + largest)
    solution = _Solution(log_totals, ends * inverses, None)
    if not backward:
        return solution

    def hand_back(
        carry: tuple[ByState, ByEntry], sources: Array, entries: Array, targets: Array
    ) -> tuple[ByState, ByEntry]:
        slopes, posterior = carry
        targets = jnp.tile(targets, len(sources))
        sources, entries = sources.ravel(), entries.ravel()
        flows = rows_of(slopes, targets) * weigh(sources, entries, targets)
        shares = flows * rows_of(states, sources)
        return scatter_add(slopes, sources, flows), scatter_add(posterior, entries, shares)

    slopes = scatter_add(jnp.zeros_like(states), plan.ends, weights * scales * inverses)
    _, posterior = plan.schedule.fold(hand_back, (slopes, jnp.zeros_like(like)), back=True)
    return solution._replace(posterior=posterior)


def _start(plan: Plan, like: ByEntry, one: float, zero: float) -> ByState:
    # Were the place a constant, XLA would store the whole array in the program.
    place = jnp.minimum(plan.entries, END_STATE)
    return jnp.full((plan.states, *like.shape[1:]), zero).at[place].set(one)


def _spare(plan: Plan, like: ByEntry) -> Array:
    return _for_draws(plan.ends[:, 0] == 0, like)


def entry_priors(log_prior: Array, terms: Array, like: ByEntry) -> Array:
    layers = [rows_of(log_prior, layer) for layer in terms]
    return _for_draws(sum(layers[1:], layers[0]), like)


def _for_draws(values: Array, like: ByEntry) -> Array:
    return values[..., None] if like.ndim > 1 else values


def _as_long_as(logs: ByEntry, by_entry: Array) -> Array:
    """A plan that was trimmed for a stack may be shorter than the tables."""
    spare = len(logs) - by_entry.shape[-1]
    return jnp.pad(by_entry, [(0, 0)] * (by_entry.ndim - 1) + [(0, spare)]) if spare else by_entry
