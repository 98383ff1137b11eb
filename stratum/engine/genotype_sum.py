"""The exact sum over the genotypes of unknown people, one factor at a time.

Every table is scaled to a largest entry of 1, and the recursion runs on plain numbers. A term
that underflows can then add no more than about 1e-280 to the scaled sum, so a sum above 1e-250 is
right to rounding. A marker whose sum is smaller is done again in log space.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, Float

from stratum.engine.plan import Plan
from stratum.engine.recursion import (
    LOG_TRUSTED,
    Message,
    Operands,
    Tables,
    advance_linear,
    advance_log,
    at_end_state,
    finite_or_zero,
    rows_of,
    safe_log,
)
from stratum.engine.sweep import Circuit, sums_and_posterior
from stratum.engine.terms import END_STATE, PLOIDY, table_copies
from stratum.runtime.precision import require_double_precision

LogTables = tuple[Partial, ...]
"""For each shape of factor, a function from a row to its log table, as [entries, draws]."""
ByMarker = Float[Array, "markers draws"]


def stored_tables(log_tables: Float[Array, "rows entries #draws"]) -> Partial:
    """Tables that are already computed, in the form that `genotype_sum` takes."""
    return Partial(rows_of, log_tables)


def genotype_sum(plan: Plan, log_tables: LogTables) -> ByMarker:
    """The log-likelihood of each marker, for each draw of the model's parameters.

    A table is computed when its step comes, so that it stays in cache and spare rows cost nothing.
    Rows of the result past the last marker are zero. The gradient with respect to a table is the
    posterior probability of its entries, and comes from one backward pass.
    """
    require_double_precision()
    return _compiled_sum(plan, log_tables)


def _scaled_table(plan: Plan, shape: int, log_table: Array, row: Array) -> tuple[Tables, Array]:
    """A log table with its alleles' priors, less its largest entry; and that entry."""
    alleles, flags = plan.shapes[shape]
    copies = table_copies(plan.unknowns, alleles)
    _, log_rising, opens = (rows_of(values, row) for values in plan.factors[shape])
    log_prior = log_rising[np.arange(alleles), copies.sum(axis=1)]
    log_prior -= opens[None] * np.log(2) * (copies == PLOIDY).sum(axis=1)
    log_table += jnp.tile(log_prior.sum(axis=1), 2**flags)[:, None]
    largest = finite_or_zero(log_table.max(axis=0))
    return log_table - largest[None], largest


@jax.custom_jvp
def _sum(plan: Plan, log_tables: LogTables) -> ByMarker:
    entries, draws = np.max([jax.eval_shape(own, np.int32(0)).shape for own in log_tables], axis=0)

    def table_of(shape: int, row: Array, in_logs: Array) -> tuple[Tables, Array]:
        table, largest = _scaled_table(plan, shape, log_tables[shape](row), row)
        table = jnp.broadcast_to(jnp.where(in_logs, table, jnp.exp(table)), (len(table), draws))
        return jnp.pad(table, ((0, entries - len(table)), (0, 0))), jnp.broadcast_to(largest, draws)

    # One loop serves both spaces, so that the model's tables are compiled once.
    def attempt(carry: tuple[Array, Array, ByMarker]) -> tuple[Array, Array, ByMarker]:
        marker, in_logs, sums = carry

        def advance(index: Array, carry: tuple[Message, Array]) -> tuple[Message, Array]:
            first, stop, shape, row = rows_of(plan.steps, index)
            branches = [partial(table_of, own) for own in range(len(log_tables))]
            table, largest = lax.switch(shape, branches, row, in_logs)
            step = Operands(plan.terms, first, stop, table)
            after = lax.cond(
                in_logs, partial(advance_log, step), partial(advance_linear, step), carry[0]
            )
            return after, carry[1] + largest

        first, stop = plan.marker_steps[marker]
        zero, one = jnp.where(in_logs, jnp.array([-jnp.inf, 0.0]), jnp.array([0.0, 1.0]))
        start = at_end_state(plan.states, jnp.full(draws, one), zero)
        end, scale = lax.fori_loop(first, stop, advance, (start, jnp.zeros(draws)))
        scaled = jnp.where(in_logs, end[END_STATE], safe_log(end[END_STATE]))
        again = ~in_logs & (scaled < LOG_TRUSTED).any()
        return marker + ~again, again, sums.at[marker].set(scaled + scale)

    start = jnp.int32(0), jnp.bool(False), jnp.zeros((len(plan.marker_steps), draws))
    sums = lax.while_loop(lambda carry: carry[0] < plan.marker_count, attempt, start)[2]
    return sums + plan.log_constants[:, None]


_compiled_sum = jax.jit(_sum)


@_sum.defjvp
def _sum_jvp(
    primals: tuple[Plan, LogTables], tangents: tuple[Plan, LogTables]
) -> tuple[ByMarker, ByMarker]:
    # The rule is linear in the tangents, so JAX transposes it: reverse mode needs nothing more.
    plan = primals[0]
    rows = [jnp.arange(len(own.owners), dtype=jnp.int32) for own in plan.factors]

    def all_tables(log_tables: LogTables) -> list[Array]:
        return [jax.vmap(own)(at) for own, at in zip(log_tables, rows, strict=True)]

    tables, changes = jax.jvp(all_tables, primals[1:], tangents[1:])
    draws = max(table.shape[2] for table in tables)
    sums = jnp.broadcast_to(plan.log_constants[:, None], (len(plan.log_constants), draws))
    flat = []
    for shape, table in enumerate(tables):
        table, largest = jax.vmap(partial(_scaled_table, plan, shape))(table, rows[shape])
        sums = sums.at[plan.factors[shape].owners].add(largest, mode="drop")
        flat.append(jnp.broadcast_to(table, (*table.shape[:2], draws)).reshape(-1, draws))
    starts = np.cumsum([0, *map(len, flat)])
    layout = jnp.array([starts[:-1], [table.shape[1] for table in tables]], dtype=jnp.int32).T
    circuit = _as_circuit(plan, layout)
    by_draw = lax.map(
        lambda logs: sums_and_posterior(circuit, logs, jnp.exp(logs)), jnp.concatenate(flat).T
    )
    scaled, posterior = (values.T for values in by_draw)

    slopes = jnp.zeros_like(sums)
    for own, change, part in zip(
        plan.factors, changes, jnp.split(posterior, starts[1:-1]), strict=True
    ):
        by_row = (part.reshape(*change.shape[:2], draws) * change).sum(axis=1)
        slopes = slopes.at[own.owners].add(by_row, mode="drop")
    return sums + scaled, slopes


def _as_circuit(plan: Plan, layout: Array) -> Circuit:
    """The plan with a place for every message. `layout` is each shape's start and entries."""
    first, stop, shape, row = plan.steps.T
    starts, entries = layout[shape].T
    steps, markers = jnp.arange(len(row), dtype=jnp.int32), jnp.arange(len(plan.marker_steps))
    begins, ends = plan.marker_steps.T
    real = markers < plan.marker_count
    # The message that starts every marker comes first.
    opening = ((steps[:, None] == begins[None]) & real[None]).any(axis=1)
    before, after = jnp.where(opening, 0, steps) * plan.states, (steps + 1) * plan.states
    return Circuit(
        terms=plan.terms,
        steps=jnp.stack([first, stop, before, starts + row * entries, after], axis=1),
        step_count=ends.max(),
        ends=(ends * plan.states + END_STATE)[:, None],
        weights=jnp.ones((len(markers), 1)),
        states=(len(steps) + 1) * plan.states,
    )
