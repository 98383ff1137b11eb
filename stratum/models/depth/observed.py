"""A depth profile's positions as arrays, and what a model makes of them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from stratum.arrays import AnyArray
from stratum.genetics.frequencies import Frequencies
from stratum.models.depth.parameters import SampleParameters
from stratum.models.depth.seen import SeenAlleles
from stratum.models.factored import REMAINDER
from stratum.models.frequencies import MarkerPool, Pooling, first_rows, plan_pooling
from stratum.models.likelihood import Response
from stratum.runtime.padding import bucket_size, padded_to

Flow = tuple[float, float, float]
"""The part of an allele's dose that reaches a position: a constant, and the multiples of the
sample's back and forward stutter proportions."""
STAYS: Flow = (1.0, 0.0, 0.0)


class Position(NamedTuple):
    sources: Mapping[int, Flow]
    """By the allele's place among the marker's. The position's allele comes first."""
    heights: Float[np.ndarray, " replicates"]
    allele: str = REMAINDER
    """If it has a peak."""


class MarkerSignal(NamedTuple):
    readings: SeenAlleles
    positions: Sequence[Position]
    """Of the alleles seen, and of unseen stutter products. That of the remainder is implied."""
    sizes: Float[np.ndarray, " alleles+1"]

    @classmethod
    def of(
        cls, readings: SeenAlleles, sources: Sequence[Mapping[int, Flow]], sizes: np.ndarray
    ) -> "MarkerSignal":
        positions = list(map(Position, sources, readings.heights, readings.alleles))
        no_heights = np.zeros(len(readings.samples))
        positions += [Position(unseen, no_heights) for unseen in sources[len(positions) :]]
        return cls(readings, positions, sizes)

    @property
    def with_remainder(self) -> list[Position]:
        rest = Position({len(self.readings.alleles): STAYS}, np.zeros(len(self.readings.samples)))
        return [*self.positions, rest]


def first_positions(signals: Sequence[MarkerSignal]) -> list[int]:
    """Each marker's first row of `Positions`, and then the number of rows."""
    return np.cumsum([1, *(len(signal.positions) + 1 for signal in signals)]).tolist()


def first_alleles(signals: Sequence[MarkerSignal]) -> list[int]:
    return np.cumsum([0, *(len(signal.sizes) for signal in signals)]).tolist()


class Positions(NamedTuple):
    """Of all the markers. The first row, and the first source in each, stand for none."""

    flows: Float[AnyArray, "positions sources 3"]
    sizes: Float[AnyArray, "positions sources"]
    heights: Float[AnyArray, "positions replicates"]
    seen: Bool[AnyArray, "positions replicates"]
    missed: Int[AnyArray, " positions"]
    """How many replicates have no peak there."""
    thresholds: Int[AnyArray, " positions"]
    markers: Int[AnyArray, " positions"]


class Depths(NamedTuple):
    """What the tables read."""

    positions: Positions
    log_noise: Float[AnyArray, " positions"]
    """The log probability of the heights when nobody carries any of the sources."""
    parameters: SampleParameters


class Observed(NamedTuple):
    """A sample's numbers that depend on neither the model's parameters nor the frequencies."""

    positions: Positions
    alleles: Int[AnyArray, " positions"]
    """For a position with a peak, its allele among those of all markers."""
    thresholds: Int[AnyArray, " markers"]
    pooling: Pooling
    parameters: SampleParameters
    details: Any
    """Whatever else the model's `respond` needs."""

    @classmethod
    def of(
        cls,
        signals: Sequence[MarkerSignal],
        table: Frequencies,
        parameters: SampleParameters,
        details: Any,
    ) -> "Observed":
        rows, starts = first_positions(signals), first_alleles(signals)
        room, replicates = bucket_size(256, rows[-1]), len(signals[0].readings.samples)
        most_sources = max(len(p.sources) for signal in signals for p in signal.with_remainder)
        width = bucket_size(8, 1 + most_sources)
        flows, sizes = np.zeros((room, width, 3)), np.zeros((room, width))
        heights = np.zeros((room, replicates))
        markers, alleles = np.zeros((2, room), dtype=np.int32)
        pools, table_starts = [], first_rows(table)
        for index, (signal, first, start) in enumerate(zip(signals, rows, starts, strict=False)):
            readings, count = signal.readings, len(signal.readings.alleles)
            for row, (sources, *_) in enumerate(signal.with_remainder, first):
                at = row, slice(1, 1 + len(sources))
                flows[at], sizes[at] = list(sources.values()), signal.sizes[list(sources)]
            heights[first : first + count] = readings.heights
            markers[first : rows[index + 1]] = index
            alleles[first : first + count] = start + np.arange(count)
            places = {name: start + at for name, at in readings.places.items()}
            marker, rest = readings.marker, start + count
            pool = MarkerPool.of(table, marker, table_starts[marker], readings.raised, places, rest)
            pools.append(pool)
        thresholds = np.array([signal.readings.threshold for signal in signals], dtype=np.int32)
        seen = heights > 0
        missed = (~seen).sum(axis=1, dtype=np.int32)
        positions = Positions(flows, sizes, heights, seen, missed, thresholds[markers], markers)
        thresholds = padded_to(thresholds, len(parameters.efficiencies))
        pooling = plan_pooling(pools, table.minimum)
        return cls(positions, alleles, thresholds, pooling, parameters, details)

    def respond(self, models: tuple[Any], tables: tuple[AnyArray]) -> Response:
        frequencies = self.pooling.pooled(self.pooling.of_variants(tables[0]), len(self.alleles))
        return models[0].respond(self, frequencies)
