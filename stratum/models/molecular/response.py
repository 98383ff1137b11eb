"""From one run's peaks to each position's curves, in JAX: backgrounds, amounts, then alleles."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Bool, Float, Int

from stratum.arrays import AnyArray
from stratum.components.background import Background, Site, backgrounds_at
from stratum.components.molecules import log_peak
from stratum.models.capillary.curves import DOSES, LEVELS
from stratum.models.capillary.positions import Positions
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.capillary.response import CHUNK, RunResponse, Signal
from stratum.models.molecular.amounts import (
    dosings,
    estimate_amounts,
    signal_above_background,
    unseen_signal,
)
from stratum.models.molecular.parameters import Dosing, MolecularParameters
from stratum.models.molecular.sites import Grid, Layout, noisiness
from stratum.runtime import devices
from stratum.runtime.padding import map_chunks, padded_to

LARGEST_LOADING = 0.6
"""The sd of the log amount at a marker whose signal is all below the threshold."""


class _Details(NamedTuple):
    sites: Site
    grid: Grid
    markers: Bool[AnyArray, " markers"]
    """Those of the kit that are scored."""
    baseline: tuple[Float[AnyArray, " dyes"], Int[AnyArray, " dyes"]]


def read_signal(
    protocol: LabProtocol,
    peaks: pd.DataFrame,
    markers: list[str],
    positions: Sequence[Positions],
    room: int,
) -> Signal:
    """`peaks` are located, and only those at `markers` are scored."""
    by_marker = {at.marker: (at.alleles, at.sizes, at.frequencies) for at in positions}
    layout = Layout(protocol, by_marker)
    arrays, scored = layout.arrays(peaks), np.array([name in markers for name in protocol.kit])
    arrays = arrays._replace(positions=np.where(scored[arrays.markers], arrays.positions, -1))
    sites = jax.tree.map(lambda values: padded_to(values, room), layout.sites(arrays))
    sizes, is_y = padded_to(layout.sizes, room), padded_to(layout.grid.is_y, room)
    grid = layout.grid._replace(markers=sites.marker, sizes=sizes, is_y=is_y)
    details = _Details(sites, grid, scored, layout.baseline(arrays))
    return Signal(sites.height, sites.limit, padded_to(scored[layout.markers], room), details)


def respond_uncut(fitted: MolecularParameters, signal: Signal, *places: Array) -> RunResponse:
    """For an export that shows its baseline noise, and hides no signal."""
    sites, (levels, counts) = signal.details.sites, signal.details.baseline
    sites = sites._replace(noisiness=noisiness(levels, counts, fitted.baseline)[sites.dye])
    signal = signal._replace(details=signal.details._replace(sites=sites))
    response = respond(fitted, signal, *places)
    return response._replace(loadings=response.loadings[:, :1])


def respond(
    fitted: MolecularParameters, signal: Signal, sizes: Array, frequencies: Array
) -> RunResponse:
    fitted, (sites, grid, markers, _) = jax.tree.map(jnp.asarray, (fitted, signal.details))
    grid = grid._replace(sizes=sizes)
    # A position that is not scored copies one that is, so that its numbers stay finite.
    rows = jnp.where(signal.scored, jnp.arange(len(sizes)), signal.scored.argmax())
    sites = sites._replace(length=grid.lengths, frequency=frequencies)
    sites = jax.tree.map(lambda values: values[rows], sites)
    backgrounds = backgrounds_at(fitted.background, sites)

    above = signal_above_background(sites.height, backgrounds.artefact, backgrounds.noise)
    above = signal.scored * above
    gains = jnp.exp(fitted.alleles.log_gain)
    amounts = estimate_amounts(grid, above[None], fitted.efficiencies * markers, gains)
    dosing = dosings(grid, amounts, 0, rows)

    def curves_at(dosing: Dosing, background: Background, height: Array, limit: Array) -> Array:
        """With no dose, and at each of `DOSES`."""

        def at(level: Array, dose: Array) -> Array:
            in_this_run = dosing._replace(log_run_gain=fitted.gain_sd * level)
            shape, molecules, gain = fitted.alleles.at(in_this_run)
            return log_peak(shape, molecules * dose, gain, background, height, limit)

        at_all = jax.vmap(jax.vmap(at, (None, 0)), (0, None))
        return at_all(jnp.asarray(LEVELS), jnp.pad(DOSES, (1, 0)))

    inputs = dosing, backgrounds, jnp.where(signal.hidden, 0.0, sites.height), signal.limits[rows]
    curves = map_chunks(
        [lambda chunk: jax.vmap(curves_at)(*chunk)],
        signal.scored.reshape(-1, CHUNK).any(axis=1).astype(jnp.int32),
        jax.tree.map(lambda values: values.reshape(-1, CHUNK, *values.shape[1:]), inputs),
        in_turn=not devices.is_accelerator(),
    ).reshape(len(sizes), 1, len(LEVELS), -1)

    unseen = (unseen_signal(grid.thresholds, gains) / amounts.amount[0])[sites.marker]
    loadings = jnp.stack([0 * unseen, LARGEST_LOADING * jnp.tanh(2.5 * unseen)], axis=1)
    _, molecules, gain = jax.vmap(fitted.alleles.at)(dosing)
    # A cell gives two molecules at a marker, and fewest are lost from short fragments.
    cells = jnp.where(markers, (amounts.trend * jnp.exp(-amounts.decay) / gains / 2)[0], jnp.nan)
    carried, uncarried, per_dose = curves[..., 1:], curves[:, 0, 0, 0], molecules * gain
    return RunResponse(carried, uncarried, None, loadings, per_dose, backgrounds.artefact, cells)
