"""The same plan with one table and one message in hand at a time, for many draws on a CPU.

At five unknowns, all the tables and messages of 32 draws take 60 MB. One step's stay in the cache.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, Float

from stratum.arrays import row_of, safe_log
from stratum.engine.genotype_sum import entry_priors, genotype_sum
from stratum.engine.plan import Plan
from stratum.engine.run import (
    Body,
    InTurn,
    by_table,
    is_lost,
    keep_best,
    multiply_add,
    one_at_a_time,
    plain_numbers,
    relative_to,
)
from stratum.engine.terms import END_STATE


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def streamed_sum(
    longest: int, plan: Plan, table_at: Partial, all_tables: Partial, *population: Array
) -> Float[Array, "markers draws"]:
    """``genotype_sum(plan, all_tables(), *population)``, for markers of one chain each.

    ``table_at(entry, finish)`` applies `finish` to the log table that begins at an entry, and may
    then pad it. `longest` bounds the messages.
    """
    return one_at_a_time(partial(_stream, longest))(plan, table_at, *population)


@partial(streamed_sum.defjvp, symbolic_zeros=True)
def _by_all_tables(_: int, primals: tuple[Any, ...], tangents: tuple[Any, ...]) -> Any:
    leaves, structure = jax.tree.flatten(primals)
    changes = jax.tree.leaves(tangents)
    # Tables that are differentiated by what does not change would cost far more.
    changed = [at for at, change in enumerate(changes) if isinstance(change, jax.Array)]

    def of_changed(*values: Array) -> Array:
        given = dict(zip(changed, values, strict=True))
        current = [given.get(at, leaf) for at, leaf in enumerate(leaves)]
        plan, _, all_tables, *population = jax.tree.unflatten(structure, current)
        return genotype_sum(plan, all_tables(), *population)

    return jax.jvp(of_changed, [leaves[at] for at in changed], [changes[at] for at in changed])


def _stream(
    longest: int, plan: Plan, table_at: Partial, frequencies: Array, theta: Array, drop_in: Array
) -> Array:
    assert isinstance(plan.schedule, InTurn)
    schedule, log_prior = plan.schedule, plan.prior.log_terms(frequencies, theta)
    draws = jax.eval_shape(lambda: table_at(plan.entries, lambda table: table)).shape[1]
    begins = (jnp.arange(longest) == END_STATE)[:, None]

    def step(operation: Array, message: Array, in_logs: Array) -> Array:
        first, stop, _, entry, _ = operation

        def finish(table: Array) -> Array:
            terms = lax.dynamic_slice_in_dim(plan.prior.terms, entry, len(table), axis=1)
            logs = table + entry_priors(log_prior, terms, table)
            return jnp.where(in_logs, logs, plain_numbers(logs))

        table = table_at(entry, finish)

        def advance(body: Body[Array], empty: float) -> Array:
            return schedule.operate(body, jnp.full_like(message, empty), first, stop, 0, 0, 0)

        def plainly() -> Array:
            return advance(multiply_add(by_table(table), message), 0.0)

        def rescaled() -> Array:
            best = advance(keep_best(table, message), -jnp.inf)
            weigh = relative_to(best, table, message)
            return best + safe_log(advance(multiply_add(weigh, jnp.ones_like(message)), 0.0))

        return lax.cond(in_logs, rescaled, plainly)

    # One loop serves both kinds of step, so that the model's tables are compiled once.
    def attempt(progress: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        marker, in_logs, log_totals = progress
        start = jnp.where(in_logs, jnp.where(begins, 0.0, -jnp.inf), begins).repeat(draws, axis=1)

        def take(index: Array, message: Array) -> Array:
            return step(row_of(schedule.operations, index), message, in_logs)

        total = lax.fori_loop(bounds[marker], bounds[marker + 1], take, start)[END_STATE]
        log_totals = log_totals.at[marker].set(jnp.where(in_logs, total, safe_log(total)))
        again = ~in_logs & is_lost(total).any()
        return marker + ~again, again, log_totals

    # A marker's steps come after those whose targets lie before the end of the marker before it.
    targets, ends = schedule.operations[:, 4], jnp.pad(plan.ends[:, :1], ((1, 0), (0, 0)))
    bounds, markers = ((targets > 0) & (targets < ends)).sum(axis=1), jnp.count_nonzero(ends)
    start = jnp.int32(0), jnp.bool(False), jnp.zeros((len(plan.ends), draws))
    log_totals = lax.while_loop(lambda progress: progress[0] < markers, attempt, start)[2]
    weights = jnp.where(plan.ends[:, :1] == 0, 1.0, plan.prior.weights(theta, drop_in)[:, :1])
    return log_totals + jnp.log(weights)
