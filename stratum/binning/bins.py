"""One marker's bins: how they are made and kept, and how well sizes fit them."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from stratum.binning.lattice import OFF_LATTICE, Calls, Lattice, Sizes
from stratum.binning.least_squares import nearest_bins
from stratum.binning.naming import AlleleNames, NamedBin
from stratum.binning.periods import MAX_REPEAT
from stratum.binning.shifts import FURTHEST, Shifts
from stratum.binning.size_model import call_sizes, fit_runs, fit_sizes

PROBABILISTIC, LEAST_SQUARES = METHODS = ("probabilistic", "least-squares")
FLAGS = ("", "off-lattice", "uncertain", "outlier", "poor marker", "missing")
"""Where several flags apply to a call, it gets the last of them."""
_SURE = 0.95
_NEAR_THE_EDGE = 0.35
"""A size this share of a repeat from the middle of its bin is flagged as uncertain."""
_LADDER_WINDOW = 0.5
_IN_USE = 0.02
"""The share of sizes at which a class of lengths narrows its neighbours' bins."""


class MarkerBins(NamedTuple):
    method: str
    lattice: Lattice
    names: AlleleNames = AlleleNames()

    def named_bins(self, places: np.ndarray) -> list[NamedBin]:
        """The bins at these places of the lattice, as wide as they can be without meeting."""
        lattice = self.lattice
        reach = np.round(0.45 * widths(lattice)[places].clip(max=2) * lattice.spacing, 2)
        gaps = np.diff(lattice.positions[places], prepend=-np.inf, append=np.inf) * 0.45
        sides = (np.minimum(reach, side).round(2).tolist() for side in (gaps[:-1], gaps[1:]))
        names = map(self.names.of, lattice.lengths[places].tolist())
        return list(map(NamedBin, names, lattice.positions[places].round(2).tolist(), *sides))

    def to_json(self) -> dict[str, Any]:
        fields = {key: np.asarray(value).tolist() for key, value in self.lattice._asdict().items()}
        names = {str(length): name for length, name in self.names.known.items()}
        return {"method": self.method, **fields, "names": names, "bases_a_name": self.names.bases}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "MarkerBins":
        kinds: dict[str, Any] = dict.fromkeys(["repeat", "first", "phase"], int)
        kinds |= dict.fromkeys(["positions", "counts", "doubts"], lambda x: np.array(x, float))
        kinds |= {"off_lattice": str}
        lattice = Lattice._make(kinds.get(name, float)(stored[name]) for name in Lattice._fields)
        arrays = np.array([lattice.positions, lattice.counts, lattice.doubts])
        if not (
            stored["method"] in METHODS
            and lattice.off_lattice in OFF_LATTICE
            and 1 <= lattice.repeat <= MAX_REPEAT
            and np.isfinite(arrays).all()
            and lattice.counts.sum() > 0
            and (np.diff(lattice.positions) > 0).all()
        ):
            raise ValueError("a value is out of range")
        known = {int(length): str(name) for length, name in stored["names"].items()}
        return cls(stored["method"], lattice, AlleleNames(known, int(stored["bases_a_name"])))


class Binned(NamedTuple):
    bins: MarkerBins
    calls: Calls
    shifts: Shifts

    @property
    def errors(self) -> np.ndarray:
        return self.calls.adjusted - self.bins.lattice.positions[self.calls.places]

    def s_w(self, sizes: Sizes, counted: np.ndarray) -> float:
        """The paper's S_w, but relative to each bin's width, so that narrow bins do not flatter it.

        What the positions and runs' shifts were free to absorb is added back to the errors. A
        run's stretch absorbs about as much as its shift.
        """
        lattice, places = self.bins.lattice, self.calls.places
        freedom = lattice.doubts[places] + 2 * self.shifts.variances[sizes.runs]
        squares = (self.errors**2 + freedom) / (1 + self.drift) ** 2
        return float(2 * np.sqrt((squares / widths(lattice)[places] ** 2)[counted].mean()))

    def flags(self) -> np.ndarray:
        """Each call's flag, as an index into `FLAGS`."""
        lattice, calls = self.bins.lattice, self.calls
        named = np.isin(lattice.lengths, list(self.bins.names.known))
        far = abs(self.errors) > _NEAR_THE_EDGE * lattice.repeat * lattice.spacing
        if sd := np.hypot(lattice.peak_sd, lattice.injection_sd):
            far |= abs(self.errors) > max(_LADDER_WINDOW, 4 * sd)
        conditions = calls.strays > 0.5, (calls.probabilities < _SURE) | far
        return np.select([*conditions, ((lattice.classes > 0) & ~named)[calls.places]], [3, 2, 1])

    @property
    def drift(self) -> float:
        lattice = self.bins.lattice
        weights = np.sqrt(lattice.counts) + 1e-6
        return float(np.polyfit(lattice.lengths, lattice.positions, 1, w=weights)[0] - 1)


def widths(lattice: Lattice) -> np.ndarray:
    """For each length, the bases to the nearest other that is in use."""
    shares = np.bincount(lattice.classes, lattice.counts) / lattice.counts.sum()
    in_use = np.flatnonzero(np.r_[True, shares[1:] >= _IN_USE])
    gaps = (lattice.classes[:, None] - in_use) % lattice.repeat
    return np.where(gaps, np.minimum(gaps, lattice.repeat - gaps), lattice.repeat).min(axis=1)


def by_least_squares(
    sizes: Sizes, faint: np.ndarray, repeat: int, midpoint: float, drift: float
) -> Binned:
    lattice = Lattice.straight(repeat, midpoint, 1 + drift, sizes.values)
    places = nearest_bins(lattice, sizes.values[~faint]).places
    lattice = lattice._replace(counts=1.0 * np.bincount(places, minlength=len(lattice.counts)))
    return by_saved_bins(sizes, faint, MarkerBins(LEAST_SQUARES, lattice.anchored()))


def by_size_model(sizes: Sizes, faint: np.ndarray, repeat: int, off_lattice: str) -> Binned:
    fit = fit_sizes(sizes.subset(~faint).without_twins(), repeat, sizes.runs.max() + 1, off_lattice)
    bins = MarkerBins(PROBABILISTIC, _extend(fit.lattice, sizes))
    return _call_alleles(bins, fit.shifts, sizes, faint)


def by_saved_bins(sizes: Sizes, faint: np.ndarray, bins: MarkerBins) -> Binned:
    bins, runs = bins._replace(lattice=_extend(bins.lattice, sizes)), sizes.runs.max() + 1
    shifts = Shifts.of(np.zeros(runs), 0)
    if bins.method == PROBABILISTIC:
        shifts = fit_runs(sizes.subset(~faint).without_twins(), bins.lattice, runs)
    return _call_alleles(bins, shifts, sizes, faint)


def _extend(lattice: Lattice, sizes: Sizes) -> Lattice:
    return lattice.covering(sizes.values.min() - FURTHEST, sizes.values.max() + FURTHEST)


def _call_alleles(bins: MarkerBins, shifts: Shifts, sizes: Sizes, faint: np.ndarray) -> Binned:
    lattice, tall = bins.lattice, sizes.subset(~faint)
    calls = _call_by_window(lattice, shifts.removed(sizes))
    if bins.method == PROBABILISTIC:
        of_tall = call_sizes(lattice, shifts, tall)
    else:
        of_tall = nearest_bins(lattice, tall.values)
    for whole, part in zip(calls, of_tall, strict=True):
        whole[~faint] = part
    return Binned(bins, calls, shifts)


def _call_by_window(lattice: Lattice, sizes: np.ndarray) -> Calls:
    """Call each size as the nearest length that is a whole number of repeats from an allele."""
    places = np.flatnonzero(np.isin(lattice.classes, [0, *lattice.classes[lattice.counts > 0.5]]))
    positions = lattice.positions[places]
    nearest = places[np.searchsorted((positions[1:] + positions[:-1]) / 2, sizes)]
    strays = abs(sizes - lattice.positions[nearest]) > _LADDER_WINDOW
    return Calls(nearest, np.full(len(sizes), np.nan), 1.0 * strays, sizes)
