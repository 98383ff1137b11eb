"""The one fitter: L-BFGS from optax, in a compiled loop that can be vmapped."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from stratum.runtime.traces import returned_by_programs


@returned_by_programs
class Fit(NamedTuple):
    point: Float[Array, " parameters"]
    value: Float[Array, ""]
    converged: Bool[Array, ""]
    evaluations: Int[Array, ""]
    slope: Float[Array, " parameters"]
    terms: Float[Array, " *terms"]


class _Search(NamedTuple):
    """The best point so far, and the search for a step from it."""

    fit: Fit
    direction: Array
    rise: Array
    """The objective's slope along the direction."""
    step: Array
    too_short: Array
    too_long: Array
    memory: Any


def maximise(
    objective: Callable[[Array], Array],
    start: Float[Array, " parameters"],
    *,
    tolerance: float | Array = 1e-6,
    max_evaluations: int | Array = 2000,
    terms: tuple[int, ...] = (),
    memory: int = 10,
) -> Fit:
    """Climb from `start` until no slope exceeds `tolerance`. Call it under `jax.jit`.

    Scale the parameters so that a step of 1 matters about equally in each. Whoever uses the result
    must check `converged`. The objective can be an array with the shape `terms`, to be summed.

    Steps are bisected until the weak Wolfe conditions hold, with one evaluation in each pass of one
    loop. With optax's own line searches the objective would be compiled three times, and under
    `vmap` run three times for each trial.
    """
    import optax  # Only fits need it, and it takes a while to import.

    lbfgs = optax.scale_by_lbfgs(memory)

    def total(point: Array) -> tuple[Array, Array]:
        parts = objective(point)
        return parts.sum(), parts

    def evaluate(search: _Search) -> _Search:
        best, direction, rise, step, too_short, too_long, state = search
        point = best.point + step * direction
        (value, parts), slope = jax.value_and_grad(total, has_aux=True)(point)
        # Close to the top, values differ by rounding alone and only the slopes can be trusted.
        needed = best.value + 1e-4 * step * rise - 1e-13 * abs(best.value)
        higher = jnp.isfinite(value) & jnp.isfinite(slope).all() & (value >= needed)
        converged = higher & (abs(slope).max(initial=0) < tolerance)
        levelled = slope @ direction <= 0.9 * rise
        count = best.evaluations + 1

        onward, state_onward = lbfgs.update(-slope, state, point)
        here = Fit(point, value, converged, count, slope, parts)
        moved = _begin(here, -onward, -onward @ slope, state_onward)
        too_short = jnp.where(higher, step, too_short)
        too_long = jnp.where(higher, too_long, step)
        step = jnp.where(jnp.isinf(too_long), 3 * step, too_short + (too_long - too_short) / 3)
        # If even the start is not finite, its terms tell why.
        kept = best._replace(evaluations=count, terms=jnp.where(count == 1, parts, best.terms))
        retry = _Search(kept, direction, rise, step, too_short, too_long, state)
        return jax.tree.map(partial(jnp.where, converged | (higher & levelled)), moved, retry)

    def unfinished(search: _Search) -> Array:
        stuck = search.too_long - search.too_short < 1e-12
        return ~search.fit.converged & ~stuck & (search.fit.evaluations < max_evaluations)

    # The first pass takes a step of nothing, to evaluate the start.
    lowest = jnp.array(-jnp.inf)
    nowhere = Fit(start, lowest, jnp.array(False), jnp.array(0), 0 * start, jnp.zeros(terms))
    first = _begin(nowhere, jnp.zeros_like(start), jnp.zeros(()), lbfgs.init(start))
    return jax.lax.while_loop(unfinished, evaluate, first).fit


def _begin(fit: Fit, direction: Array, rise: Array, memory: Any) -> _Search:
    return _Search(fit, direction, rise, jnp.ones(()), jnp.zeros(()), jnp.array(jnp.inf), memory)
