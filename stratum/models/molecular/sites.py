"""The observed peaks around each position of a profile, which its background depends on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from stratum.arrays import AnyArray
from stratum.components.background import PULL_UP_GAPS, Site
from stratum.genetics.kit import Kit
from stratum.genetics.names import OFF_LADDER, shifted, to_repeats
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.factored import REMAINDER

_STEP = 0.2
"""The resolution, in bp, of the trace on which peaks are looked up by size."""
_REACH = 15
_CELLS = np.arange(-_REACH, _REACH + 1)
_SHOULDERS = [abs(_CELLS * _STEP - middle) < 0.41 for middle in (2.0, 1.1, -1.1, -2.0)]
_GAPS = [np.searchsorted(PULL_UP_GAPS, abs(_CELLS) * _STEP) == gap for gap in range(3)]
_NOISY = 40.0
"""Peaks up to this height cluster as noise does, and have no shoulders."""
_GUIDE_HEIGHT = 100.0
"""A peak this tall tells as much of its marker's shift in size as the rest of the sample does."""


class Peaks(NamedTuple):
    """One sample's peaks, as arrays."""

    markers: Int[np.ndarray, " peaks"]
    positions: Int[np.ndarray, " peaks"]
    """In the layout, or -1."""
    off_ladder: Bool[np.ndarray, " peaks"]
    sized: Bool[np.ndarray, " peaks"]
    sizes: Float[np.ndarray, " peaks"]
    heights: Float[np.ndarray, " peaks"]


class Grid(NamedTuple):
    """Where positions are, and the markers that they belong to."""

    markers: Int[AnyArray, " positions"]
    sizes: Float[AnyArray, " positions"]
    is_y: Bool[AnyArray, " positions"]
    centres: Float[AnyArray, " markers"]
    repeats: Int[AnyArray, " markers"]
    thresholds: Float[AnyArray, " markers"]

    @property
    def lengths(self) -> Float[AnyArray, " positions"]:
        """In repeats beyond the middle of the marker."""
        return (self.sizes - self.centres[self.markers]) / self.repeats[self.markers]


def noisiness(
    levels: AnyArray, counts: AnyArray, usual_baseline: AnyArray
) -> Float[AnyArray, " dyes"]:
    """The log of a run's baseline noise over the usual, from its `Layout.baseline`."""
    # A calibration without off-ladder peaks has nothing to compare with.
    return (levels - usual_baseline) * counts / (counts + 4) * (usual_baseline > 0)


def distinct_dyes(kit: Kit) -> list[str]:
    return sorted({marker.dye for marker in kit.values()})


class Layout:
    """A set of positions at a kit's markers, at which any number of samples can be read."""

    def __init__(
        self,
        protocol: LabProtocol,
        markers: Mapping[str, tuple[Sequence[str], np.ndarray, np.ndarray]],
    ) -> None:
        """`markers` holds the alleles at each, their sizes and their frequencies."""
        self.kit = kit = protocol.kit
        dyes, names = distinct_dyes(kit), list(kit)
        keys = [(name, allele) for name, (alleles, _, _) in markers.items() for allele in alleles]
        self._places: dict[tuple[str, str | None], int] = {key: at for at, key in enumerate(keys)}
        self.alleles = np.array([allele for _, allele in keys])
        self.markers = np.array([names.index(name) for name, _ in keys], dtype=np.int32)
        self.sizes = np.concatenate([sizes for _, sizes, _ in markers.values()])
        self.centres = np.array([marker.centre for marker in kit.values()])
        self.thresholds = np.array([protocol.thresholds[name] for name in kit])
        self._frequencies = np.concatenate([shares for _, _, shares in markers.values()])
        self._dyes = np.array([dyes.index(marker.dye) for marker in kit.values()], dtype=np.int32)
        self._dye_count, self._uncut = len(dyes), protocol.is_uncut
        repeats = np.array([marker.repeat_length for marker in kit.values()])
        self.grid = Grid(
            self.markers, self.sizes, self.alleles == "Y", self.centres, repeats, self.thresholds
        )
        self._partial = np.array([float(bool(a and to_repeats(a)[1])) for _, a in keys])
        self._parents = np.array(
            [
                [
                    self._places.get((name, shifted(a, step) if a else None), -1)
                    for step in (1, 2, -1)
                ]
                for name, a in keys
            ]
        )

    def arrays(self, peaks: pd.DataFrame) -> Peaks:
        """Located peaks, of any number of samples."""
        keys = zip(peaks["marker"].to_numpy(), peaks["allele"].to_numpy(), strict=True)
        return Peaks(
            pd.Index(list(self.kit)).get_indexer(peaks["marker"]),
            np.array([self._places.get(key, -1) for key in keys], dtype=int),
            (peaks["allele"] == OFF_LADDER).to_numpy(),
            peaks["sized"].to_numpy(),
            np.nan_to_num(peaks["size"].to_numpy(float)),
            peaks["height"].to_numpy(float),
        )

    def baseline(self, peaks: Peaks) -> tuple[np.ndarray, np.ndarray]:
        """By dye, the mean log height of the lower off-ladder peaks, and how many there are."""
        dyes = np.where(peaks.off_ladder, self._dyes[peaks.markers], -1)
        logs = [np.sort(np.log(peaks.heights[dyes == dye])) for dye in range(self._dye_count)]
        lower = [ordered[: (3 * len(ordered) + 3) // 4] for ordered in logs]
        counts = np.array([len(kept) for kept in lower])
        return np.array([kept.sum() for kept in lower]) / np.maximum(counts, 1), counts

    def sites(self, peaks: Peaks, usual_baseline: np.ndarray | None = None) -> Site:
        """Read one sample at every position. Without `usual_baseline` its noise is as usual."""
        # Writing in order of height keeps the taller of two peaks with one name.
        peaks = Peaks(*(column[np.argsort(peaks.heights, kind="stable")] for column in peaks))
        # The last place takes the peaks that are at no position, and is then emptied.
        by_place = np.zeros((3, len(self.sizes) + 1))
        by_place[:, peaks.positions] = peaks.heights, peaks.sizes, peaks.sized
        by_place[:, -1] = 0
        heights, measured, sized = by_place[:, :-1]
        shifts, doubts = self._shifts(np.minimum(heights, 200) ** 2 * sized, measured - self.sizes)
        shoulders, other_dyes = self._around(peaks, self.sizes + shifts, heights)

        dyes, by_dye = self._dyes[self.markers], np.zeros(self._dye_count)
        if usual_baseline is not None and self._uncut:
            by_dye = noisiness(*self.baseline(peaks), usual_baseline)
        lean = heights @ (self.centres.mean() - self.sizes) / (heights.sum() + 500) / 50
        return Site(
            marker=self.markers,
            dye=dyes,
            length=self.grid.lengths,
            partial=self._partial,
            frequency=self._frequencies,
            noisiness=by_dye[dyes],
            damage=np.full(len(heights), lean),
            neighbours=np.column_stack([by_place[0, self._parents], shoulders]),
            other_dyes=other_dyes,
            height=heights,
            limit=self.thresholds[self.markers] - 0.5,
            offset=sized * (measured - self.sizes - shifts),
            offset_doubt=np.where(sized, doubts, -1.0),
        )

    def _shifts(self, weights: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far the marker's other peaks run from the kit's sizes, and the doubt about that."""
        overall, guide = weights @ errors / (weights.sum() + 1), _GUIDE_HEIGHT**2
        moments, totals = (
            np.bincount(self.markers, w)[self.markers] - w for w in (weights * errors, weights)
        )
        return (moments + guide * overall) / (totals + guide), guide / (totals + guide)

    def _around(
        self, peaks: Peaks, sizes: np.ndarray, heights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The tallest peak in each window about each size: in the same dye, and in the others."""
        cells, peak_cells = (
            np.rint(bp / _STEP).astype(int).clip(_REACH) for bp in (sizes, peaks.sizes)
        )
        length = max(cells.max(), peak_cells.max(initial=0)) + _REACH + 1
        trace = np.zeros((length, self._dye_count), dtype=np.float32)
        trace[peak_cells, self._dyes[peaks.markers]] = peaks.heights
        around = trace.take(cells + _CELLS[:, None], axis=0)
        around[:, self.alleles == REMAINDER] = 0

        in_its_dye = slice(None), np.arange(len(cells)), self._dyes[self.markers]
        same_dye = around[in_its_dye]
        around[in_its_dye] = 0
        # A peak that sits off its position's size is no neighbour to itself.
        same_dye[same_dye == heights.astype(np.float32)] = 0
        return (
            np.stack([same_dye[window].max(axis=0) for window in _SHOULDERS], axis=1).clip(_NOISY)
            - _NOISY,
            np.stack([around[window].max(axis=0) for window in _GAPS], axis=2),
        )
