"""A capillary run's peaks, each with its chance of being taller under every set of genotypes."""

from collections.abc import Sequence

import numpy as np

from stratum.engine.terms import table_copies
from stratum.genetics.genotypes import MAX_CONTRIBUTORS
from stratum.inference.evidence import MixtureParameters
from stratum.models.capillary.response import Admitted, RunResponse
from stratum.models.capillary.tables import doses_of_one_copy
from stratum.models.factored import LOG_TABLES, Factored, MarkerSum, Peak
from stratum.runtime.lockstep import Call, Resident, Task, results_of

_LOG_RAREST = -32.0
"""One minus a probability is mostly rounding error below this."""


def run_peaks(
    run: Admitted,
    response: RunResponse,
    below: Sequence[RunResponse],
    factored: Factored,
    draw: MixtureParameters,
) -> Task[list[Peak]]:
    """`below` are the responses to showing nothing above each of a `Peak`'s three heights."""
    values = factored.response.values
    alone = [
        values._replace(curves=one.curves, uncarried=one.uncarried, backgrounds=one.backgrounds)
        for one in (response, *map(_opposite, below))
    ]
    padded = draw.padded(MAX_CONTRIBUTORS, 8)
    calls = [Call(LOG_TABLES, Resident((factored.tables, one)), (padded,)) for one in alone]
    scored, *reaching = yield from results_of(calls)
    # An impossible entry has no posterior, so what it is divided by does not matter.
    log_tails = np.array(reaching)[..., 0] - np.nan_to_num(scored[:, 0], neginf=0.0)
    doses = doses_of_one_copy(draw, values.sizes, values.loadings)[:, :, 0]
    peaks = []
    for marker_sum in factored.sums:
        heights = run.heights.get(marker_sum.marker, {}) if marker_sum.marker in run.markers else {}
        for at, allele in enumerate(marker_sum.alleles):
            if height := heights.get(allele):
                row = marker_sum.summand.first_allele + at
                entries = _ways_to_explain(marker_sum, at)
                loadings = np.zeros(marker_sum.fixed.shape)
                loadings[at] = response.height_per_dose[row] * doses[row]
                named = run.sample, marker_sum.marker, allele, height
                background = response.background_height[row]
                peaks.append(Peak(*named, entries, log_tails[:, entries], loadings, background))
    return peaks


def _opposite(response: RunResponse) -> RunResponse:
    """From the chance of showing nothing above a height, the chance of reaching it."""

    def log_not(log_chance: np.ndarray) -> np.ndarray:
        return np.log(-np.expm1(np.minimum(log_chance, -np.exp(_LOG_RAREST))))

    response = response._replace(curves=log_not(response.curves))
    if response.backgrounds is None:
        return response._replace(uncarried=log_not(response.uncarried))
    return response._replace(backgrounds=log_not(response.backgrounds))


def _ways_to_explain(marker_sum: MarkerSum, place: int) -> np.ndarray:
    """The entries that score a position. With backgrounds, those are in two tables."""
    graph = marker_sum.graph
    factors = list(zip(graph.factors, marker_sum.starts, graph.table_lengths, strict=True))
    ((factor, start, length),) = (entry for entry in factors if entry[0].alleles == (place,))
    entries = start + np.arange(length)
    if not factor.flags or marker_sum.fixed[place].any():
        return entries
    (uncarried,) = (at for f, at, _ in factors if not f.alleles and f.flags[1] == place)
    carried = np.tile(table_copies(len(marker_sum.people), 1).any(axis=(1, 2)), 2)
    # The middle one of three flags is the position itself.
    return np.r_[entries[carried], uncarried + np.array([0b000, 0b001, 0b100, 0b101])]
