"""Each position's curves and backgrounds under a model of four sources, in JAX."""

from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from stratum.arrays import AnyArray
from stratum.components.gaussian import Reading, Source, log_reading, log_reading_of_two
from stratum.models.capillary.curves import DOSES
from stratum.models.capillary.response import RunResponse, Signal
from stratum.models.gaussian.records import COMPONENTS, Place


class Law(Protocol):
    """A static pytree that gives a component's peak at a place, from its parameters."""

    def columns(self, component: str) -> list[str]: ...

    def __call__(self, component: str, values: Any, place: Place) -> Source: ...


class Details(NamedTuple):
    """As [positions, 2]: for the alleles, and for the places beside them."""

    marker: Int[AnyArray, "positions 2"]
    height_up: AnyArray
    height_down: AnyArray
    size: AnyArray
    level: AnyArray
    decay: AnyArray
    lowest: AnyArray


def respond(
    law: Law, components: tuple[Array, ...], signal: Signal, sizes: Array, frequencies: Array
) -> RunResponse:
    details = signal.details._replace(size=jnp.asarray(signal.details.size).at[:, 0].set(sizes))
    heights = jnp.where(signal.hidden, 0.0, signal.heights)
    # A place that is not scored copies one that is, so that its numbers stay finite.
    stand_in = signal.scored[:, 0].argmax()
    inputs = jax.tree.map(
        lambda values: jnp.where(signal.scored, values, values[stand_in, 0]),
        (details, heights, signal.limits),
    )

    def at_side(side: int) -> tuple[Array, ...]:
        columns = jax.tree.map(lambda values: values[:, side], inputs)
        return jax.vmap(partial(_respond_at, law, components))(*columns)

    curves, backgrounds, per_dose, stutter = at_side(0)
    backgrounds = jnp.stack([backgrounds, at_side(1)[1]], axis=1)
    loadings = jnp.zeros((len(sizes), 0))
    curves, uncarried, cells = curves[:, :, None], 0 * sizes, jnp.zeros(0)
    return RunResponse(curves, uncarried, backgrounds, loadings, per_dose, stutter, cells)


def _respond_at(
    law: Law, components: tuple[Array, ...], at: Details, height: Array, limit: Array
) -> tuple[Float[Array, "2 doses"], Float[Array, " 4"], Array, Array]:
    """One position's log probability when it is carried and when it is not; an allele's mean height
    at a dose of 1; and the mean reverse stutter of the peak above."""
    place = Place(at.level * jnp.exp(at.decay * at.size), at.level, at.size, 0.0)
    above, below = place._replace(parent=at.height_up), place._replace(parent=at.height_down)
    values = [jnp.asarray(by_marker)[at.marker] for by_marker in components]
    places = place.dosed(DOSES), above, below, place
    allele, reverse, forward, noise = map(law, COMPONENTS, values, places)
    reading = Reading(height, limit, at.lowest)
    only_noise = log_reading(noise, reading)
    carried = log_reading(allele, reading, only_noise), log_reading_of_two(allele, reverse, reading)
    stutters = log_reading(forward, reading), log_reading(reverse, reading)
    uncarried = only_noise, *stutters, log_reading_of_two(reverse, forward, reading)
    stutter = (at.height_up > 0) * reverse.mean * jnp.exp(reverse.log_present)
    per_dose = law(COMPONENTS[0], values[0], place).mean
    return jnp.array(carried), jnp.array(uncarried), per_dose, stutter
