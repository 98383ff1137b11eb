"""Counts, likelihood ratios and posteriors."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from stratum.reports.plots.page import DYES, INK, MAX_ROWS, Page, plain

_MAX_PANELS = 24


def plot_posteriors(posterior: pd.DataFrame, statuses: pd.Series) -> Figure:
    """A row for each sample, shaded by the probability of each number of contributors."""
    named = len(posterior) <= MAX_ROWS
    if not named:
        mean = (posterior * posterior.columns).sum(axis=1, skipna=False)
        posterior = posterior.loc[mean.sort_values().index]
    margin = 0.075 * posterior.index.str.len().max() if named else 0.5
    figure = Page(2 + margin + 0.7 * posterior.shape[1], 1.2 + 0.3 * len(posterior) if named else 6)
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
    figure = Page(9, 4.2)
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
    right.errorbar(x, y, np.sqrt(x * (1 - x) / counts), fmt="o", color=INK, clip_on=False)
    for point, count in zip(zip(x, y, strict=True), counts, strict=True):
        right.annotate(count, point, xytext=(5, -10), textcoords="offset points", size=8)
    right.set(xlim=(0.25, 1.02), ylim=(0, 1.02), title="Reliability (samples, standard errors)")
    right.set(xlabel="probability of the most probable number", ylabel="share that was right")
    plain(right)
    return figure


def plot_likelihood_ratio(by_marker: pd.Series, proportions: pd.DataFrame, title: str) -> Figure:
    """Each marker's log LR, beside the proportions by proposition and person."""
    figure = Page(9.5, 1.4 + 0.2 * np.clip(len(by_marker), 14, MAX_ROWS))
    left, right = figure.subplots(1, 2, width_ratios=[3, 2])
    left.barh(range(len(by_marker)), by_marker, color=np.where(by_marker < 0, DYES["R"], INK))
    if len(by_marker) <= MAX_ROWS:
        left.set_yticks(range(len(by_marker)), by_marker.index, size=8, parse_math=False)
    left.axvline(0, color="0.3", linewidth=0.8)
    left.set(xlabel="log10 LR of each marker", ylim=(len(by_marker) - 0.4, -0.6))

    sides = proportions.index.get_level_values(0)
    places = np.arange(len(sides)) + 0.6 * (sides != sides[0])
    colours = np.where(sides == sides[0], INK, "0.6")
    right.barh(
        places, proportions["estimate"], xerr=proportions["standard_error"].fillna(0), color=colours
    )
    right.set_yticks(places, list(map(": ".join, proportions.index)), parse_math=False)
    right.set(xlabel="mixture proportion, with its standard error", xlim=(0, 1))
    right.invert_yaxis()
    for axes in (left, right):
        plain(axes)
    figure.suptitle(title, parse_math=False)
    return figure


def plot_draws(draws: pd.DataFrame, title: str) -> Figure:
    """A histogram of each of the first parameters, with a line for each chain."""
    varying = draws.loc[:, draws.std() > 0]
    names = varying.columns[:_MAX_PANELS]
    rows = -(-len(names) // 4)
    figure = Page(11, 0.5 + 1.9 * rows)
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
    if varying.shape[1] > len(names):
        title += f" (the first {len(names)} of {varying.shape[1]})"
    figure.suptitle(f"Posterior of {title}", parse_math=False)
    return figure
