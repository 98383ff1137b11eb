"""A kit's dyes, repeat lengths and fragment sizes, learnt from profiles."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.genetics.calls import called
from stratum.genetics.names import AMELOGENIN, OFF_LADDER, dye_name, marker_name, to_repeats

Threshold = float | Mapping[str, float] | None
"""One analytical threshold in RFU, or several by marker or dye, with `default` for the rest."""

UNCUT_BELOW = 6
"""A dye with a peak lower than this was exported without a threshold."""


class Marker(NamedTuple):
    """Where a marker's alleles run. Nothing here tells which alleles anyone has."""

    dye: str
    repeat_length: int
    size_at_zero: float
    size_per_repeat: float
    """As measured, which differs a little from the repeat length."""
    centre: float
    """The size in the middle of the marker's range."""

    def sizes(self, alleles: Iterable[str]) -> np.ndarray:
        repeats, extra = np.reshape([to_repeats(allele) for allele in alleles], (-1, 2)).T
        return self.size_at_zero + self.size_per_repeat * repeats + extra


Kit = Mapping[str, Marker]


def dyes_of(kit: Kit) -> dict[str, str]:
    return {name: marker.dye for name, marker in kit.items()}


def learn_kit(peaks: pd.DataFrame) -> dict[str, Marker]:
    """Learn each marker's dye, and the line from its allele names to their sizes."""
    kit = {}
    for marker, calls in called(peaks).groupby("marker", sort=False):
        place = f"{calls['file'].iloc[0]}, marker {marker}"
        dyes = sorted(set(calls["dye"].unique()) - {""})
        sizes = calls.groupby("allele")["size"].agg(["median", "count"]).dropna()
        if not dyes or sizes.empty:
            raise InputError(f"{place}: calibration needs the Dye and Size columns of the export")
        if len(dyes) > 1:
            raise InputError(
                f"{place}: it is in dyes {' and '.join(dyes)}; calibrate each kit apart"
            )
        repeats, extra = np.transpose([to_repeats(allele) for allele in sizes.index])
        whole, weights = sizes["median"].to_numpy() - extra, sizes["count"].to_numpy()
        slope = 6.0 if marker == AMELOGENIN else 4.0
        if np.ptp(repeats):
            slope = np.polyfit(repeats, whole, 1, w=np.sqrt(weights))[0]
        if not 0.5 < slope < 10:
            raise InputError(f"{place}: its sizes do not rise with its alleles' repeat numbers")
        kit[marker] = Marker(
            dye=dyes[0],
            repeat_length=round(slope),
            size_at_zero=float(np.average(whole - slope * repeats, weights=weights)),
            size_per_repeat=float(slope),
            centre=float(5 * round(np.average(sizes["median"], weights=weights) / 5)),
        )
    return kit


def located(peaks: pd.DataFrame, kit: Kit) -> pd.DataFrame:
    """The peaks at the kit's markers, with its `nominal` sizes, which fill in unmeasured ones."""
    peaks = peaks[peaks["marker"].isin(list(kit)) & (peaks["height"] > 0)]
    markers, names = pd.factorize(peaks["marker"])
    alleles, labels = pd.factorize(peaks["allele"])
    on_ladder = np.array([label != OFF_LADDER for label in labels], dtype=bool)
    sizes = np.full((len(names), len(labels)), np.nan)
    for row, name in zip(sizes, names, strict=True):
        row[on_ladder] = kit[name].sizes(labels[on_ladder])
    nominal = sizes[markers, alleles]
    return peaks.assign(
        dye=np.array([kit[name].dye for name in names], dtype=object)[markers],
        nominal=nominal,
        sized=peaks["size"].notna(),
        size=np.where(peaks["size"].isna(), nominal, peaks["size"]),
    )


def thresholds_by_marker(
    threshold: Threshold, dyes: Mapping[str, str], otherwise: Mapping[str, float]
) -> dict[str, float]:
    """Each marker's threshold: its own, else its dye's, else the default, else `otherwise`."""
    if threshold is None:
        threshold = {}
    given = dict(threshold) if isinstance(threshold, Mapping) else {"default": threshold}
    levels: list[dict[str, float]] = [{}, {}, {}]
    for key, value in given.items():
        if not 0 <= value < float("inf"):
            raise InputError(f"a threshold is a height in RFU, not {value}")
        in_dye = [marker for marker, dye in dyes.items() if dye == dye_name(key)]
        if key.casefold() == "default":
            levels[0].update(dict.fromkeys(dyes, value))
        elif marker_name(key) in dyes:
            levels[2][marker_name(key)] = value
        elif in_dye:
            levels[1].update(dict.fromkeys(in_dye, value))
        else:
            raise InputError(f"the threshold for {key!r} is for no marker or dye of this kit")
    chosen = {**otherwise, **levels[0], **levels[1], **levels[2]}
    # Heights are whole numbers, and none is below 1.
    return {marker: float(max(1, np.ceil(chosen[marker]))) for marker in dyes}


def likely_threshold(lowest_peak: float) -> float:
    """The round threshold at which an export with this lowest peak was probably cut."""
    if lowest_peak < UNCUT_BELOW:
        return 1
    return lowest_peak if lowest_peak < 20 else 5 * (lowest_peak // 5)


def low_peaks_missing(excess: np.ndarray) -> bool:
    """Whether heights, as multiples of a threshold, stay further above it than chance explains."""
    if excess.min() < 1.25:
        return False
    # Heights spread about evenly in the log.
    return bool((1 - np.log(excess.min()) / np.log(excess.max())) ** (len(excess) - 1) < 1e-3)
