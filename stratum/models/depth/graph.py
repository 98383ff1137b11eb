"""One marker under a calibration: its stutter graph, and its positions with their noise."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from stratum.components.noise import log_pareto, log_pareto_tails
from stratum.errors import InputError
from stratum.genetics.names import identity
from stratum.models.depth.likelihood import MarkerSignal, Position
from stratum.models.depth.markers import MarkerCalibration
from stratum.models.depth.readings import (
    Readings,
    refuse_raw_sequences,
)


class Edge(NamedTuple):
    """A stutter between two alleles that were both seen."""

    parent: str
    product: str
    proportion: float


def stutter_edges(readings: Readings, calibration: MarkerCalibration) -> list[Edge]:
    """Every seen parent of every seen product. A product that was not seen takes nothing."""
    if calibration.stutter:
        refuse_raw_sequences(readings.marker, readings.alleles)
    places = readings.places
    return [
        Edge(parent, product, proportion)
        for parent in readings.alleles
        for product, proportion in calibration.products(readings.marker, parent)
        if identity(product) in places
    ]


def marker_signal(
    readings: Readings,
    calibration: MarkerCalibration,
    edges: Sequence[Edge],
    sizes: np.ndarray,
    by_frequency: bool,
) -> MarkerSignal:
    places, flows = readings.places, np.eye(len(readings.alleles))
    for edge in edges:
        parent, product = places[identity(edge.parent)], places[identity(edge.product)]
        flows[[parent, product], parent] += [-edge.proportion, edge.proportion]
    for place in np.flatnonzero(flows.diagonal() <= 0)[:1]:
        raise InputError(
            f"marker {readings.marker}: by the calibration, stutter takes all of the reads of "
            f"{readings.alleles[place]!r}"
        )
    seen = readings.heights > 0
    heights = np.where(seen, readings.heights, readings.threshold)
    with np.errstate(divide="ignore"):
        each = np.log1p(-calibration.noise_p)
    each += log_pareto(heights, readings.threshold, calibration.noise_lambda)
    each += by_frequency * np.log(readings.frequencies[:-1, None])
    by_allele = zip(
        readings.heights, np.where(seen, each, 0).sum(axis=1), readings.alleles, strict=True
    )
    positions = [
        Position({int(at): (row[at], 0.0, 0.0) for at in np.flatnonzero(row)}, *own)
        for row, own in zip(flows, by_allele, strict=True)
    ]
    tails = partial(
        log_pareto_tails, threshold=readings.threshold, exponent=calibration.noise_lambda
    )
    return MarkerSignal(
        readings, positions, sizes, tails, seen.shape[1] * np.log(calibration.noise_p)
    )
