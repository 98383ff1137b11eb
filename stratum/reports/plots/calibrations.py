"""Plots of a calibration's curves, and of the cross-validation of candidate models."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from stratum.reports.plots.page import DYES, INK, Page, plain

_WILD = 20


def plot_curves(curves: pd.DataFrame, dyes: Mapping[str, str]) -> Figure:
    """One panel for each calibrated quantity, with a line for each marker in its dye's colour."""
    panels = curves.groupby(["panel", "covariate"], sort=False)
    columns = -(-len(panels) // 2)
    figure = Page(3.1 * columns, 5.6)
    grid = figure.subplots(2, columns, squeeze=False).T.ravel()
    for axes, ((title, covariate), panel) in zip(grid, panels, strict=False):
        for marker, line in panel.groupby("marker"):
            colour = DYES.get(dyes.get(marker, ""), INK)
            axes.plot(line["x"], line["y"], color=colour, lw=1, alpha=0.7)
        wide = panel["x"].max() > 5 * panel["x"].min()
        axes.set(xscale="log" if wide else "linear", xlabel=covariate)
        axes.set_title(title, size=10)
        axes.xaxis.set_major_formatter(ScalarFormatter())
        axes.set_ylim(0, 1 if 0.5 < panel["y"].max() <= 1 else None)
        plain(axes)
    for axes in grid[len(panels) :]:
        axes.remove()
    coloured = ", in the colour of its dye" if len(dyes) else ""
    figure.suptitle(f"A line for each marker{coloured}", size=10)
    return figure


def plot_readings(marker: str, curves: pd.DataFrame, records: pd.DataFrame | None) -> Figure:
    """Each component's fitted height (top) and drop-out rate (bottom), with any observed peaks."""
    components = curves.index.unique(0)
    figure = Page(3.1 * len(components), 5.8)
    grid = figure.subplots(2, len(components), sharex="col").T
    for (top, bottom), component in zip(grid, components, strict=True):
        line, low, high = curves.loc[component], 10.0, 5000.0
        points = None if records is None else records[records["component"] == component]
        if points is not None and len(points := points[points["x"] > 0]) > 1:
            low, high = points["x"].quantile([0.01, 1]).clip(lower=1)
            seen = points[points["height"] > 0]
            top.scatter(seen["x"], seen["height"], s=4, color="0.3", alpha=0.25, linewidths=0)
            bands = pd.qcut(points["x"], 15, duplicates="drop")
            points = points.assign(absent=points["height"] == 0)
            rates = points.groupby(bands, observed=True)[["x", "absent"]].mean()
            bottom.plot(rates["x"], rates["absent"], "o", color="0.3", markersize=4, clip_on=False)
        line = line[line["x"].between(low, high)]
        top.plot(line["x"], line["mean"], color=INK)
        top.fill_between(
            line["x"], *(line["mean"] + z * line["sd"] for z in (-2, 2)), color=INK, alpha=0.15
        )
        bottom.plot(line["x"], line["absent"], color=INK)
        top.set(xscale="log", yscale="log", xlim=(low, high), ylim=(0.8, None))
        top.set_title(component.replace("_", " "), size=10)
        covariate = "parent height" if "stutter" in component else "amplitude"
        bottom.set(xlabel=f"{covariate} (RFU)", ylim=(0, 1))
        for axes in (top, bottom):
            plain(axes)
    grid[0, 0].set_ylabel("height (RFU): mean and 2 sd")
    grid[0, 1].set_ylabel("share absent")
    figure.suptitle(marker, parse_math=False)
    return figure


def plot_selection(table: pd.DataFrame) -> Figure:
    """A row for each part: its candidates' errors, and their paired differences from the lowest."""
    parts = table.groupby("part", sort=False)
    figure = Page(9.5, 0.9 + 0.8 * len(parts) + 0.24 * len(table))
    grid = figure.subplots(
        len(parts), 2, squeeze=False, sharey="row", height_ratios=parts.size() + 0.5
    )
    for (left, right), (part, candidates) in zip(grid, parts, strict=True):
        labels = []
        for row, candidate in enumerate(candidates.itertuples()):
            labels.append(f"{candidate.candidate} ({candidate.parameters})")
            # One wild candidate would squeeze the rest into a point.
            if not candidate.sd <= _WILD * candidates["sd"].min():
                text = f"off the scale: {candidate.error:.4g}, sd {candidate.sd:.3g}"
                transform = left.get_yaxis_transform()
                left.text(0.02, row, text, va="center", style="italic", transform=transform)
                continue
            colour = DYES["R"] if candidate.selected else INK
            style = {"color": colour, "fmt": "x" if candidate.failed else "o"}
            left.errorbar(candidate.error, row, xerr=candidate.sd, **style)
            right.errorbar(candidate.difference, row, xerr=2 * candidate.difference_se, **style)
        left.set_yticks(range(len(candidates)), labels, parse_math=False)
        left.set(ylim=(len(candidates) - 0.4, -0.6))
        left.set_title(part, loc="left", size=11)
        right.axvline(0, color="0.75", linewidth=1, zorder=0)
        for axes in (left, right):
            axes.locator_params("x", nbins=5)
            plain(axes)
    grid[-1, 0].set_xlabel("prediction error, and its sd over folds")
    grid[-1, 1].set_xlabel("above the lowest, fold by fold (2 standard errors)")
    figure.suptitle(
        "Red is selected, and a cross had a failed fit. In brackets: parameters.", size=9
    )
    return figure
