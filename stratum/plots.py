"""Figures, from plain tables. None of them goes through pyplot or changes its state."""

import io
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from stratum.io.output import replacing

_DYES = {"B": "#1f66c1", "G": "#2a9147", "Y": "#333333", "R": "#cf2f2f", "P": "#8444b0"}
_INK = "#1f66c1"
_MAX_ROWS = 40
_MAX_PANELS = 24
_MARKERS_A_LINE = 10


class _Figure(Figure):
    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), layout="constrained")

    def _repr_png_(self) -> bytes:
        """Show in a notebook even if pyplot was never imported."""
        self.savefig(image := io.BytesIO(), format="png", dpi=100)
        return image.getvalue()


def save_figure(figure: Figure, path: str | Path) -> None:
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=150)


def plot_profile(peaks: pd.DataFrame) -> Figure:
    """One sample's peaks, a panel a dye."""
    if peaks["size"][peaks["height"] > 0].isna().any():
        return _plot_reads(peaks)
    dyes = list(peaks["dye"].unique())
    figure = _Figure(11, 0.6 + 1.7 * len(dyes))
    panels = figure.subplots(len(dyes), sharex=True, squeeze=False)[:, 0]
    for axes, dye in zip(panels, dyes, strict=True):
        own = peaks[(peaks["dye"] == dye) & (peaks["height"] > 0)]
        top = max(own["height"].max(), 50) if len(own) else 50
        axes.vlines(own["size"], 0, own["height"], color=_DYES.get(dye, _INK), linewidth=1.5)
        for marker, at in own.groupby("marker"):
            centre = np.average(at["size"], weights=at["height"] ** 2)
            axes.text(
                centre, 1.2 * top, marker, ha="center", size=8, weight="bold", parse_math=False
            )
            for peak in at[at["height"] > 0.15 * at["height"].max()].itertuples():
                axes.text(peak.size, peak.height, peak.allele, ha="center", va="bottom", size=6)
        axes.set(ylim=(0, 1.38 * top), ylabel="RFU")
        axes.spines[["top", "right"]].set_visible(False)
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
    figure = _Figure(11, 0.5 + 1.5 * len(lines))
    panels = figure.subplots(len(lines), squeeze=False, sharey=True)[:, 0]
    for axes, line in zip(panels, lines, strict=True):
        for place, (_, own) in enumerate(line):
            offsets = (np.arange(len(own)) - (len(own) - 1) / 2) * min(0.1, 0.8 / len(own))
            axes.vlines(place + offsets, 0, own["height"], color=_INK, linewidth=2)
        axes.set_xticks(range(len(line)), [marker for marker, _ in line], size=8, parse_math=False)
        axes.set(
            xlim=(-0.5, _MARKERS_A_LINE - 0.5),
            ylim=(0, 1.05 * peaks["height"].max()),
            ylabel="height",
        )
        axes.spines[["top", "right"]].set_visible(False)
    panels[0].set_title(peaks["sample"].iloc[0], loc="left", parse_math=False)
    return figure


def plot_likelihood_ratio(by_marker: pd.Series, proportions: pd.DataFrame, title: str) -> Figure:
    """Each marker's log LR, beside the proportions by proposition and person."""
    figure = _Figure(9.5, 1.4 + 0.2 * np.clip(len(by_marker), 14, _MAX_ROWS))
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    left.barh(range(len(by_marker)), by_marker, color=np.where(by_marker < 0, _DYES["R"], _INK))
    if len(by_marker) <= _MAX_ROWS:
        left.set_yticks(range(len(by_marker)), by_marker.index, size=8, parse_math=False)
    left.axvline(0, color="0.3", linewidth=0.8)
    left.set(xlabel="log10 LR of each marker", ylim=(len(by_marker) - 0.4, -0.6))

    sides = proportions.index.get_level_values(0)
    places = np.arange(len(sides)) + 0.6 * (sides != sides[0])
    colours = np.where(sides == sides[0], _INK, "0.6")
    right.barh(
        places, proportions["estimate"], xerr=proportions["standard_error"].fillna(0), color=colours
    )
    right.set_yticks(places, [": ".join(own) for own in proportions.index], parse_math=False)
    right.set(xlabel="mixture proportion, with its standard error", xlim=(0, 1))
    right.invert_yaxis()
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    figure.suptitle(title, parse_math=False)
    return figure


def plot_selection(table: pd.DataFrame) -> Figure:
    """A row for each part: its candidates' errors, and their paired differences from the lowest."""
    parts = table.groupby("part", sort=False)
    figure = _Figure(9.5, 0.9 + 0.8 * len(parts) + 0.24 * len(table))
    grid = figure.subplots(
        len(parts), 2, squeeze=False, sharey="row", height_ratios=parts.size() + 0.5
    )
    for (left, right), (part, own) in zip(grid, parts, strict=True):
        for row, one in enumerate(own.itertuples()):
            style = {
                "color": _DYES["R"] if one.selected else _INK,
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
            axes.spines[["top", "right"]].set_visible(False)
    grid[-1, 0].set_xlabel("prediction error, and its sd over folds")
    grid[-1, 1].set_xlabel("above the lowest, fold by fold (2 standard errors)")
    figure.suptitle(
        "Red is selected, and a cross had a failed fit. In brackets: parameters.", size=9
    )
    return figure


def plot_readings(marker: str, curves: pd.DataFrame, records: pd.DataFrame | None) -> Figure:
    """For each component, its height above and its drop-out below, over the records."""
    components = curves.index.unique(0)
    figure = _Figure(3.1 * len(components), 5.8)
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
        top.plot(line["x"], line["mean"], color=_INK)
        top.fill_between(
            line["x"], *(line["mean"] + z * line["sd"] for z in (-2, 2)), color=_INK, alpha=0.15
        )
        bottom.plot(line["x"], line["absent"], color=_INK)
        top.set(xscale="log", yscale="log", xlim=(low, high), ylim=(0.8, None))
        top.set_title(component.replace("_", " "), size=10)
        bottom.set(
            xlabel=f"{'parent height' if 'stutter' in component else 'amplitude'} (RFU)",
            ylim=(0, 1),
        )
        for axes in (top, bottom):
            axes.spines[["top", "right"]].set_visible(False)
    grid[0, 0].set_ylabel("height (RFU): mean and 2 sd")
    grid[0, 1].set_ylabel("share absent")
    figure.suptitle(marker, parse_math=False)
    return figure


def plot_draws(draws: pd.DataFrame, title: str) -> Figure:
    """A histogram of each of the first parameters, with a line for each chain."""
    varying = draws.loc[:, draws.std() > 0]
    names = varying.columns[:_MAX_PANELS]
    rows = -(-len(names) // 4)
    figure = _Figure(11, 0.5 + 1.9 * rows)
    grid = figure.subplots(rows, 4, squeeze=False).ravel()
    for axes, name in zip(grid, names, strict=False):
        for _, chain in draws[name].groupby("chain"):
            axes.hist(chain, np.histogram_bin_edges(draws[name], 30), histtype="step")
        axes.set_title(name, size=9, parse_math=False)
        axes.set_yticks([])
        axes.locator_params("x", nbins=4)
        axes.spines[["top", "right", "left"]].set_visible(False)
    for axes in grid[len(names) :]:
        axes.remove()
    shown = f" (the first {len(names)} of {varying.shape[1]})" * (varying.shape[1] > len(names))
    figure.suptitle(f"Posterior of {title}{shown}", parse_math=False)
    return figure


def plot_curves(curves: pd.DataFrame, dyes: Mapping[str, str]) -> Figure:
    """A calibration's curves: a panel a quantity, and a line a marker in its dye's colour."""
    panels = curves.groupby(["panel", "covariate"], sort=False)
    columns = -(-len(panels) // 2)
    figure = _Figure(3.1 * columns, 5.6)
    grid = figure.subplots(2, columns, squeeze=False).T.ravel()
    for axes, ((title, covariate), panel) in zip(grid, panels, strict=False):
        for marker, line in panel.groupby("marker"):
            axes.plot(
                line["x"], line["y"], color=_DYES.get(dyes.get(marker, ""), _INK), lw=1, alpha=0.7
            )
        wide = panel["x"].max() > 5 * panel["x"].min()
        axes.set(xscale="log" if wide else "linear", xlabel=covariate)
        axes.set_title(title, size=10)
        axes.xaxis.set_major_formatter(ScalarFormatter())
        axes.set_ylim(0, 1 if 0.5 < panel["y"].max() <= 1 else None)
        axes.spines[["top", "right"]].set_visible(False)
    for axes in grid[len(panels) :]:
        axes.remove()
    figure.suptitle(
        "A line for each marker" + ", in the colour of its dye" * bool(len(dyes)), size=10
    )
    return figure


def plot_posteriors(posterior: pd.DataFrame, statuses: pd.Series) -> Figure:
    """A row for each sample, shaded by the probability of each number of contributors."""
    named = len(posterior) <= _MAX_ROWS
    if not named:
        mean = (posterior * posterior.columns).sum(axis=1, skipna=False)
        posterior = posterior.loc[mean.sort_values().index]
    margin = 0.075 * posterior.index.str.len().max() if named else 0.5
    figure = _Figure(
        2 + margin + 0.7 * posterior.shape[1], 1.2 + 0.3 * len(posterior) if named else 6
    )
    axes = figure.subplots()
    image = axes.imshow(
        posterior, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none"
    )
    axes.set_xticks(range(posterior.shape[1]), posterior.columns)
    axes.set(xlabel="number of contributors", title="Posterior probability")
    if not named:
        axes.set_ylabel("samples, in order of posterior mean")
        figure.colorbar(image)
        return figure
    axes.set_yticks(range(len(posterior)), posterior.index, parse_math=False)
    for (row, column), p in np.ndenumerate(posterior.to_numpy()):
        if p >= 0.005:
            axes.text(column, row, f"{p:.2f}", ha="center", va="center", c="w" if p > 0.6 else "k")
    for row in np.flatnonzero(posterior.isna().all(axis=1)).tolist():
        axes.text(-0.4, row, statuses.iloc[row][:45], va="center", style="italic", parse_math=False)
    return figure


def plot_score(confusion: pd.DataFrame, reliability: pd.DataFrame) -> Figure:
    figure = _Figure(9, 4.2)
    left, right = figure.subplots(1, 2)
    shares = confusion.div(confusion.sum(axis=1), axis=0).to_numpy()
    left.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for (row, column), count in np.ndenumerate(confusion.to_numpy()):
        colour = "w" if shares[row, column] > 0.6 else "k"
        left.text(column, row, count or "", ha="center", va="center", color=colour)
    left.set_xticks(range(confusion.shape[1]), [n or "none" for n in confusion.columns])
    left.set_yticks(range(len(confusion)), confusion.index)
    left.set(xlabel="most probable number", ylabel="true number", title="Samples")

    x, y, counts = (reliability[name] for name in ("confidence", "accuracy", "samples"))
    right.plot([0, 1], [0, 1], color="0.75", linewidth=1)
    right.errorbar(x, y, np.sqrt(x * (1 - x) / counts), fmt="o", color=_INK, clip_on=False)
    for point, count in zip(zip(x, y, strict=True), counts, strict=True):
        right.annotate(count, point, xytext=(5, -10), textcoords="offset points", size=8)
    right.set(xlim=(0.25, 1.02), ylim=(0, 1.02), title="Reliability (samples, standard errors)")
    right.set(xlabel="probability of the most probable number", ylabel="share that was right")
    right.spines[["top", "right"]].set_visible(False)
    return figure
