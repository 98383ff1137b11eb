"""How far each run's sizes are shifted and stretched."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stratum.binning.density import STRAY_SHARE, DensityTable, new_allele_weights
from stratum.binning.lattice import Lattice, Sizes

FURTHEST = 3.0
_GRID = np.arange(-FURTHEST, FURTHEST + 0.01, 0.1)
_STRETCH_SD = 0.02
"""The prior sd of a run's stretch, for each bp of the sd of the runs' shifts."""
_MOST_FROM_FREQUENCIES = 15.0
"""In log units. Runs may hold different populations, so frequencies alone never settle a shift."""
_SIZES_A_RUN = 60
_LEAST_RUN_SD = 0.03


class Shifts(NamedTuple):
    shifts: Float[np.ndarray, " runs"]
    stretches: Float[np.ndarray, " runs"]
    origin: float
    """The size at which a run has just its shift."""
    variances: Float[np.ndarray, " runs"]
    sureness: Float[np.ndarray, " runs"]
    """The chance that a run is not out by a base or more."""

    @classmethod
    def of(cls, shifts: np.ndarray, origin: float) -> "Shifts":
        return cls(shifts, 0 * shifts, origin, 0 * shifts, 1 + 0 * shifts)

    def removed(self, sizes: Sizes) -> np.ndarray:
        stretch = self.stretches[sizes.runs] * (sizes.values - self.origin)
        return sizes.values - self.shifts[sizes.runs] - stretch

    def spread(self) -> float:
        return float(np.sqrt(np.mean(self.shifts**2 + self.variances) + _LEAST_RUN_SD**2))

    def log_prior(self, run_sd: float) -> float:
        """The log prior of the shifts, plus the log width of each one's posterior."""
        fractions = np.where(self.variances > 0, self.variances / run_sd**2, 1)
        return float((np.log(fractions) - (self.shifts / run_sd) ** 2).sum() / 2)


def regress_shifts(shifts: Shifts, sizes: Sizes, errors: np.ndarray, lattice: Lattice) -> Shifts:
    """A ridge regression for each run, on the `errors` that the present shifts leave."""
    runs, x = len(shifts.shifts), sizes.values - shifts.origin
    together = np.bincount(sizes.injections)[sizes.injections]
    variance = lattice.peak_sd**2 + lattice.injection_sd**2 * together
    weights = 1.2 / (variance + errors**2 / 5)
    whole = errors + sizes.values - shifts.removed(sizes)
    a, b, c, by_one, by_x = (
        np.bincount(sizes.runs, weights * term, runs) for term in (1, x, x**2, whole, whole * x)
    )
    a, c = a + lattice.run_sd**-2, c + (_STRETCH_SD * lattice.run_sd) ** -2  # type: ignore[assignment]
    determinant = a * c - b**2
    return shifts._replace(
        shifts=(c * by_one - b * by_x) / determinant,
        stretches=((a * by_x - b * by_one) / determinant).clip(-0.06, 0.06),
        variances=c / determinant,
    )


def search_shifts(
    shifts: Shifts, sizes: Sizes, places: np.ndarray, lattice: Lattice, saved: bool
) -> Shifts:
    """Try every shift for each run against the alleles of the others, or of the `saved` bins.

    The lattice fixes a shift but for whole repeats. Those are told by samples that are in several
    runs, by the allele frequencies, and by how far the other runs are shifted.
    """
    runs, lengths = len(shifts.shifts), len(lattice.positions)
    by_run = np.bincount(sizes.runs * lengths + places, minlength=runs * lengths).reshape(runs, -1)
    others = lattice.counts + 0 * by_run if saved else by_run.sum(axis=0) - by_run
    plain = new_allele_weights(lattice)
    frequencies = 0.9 * (others + 3 * plain) / (others.sum(axis=1, keepdims=True) + 3) + 0.1 * plain

    # A few dozen sizes settle a shift, and bound the work. Controls come first among them.
    one, other = _same_sample_elsewhere(sizes)
    order = np.lexsort([~np.isin(np.arange(len(places)), one), sizes.runs])
    rank = np.arange(len(order)) - np.searchsorted(sizes.runs[order], sizes.runs[order])
    kept = order[rank < _SIZES_A_RUN]
    sd = float(np.sqrt(lattice.peak_sd**2 + lattice.injection_sd**2 + 0.05**2))
    table, unshifted = DensityTable(lattice, sd), shifts.removed(sizes) + shifts.shifts[sizes.runs]
    cells, owners = table.cells(unshifted[kept, None] - _GRID), sizes.runs[kept]
    on_lattice = table.density(plain)[cells]
    by_frequency = STRAY_SHARE * table.flat + sum(
        frequencies.ravel()[owners[:, None] * lengths + nearby[cells]] * kernel[cells]
        for nearby, kernel in zip(table.places, table.kernels, strict=True)
    )

    def by_runs(logs: np.ndarray, owners: np.ndarray) -> np.ndarray:
        flat = (owners[:, None] * len(_GRID) + np.arange(len(_GRID))).ravel()
        return np.bincount(flat, logs.ravel(), runs * len(_GRID)).reshape(runs, -1)

    fits = by_runs(np.log(on_lattice), owners)
    gains = by_runs(np.log(by_frequency / on_lattice), owners)
    best = np.take_along_axis(gains, (fits + gains).argmax(axis=1)[:, None], axis=1)
    scores = fits + _MOST_FROM_FREQUENCIES * np.tanh((gains - best) / _MOST_FROM_FREQUENCIES)
    scores -= (_GRID / max(lattice.run_sd, 0.1)) ** 2 / 2
    if len(one):
        gaps = (unshifted[one] - lattice.positions[places[other]])[:, None] - _GRID
        # Each other run that has the sample has its own say.
        starts = np.flatnonzero(np.diff(one * runs + sizes.runs[other], prepend=-1))
        matches = np.maximum.reduceat(1 / (1 + (gaps / 0.4) ** 6), starts)
        scores += by_runs(np.log(0.05 + matches), sizes.runs[one[starts]])

    chances = np.exp(scores - scores.max(axis=1, keepdims=True))
    found, present = _GRID[scores.argmax(axis=1)], abs(_GRID - shifts.shifts[:, None]) < 0.3
    gains = scores.max(axis=1) - np.where(present, scores, -np.inf).max(axis=1)
    movers = np.argsort(-gains)[: np.count_nonzero(gains)]
    if not saved:
        # Runs that all moved onto each other at once would only trade places.
        counts = by_run.sum(axis=1)[movers]
        movers = movers[counts.cumsum() - counts < len(places) / 4]
    moved = shifts.shifts.copy()
    moved[movers] = found[movers]
    near = abs(_GRID - moved[:, None]) < 0.55
    sureness = (chances * near).sum(axis=1) / chances.sum(axis=1)
    return shifts._replace(shifts=moved, sureness=sureness)


def _same_sample_elsewhere(sizes: Sizes, most: int = 8) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of sizes of one sample in different runs, sorted by the first and the other's run."""
    order = np.argsort(sizes.samples, kind="stable")
    samples, runs, pairs = sizes.samples[order], sizes.runs[order], []
    for gap in range(1, most + 1):
        at = np.flatnonzero((samples[gap:] == samples[:-gap]) & (runs[gap:] != runs[:-gap]))
        pairs += [(order[at], order[at + gap]), (order[at + gap], order[at])]
    one, other = np.concatenate(pairs, axis=1)
    order = np.lexsort([sizes.runs[other], one])
    return one[order], other[order]
