"""Many LRs at once: searches, non-contributor tests and validation studies."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from stratum.reports.plots.mixtures import plot_uniformity
from stratum.reports.plots.page import COLOURS, DYES, INK, MAX_ROWS, Page, legend, plain

_LOWEST = -12.0
"""A log10 LR below this is drawn at this value."""
_MOST_POINTS = 500
_NAMED = 8


def plot_search(table: pd.DataFrame) -> Figure:
    """One row of LRs for each of the first samples. `table` has each sample's highest first."""
    samples = table["sample"].unique()[:MAX_ROWS]
    figure = Page(7.5 + 0.075 * max(map(len, samples)), 1.4 + 0.45 * len(samples))
    axes, groups = figure.subplots(), table.groupby("sample")
    for row, sample in enumerate(samples):
        hits = groups.get_group(sample)
        values = hits["log10_lr"].dropna().clip(lower=_LOWEST)
        shown = values.iloc[_ranks(len(values))]
        axes.scatter(shown, np.full(len(shown), row), 14, np.where(shown > 0, INK, "0.7"), lw=0)
        for rank, (at, value) in enumerate(values[values > 1][:_NAMED].items()):
            offset = (0, -10 if rank % 2 else 4)
            style = {"textcoords": "offset points", "ha": "center", "size": 7, "parse_math": False}
            axes.annotate(hits["reference"][at], (value, row), offset, **style)  # type: ignore[arg-type]
        if values.empty:
            status = hits["status"].iloc[0][:50]
            axes.text(0.2, row, status, va="center", style="italic", parse_math=False)
    axes.axvline(0, color="0.3", linewidth=0.8)
    axes.set_yticks(range(len(samples)), samples, size=8, parse_math=False)
    more = f", in the first {len(samples)} samples" if len(samples) < groups.ngroups else ""
    axes.set(ylim=(len(samples) - 0.4, -0.6), title=f"Each reference's LR{more}")
    axes.set_xlabel(f"log10 LR (those below {_LOWEST:g} are drawn there)")
    plain(axes)
    return figure


def _ranks(count: int) -> np.ndarray:
    """Which of `count` sorted values to draw: all the top ranks, and a thinning share of others."""
    if count <= _MOST_POINTS:
        return np.arange(count)
    spread = np.r_[np.geomspace(1, count, _MOST_POINTS), np.linspace(1, count, _MOST_POINTS)]
    return np.unique(spread.round().astype(int)) - 1


def _share_above(axes: Axes, values: pd.Series, **style: object) -> object:
    ranks = _ranks(len(values))
    falling = np.sort(values)[::-1][ranks]
    return axes.step(falling, (ranks + 1) / len(values), where="post", **style)[0]  # type: ignore[arg-type]


def plot_tippett(values: pd.Series, marked: Mapping[str, float], title: str) -> Figure:
    figure = Page(7.5, 4.5)
    axes, top = figure.subplots(), np.log10(len(values)) + 0.3
    shown = {"non-contributors": _share_above(axes, values, color=INK)}
    shown["their bound, 1/LR"] = axes.plot([0, top], [1, 10**-top], ":", color="0.4")[0]
    shown |= {name: axes.axvline(value, color=DYES["R"]) for name, value in marked.items()}
    axes.set(yscale="log", ylim=(10**-top, 1.3), xlabel="log10 LR", ylabel="share at or above")
    axes.set_xlim(left=min(values.quantile(0.01), *marked.values(), -1) - 0.5)
    axes.set_title(title.replace(" against ", " against\n", 1), size=10, parse_math=False)
    legend(axes, shown)
    plain(axes)
    return figure


def plot_validation(
    comparisons: pd.DataFrame,
    summary: pd.DataFrame,
    roc: pd.DataFrame,
    calibration: pd.DataFrame,
    p_values: pd.Series,
    paired: pd.DataFrame,
) -> Figure:
    figure = Page(13, 8)
    tippett, curve, honesty, drop_outs, fit, versus = panels = figure.subplots(2, 3).ravel()
    colours, curves = dict(zip(summary.index, COLOURS, strict=False)), {}
    for model, colour in colours.items():
        lrs = comparisons[comparisons["model"] == model]
        true, false = lrs[lrs["contributor"]], lrs[~lrs["contributor"]]
        _share_above(tippett, true["log10_lr"], color=colour)
        _share_above(tippett, false["log10_lr"], color=colour, linestyle="--")
        rates, row = roc.loc[model], summary.loc[model]
        label = f"{model}: {row['auc']:.3f} ({row['auc_low']:.3f} to {row['auc_high']:.3f})"
        points = rates["false_positive_rate"], rates["true_positive_rate"]
        curves[label] = curve.plot(*points, c=colour)[0]
        bands = calibration.loc[model]
        shares = bands[["implied", "contributors"]].div(bands["comparisons"], axis=0)
        honesty.plot(shares["implied"], shares["contributors"], "o-", color=colour, ms=4, lw=1)
        drop_outs.scatter(true["drop_outs"], true["log10_lr"].clip(lower=_LOWEST), 8, colour, lw=0)
        if model != summary.index[0]:
            both = paired[[summary.index[0], model]].clip(lower=_LOWEST)
            versus.scatter(*both.to_numpy().T, 8, colour, lw=0)

    tippett.set_title("Contributors, and others (dashed)")
    tippett.set(xlabel="log10 LR", ylabel="share at or above")
    tippett.set_xlim(left=max(_LOWEST, comparisons["log10_lr"].min() - 0.5))
    curve.set_title("ROC, with AUC and 95% interval")
    curve.set(xlabel="false positive rate", ylabel="true positive rate")
    legend(curve, curves, loc="lower right")
    honesty.plot([0, 1], [0, 1], color="0.75", linewidth=1, zorder=0)
    honesty.set_title("Calibration, by band of LR")
    honesty.set(xlabel="share of contributors that the LRs imply", ylabel="share found")
    drop_outs.axhline(0, color="0.75", linewidth=1, zorder=0)
    drop_outs.set_title("Contributors by drop-outs")
    drop_outs.set(xlabel="allele copies without a peak", ylabel="log10 LR")
    drop_outs.locator_params("x", integer=True)
    models = p_values.index.get_level_values("model")
    plot_uniformity(fit, {model: p_values[models == model] for model in colours})
    fit.set(title="Fit of each sample under Hd", ylabel="Kolmogorov-Smirnov p")
    versus.axline((0, 0), slope=1, color="0.75", linewidth=1, zorder=0)
    versus.set(title="Model against model", ylabel="log10 LR of the others")
    versus.set_xlabel(f"log10 LR of {summary.index[0]}", parse_math=False)
    for axes in panels:
        plain(axes)
    versus.set_visible(len(summary) > 1)
    return figure
