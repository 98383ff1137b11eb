"""The observed peaks around each position of a profile, which its background depends on."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from stratum.components.background import PULL_UP_GAPS, Site
from stratum.genetics.kit import Kit
from stratum.genetics.names import OFF_LADDER, shifted, to_repeats
from stratum.models.capillary.positions import REMAINDER
from stratum.models.capillary.protocol import LabProtocol

_STEP = 0.2
"""The resolution, in bp, of the trace on which peaks are looked up by size."""
_REACH = 15
_OFFSETS = np.arange(-_REACH, _REACH + 1) * _STEP
_SHOULDERS = [(1.5, 2.5), (0.7, 1.5), (-1.5, -0.7), (-2.5, -1.5)]


class Peaks(NamedTuple):
    """One sample's peaks, as arrays."""

    markers: Int[np.ndarray, " peaks"]
    dyes: Int[np.ndarray, " peaks"]
    positions: Int[np.ndarray, " peaks"]
    """In the layout, or -1."""
    off_ladder: np.ndarray
    sizes: Float[np.ndarray, " peaks"]
    heights: Float[np.ndarray, " peaks"]


def dyes_of(kit: Kit) -> list[str]:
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
        keys = [(name, allele) for name, (alleles, _, _) in markers.items() for allele in alleles]
        self.index = pd.MultiIndex.from_tuples(keys)
        self.sizes = np.concatenate([sizes for _, sizes, _ in markers.values()])
        self.frequencies = np.concatenate([shares for _, _, shares in markers.values()])
        self.markers = np.array([list(kit).index(name) for name, _ in keys], dtype=np.int32)
        self.marker_dyes = np.array([dyes_of(kit).index(m.dye) for m in kit.values()], np.int32)
        self.centres = np.array([marker.centre for marker in kit.values()])
        repeats = np.array([marker.repeat_length for marker in kit.values()])
        self._lengths = (self.sizes - self.centres[self.markers]) / repeats[self.markers]
        self._limits = np.array([protocol.thresholds[name] - 0.5 for name in kit])[self.markers]
        self._named = np.array([allele != REMAINDER for _, allele in keys])
        self._partial = np.array([bool(allele and to_repeats(allele)[1]) for _, allele in keys])
        places = {key: place for place, key in enumerate(keys)}
        self._parents = np.array(
            [
                [places.get((name, shifted(a, step)), -1) if a else -1 for step in (1, 2, -1)]  # type: ignore[arg-type]
                for name, a in keys
            ]
        )

    def arrays(self, peaks: pd.DataFrame) -> Peaks:
        """Located peaks, of any number of samples."""
        markers = pd.Index(list(self.kit)).get_indexer(peaks["marker"])
        return Peaks(
            markers,
            self.marker_dyes[markers],
            self.index.get_indexer(pd.MultiIndex.from_frame(peaks[["marker", "allele"]])),
            (peaks["allele"] == OFF_LADDER).to_numpy(),
            np.nan_to_num(peaks["size"].to_numpy(float)),
            peaks["height"].to_numpy(float),
        )

    def baseline(self, peaks: Peaks) -> tuple[np.ndarray, np.ndarray]:
        """By dye, the median log height of the off-ladder peaks, and how many there are."""
        heights = [peaks.heights[peaks.off_ladder & (peaks.dyes == dye)] for dye in range(self.marker_dyes.max() + 1)]
        medians = [np.log(np.sort(own)[: (3 * len(own) + 3) // 4]).mean() if len(own) else 0.0 for own in heights]
        return np.array(medians), np.array([len(own) for own in heights])

    def sites(self, peaks: Peaks, usual_baseline: np.ndarray | None = None) -> Site:
        """Read one sample at every position."""
        # The last place takes the peaks that are at no position, and is then emptied.
        heights, measured = np.zeros((2, len(self.sizes) + 1))
        rising = np.argsort(peaks.heights, kind="stable")
        heights[peaks.positions[rising]] = peaks.heights[rising]
        measured[peaks.positions[rising]] = peaks.sizes[rising]
        heights[-1] = 0

        # Each marker's tall peaks show how far this run is shifted from the kit's sizes.
        weights = heights[:-1] ** 2
        moments = np.bincount(self.markers, weights * (measured[:-1] - self.sizes), len(self.kit))
        overall, doubt = moments.sum() / (weights.sum() + 1), 50.0**2
        shifts = (moments + doubt * overall) / (np.bincount(self.markers, weights, len(self.kit)) + doubt)
        cells = np.rint((self.sizes + shifts[self.markers]) / _STEP).astype(int).clip(_REACH)
        own_cells = np.rint(peaks.sizes / _STEP).astype(int).clip(0)
        trace = np.zeros((max(cells.max(), own_cells.max(initial=0)) + _REACH + 1, self.marker_dyes.max() + 1), np.float32)
        trace[own_cells[rising], peaks.dyes[rising]] = peaks.heights[rising]
        around = trace[cells + np.arange(-_REACH, _REACH + 1)[:, None]] * self._named[:, None]

        dyes, rows = self.marker_dyes[self.markers], np.arange(len(cells))
        own_dye = around[:, rows, dyes]
        around[:, rows, dyes] = 0
        # A peak that sits off its position's size is no neighbour to itself.
        own_dye[own_dye == heights[:-1].astype(np.float32)] = 0
        shoulders = [own_dye[(low < _OFFSETS) & (high > _OFFSETS)].max(0) for low, high in _SHOULDERS]
        gaps = np.searchsorted(PULL_UP_GAPS, abs(_OFFSETS))
        totals = np.bincount(peaks.markers, peaks.heights, len(self.kit))

        noisiness = np.zeros(len(cells))
        if usual_baseline is not None:
            levels, counts = self.baseline(peaks)
            noisiness = ((levels - usual_baseline) * counts / (counts + 5))[dyes]
        return Site(
            marker=self.markers,
            dye=dyes,
            length=self._lengths,
            partial=1.0 * self._partial,
            frequency=self.frequencies,
            noisiness=noisiness,
            neighbours=np.column_stack([heights[self._parents], *shoulders, totals[self.markers] - heights[:-1]]),
            other_dyes=np.stack([around[gaps == gap].max(axis=0) for gap in range(len(PULL_UP_GAPS))], axis=2),
            height=heights[:-1],
            limit=self._limits,
        )
