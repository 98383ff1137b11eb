"""Fitted curves, and the choice among them."""

from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from stratum.reports.plots.page import DYES, INK, Page, plain

_WILD = 20


def plot_curves(curves: pd.DataFrame, dyes: Mapping[str, str]) -> Figure:
    """A calibration's curves: a panel a quantity, and a line a marker in its dye's colour."""
    panels = curves.groupby(["panel", "covariate"], sort=False)
    columns = -(-len(panels) // 2)
    figure = Page(3.1 * columns, 5.6)
    grid = figure.subplots(2, columns, squeeze=False).T.ravel()
    for axes, ((title, covariate), panel) in zip(grid, panels, strict=False):
        for marker, line in panel.groupby("marker"):
            axes.plot(
                line["x"], line["y"], color=DYES.get(dyes.get(marker, ""), INK), lw=1, alpha=0.7
            )
        wide = panel["x"].max() > 5 * panel["x"].min()
        axes.set(xscale="log" if wide else "linear", xlabel=covariate)
        axes.set_title(title, size=10)
        axes.xaxis.set_major_formatter(ScalarFormatter())
        axes.set_ylim(0, 1 if 0.5 < panel["y"].max() <= 1 else None)
        plain(axes)
    for axes in grid[len(panels) :]:
        axes.remove()
    figure.suptitle(
        "A line for each marker" + ", in the colour of its dye" * bool(len(dyes)), size=10
    )
    return figure


def plot_readings(marker: str, curves: pd.DataFrame, records: pd.DataFrame | None) -> Figure:
    """For each component, its height above and its drop-out below, over the records."""
    components = curves.index.unique(0)
    figure = Page(3.1 * len(components), 5.8)
    grid = figure.subplots(2, len(components), sharex="col").T
    for (top, bottom), component in zip(grid, components, strict=True):
        line, low, high = curves.loc[component], 10.0, 5000.0
        own = (
            None
            if records is None
            else records[(records["component"] == component) & (records["x"] > 0)]
        )
        if own is not None and len(own) > 1:
            seen, (low, high) = own[own["height"] > 0], own["x"].quantile([0.01, 1]).clip(lower=1)
            top.scatter(seen["x"], seen["height"], s=4, color="0.3", alpha=0.25, linewidths=0)
            bands = pd.qcut(own["x"], 15, duplicates="drop")
            rates = (
                own.assign(absent=own["height"] == 0)
                .groupby(bands, observed=True)[["x", "absent"]]
                .mean()
            )
            bottom.plot(rates["x"], rates["absent"], "o", color="0.3", markersize=4, clip_on=False)
        line = line[line["x"].between(low, high)]
        top.plot(line["x"], line["mean"], color=INK)
        top.fill_between(
            line["x"], *(line["mean"] + z * line["sd"] for z in (-2, 2)), color=INK, alpha=0.15
        )
        bottom.plot(line["x"], line["absent"], color=INK)
        top.set(xscale="log", yscale="log", xlim=(low, high), ylim=(0.8, None))
        top.set_title(component.replace("_", " "), size=10)
        bottom.set(
            xlabel=f"{'parent height' if 'stutter' in component else 'amplitude'} (RFU)",
            ylim=(0, 1),
        )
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
    for (left, right), (part, own) in zip(grid, parts, strict=True):
        for row, one in enumerate(own.itertuples()):
            # One wild candidate would squeeze the rest into a point.
            if not one.sd <= _WILD * own["sd"].min():
                text = f"off the scale: {one.error:.4g}, sd {one.sd:.3g}"
                left.text(
                    0.02,
                    row,
                    text,
                    va="center",
                    style="italic",
                    transform=left.get_yaxis_transform(),
                )
                continue
            style = {
                "color": DYES["R"] if one.selected else INK,
                "fmt": "x" if one.failed else "o",
            }
            left.errorbar(one.error, row, xerr=one.sd, **style)
            right.errorbar(one.difference, row, xerr=2 * one.difference_se, **style)
        labels = [
            f"{name} ({n})" for name, n in zip(own["candidate"], own["parameters"], strict=True)
        ]
        left.set_yticks(range(len(own)), labels, parse_math=False)
        left.set(ylim=(len(own) - 0.4, -0.6))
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
