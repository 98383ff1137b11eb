"""Bins that are kept, so that labels stay put when a plate is added."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from stratum.binning.bins import MarkerBins
from stratum.errors import InputError
from stratum.genetics.names import marker_name
from stratum.io.output import write_json
from stratum.io.stored import read_stored
from stratum.reports.display import Displayed

FORMAT, VERSION = "stratum-bins", 1


@dataclass(frozen=True, repr=False)
class Bins(Displayed):
    """Each marker's bins, and how often each allele was seen. It holds no sample's name."""

    markers: Mapping[str, MarkerBins]
    drawable = False

    @cached_property
    def _names(self) -> dict[str, str]:
        return {marker_name(name): name for name in self.markers}

    def find(self, marker: str) -> MarkerBins | None:
        spelling = self._names.get(marker_name(marker), "")
        return self.markers.get(marker) or self.markers.get(spelling)

    def with_markers(self, markers: Mapping[str, MarkerBins]) -> "Bins":
        replaced = set(map(marker_name, markers))
        kept = {m: bins for m, bins in self.markers.items() if marker_name(m) not in replaced}
        return Bins({**kept, **markers})

    @property
    def table(self) -> pd.DataFrame:
        """`marker, allele, size, left, right, count` of the alleles that they were made from."""
        rows = []
        for marker, bins in self.markers.items():
            places = np.flatnonzero(bins.lattice.counts > 0.5)
            counts = bins.lattice.counts[places].round().astype(int)
            for named, count in zip(bins.named_bins(places), counts, strict=True):
                rows.append((marker, *named, count))
        return pd.DataFrame(rows, columns=["marker", "allele", "size", "left", "right", "count"])

    def _display(self) -> tuple[str, pd.DataFrame]:
        return f"Bins of {len(self.markers)} markers", self.table.set_index(["marker", "allele"])

    def save(self, path: str | Path) -> None:
        markers = {name: bins.to_json() for name, bins in self.markers.items()}
        write_json({"format": FORMAT, "version": VERSION, "markers": markers}, path)


BinsSource: TypeAlias = Bins | str | Path


def read_bins(source: BinsSource) -> Bins:
    """Open what `Bins.save` wrote."""
    if isinstance(source, Bins):
        return source
    stored = read_stored(source, FORMAT, VERSION)
    try:
        return Bins({m: MarkerBins.from_json(fields) for m, fields in stored["markers"].items()})
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{source} holds damaged bins: {error!r}") from None
