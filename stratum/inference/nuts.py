"""numpyro's No-U-Turn sampler, as one compiled program that takes its data as arguments."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float

from stratum.errors import InputError
from stratum.runtime.compiling import jit_for_one_core
from stratum.runtime.threads import in_threads


@dataclass(frozen=True)
class Sampling:
    chains: int = 2
    warmup: int = 200
    draws: int = 1000
    """For each chain."""
    seed: int = 0

    def __post_init__(self) -> None:
        if not (1 <= self.chains <= 64 and self.warmup >= 20 and 20 <= self.draws <= 100_000):
            raise InputError(
                "take 1 to 64 chains of 20 to 100,000 draws, after 20 or more to warm up"
            )
        if self.seed < 0:
            raise InputError("the seed cannot be negative")


class Target(NamedTuple):
    data: Any
    centre: Float[np.ndarray, " dimensions"]
    root: Float[np.ndarray, "dimensions dimensions"]
    """A rough square root of the covariance. The sampler moves in its units, and adapts them."""


class Chains(NamedTuple):
    points: Float[np.ndarray, "chains draws dimensions"]
    diverged: Bool[np.ndarray, "chains draws"]


def sample(
    log_density: Callable[[Any, Array], Array], targets: Sequence[Target], settings: Sampling
) -> list[Chains]:
    """Draw from ``log_density(target.data, point)`` for each target, with the chains in threads."""

    def one_chain(index: int) -> tuple[np.ndarray, np.ndarray]:
        key = jax.random.fold_in(jax.random.key(settings.seed), index)
        target = targets[index // settings.chains]
        return jax.device_get(_chain(log_density, settings.warmup, settings.draws, target, key))

    done = list(in_threads(one_chain, range(len(targets) * settings.chains)))
    groups = (
        done[start : start + settings.chains] for start in range(0, len(done), settings.chains)
    )
    return [Chains(*map(np.array, zip(*chains, strict=True))) for chains in groups]


@partial(jit_for_one_core, static_argnums=(0, 1, 2))
def _chain(
    log_density: Callable[[Any, Array], Array], warmup: int, draws: int, target: Target, key: Array
) -> tuple[Array, Array]:
    from numpyro.infer.hmc import hmc  # Only sampling needs it, and it takes a while to import.

    begin, step = hmc(lambda moved: -log_density(target.data, target.centre + target.root @ moved))
    start_key, chain_key = jax.random.split(key)
    start = 0.5 * jax.random.normal(start_key, target.centre.shape)
    state = begin(start, warmup, step_size=0.5, max_tree_depth=8, rng_key=chain_key)

    def advance(state: Any, _: None) -> tuple[Any, tuple[Array, Array]]:
        state = step(state)
        return state, (state.z, state.diverging)

    moves, diverged = lax.scan(advance, state, length=warmup + draws)[1]
    return target.centre + moves[warmup:] @ jnp.transpose(target.root), diverged[warmup:]
