"""Each position's log probability at every dose, as a function of a model and the frequencies."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Float

from stratum.arrays import AnyArray, namespace
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.kit import Kit
from stratum.genetics.names import AMELOGENIN
from stratum.models.capillary.positions import Positions
from stratum.models.factored import REMAINDER
from stratum.models.frequencies import MarkerPool, Pooling, first_rows, plan_pooling
from stratum.models.likelihood import Response
from stratum.runtime.lockstep import Program
from stratum.runtime.padding import bucket_size, padded_to
from stratum.runtime.traces import returned_by_programs

CHUNK = 8
"""Positions that a CPU takes at once."""


class Signal(NamedTuple):
    """One run's peaks at every position, padded with zeros. Each model has its own `details`."""

    heights: Float[AnyArray, "positions ..."]
    limits: Float[AnyArray, "positions ..."]
    """A peak below this would not be seen."""
    scored: Bool[AnyArray, "positions ..."]
    details: Any
    hidden: Bool[AnyArray, ""] = np.array(False)
    """Score every position as if it showed no peak. Its neighbours still leave their artefacts."""


class Admitted(NamedTuple):
    """A run that has passed its checks."""

    sample: str
    markers: list[str]
    notes: list[tuple[str, str]]
    heights: Mapping[str, Mapping[str, float]]
    """Of the peaks that are scored, by marker and allele."""
    read: Callable[[Sequence[Positions], int], Signal]
    """The run at these positions, with room for so many."""


@returned_by_programs
class RunResponse(NamedTuple):
    curves: Float[AnyArray, "positions settings levels doses"]
    """At each of `DOSES`. A second setting is for when the allele one repeat up is carried too.

    There is one level, or one for each of `LEVELS` of the first nuisance parameter.
    """
    uncarried: Float[AnyArray, " positions"]
    """When nobody carries the allele, unless that depends on its neighbours."""
    backgrounds: Float[AnyArray, "positions 2 4"] | None
    """If it does: for each position and one beside the alleles, by whether the alleles a repeat up
    and a repeat down are carried."""
    loadings: Float[AnyArray, "positions nuisance"]
    """The change in the log of the dose for a unit of each nuisance parameter."""
    height_per_dose: Float[AnyArray, " positions"]
    background_height: Float[AnyArray, " positions"]
    cells: Float[AnyArray, " markers"]
    """How many cells' worth of DNA each marker suggests, or NaN."""


class Curves(NamedTuple):
    """What the tables read: the runs' responses added up. See `RunResponse`."""

    curves: AnyArray
    uncarried: AnyArray
    backgrounds: AnyArray | None
    loadings: AnyArray
    sizes: Float[AnyArray, " positions"]


class Observed(NamedTuple):
    """A sample's numbers that depend on neither the model's parameters nor the frequencies."""

    signals: tuple[Signal, ...]
    pooling: Pooling
    variant_sizes: Float[AnyArray, " variants"]
    sizes: Float[AnyArray, " positions"]
    is_pool: Bool[AnyArray, " positions"]
    markers: Bool[AnyArray, " markers"]

    @classmethod
    def of(
        cls,
        runs: Sequence[Admitted],
        positions: Sequence[Positions],
        kit: Kit,
        table: Frequencies,
        room: int,
    ) -> "Observed":
        pools, first, rows = [], 0, first_rows(table)
        for at in positions:
            places = {allele: place for place, allele in enumerate(at.alleles, first)}
            first += len(at.alleles)
            if at.marker == AMELOGENIN:
                # X and Y are both raised to the floor, and so are equally likely.
                pool = MarkerPool([], 0, at.seen, places)
            else:
                pool = MarkerPool.of(table, at.marker, rows[at.marker], sorted(at.seen), places)
            pools.append(pool._replace(rest=first - 1))
        pooling = plan_pooling(pools, table.minimum)
        variant_sizes = [
            kit[at.marker].sizes(pool.variants) for at, pool in zip(positions, pools, strict=True)
        ]
        return cls(
            tuple(run.read(positions, room) for run in runs),
            pooling,
            padded_to(np.concatenate(variant_sizes), len(pooling.raised)),
            padded_to(np.concatenate([at.sizes for at in positions]), room),
            padded_to(np.array([a == REMAINDER for at in positions for a in at.alleles]), room),
            np.zeros(bucket_size(32, len(positions)), dtype=bool),
        )

    def sizes_and_frequencies(self, rows: AnyArray) -> tuple[AnyArray, AnyArray]:
        """Each position's size and frequency. A pool is at the mean size of its alleles."""
        by_variant, xp = self.pooling.of_variants(rows), namespace(self, rows)
        frequencies = self.pooling.pooled(by_variant, len(self.sizes))
        moments = self.pooling.pooled(by_variant * self.variant_sizes, len(self.sizes))
        pooled = self.is_pool & (frequencies > 0)
        mean_sizes = moments / xp.where(pooled, frequencies, 1.0)
        return xp.where(pooled, mean_sizes, self.sizes), frequencies

    def respond(self, models: tuple[Any], tables: tuple[AnyArray]) -> Response:
        places, responder = self.sizes_and_frequencies(tables[0]), models[0].responder()
        return self.added_up([responder(signal, *places) for signal in self.signals], *places)

    def added_up(
        self, runs: Sequence[RunResponse], sizes: AnyArray, frequencies: AnyArray
    ) -> Response:
        """The response of all the runs. They are of one extract, each with its amount of DNA."""
        xp = namespace(runs)

        def where_scored(signal: Signal, run: RunResponse) -> list[Any]:
            here = signal.scored.reshape(len(sizes), -1)[:, 0]
            parts = run.curves, run.uncarried, run.loadings
            scored, backgrounds = [xp.where(here, part.T, 0.0).T for part in parts], run.backgrounds
            if backgrounds is not None:
                backgrounds = xp.where(signal.scored[..., None], backgrounds, 0.0)
            return [*scored, backgrounds, 1.0 * here]

        each = map(where_scored, self.signals, runs)
        totals = jax.tree.map(lambda *parts: sum(parts[1:], parts[0]), *each)
        curves, uncarried, loadings, backgrounds, count = totals
        mean_loadings = loadings / xp.maximum(count, 1)[:, None]
        values = Curves(curves, uncarried, backgrounds, mean_loadings, sizes)
        return Response(values, frequencies, xp.zeros(1), 0.0 * self.markers)


RESPOND = Program(lambda responder, *arguments: responder(*arguments))
