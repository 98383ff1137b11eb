"""The one fitter: L-BFGS from optax, in a compiled loop that can be vmapped."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


class Fit(NamedTuple):
    point: Float[Array, " parameters"]
    value: Float[Array, ""]
    converged: Bool[Array, ""]
    iterations: Int[Array, ""]


def maximise(
    objective: Callable[[Array], Array],
    start: Float[Array, " parameters"],
    *,
    tolerance: float = 1e-6,
    max_iterations: int = 1000,
    memory: int = 10,
) -> Fit:
    """Climb from `start` until no slope exceeds `tolerance`. Call it under `jax.jit`.

    Scale the parameters so that a step of 1 matters about equally in each. Whoever uses the result
    must check `converged`.
    """
    import optax  # Only fits need it, and it takes a while to import.

    def loss(point: Array) -> Array:
        value = -objective(point)
        return jnp.where(jnp.isnan(value), jnp.inf, value)

    solver = optax.lbfgs(
        memory_size=memory,
        linesearch=optax.scale_by_zoom_linesearch(25, initial_guess_strategy="one"),
    )

    def step(carry: tuple[Array, optax.OptState]) -> tuple[Array, optax.OptState]:
        point, state = carry
        value, slope = optax.value_and_grad_from_state(loss)(point, state=state)
        update, state = solver.update(slope, state, point, value=value, grad=slope, value_fn=loss)
        return point + update, state

    def outcome(carry: tuple[Array, optax.OptState]) -> Fit:
        point, state = carry
        value, slope, count = (optax.tree.get(state, key) for key in ("value", "grad", "count"))
        return Fit(point, -value, jnp.isfinite(value) & (abs(slope).max() < tolerance), count)

    def unfinished(carry: tuple[Array, optax.OptState]) -> Array:
        fit = outcome(carry)
        alive = (fit.iterations == 0) | jnp.isfinite(fit.value)
        return alive & ~fit.converged & (fit.iterations < max_iterations)

    return outcome(jax.lax.while_loop(unfinished, step, (start, solver.init(start))))
