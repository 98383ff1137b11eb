"""The genotype sum for tables that are functions of one weighted dose, with its gradient.

The dose of a table's entry is ``known + sum(shares[person] * weights[allele])`` over the copies
that the entry stands for. Tables are filled chunk by chunk, and only as far as the plan needs.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from stratum.engine.dose_plan import BLOCK, DosePlan
from stratum.engine.recursion import added, row_of, rows_of
from stratum.engine.sweep import ByMarker, sums, sums_and_posterior
from stratum.runtime.precision import require_double_precision

Kernel = Callable[[Array, Any, Any], Array]
"""Log probabilities from doses, and the `variables` and `constants` of their factors."""
Carry = TypeVar("Carry")


class Doses(NamedTuple):
    shares: Float[Array, " contributors"]
    weights: Float[Array, "rows width"]
    known: Float[Array, " rows"]


def dose_sum(
    kernels: tuple[Kernel, ...], plan: DosePlan, doses: Doses, variables: Any, constants: Any
) -> ByMarker:
    """Each marker's log-likelihood. `variables` and `constants` are pytrees with a row a factor.

    It is differentiable in `doses` and `variables`.
    """
    return _sum(kernels, plan, _parts(plan, doses), variables, constants) + plan.log_constants


def dose_tables(
    kernels: tuple[Kernel, ...], plan: DosePlan, doses: Doses, variables: Any, constants: Any
) -> Float[Array, " entries"]:
    """The log tables of that sum without the prior, end to end. Forward mode does not pass it."""
    plan = replace(plan, log_prior=jnp.zeros_like(plan.log_prior))
    return _tables(kernels, plan, _parts(plan, doses), variables, constants)


def _parts(plan: DosePlan, doses: Doses) -> Float[Array, " slots"]:
    require_double_precision()
    copies = rows_of(jnp.pad(doses.weights.ravel(), (0, 1)), plan.slots.alleles)
    parts = rows_of(doses.shares, plan.slots.people) * (copies[0] + copies[1])
    return parts + rows_of(jnp.pad(doses.known, (0, 1)), plan.slots.base)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def _tables(kernels: tuple[Kernel, ...], *inputs: Any) -> Array:
    return _tables_forward(kernels, *inputs)[0]


def _tables_forward(kernels: tuple[Kernel, ...], *inputs: Any) -> tuple[Array, Any]:
    doses, logs, _ = _fill_tables(kernels, *inputs)
    return logs.ravel(), (inputs, doses)


_tables.defvjp(
    _tables_forward,
    lambda kernels, kept, slopes: (None, *_pull_back(kernels, kept[0], kept[1], slopes), None),
)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _sum(
    kernels: tuple[Kernel, ...], plan: DosePlan, parts: Array, variables: Any, constants: Any
) -> ByMarker:
    _, logs, tables = _fill_tables(kernels, plan, parts, variables, constants)
    return sums(plan.circuit, logs.ravel(), tables.ravel())


@_sum.defjvp
def _sum_jvp(
    kernels: tuple[Kernel, ...], primals: tuple[Any, ...], tangents: tuple[Any, ...]
) -> tuple[ByMarker, ByMarker]:
    plan = primals[0]
    doses, logs, tables = _fill_tables(kernels, *primals)
    found, posterior = sums_and_posterior(plan.circuit, logs.ravel(), tables.ravel())
    by_part, by_variable = _pull_back(kernels, primals, doses, posterior)
    # The rule is linear in the tangents, so JAX transposes it: reverse mode needs nothing more.
    by_row = sum(jax.tree.leaves(jax.tree.map(jnp.multiply, by_variable, tangents[2])))
    change = jnp.zeros_like(found).at[plan.owners].add(by_row, mode="drop")
    return found, change.at[plan.slots.owners].add(by_part * tangents[1], mode="drop")


def _pull_back(
    kernels: tuple[Kernel, ...], inputs: tuple[Any, ...], doses: Array, by_entry: Array
) -> tuple[Array, Any]:
    """From the slope in each entry of the log tables to those in the parts and variables."""
    plan, parts, variables, constants = inputs

    def pull_back(kernel: Kernel, chunk: Array, slopes: tuple[Array, Any]) -> tuple[Array, Any]:
        rows = row_of(plan.block_rows, chunk)
        own_variables, own_constants = _by_block((variables, constants), rows)
        _, back = jax.vjp(
            lambda dose, own: kernel(dose, own, own_constants), row_of(doses, chunk), own_variables
        )
        by_dose, by_variable = back(row_of(by_entry.reshape(doses.shape), chunk))
        slots = row_of(plan.entry_slots, chunk)
        return (
            lax.fori_loop(
                0,
                plan.unknowns,
                lambda k, own: added(own, row_of(slots, k), by_dose.ravel()),
                slopes[0],
            ),
            jax.tree.map(lambda own, new: added(own, rows, new[:, 0]), slopes[1], by_variable),
        )

    start = jax.tree.map(jnp.zeros_like, (parts, variables))
    return _each_chunk(kernels, plan, pull_back, start)


def _fill_tables(
    kernels: tuple[Kernel, ...], plan: DosePlan, parts: Array, variables: Any, constants: Any
) -> tuple[Array, ...]:
    """The dose, log probability and probability of every entry, as [chunks, blocks, entries]."""
    shape = (*plan.block_rows.shape, BLOCK)

    def fill(kernel: Kernel, chunk: Array, filled: tuple[Array, ...]) -> tuple[Array, ...]:
        slots = row_of(plan.entry_slots, chunk)
        dose = lax.fori_loop(
            0,
            plan.unknowns,
            lambda k, dose: dose + rows_of(parts, row_of(slots, k)),
            jnp.zeros(slots.shape[1]),
        ).reshape(shape[1:])
        logs = kernel(dose, *_by_block((variables, constants), row_of(plan.block_rows, chunk)))
        logs += row_of(plan.log_prior, chunk).reshape(dose.shape)
        return tuple(
            lax.dynamic_update_index_in_dim(whole, own, chunk, 0, allow_negative_indices=False)
            for whole, own in zip(filled, (dose, logs, jnp.exp(logs)), strict=True)
        )

    return _each_chunk(kernels, plan, fill, (jnp.zeros(shape),) * 3)


def _each_chunk(
    kernels: tuple[Kernel, ...],
    plan: DosePlan,
    body: Callable[[Kernel, Array, Carry], Carry],
    carry: Carry,
) -> Carry:
    for index, kernel in enumerate(kernels):
        carry = lax.fori_loop(
            plan.spans[index], plan.spans[index + 1], partial(body, kernel), carry
        )
    return carry


def _by_block(by_row: Any, rows: Array) -> Any:
    return jax.tree.map(lambda values: rows_of(values, rows)[:, None], by_row)
