"""One sample's peaks, with what each contributor is fitted to give them."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stratum.reports.plots.page import COLOURS, DYES, INK, Page, legend, plain, short_name

_MARKERS_A_LINE = 7
_MOST_MARKERS = 56
_MOST_BARS = 10
_PEAK_SD = 0.3
"""The width, in bp, at which peaks are drawn. An export gives only their heights."""


def plot_profile(peaks: pd.DataFrame, parts: pd.DataFrame | None = None) -> Figure:
    """`parts` has the height expected from each source, by marker and allele."""
    parts = pd.DataFrame() if parts is None else parts.loc[:, parts.any()]
    real = peaks[peaks["height"] > 0]
    sized = len(real) and real["size"].notna().all()
    figure, shown = _electropherogram(real, parts) if sized else _reads(peaks, parts)
    figure.suptitle(peaks["sample"].iloc[0], x=0.01, ha="left", parse_math=False)
    if parts.size:
        legend(figure, shown, loc="outside lower center", ncols=min(len(shown), 6))
    return figure


def _electropherogram(peaks: pd.DataFrame, parts: pd.DataFrame) -> tuple[Figure, dict[str, Any]]:
    dyes = sorted(peaks["dye"].unique(), key=lambda dye: [*DYES, dye].index(dye))
    figure, shown = Page(12, 0.9 + 1.8 * len(dyes)), dict[str, Any]()
    panels = figure.subplots(len(dyes), sharex=True, squeeze=False)[:, 0]
    sizes = np.arange(peaks["size"].min() - 5, peaks["size"].max() + 5, 0.1)
    for axes, dye in zip(panels, dyes, strict=True):
        in_dye = peaks[peaks["dye"] == dye]
        fitted = in_dye.sort_values("height").drop_duplicates(["marker", "allele"], keep="last")
        shown |= _stack(axes, fitted["size"], fitted, parts, 2.4)
        distances = (sizes[:, None] - in_dye["size"].to_numpy()) / _PEAK_SD
        bells = np.exp(-(distances**2).clip(max=99) / 2)
        colour = "k" if parts.size else DYES.get(dye, INK)
        trace = (bells * in_dye["height"].to_numpy()).max(axis=1)
        (shown["observed"],) = axes.plot(sizes, trace, color=colour, linewidth=0.6)
        expected = parts.sum(axis=1).groupby(level=[0, 1]).max() if parts.size else {}
        keys = zip(in_dye["marker"], in_dye["allele"], strict=True)
        tops = np.maximum(in_dye["height"], [expected.get(key, 0) for key in keys])
        top = max(tops.max(), 50)
        for marker, at in in_dye.assign(top=tops).groupby("marker"):
            centre = np.average(at["size"], weights=at["height"] ** 2)
            style, ink = {"ha": "center", "parse_math": False}, DYES.get(dye, "k")
            axes.text(centre, 1.25 * top, marker, size=8, weight="bold", color=ink, **style)
            for peak in at[at["height"] > 0.15 * at["height"].max()].itertuples():
                axes.text(peak.size, peak.top + 0.02 * top, peak.allele, size=6, **style)
        axes.set(ylim=(0, 1.42 * top), xlim=sizes[[0, -1]], ylabel="RFU")
        plain(axes)
    panels[-1].set_xlabel("fragment size (bp)")
    return figure, shown


def _reads(peaks: pd.DataFrame, parts: pd.DataFrame) -> tuple[Figure, dict[str, Any]]:
    """For a profile without sizes: one panel for each marker, with bars for its tallest alleles."""
    names = parts.index.unique("marker") if parts.size else peaks["marker"].unique()
    lines = -(-len(names[:_MOST_MARKERS]) // _MARKERS_A_LINE)
    figure, shown = Page(12, 0.9 + 1.7 * lines), dict[str, Any]()
    panels = figure.subplots(lines, _MARKERS_A_LINE, squeeze=False).ravel()
    for axes, marker in zip(panels, names, strict=False):
        bars = peaks[(peaks["marker"] == marker) & (peaks["height"] > 0)]
        bars = bars.nlargest(_MOST_BARS, "height")
        bars = bars.assign(label=bars["allele"].map(short_name))
        bars = bars.sort_values("label", key=partial(pd.to_numeric, errors="coerce"), kind="stable")
        x = np.arange(len(bars))
        shown |= _stack(axes, x, bars, parts, 0.8)
        outline = {"fill": False, "edgecolor": "k", "linewidth": 0.7}
        style = outline if parts.size else {"color": INK}
        shown["observed"] = axes.bar(x, bars["height"], 0.8, **style)
        turned = len(bars) > 5 or bars["label"].str.len().max() > 4
        axes.set_xticks(x, bars["label"], size=7, rotation=90 if turned else 0, parse_math=False)
        axes.set_xlim((len(bars) - 1) / 2 + np.array([-0.5, 0.5]) * (max(len(bars), 4) + 0.4))
        axes.set_title(marker, size=9, parse_math=False)
        axes.tick_params(axis="y", labelsize=7)
        plain(axes)
    for axes in panels[len(names) :]:
        axes.remove()
    label = "reads or RFU"
    if len(names) > _MOST_MARKERS:
        label = f"The first {_MOST_MARKERS} of {len(names)} markers. {label}"
    figure.supylabel(label, size=9)
    return figure, shown


def _stack(
    axes: Axes, x: Any, peaks: pd.DataFrame, parts: pd.DataFrame, width: float
) -> dict[str, Any]:
    if not (parts.size and len(peaks)):
        return {}
    alleles = pd.MultiIndex.from_frame(peaks[["marker", "allele"]])
    expected = parts.groupby(level=[0, 1]).first().reindex(alleles).fillna(0)
    # A bar that is too low to see only slows the drawing.
    seen = (expected.sum(axis=1) > 0.004 * peaks["height"].max()).to_numpy()
    colours, shown, bottom = dict(zip(parts, COLOURS, strict=False)) | {"background": "0.65"}, {}, 0
    for name, heights in expected[seen].items() if seen.any() else ():
        shown[name] = axes.bar(
            np.asarray(x)[seen], heights, width, bottom, color=colours[name], alpha=0.75
        )
        bottom = bottom + heights
    return shown
