"""What a validation study shows: error rates, cost, calibration, fit, and model against model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations
from math import erfc
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.inference import discrimination
from stratum.inference.discrimination import Z_95, area_and_error, log_lr_cost, placements
from stratum.io.output import replace_in_folder, write_csv
from stratum.io.studies import read_comparisons
from stratum.io.tables import Source
from stratum.reports.display import Displayed
from stratum.runtime.analysis import analysis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

THRESHOLDS = np.array([-2.0, 0, 1, 2, 3, 6])
BANDS = [-np.inf, -3, -2, -1, 0, 1, 2, 3, np.inf]
TABLES = ("comparisons", "summary", "rates", "calibration", "by_drop_outs", "differences", "notes")
FILES = (*(f"{name}.csv" for name in TABLES), "validation.png")
_KEYS = ["sample", "reference"]


@dataclass(frozen=True, repr=False)
class Validation(Displayed):
    """LRs beside the truth. A failed LR is counted, and is left out of the other measures."""

    comparisons: pd.DataFrame
    """A row for each `model`, `sample` and `reference`: whether they are a `contributor`, the
    `log10_lr`, their `drop_outs`, and the Kolmogorov-Smirnov `fit_p_hp` and `fit_p_hd`."""
    notes: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=["sample", "marker", "note"])
    )

    def __post_init__(self) -> None:
        for model, rows in self.comparisons.groupby("model"):
            if rows.dropna(subset="log10_lr")["contributor"].nunique() < 2:
                failed = rows["status"][rows["log10_lr"].isna()]
                reason = f"; the first that failed: {failed.iloc[0]}" if len(failed) else ""
                raise InputError(f"{model} needs LRs of contributors and of others{reason}")

    def _by_model(self, measure: Callable[[np.ndarray, np.ndarray], pd.DataFrame]) -> pd.DataFrame:
        models = self.comparisons.dropna(subset="log10_lr").groupby("model", sort=False)
        tables = {name: measure(*_split_by_truth(rows)) for name, rows in models}
        return pd.concat(tables, names=["model"])

    @property
    def summary(self) -> pd.DataFrame:
        """The AUC with its 95% DeLong interval; the log-LR `cost`, and its least after the best
        recalibration; and the share of samples whose median p-value under Hd is below 0.01."""

        def measure(true: np.ndarray, false: np.ndarray) -> pd.DataFrame:
            area, error = area_and_error(*placements(true, false))
            low, high = np.clip([area - Z_95 * error, area + Z_95 * error], 0, 1)
            row = {"true": len(true), "false": len(false), "auc": area, "auc_low": low}
            row |= {"auc_high": high, "cost": log_lr_cost(true, false)}
            row["least_cost"] = log_lr_cost(*discrimination.recalibrated(true, false))
            return pd.DataFrame([row])

        table, rows = self._by_model(measure).droplevel(1), self.comparisons
        table.insert(2, "failed", rows["log10_lr"].isna().groupby(rows["model"]).sum())
        return table.assign(poor_fit=(self.fit_p_values < 0.01).groupby("model").mean())

    @property
    def fit_p_values(self) -> pd.Series:
        """For each model and sample, the median p-value of its similar fits under Hd."""
        samples = self.comparisons.groupby(["model", "sample"], sort=False)
        return samples["fit_p_hd"].median().dropna()

    @property
    def rates(self) -> pd.DataFrame:
        """True and false positives at some usual thresholds."""
        return self._by_model(lambda true, false: discrimination.rates(true, false, THRESHOLDS))

    @property
    def roc(self) -> pd.DataFrame:
        """True and false positives at every threshold."""
        return self._by_model(
            lambda true, false: discrimination.rates(
                true, false, np.unique([-np.inf, *true, *false])
            )
        )

    @property
    def calibration(self) -> pd.DataFrame:
        """By band of log10 LR, the contributors found there and the number that its LRs imply."""

        def measure(true: np.ndarray, false: np.ndarray) -> pd.DataFrame:
            values = np.r_[true, false]
            log_odds = values * np.log(10) + np.log(len(true) / len(false))
            columns = {"comparisons": 1, "contributors": np.arange(len(values)) < len(true)}
            table = pd.DataFrame(columns | {"implied": np.exp(-np.logaddexp(0, -log_odds))})
            return table.groupby(pd.cut(values, BANDS), observed=True).sum().rename_axis("log10_lr")

        return self._by_model(measure)

    @property
    def by_drop_outs(self) -> pd.DataFrame:
        """The log10 LRs by how many of the reference's allele copies have no peak."""
        groups = self.comparisons.groupby(["model", "contributor", "drop_outs"])["log10_lr"]
        return groups.agg(["count", "min", "median", "max"])

    @property
    def paired(self) -> pd.DataFrame:
        """The log10 LRs that every model has, with a column a model."""
        table = self.comparisons.pivot(
            index=[*_KEYS, "contributor"], columns="model", values="log10_lr"
        )
        return table[self.comparisons["model"].unique()].dropna()

    @property
    def differences(self) -> pd.DataFrame:
        """The differences between each pair of models on the same comparisons, by DeLong's test."""
        paired, rows = self.paired, {}
        true = paired.index.get_level_values("contributor").to_numpy(bool)
        for pair in combinations(paired.columns, 2):
            one, two = ((paired[n].to_numpy()[true], paired[n].to_numpy()[~true]) for n in pair)
            area, error = area_and_error(*map(np.subtract, placements(*one), placements(*two)))
            p_value = erfc(abs(area) / (error + 1e-300) / np.sqrt(2))
            gain = np.median(one[0] - two[0])
            rows[pair] = len(paired), area, p_value, log_lr_cost(*one) - log_lr_cost(*two), gain
        index = pd.MultiIndex.from_tuples(rows, names=["model", "less"])
        columns = ["comparisons", "auc", "auc_p_value", "cost", "median_true_log10_lr"]
        return pd.DataFrame(rows.values(), index, columns)

    def by(self, column: str | pd.Series) -> pd.DataFrame:
        """For each value of a column, such as a band of template: how often contributors' LRs are
        below 1 and 0.01, and others' above 10, 100 and 1,000."""
        rows = self.comparisons
        lrs = rows["log10_lr"]
        true, false = lrs.where(rows["contributor"]), lrs.mask(rows["contributor"])
        table = {"true": true.notna(), "below_1": true < 0, "below_0.01": true < -2}
        table |= {"false": false.notna()} | {f"above_{10**n}": false > n for n in (1, 2, 3)}
        keys = [rows["model"], rows[column] if isinstance(column, str) else column]
        return pd.DataFrame(table).groupby(keys, observed=True).sum()

    def _display(self) -> tuple[str, pd.DataFrame]:
        rows = self.comparisons
        methods, thetas = (", ".join(map(str, rows[name].unique())) for name in ("method", "theta"))
        heading = f"Validation on {rows['sample'].nunique()} samples ({methods}, theta {thetas})"
        return heading, self.summary.round(4)

    def plot(self) -> "Figure":
        """Tippett, ROC, calibration, drop-out and fit plots, and each model against the first."""
        from stratum.reports.plots.comparisons import plot_validation

        tables = self.summary, self.roc, self.calibration, self.fit_p_values, self.paired
        return plot_validation(self.comparisons.dropna(subset="log10_lr"), *tables)

    def save(self, folder: str | Path) -> None:
        """Write each table as CSV, and the plot."""
        from stratum.reports.plots.page import save_figure

        replace_in_folder(folder, FILES)
        for name in TABLES:
            table = getattr(self, name)
            table = table.reset_index() if any(table.index.names) else table
            write_csv(table, Path(folder) / f"{name}.csv")
        save_figure(self.plot(), Path(folder) / FILES[-1])


def _split_by_truth(comparisons: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    values = comparisons["log10_lr"].to_numpy(float)
    true = comparisons["contributor"].to_numpy(bool)
    return values[true], values[~true]


Study = Validation | Source


@analysis
def compare(studies: Sequence[Study] | Mapping[str, Study]) -> Validation:
    """Model against model, from results of `validate`, their folders or their `comparisons`.

    A mapping gives each study a name, in place of its model's.
    """
    tables = []
    for name, study in studies.items() if isinstance(studies, Mapping) else enumerate(studies):
        table = study.comparisons if isinstance(study, Validation) else read_comparisons(study)
        tables.append(table.assign(model=name) if isinstance(name, str) else table)
    if not tables:
        raise InputError("no studies were given")
    table = pd.concat(tables, ignore_index=True)
    for model in table["model"][table.duplicated(["model", *_KEYS])][:1]:
        raise InputError(f"two studies of {model} have the same comparison; give each a name")
    truths = table.groupby(_KEYS)["contributor"].nunique()
    for sample, person in truths.index[truths > 1][:1]:
        raise InputError(f"the studies disagree on whether {person!r} is in sample {sample!r}")
    joined = Validation(table)
    if joined.paired.index.get_level_values("contributor").nunique() < 2:
        raise InputError("the studies need a true and a false comparison in common")
    return joined
