"""What a fitted mixture says of its contributors, and how well it fits."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stratum.reports.plots.page import COLOURS, DYES, Page, legend, plain, short_name

_SHADES = ("#1f66c1", "#78a6dd", "#bcd3ee")
_MOST_MARKERS = 60


def plot_deconvolution(genotypes: pd.DataFrame, proportions: pd.Series) -> Figure:
    """One panel for each contributor, with a bar of each marker's three likeliest genotypes."""
    markers = list(genotypes["marker"].unique())[:_MOST_MARKERS]
    figure = Page(1.2 + 3 * len(proportions), 1.3 + 0.25 * len(markers))
    panels = figure.subplots(1, len(proportions), sharey=True, squeeze=False)[0]
    for axes, (name, share) in zip(panels, proportions.items(), strict=True):
        possible = genotypes[(genotypes["contributor"] == name) & genotypes["marker"].isin(markers)]
        axes.barh(range(len(markers)), 1, color="0.93")
        for marker, rows in possible.groupby("marker"):
            row, chances = markers.index(marker), rows["probability"].to_numpy()[: len(_SHADES)]
            starts = np.cumsum(chances) - chances
            axes.barh(row, chances, left=starts, color=_SHADES, edgecolor="w")
            for rank, (start, found) in enumerate(zip(starts, rows.itertuples(), strict=False)):
                text = f"{short_name(found.allele_1)}/{short_name(found.allele_2)}"
                if found.probability > 0.026 * len(text):
                    style = {"color": "k" if rank else "w", "size": 7, "va": "center"}
                    axes.text(start + 0.01, row, text, parse_math=False, **style)
        axes.set_title(f"{name} ({share:.0%})", parse_math=False)
        axes.set(xlim=(0, 1), xlabel="probability", ylim=(len(markers) - 0.4, -0.6))
        plain(axes)
    panels[0].set_yticks(range(len(markers)), markers, size=8, parse_math=False)
    figure.suptitle("The three most probable genotypes at each marker")
    return figure


def plot_fit(peaks: pd.DataFrame, parts: pd.DataFrame, p_value: float, title: str) -> Figure:
    """`parts` are the heights that each source is expected to give each peak."""
    parts = parts.loc[:, parts.any()]
    figure = Page(11, 7.4)
    panels = figure.subplot_mosaic("ab\ncc", height_ratios=[4, 3])
    plot_uniformity(panels["a"], {"": peaks["transform"]})
    panels["a"].set(title=f"P-P plot (Kolmogorov-Smirnov p = {p_value:.2g})", ylabel="transform")

    colours = dict(zip(parts.columns, COLOURS, strict=False)) | {"background": "0.65"}
    axes, lowest = panels["b"], peaks["height"].min() / 2
    expected, odd = peaks["expected"].clip(lower=lowest), peaks["outlier"]
    axes.axline((lowest, lowest), (2 * lowest, 2 * lowest), color="0.75", linewidth=1)
    main = parts.idxmax(axis=1).where(peaks["expected"] > lowest / 10, "background")
    shown = {}
    for name in [name for name in colours if (main == name).any()]:
        points = expected[main == name], peaks["height"][main == name]
        shown[name] = axes.scatter(*points, 12, color=colours[name])
    if odd.any():
        ring = {"facecolors": "none", "edgecolors": DYES["R"]}
        shown["outlier"] = axes.scatter(expected[odd], peaks["height"][odd], 70, **ring)  # type: ignore[arg-type]
    axes.set(xscale="log", yscale="log", xlabel="expected height", ylabel="observed height")
    axes.set_title("Peaks by their main source")
    legend(axes, shown)

    _plot_stacks(panels["c"], peaks, parts, colours)
    for axes in panels.values():
        plain(axes)
    figure.suptitle(title, parse_math=False)
    return figure


def _plot_stacks(axes: Axes, peaks: pd.DataFrame, parts: pd.DataFrame, colours: dict) -> None:
    tallest = peaks.groupby("marker")["height"].transform("max")
    peaks = peaks[peaks[["height", "expected"]].max(axis=1) > 0.03 * tallest]
    codes, markers = peaks["marker"].factorize()
    peaks = peaks.assign(code=codes).sort_values("code", kind="stable")
    x, bottom = np.arange(len(peaks)) + 2 * peaks["code"], 0
    shown: dict[str, object] = {}
    for name, heights in parts.loc[peaks.index].items():
        shown[name] = axes.bar(x, heights, 0.9, bottom, color=colours[name])
        bottom = bottom + heights
    shown["observed"] = axes.scatter(x, peaks["height"], 8, color="k", zorder=3)
    if len(markers) <= _MOST_MARKERS:
        middles = x.groupby(peaks["code"]).mean()
        axes.set_xticks(middles, markers, size=7, rotation=90, parse_math=False)
    axes.set(ylabel="height", title="Expected heights by source, for all but the lowest peaks")
    axes.margins(0.01, 0.15)
    legend(axes, shown, ncols=len(shown))


def plot_uniformity(axes: Axes, values: dict[str, pd.Series]) -> None:
    """Sorted values against uniform quantiles, in the band that holds 95% of uniform samples."""
    reach = 1.358 / np.sqrt(max(1, *map(len, values.values())))
    axes.fill_between([0, 1], [-reach, 1 - reach], [reach, 1 + reach], color="0.93")
    axes.plot([0, 1], [0, 1], color="0.75", linewidth=1)
    for chances, colour in zip(values.values(), COLOURS, strict=False):
        quantiles = (np.arange(len(chances)) + 0.5) / len(chances)
        axes.plot(quantiles, np.sort(chances), ".", color=colour, ms=4)
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="uniform quantile")
