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
from stratum.models.depth.seen import SeenAlleles


class Edge(NamedTuple):
    """A stutter of an allele that was seen."""

    parent: str
    product: str
    proportion: float


def stutter_edges(
    readings: SeenAlleles, calibration: MarkerCalibration, unseen: bool
) -> list[Edge]:
    """Every seen parent of every seen product, and of the `unseen` ones if they count."""
    places = readings.places
    return [
        Edge(parent, product, proportion)
        for parent in readings.alleles
        for product, proportion in calibration.products(readings.marker, parent)
        if unseen or identity(product) in places
    ]


def marker_signal(
    readings: SeenAlleles,
    calibration: MarkerCalibration,
    edges: Sequence[Edge],
    sizes: np.ndarray,
    noise_weights: np.ndarray,
) -> MarkerSignal:
    places = readings.places
    for edge in edges:
        places.setdefault(identity(edge.product), len(places))
    flows = np.eye(len(places), len(readings.alleles))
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
    each += np.log(noise_weights)[:, None]
    sources = [{int(at): (row[at], 0.0, 0.0) for at in np.flatnonzero(row)} for row in flows]
    noise = np.where(seen, each, 0).sum(axis=1)
    positions = list(map(Position, sources, readings.heights, noise, readings.alleles))
    positions += [Position(own, np.zeros(seen.shape[1])) for own in sources[len(positions) :]]
    tails = partial(
        log_pareto_tails, threshold=readings.threshold, exponent=calibration.noise_lambda
    )
    return MarkerSignal(
        readings, positions, sizes, tails, seen.shape[1] * np.log(calibration.noise_p)
    )
