"""A capillary run's peaks, each with its chance of being taller under every set of genotypes."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stratum.engine.terms import table_copies
from stratum.models.capillary.positions import MarkerResponse
from stratum.models.factored import MarkerSum, Peak

_LOG_RAREST = -32.0
"""One minus a probability is mostly rounding error below this."""


class Expected(NamedTuple):
    """The heights that a marker's positions are expected to have."""

    per_dose: Float[np.ndarray, " alleles"]
    background: Float[np.ndarray, " alleles"]


class Run(NamedTuple):
    sample: str
    heights: Mapping[str, Mapping[str, float]]
    """Of the peaks that are scored, by marker and allele."""
    responses: Sequence[MarkerResponse]
    below: Callable[[float | None], Sequence[MarkerResponse]]
    """The responses to showing nothing above each peak's height plus this, or the threshold."""
    expected: Callable[[], Mapping[str, Expected]]

    def tails(self) -> list[list[MarkerResponse]]:
        """The responses to reaching the threshold, each peak's height, and the next height."""
        return [list(map(_opposite, self.below(margin))) for margin in (None, -0.5, 0.5)]

    def peaks(
        self,
        sums: Sequence[MarkerSum],
        log_tails: Float[np.ndarray, "3 entries"],
        shares: Mapping[str, Float[np.ndarray, "alleles contributors"]],
    ) -> list[Peak]:
        expected, peaks = self.expected(), []
        for own in (own for own in sums if own.marker in expected):
            per_dose, background = expected[own.marker]
            for at, allele in enumerate(own.alleles):
                if height := self.heights[own.marker].get(allele):
                    entries, loadings = _ways_to_explain(own, at), np.zeros(own.fixed.shape)
                    loadings[at] = per_dose[at] * shares[own.marker][at]
                    named = self.sample, own.marker, allele, height
                    peaks.append(
                        Peak(*named, entries, log_tails[:, entries], loadings, background[at])
                    )
        return peaks


def _opposite(response: MarkerResponse) -> MarkerResponse:
    def log_not(log_chance: np.ndarray) -> np.ndarray:
        return np.log(-np.expm1(np.minimum(log_chance, -np.exp(_LOG_RAREST))))

    background = response.background and {a: log_not(t) for a, t in response.background.items()}
    uncarried = response.uncarried if background else log_not(response.uncarried)
    return response._replace(
        curves=log_not(response.curves), uncarried=uncarried, background=background
    )


def _ways_to_explain(own: MarkerSum, place: int) -> np.ndarray:
    """The entries that score a position. With backgrounds, those are in two tables."""
    factors = list(zip(own.graph.factors, own.starts, own.graph.table_lengths, strict=True))
    ((factor, start, length),) = (entry for entry in factors if entry[0].alleles == (place,))
    entries = start + np.arange(length)
    if not factor.flags or own.fixed[place].any():
        return entries
    (uncarried,) = (at for f, at, _ in factors if not f.alleles and f.flags[1] == place)
    carried = np.tile(table_copies(len(own.people), 1).any(axis=(1, 2)), 2)
    # The middle one of three flags is the position's own.
    return np.r_[entries[carried], uncarried + np.array([0b000, 0b001, 0b100, 0b101])]
