"""The positions of single-source profiles, sorted by the one kind of peak that each can hold."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.genetics.calls import tallest_calls
from stratum.genetics.genotypes import Genotype, match_names
from stratum.genetics.kit import located
from stratum.genetics.names import AMELOGENIN
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.capillary.training import MarkerGrid, marker_grids
from stratum.models.gaussian.amplitude import decayed_amplitudes
from stratum.models.gaussian.filters import Filters

COMPONENTS = ("allele", "reverse_stutter", "forward_stutter", "noise")

_SMALL_TARGET, _LARGE_TARGET = 80, 214
"""In bp, the two qPCR targets whose ratio is the degradation index."""


class Place(NamedTuple):
    """The covariates of a position that a mixture has too."""

    amplitude: Any
    """The dye's decayed amplitude, A exp(B size)."""
    level: Any
    """The A of that curve."""
    size: Any
    parent: Any

    def dosed(self, dose: Any) -> "Place":
        return self._replace(amplitude=self.amplitude * dose, level=self.level * dose)


def record_places(grid: MarkerGrid) -> dict[str, tuple[np.ndarray, np.ndarray | None]]:
    """For each component, where heterozygotes can have it alone, and any parents' heights."""
    carried = grid.copies > 0
    below, above = grid.moved(carried, 1), grid.moved(carried, -1)
    heterozygous = (grid.copies.max(axis=1) == 1)[:, None]
    apart = heterozygous & ~(carried & below).any(axis=1, keepdims=True)
    free = grid.binned & ~(carried | below | above)
    if grid.marker == AMELOGENIN:
        return {"allele": (apart & carried, None), "noise": (free, None)}
    return {
        "allele": (apart & carried, None),
        "reverse_stutter": (apart & below & ~above, grid.moved(grid.heights, 1)),
        "forward_stutter": (apart & above & ~below, grid.moved(grid.heights, -1)),
        "noise": (heterozygous & free, None),
    }


def filtered_calls(peaks: pd.DataFrame, protocol: LabProtocol, filters: Filters) -> pd.DataFrame:
    calls = tallest_calls(protocol.above_threshold(located(peaks, protocol.kit)))
    return calls[~filters.artefacts(calls, protocol.kit)]


def sorted_peaks(
    peaks: pd.DataFrame,
    genotypes: Mapping[str, Genotype],
    protocol: LabProtocol,
    filters: Filters,
    pool_dyes: bool,
) -> pd.DataFrame:
    """A row for each such position: `sample, marker, component, height` and its `Place`."""
    samples, kept = list(genotypes), filtered_calls(peaks, protocol, filters)
    by_dye = decayed_amplitudes(kept, protocol.kit, samples, pool_dyes).unstack("dye").loc[samples]
    parts = []
    for grid in marker_grids(kept, genotypes, protocol.kit, bins=peaks):
        levels, decays = (by_dye[name, protocol.kit[grid.marker].dye].to_numpy() for name in "AB")
        for component, (at, parents) in record_places(grid).items():
            rows, columns = np.nonzero(at)
            owners, sizes = grid.samples[rows], grid.sizes[columns]
            parent = np.nan if parents is None else parents[at]
            level, decay = levels[owners], decays[owners]
            place = Place(level * np.exp(decay * sizes), level, sizes, parent)
            codes = list(protocol.kit).index(grid.marker), COMPONENTS.index(component)
            labels = {"sample": owners, "marker": codes[0], "component": codes[1]}
            parts.append(pd.DataFrame(labels | {"height": grid.heights[at]} | place._asdict()))
    records = pd.concat(parts, ignore_index=True)
    names = {"sample": samples, "marker": list(protocol.kit), "component": list(COMPONENTS)}
    for name, categories in names.items():
        records[name] = pd.Categorical.from_codes(records[name], categories)
    return records


def with_templates(records: pd.DataFrame, sheet: pd.DataFrame | None) -> pd.DataFrame:
    """Add each sample's `template`, and what its degradation index leaves of it at each size."""
    if sheet is None:
        return records.assign(template=np.nan, degraded_template=np.nan)
    samples = records["sample"].cat
    found = match_names(samples.categories, sheet.index)
    if not found:
        raise InputError(
            f"the sample sheet has none of the samples, such as {samples.categories[0]!r}"
        )
    template, index = sheet.reindex(samples.categories.map(found)).to_numpy()[samples.codes].T
    rate = np.log(index) / (_LARGE_TARGET - _SMALL_TARGET)
    degraded = template * np.exp(-rate * (records["size"] - _SMALL_TARGET))
    return records.assign(template=template, degraded_template=degraded)
