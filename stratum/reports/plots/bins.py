"""Fragment sizes with their bins, and the quality of many markers."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from stratum.reports.plots.page import COLOURS, DYES, INK, Page, legend, plain

_BIN = "#dce8f7"
_MOST_LABELS = 40


def plot_bins(
    sizes: pd.DataFrame, quality: pd.DataFrame, bins: Mapping[str, Sequence[Sequence]]
) -> Figure:
    """One row of panels for each marker. A bin is (name, size, bp below it, bp above it)."""
    figure = Page(13, 0.6 + 2.3 * len(quality))
    grid = figure.subplots(len(quality), 2, width_ratios=[2, 1], squeeze=False)
    for (left, right), (marker, row) in zip(grid, quality.iterrows(), strict=True):
        calls = sizes[sizes["marker"] == marker]
        for _, size, below, above in bins[marker]:
            left.axvspan(size - below, size + above, color=_BIN, lw=0)
            right.axhspan(size - below, size + above, color=_BIN, lw=0)
        low, high = calls["size"].min() - 2, calls["size"].max() + 2
        edges = np.arange(low, high, max(0.1, round((high - low) / 500, 1))) + 0.005
        left.stairs(np.histogram(calls["size"], edges)[0], edges, fill=True, color=INK, zorder=2)
        left.set_yscale("function", functions=(lambda y: np.sign(y) * np.sqrt(abs(y)), np.square))
        left.set(xlim=(low, high), ylabel="sizes", ylim=(0, None))
        names = left.secondary_xaxis("top")
        labelled: list[Sequence] = []
        for named in (named for named in bins[marker] if low < named[1] < high):
            if not labelled or named[1] - labelled[-1][1] > (high - low) / _MOST_LABELS:
                labelled.append(named)
        left.yaxis.set_major_locator(MaxNLocator(4, integer=True))
        ticks = [named[1] for named in labelled]
        names.set_xticks(ticks, [named[0] for named in labelled], size=7, parse_math=False)
        title = f"{marker}: repeat {row['repeat']}, S_w {row['s_w']:.2f} ({row['grade']})"
        left.set_title(title, loc="left", size=10, parse_math=False)

        calls = calls.sort_values("size")
        ranks, doubtful = (
            np.arange(len(calls)),
            calls["flag"].isin(["uncertain", "outlier"]).to_numpy(),
        )
        shown = {}
        if (calls["raw"] != calls["size"]).any():
            shown["as measured"] = right.plot(ranks, calls["raw"], ".", color="0.7", ms=2)[0]
        shown["as binned"] = right.plot(ranks, calls["size"], ".", color=INK, ms=2)[0]
        if doubtful.any():
            points = ranks[doubtful], calls["size"][doubtful]
            shown["doubtful"] = right.plot(*points, ".", color=DYES["R"], ms=4)[0]
        right.set(ylim=(low, high), ylabel="size (bp)")
        legend(right, shown, loc="upper left", markerscale=2)
        plain(left)
        plain(right)
    grid[-1, 0].set_xlabel("size (bp), less its run's shift")
    grid[-1, 1].set_xlabel("rank")
    return figure


def plot_quality(quality: pd.DataFrame, limits: Sequence[float]) -> Figure:
    figure = Page(10, 4)
    left, right = figure.subplots(1, 2)
    groups, shown = dict(list(quality.groupby("repeat"))), {}
    colours = np.resize(COLOURS, len(groups)).tolist()
    edges = np.arange(0, max(0.6, quality["s_w"].max()) + 0.025, 0.025).tolist()
    left.hist([rows["s_w"] for rows in groups.values()], edges, stacked=True, color=colours)
    for (repeat, rows), colour in zip(groups.items(), colours, strict=True):
        shown[f"{repeat} bp repeats"] = right.scatter(rows["largest"], rows["drift"], 14, colour)
    for limit in limits:
        left.axvline(limit, color="0.5", linestyle=":")
    left.set(xlabel="S_w, with the limits of the grades", ylabel="markers")
    left.locator_params("y", integer=True)
    right.axhline(0, color="0.75", linewidth=1, zorder=0)
    right.set(xlabel="size of the largest allele (bp)", ylabel="drift")
    legend(right, shown)
    plain(left)
    plain(right)
    return figure
