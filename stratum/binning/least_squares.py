"""The method of Idury and Cardon (1997): evenly spaced bins that leave the least squared error."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from stratum.binning.lattice import Calls, Lattice

STEP = 0.01
"""The step between the offsets that are tried, in bp."""
DRIFTS = np.arange(-10, 11) / 100
GRADES = {0.30: "good", 0.40: "check bins", 0.45: "check genotypes", np.inf: "unacceptable"}
"""Each grade, under the largest S_w that earns it."""


class Fits(NamedTuple):
    s_w: Float[np.ndarray, "drifts markers"]
    midpoints: Float[np.ndarray, "drifts markers"]
    """The midpoint of one of the best bins, which places all the others."""

    def best(self, drift: bool) -> Int[np.ndarray, " markers"]:
        """Each marker's best drift, as an index into `DRIFTS`. Ties go to the smallest drift."""
        costs = self.s_w + (1e-9 if drift else 1e9) * abs(DRIFTS)[:, None]
        return costs.argmin(axis=0)


def least_squares(
    sizes: Float[np.ndarray, " sizes"], markers: Int[np.ndarray, " sizes"], repeats: np.ndarray
) -> Fits:
    """The best offset of every marker at every drift.

    Moving the bins' edge past a size moves that size by one bin's width. So running totals over the
    sizes' phases give the squared error at all offsets, in one pass over the sizes.
    """
    count, lowest = np.bincount(markers)[:, None], np.full(len(repeats), np.inf)
    np.minimum.at(lowest, markers, sizes)
    edges, found = STEP * np.arange(int(repeats.max() * (1 + DRIFTS[-1]) / STEP) + 2), []
    shape = len(repeats), len(edges)
    in_repeats, repeat_of = (sizes - lowest[markers]) / repeats[markers], repeats[markers]
    for drift in DRIFTS:
        turns, widths = in_repeats / (1 + drift), (repeats * (1 + drift))[:, None]
        phases = (turns - np.floor(turns)) * (repeat_of * (1 + drift))
        cells = markers * len(edges) + (phases / STEP).astype(int) + 1
        passed, their_sum = (
            np.bincount(cells, weights, np.prod(shape)).reshape(shape).cumsum(axis=1)
            for weights in (None, phases)
        )
        sums = their_sum[:, -1:] + widths * passed
        squares = np.bincount(markers, phases**2)[:, None] + widths * (
            2 * their_sum + widths * passed
        )
        middles = edges + widths / 2
        variances = np.where(
            edges < widths, (squares - 2 * middles * sums) / count + middles**2, np.inf
        )
        best = np.arange(len(repeats)), variances.argmin(axis=1)
        found.append((2 * np.sqrt(variances[best].clip(0)) / repeats, lowest + middles[best]))
    return Fits(*np.swapaxes(found, 0, 1))


def nearest_bins(lattice: Lattice, sizes: np.ndarray) -> Calls:
    """Call each size as the nearest whole repeat, with no probability."""
    first = int(np.argmax(lattice.classes == 0))
    turns = np.floor((lattice.place_of(sizes) - first) / lattice.repeat + 0.5).astype(int)
    return Calls(first + lattice.repeat * turns, np.full(len(sizes), np.nan), 0 * sizes, sizes)


def grade(s_w: float) -> str:
    """
    >>> grade(0.30), grade(0.305), grade(0.46)
    ('good', 'check bins', 'unacceptable')
    """
    return next(name for most, name in GRADES.items() if s_w <= most)
