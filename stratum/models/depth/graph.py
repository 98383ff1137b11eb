"""A profile under a calibration: its stutter graph, and the flows and noise that follow from it."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from stratum.arrays import AnyArray, namespace, safe_log, segment_sum
from stratum.components.noise import NOISE_HEIGHTS, log_pareto, pareto_weights
from stratum.errors import InputError
from stratum.genetics.names import identity
from stratum.genetics.stutter import stutter_proportion
from stratum.models.depth.markers import MarkerCalibration, products_of
from stratum.models.depth.observed import (
    STAYS,
    Depths,
    Flow,
    MarkerSignal,
    Observed,
    first_positions,
)
from stratum.models.depth.seen import SeenAlleles
from stratum.models.likelihood import Response
from stratum.runtime.padding import bucket_size, padded_to


class Edge(NamedTuple):
    """A stutter of an allele that was seen."""

    parent: str
    product: str
    proportion: float
    kind: str | None = None
    """If given, the proportion follows the calibration of this type, at these lengths of blocks."""
    block_lengths: Sequence[float] = ()


def stutter_edges(
    readings: SeenAlleles, calibration: MarkerCalibration, unseen: bool
) -> list[Edge]:
    """Every seen parent of every seen product, and of the `unseen` ones if they count."""
    places = readings.places
    return [
        Edge(parent, allele, stutter_proportion(calibration.stutter[kind], lengths), kind, lengths)
        for parent in readings.alleles
        for kind, (allele, lengths) in products_of(readings.marker, parent, calibration.stutter)
        if unseen or identity(allele) in places
    ]


def marker_signal(readings: SeenAlleles, edges: Sequence[Edge], sizes: np.ndarray) -> MarkerSignal:
    """Its flows are without the edges' proportions, which `respond` adds."""
    places, left = readings.places, np.ones(len(readings.alleles))
    sources: dict[str, dict[int, Flow]] = {name: {at: STAYS} for name, at in places.items()}
    for edge in edges:
        parent = places[identity(edge.parent)]
        sources.setdefault(identity(edge.product), {}).setdefault(parent, (0.0, 0.0, 0.0))
        left[parent] -= edge.proportion
    if (left <= 0).any():
        raise InputError(
            f"marker {readings.marker}: by the calibration, stutter takes all of the reads of "
            f"{readings.alleles[np.argmax(left <= 0)]!r}"
        )
    return MarkerSignal.of(readings, list(sources.values()), sizes)


class _Edges(NamedTuple):
    """All the markers' stutter edges as arrays. The first stands for none."""

    parents: Int[AnyArray, " edges"]
    products: Int[AnyArray, " edges"]
    """The positions that each edge joins."""
    sources: Int[AnyArray, " edges"]
    """The parent's place among the product's sources."""
    starts: Int[AnyArray, " edges"]
    """Where the coefficients of its type of stutter begin, counting from 1."""
    block_lengths: Float[AnyArray, "edges 3"]
    """What multiplies each coefficient."""
    proportions: Float[AnyArray, " edges"]
    """Of the edges that have no type."""


class Details(NamedTuple):
    """What `respond` needs besides the positions. Zeros pad every array."""

    calibrations: Int[AnyArray, " markers"]
    """Each marker's place in the calibration."""
    weighed: Bool[AnyArray, " positions"]
    """Whether noise there pays for its allele's frequency."""
    edges: _Edges

    @classmethod
    def of(
        cls,
        signals: Sequence[MarkerSignal],
        edges: Mapping[str, Sequence[Edge]],
        calibrations: Mapping[str, MarkerCalibration],
        is_weighed: Callable[[SeenAlleles], list[bool]],
    ) -> "Details":
        coefficients, start = {}, 1
        for marker, fitted in calibrations.items():
            for kind, row in fitted.stutter.items():
                coefficients[marker, kind] = start, len(row)
                start += len(row)
        rows, records = first_positions(signals), [[0.0] * 8]
        weighed = np.zeros(bucket_size(256, rows[-1]), dtype=bool)
        for (readings, positions, _), first in zip(signals, rows, strict=False):
            weighed[first : first + len(readings.alleles)] = is_weighed(readings)
            places = dict(readings.places)
            for edge in edges.get(readings.marker, ()):
                parent = places[identity(edge.parent)]
                product = places.setdefault(identity(edge.product), len(places))
                source = 1 + list(positions[product].sources).index(parent)
                start, count = coefficients[readings.marker, edge.kind] if edge.kind else (0, 0)
                lengths = [*[1, *edge.block_lengths][:count], 0, 0, 0][:3]
                given = 0.0 if edge.kind else edge.proportion
                records.append([first + parent, first + product, source, start, *lengths, given])
        table = padded_to(np.array(records), bucket_size(1024, len(records)))
        order = {marker: at for at, marker in enumerate(calibrations)}
        markers = np.array([order[signal.readings.marker] for signal in signals], dtype=np.int32)
        markers = padded_to(markers, bucket_size(32, len(markers)))
        parents, products, sources, starts = table[:, :4].astype(np.int32).T
        as_arrays = _Edges(parents, products, sources, starts, table[:, 4:7], table[:, 7])
        return cls(markers, weighed, as_arrays)


def respond(
    calibrations: Sequence[MarkerCalibration],
    efficiency_prior: str | None,
    efficiency_sd: AnyArray | None,
    observed: Observed,
    frequencies: AnyArray,
) -> Response:
    """The flows of stutter, the noise and the efficiencies that the calibrations give."""
    xp = namespace(calibrations, efficiency_sd, observed, frequencies)
    positions, details, edges = observed.positions, observed.details, observed.details.edges

    def by_marker(name: str) -> AnyArray:
        values = [getattr(fitted, name) for fitted in calibrations]
        return xp.asarray(values, dtype=float)[details.calibrations]

    rows = [row for fitted in calibrations for row in fitted.stutter.values()]
    coefficients = xp.concatenate([xp.zeros(1), *(xp.asarray(r, float) for r in rows), xp.zeros(2)])
    logits = (coefficients[edges.starts[:, None] + np.arange(3)] * edges.block_lengths).sum(axis=1)
    proportions = xp.where(edges.starts > 0, 1 / (1 + xp.exp(-logits)), edges.proportions)
    shape, width = positions.sizes.shape, positions.sizes.shape[1]
    # What a product gains, its parent loses.
    places = xp.concatenate([edges.products * width + edges.sources, edges.parents * width + 1])
    moved = segment_sum(xp.concatenate([proportions, -proportions]), places, positions.sizes.size)
    flows = positions.flows + moved.reshape(*shape, 1) * np.array(STAYS)

    # Above a higher threshold than the calibration's, less noise is left.
    exponents, calibrated_at = by_marker("noise_lambda"), by_marker("threshold")
    weights = pareto_weights(calibrated_at[:, None], exponents[:, None])
    above = (weights * (observed.thresholds[:, None] <= NOISE_HEIGHTS)).sum(axis=1)
    noise_alleles = (1 / by_marker("noise_p") - 1) * above / weights.sum(axis=1)
    log_none, at = -xp.log1p(noise_alleles), positions.markers[:, None]
    heights = xp.where(positions.seen, positions.heights, calibrated_at[at])
    each = log_pareto(heights, calibrated_at[at], exponents[at], above[at])
    each += (safe_log(noise_alleles) + log_none)[at]
    each += xp.log(xp.where(details.weighed, frequencies[observed.alleles], 1.0))[:, None]
    log_noise = xp.where(positions.seen, each, 0.0).sum(axis=1)

    efficiencies, sds = by_marker("efficiency"), None
    if efficiency_prior and efficiency_sd is None:
        sds = by_marker("efficiency_sd")
    elif efficiency_prior:
        sds = efficiency_sd + 0 * efficiencies
    log_normal = efficiency_prior == "log-normal"
    parameters = observed.parameters.with_efficiencies(efficiencies, sds, log_normal)
    # The first row is seen in no replicate.
    log_constants = (observed.thresholds > 0) * positions.missed[0] * log_none
    values = Depths(positions._replace(flows=flows), log_noise, parameters)
    return Response(values, frequencies, xp.zeros(1), log_constants)
