"""Candidates ranked by their prediction errors, and what the rule of Karkar et al. selects."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stratum.components.candidate import Candidate
from stratum.components.catalogue import PARTS
from stratum.errors import InputError
from stratum.io.output import replace_in_folder, write_csv
from stratum.reports.display import Displayed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FIGURES = {
    "allele-height": PARTS[:1],
    "stutter-height": PARTS[1:2],
    "noise-height": PARTS[2:3],
    "drop-out": PARTS[3:],
}
"""The paper's Figures 2 to 5."""
TABLES = ("table", "errors", "fits", "parameters", "counts", "notes")
FILES = (*(f"{name}.csv" for name in TABLES), *(f"{name}.png" for name in FIGURES))


@dataclass(frozen=True, repr=False)
class Selection(Displayed):
    """Each candidate's out-of-sample prediction error, and what the paper's rule selects."""

    candidates: Mapping[str, Candidate]
    fits: pd.DataFrame
    """A row a fit: its held-out `records` and `log_likelihood`, and whether it `converged`."""
    parameters: pd.DataFrame
    """Each candidate's parameters at each marker, fitted with no fold left out."""
    counts: pd.DataFrame
    """Peaks and drop-outs of each kind: the paper's Table 3."""
    notes: pd.DataFrame
    """Candidates and markers that could not be scored."""

    @classmethod
    def pooled(cls, sets: Mapping[str, "Selection"]) -> "Selection":
        """Several data sets' folds as one experiment, on the candidates that all of them scored."""
        first, *_ = sets.values()
        everywhere = set.intersection(*(set(selection.candidates) for selection in sets.values()))
        common = {name: first.candidates[name] for name in first.candidates if name in everywhere}
        fits, *others = (
            pd.concat(
                [getattr(selection, table).assign(set=name) for name, selection in sets.items()],
                ignore_index=True,
            )
            for table in ("fits", "parameters", "counts", "notes")
        )
        return cls(common, fits[fits["candidate"].isin(list(common))], *others)

    @cached_property
    def errors(self) -> pd.DataFrame:
        """The paper's prediction error, minus the mean held-out log density, of every fold."""
        keys = ["candidate", "set", "component", "fold"]
        sums = self.fits.groupby(keys, sort=False)[["log_likelihood", "records"]].agg(
            lambda v: v.sum(skipna=False)
        )
        sums = sums[sums["records"] > 0]
        return (-sums["log_likelihood"] / sums["records"]).rename("error").reset_index()

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row a candidate. `difference` is from the lowest error of its part, fold by fold.

        One with a `failed` fit is never `selected`. `for_mixtures` marks what the same rule selects
        among the candidates that are defined for mixtures.
        """
        by_fold = self.errors.pivot(
            index=["set", "component", "fold"], columns="candidate", values="error"
        )
        rows = [(c.part, name, len(c.form.parameters)) for name, c in self.candidates.items()]
        table = pd.DataFrame(rows, columns=["part", "candidate", "parameters"])
        table = table.set_index("candidate")
        table["error"], table["sd"] = by_fold.mean(), by_fold.std()
        table["failed"] = (~self.fits["converged"]).groupby(self.fits["candidate"]).sum()
        serves = pd.Series({name: c.serves_mixtures for name, c in self.candidates.items()})
        sound = (table["failed"] == 0) & np.isfinite(table["error"])
        for _, rivals in table.groupby("part"):
            lowest = rivals["error"].fillna(np.inf).idxmin()
            differences = by_fold[rivals.index].sub(by_fold[lowest], axis=0)
            table.loc[rivals.index, "difference"] = differences.mean()
            table.loc[rivals.index, "difference_se"] = differences.sem()
        for column, eligible in [("selected", sound), ("for_mixtures", sound & serves)]:
            chosen = [_choose(rivals) for _, rivals in table[eligible].groupby("part")]
            table[column] = table.index.isin(chosen)
        return table.reset_index().sort_values(
            "part", key=lambda parts: parts.map(PARTS.index), kind="stable"
        )

    @property
    def selected(self) -> list[Candidate]:
        return [self.candidates[name] for name in self.table["candidate"][self.table["selected"]]]

    @property
    def for_mixtures(self) -> list[Candidate]:
        """What `calibrate` takes as its `candidates`."""
        return [
            self.candidates[name] for name in self.table["candidate"][self.table["for_mixtures"]]
        ]

    def _display(self) -> tuple[str, pd.DataFrame]:
        names = ", ".join(candidate.name for candidate in self.selected) or "nothing"
        heading = f"Selected by {self.errors['fold'].nunique()}-fold cross-validation: {names}"
        shown = self.table.drop(columns=["selected", "for_mixtures"])
        return heading, shown.set_index(["part", "candidate"]).round(4)

    def plot(self, parts: Sequence[str] = PARTS) -> "Figure":
        """Each candidate's error, and its paired difference from the lowest."""
        from stratum.reports.plots.calibrations import plot_selection

        if not self.table["part"].isin(parts).any():
            raise InputError(f"the parts are {', '.join(self.table['part'].unique())}")
        return plot_selection(self.table[self.table["part"].isin(parts)])

    def save(self, folder: str | Path) -> None:
        """Write each table as CSV, and the paper's four figures."""
        from stratum.reports.plots.page import save_figure

        replace_in_folder(folder, FILES)
        for name in TABLES:
            write_csv(getattr(self, name), Path(folder) / f"{name}.csv")
        for name, parts in FIGURES.items():
            if self.table["part"].isin(parts).any():
                save_figure(self.plot(parts), Path(folder) / f"{name}.png")


def _choose(table: pd.DataFrame) -> str:
    """The fewest parameters within one sd of the lowest error, and then the lower error."""
    best = table.loc[table["error"].idxmin()]
    near = table[table["error"] <= best["error"] + best["sd"]]
    return str(near.sort_values(["parameters", "error"]).index[0])
