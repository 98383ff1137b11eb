"""The exact sum over the genotypes of unknown people, one factor at a time.

Every table is scaled to a largest entry of 1, and the recursion runs on plain numbers. A term
that underflows can then add no more than about 1e-300 to the scaled sum, so a sum above 1e-250 is
right to rounding. A marker whose sum is smaller is done again in log space.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from stratum.engine.plan import Plan
from stratum.engine.precision import require_double_precision
from stratum.engine.recursion import LINEAR, LOG, add_posterior, finite_or_zero, forward

LogTables = tuple[Float[Array, "rows entries #draws"], ...]
ByMarker = Float[Array, "markers draws"]

_LOG_TRUSTED = -575.0


def genotype_sum(plan: Plan, log_tables: LogTables) -> ByMarker:
    """The log-likelihood of each marker of a page, for each draw of the model's parameters.

    `log_tables` holds one array for each shape of factor, with the rows that the page asks for.
    Rows of the result past the page's markers are zero. The gradient with respect to a table is
    the posterior probability of its entries, and comes from one backward pass.
    """
    require_double_precision()
    return _genotype_sum(plan, log_tables)


@jax.jit
def _genotype_sum(plan: Plan, log_tables: LogTables) -> ByMarker:
    draws = max(table.shape[2] for table in log_tables)
    scales = jnp.broadcast_to(plan.log_constants[:, None], (len(plan.log_constants), draws))
    scaled = []
    for table, prior, owners in zip(log_tables, plan.log_priors, plan.owners, strict=True):
        table = table + prior[:, :, None]
        largest = finite_or_zero(table.max(axis=1))
        scales = scales.at[owners].add(largest, mode="drop")
        scaled.append(jnp.broadcast_to(table - largest[:, None], (*prior.shape, draws)))
    return scales + _scaled_sum(plan, tuple(scaled))


def _flat(tables: LogTables) -> Float[Array, "entries draws"]:
    return jnp.concatenate([table.reshape(-1, table.shape[2]) for table in tables])


def _linear_tables(tables: LogTables) -> Float[Array, "entries draws"]:
    return _flat(tuple(jnp.exp(table) for table in tables))


def _listed(doubtful: Bool[Array, "markers draws"]) -> tuple[Array, Array]:
    """The markers with any doubtful draw, and how many there are."""
    redo = doubtful.any(axis=1)
    return jnp.argsort(~redo).astype(jnp.int32), redo.sum()


def _sums_and_doubts(plan: Plan, tables: LogTables) -> tuple[ByMarker, Array]:
    linear = _linear_tables(tables)
    sums = lax.fori_loop(
        jnp.int32(0),
        plan.marker_count,
        lambda marker, sums: sums.at[marker].set(forward(LINEAR, plan, linear, marker)),
        jnp.zeros((len(plan.marker_steps), linear.shape[1])),
    )
    doubtful = sums < _LOG_TRUSTED

    def in_log_space() -> ByMarker:
        logs, (markers, count) = _flat(tables), _listed(doubtful)
        return lax.fori_loop(
            0,
            count,
            lambda i, sums: sums.at[markers[i]].set(forward(LOG, plan, logs, markers[i])),
            sums,
        )

    return lax.cond(doubtful.any(), in_log_space, lambda: sums), doubtful


@jax.custom_jvp
def _scaled_sum(plan: Plan, tables: LogTables) -> ByMarker:
    return _sums_and_doubts(plan, tables)[0]


@_scaled_sum.defjvp
def _scaled_sum_jvp(
    primals: tuple[Plan, LogTables], tangents: tuple[Plan, LogTables]
) -> tuple[ByMarker, ByMarker]:
    # The rule is linear in the tangents, so JAX transposes it: reverse mode needs nothing more.
    plan, tables = primals
    sums, doubtful = _sums_and_doubts(plan, tables)
    linear, logs, (markers, count) = _linear_tables(tables), _flat(tables), _listed(doubtful)
    posterior = lax.fori_loop(
        jnp.int32(0),
        plan.marker_count,
        lambda m, total: add_posterior(LINEAR, plan, linear, m, 1.0 - doubtful[m], total),
        jnp.zeros_like(linear),
    )
    posterior = lax.fori_loop(
        0,
        count,
        lambda i, total: add_posterior(
            LOG, plan, logs, markers[i], 1.0 * doubtful[markers[i]], total
        ),
        posterior,
    )

    change, start = jnp.zeros_like(sums), 0
    for tangent, owners in zip(tangents[1], plan.owners, strict=True):
        stop = start + tangent.shape[0] * tangent.shape[1]
        by_row = (posterior[start:stop].reshape(tangent.shape) * tangent).sum(axis=1)
        change, start = change.at[owners].add(by_row, mode="drop"), stop
    return sums, change
