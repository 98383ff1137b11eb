"""One sample's peaks."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from stratum.plots.page import DYES, INK, Page, plain

_MARKERS_A_LINE = 10


def plot_profile(peaks: pd.DataFrame) -> Figure:
    """One sample's peaks, a panel a dye."""
    if peaks["size"][peaks["height"] > 0].isna().any():
        return _plot_reads(peaks)
    dyes = list(peaks["dye"].unique())
    figure = Page(11, 0.6 + 1.7 * len(dyes))
    panels = figure.subplots(len(dyes), sharex=True, squeeze=False)[:, 0]
    for axes, dye in zip(panels, dyes, strict=True):
        own = peaks[(peaks["dye"] == dye) & (peaks["height"] > 0)]
        top = max(own["height"].max(), 50) if len(own) else 50
        axes.vlines(own["size"], 0, own["height"], color=DYES.get(dye, INK), linewidth=1.5)
        for marker, at in own.groupby("marker"):
            centre = np.average(at["size"], weights=at["height"] ** 2)
            axes.text(
                centre, 1.2 * top, marker, ha="center", size=8, weight="bold", parse_math=False
            )
            for peak in at[at["height"] > 0.15 * at["height"].max()].itertuples():
                axes.text(peak.size, peak.height, peak.allele, ha="center", va="bottom", size=6)
        axes.set(ylim=(0, 1.38 * top), ylabel="RFU")
        plain(axes)
    panels[0].set_title(peaks["sample"].iloc[0], loc="left", parse_math=False)
    panels[-1].set_xlabel("fragment size (bp)")
    return figure


def _plot_reads(peaks: pd.DataFrame) -> Figure:
    """Without sizes, each marker's alleles stand side by side."""
    markers = list(peaks.groupby("marker", sort=False))
    lines = [
        markers[start : start + _MARKERS_A_LINE]
        for start in range(0, len(markers), _MARKERS_A_LINE)
    ]
    figure = Page(11, 0.5 + 1.5 * len(lines))
    panels = figure.subplots(len(lines), squeeze=False, sharey=True)[:, 0]
    for axes, line in zip(panels, lines, strict=True):
        for place, (_, own) in enumerate(line):
            offsets = (np.arange(len(own)) - (len(own) - 1) / 2) * min(0.1, 0.8 / len(own))
            axes.vlines(place + offsets, 0, own["height"], color=INK, linewidth=2)
        axes.set_xticks(range(len(line)), [marker for marker, _ in line], size=8, parse_math=False)
        axes.set(
            xlim=(-0.5, _MARKERS_A_LINE - 0.5),
            ylim=(0, 1.05 * peaks["height"].max()),
            ylabel="height",
        )
        plain(axes)
    panels[0].set_title(peaks["sample"].iloc[0], loc="left", parse_math=False)
    return figure
