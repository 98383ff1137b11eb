"""Alleles that the lab's bins have no name for."""

import numpy as np
import pandas as pd

from stratum.genetics.calls import called
from stratum.genetics.kit import Kit
from stratum.genetics.names import AMELOGENIN, OFF_LADDER, from_repeats, to_repeats

_MIN_HEIGHT = 100.0
_MIN_SHARE = 0.2
"""Of the tallest peak of the marker, and of any peak nearby that could have pulled this one up."""


def name_off_ladder(peaks: pd.DataFrame, kit: Kit) -> pd.DataFrame:
    """Name the off-ladder peaks that look like alleles, and mark them in a column `renamed`.

    Such a peak is tall, stands clear of taller ones, and lies a whole number of bases from the
    nearest tall called peak, or else from the kit's sizes.
    """
    tallest = peaks.groupby(["sample", "marker"], sort=False)["height"].transform("max")
    tall = peaks["height"] >= np.maximum(_MIN_HEIGHT, _MIN_SHARE * tallest)
    suspects = peaks[tall & (peaks["allele"] == OFF_LADDER) & (peaks["marker"] != AMELOGENIN)]
    if suspects.empty:
        return peaks.assign(renamed=False)
    suspects = suspects.dropna(subset="size")
    by_sample = peaks[peaks["sample"].isin(suspects["sample"])].groupby("sample")
    names = {}
    for label, peak in suspects.iterrows():
        others, marker = by_sample.get_group(peak["sample"]).drop(label), kit[peak["marker"]]
        gaps, same = abs(others["size"] - peak["size"]), others["marker"] == peak["marker"]
        ratios = peak["height"] / others["height"]
        pulled_up = ~same & (gaps < 1.5) & (ratios < _MIN_SHARE)
        shoulder = same & (gaps < 2.5) & (ratios < np.where(gaps < 1.5, 1, 2 * _MIN_SHARE))
        if pulled_up.any() or shoulder.any():
            continue
        guides = called(others[same & (ratios < 4)])
        bases = (peak["size"] - marker.size_at_zero) / marker.size_per_repeat * marker.repeat_length
        if len(guides):
            guide = guides.loc[gaps[guides.index].idxmin()]
            repeats, extra = to_repeats(guide["allele"])
            apart = (peak["size"] - guide["size"]) / marker.size_per_repeat + repeats
            bases = apart * marker.repeat_length + extra
        if abs(bases - round(bases)) < 0.3 and bases > 0:
            names[label] = from_repeats(*divmod(round(bases), marker.repeat_length))
    renamed = peaks.index.isin(list(names))
    alleles = peaks["allele"].mask(renamed, pd.Series(names, dtype=object))
    return peaks.assign(allele=alleles, renamed=renamed)
