"""The periods in a marker's sizes: its repeat length, and where a fit should start."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Complex, Float

from stratum.binning.lattice import Sizes

MAX_REPEAT = 12
_INFERRED = range(2, 7)
_SPACING_SD = 0.04
_MOST_BEND = 8e-4
"""The largest curvature tried: bp of size for each square bp from the middle."""
_CELL = 0.05


class Spectrum(NamedTuple):
    """Each run's sizes as a histogram, in which a common allele counts little more than a rare."""

    centres: Float[np.ndarray, " cells"]
    weights: Float[np.ndarray, "runs cells"]
    spacings: Float[np.ndarray, " spacings"]
    """The sizes of one base that are tried."""
    origin: float

    @classmethod
    def of(cls, sizes: Sizes) -> "Spectrum":
        cells, which, counts = np.unique(
            np.rint(sizes.values / _CELL).astype(int), return_inverse=True, return_counts=True
        )
        totals = np.r_[0, counts.cumsum()]
        near = totals[np.searchsorted(cells, cells + 8)] - totals[np.searchsorted(cells, cells - 7)]
        shape = sizes.runs.max() + 1, len(cells)
        weights = np.bincount(sizes.runs * len(cells) + which, near[which] ** -0.6, np.prod(shape))
        # Over the whole range, one step must move the sizes by well under a base.
        steps = int(np.clip(0.6 * np.ptp(sizes.values), 10, 150))
        origin = float(np.average(sizes.values, weights=near[which] ** -0.6))
        spacings = np.linspace(0.9, 1.1, 2 * steps + 1)
        return cls(cells * _CELL, weights.reshape(shape), spacings, origin)

    def straightened(self, repeat: int) -> tuple["Spectrum", float]:
        """The spectrum without the curvature that most weakens this period, and that curvature."""
        reach = np.ptp(self.centres) / 2
        # One step moves the ends by a quarter of a repeat.
        steps = min(6, int(_MOST_BEND * reach**2 / (repeat / 4)))
        bends = sorted(np.arange(-steps, steps + 1) * (repeat / 4) / max(reach, 1) ** 2, key=abs)
        each = [
            self._replace(centres=self.centres - b * (self.centres - self.origin) ** 2)
            for b in bends
        ]
        strengths = [abs(s.phasors(repeat)).sum(axis=0).max() for s in each] if steps else [1]
        best = int(np.argmax(np.array(strengths) > 0.9 * max(strengths)))
        return each[best], float(bends[best])

    def phasors(self, bases: int) -> Complex[np.ndarray, "runs spacings"]:
        """Each run's Fourier coefficient at this period. Moduli add up to 1 if it is exact."""
        angles = np.outer(self.centres - self.origin, 2 * np.pi / bases / self.spacings)
        angles, weights = angles.astype(np.float32), self.weights / self.weights.sum()
        return weights @ np.cos(angles) + 1j * (weights @ np.sin(angles))

    def best(self, strength: Float[np.ndarray, " spacings"]) -> int:
        """The index of the best spacing, under a prior near 1 that matters when alleles are few."""
        prior = ((self.spacings - 1) / _SPACING_SD) ** 2 / 2
        return int(np.argmax(self.weights.sum() * strength - prior))


def infer_repeat(sizes: Sizes) -> int:
    """The longest period that most alleles keep to, or else 2."""
    spectrum, strengths = Spectrum.of(sizes), {}
    usual = abs(spectrum.spacings - 1) < 0.065
    for bases in (period for period in _INFERRED if np.ptp(sizes.values) > 0.75 * period):
        phasors = spectrum.phasors(bases)[:, usual]
        # A run with one allele would fit any period, so each counts less its own sizes' share.
        shares = spectrum.weights.sum(axis=1) / spectrum.weights.sum()
        diagonal = ((spectrum.weights / spectrum.weights.sum()) ** 2).sum()
        power = (abs(phasors) ** 2).sum(axis=0).max()
        apart = (power - diagonal) / max((shares**2).sum() - diagonal, 1e-9)
        strengths[bases] = np.sqrt(max(apart, 0))
    least = max(0.45, 0.7 * max(strengths.values(), default=0))
    fitting = [bases for bases, strength in strengths.items() if strength >= least]
    # Of periods that are not multiples of one another, the stronger.
    longest = [n for n in fitting if not any(other > n and other % n == 0 for other in fitting)]
    return max(longest, key=lambda period: strengths[period] - 0.02 * period, default=2)
