"""How good were the counts, on samples whose true number of contributors is known?"""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stratum.analyses.counts import ContributorCounts, posterior_of
from stratum.errors import InputError
from stratum.genetics.calls import merged_calls, tallest_calls
from stratum.genetics.genotypes import match_names
from stratum.genetics.kit import learn_kit, located
from stratum.genetics.names import AMELOGENIN, identity, is_sex_linked
from stratum.genetics.sequences import blocks_of
from stratum.genetics.stutter import BACK, FORWARD, STUTTER_TYPES, product_of
from stratum.io.counts import read_counts, read_truth
from stratum.io.output import write_csv
from stratum.io.profiles import Profiles, read_profiles
from stratum.io.tables import Source
from stratum.models.gaussian.amplitude import decayed_amplitudes
from stratum.reports.display import Displayed
from stratum.runtime.analysis import analysis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MEASURES = {"correct": "accuracy", "above_1_percent": "above_1_percent"}
_MEASURES |= {"loss": "log_loss", "confidence": "confidence"}
_RESAMPLES = 2000


@dataclass(frozen=True, repr=False)
class Score(Displayed):
    """Counts set against the truth. A sample without a posterior counts as wrong."""

    samples: pd.DataFrame
    """Each sample's truth, count, confidence, and probability of the true number."""

    @property
    def summary(self) -> pd.DataFrame:
        """Each measure, with a 95% interval from resampling whole donor combinations.

        `above_1_percent` is the share of samples whose true number got over 1% (Karkar et al.).
        """
        groups = self.samples.groupby("donors")[list(_MEASURES)]
        sums, counts = groups.sum().to_numpy(float), groups.count().to_numpy()
        # Resampling within each true number keeps the mix of numbers as it was.
        numbers = self.samples.groupby("donors")["contributors"].first().to_numpy()
        rng = np.random.default_rng(0)
        strata = [np.flatnonzero(numbers == number) for number in np.unique(numbers)]
        picks = np.hstack([rng.choice(members, (_RESAMPLES, len(members))) for members in strata])
        means = sums[picks].sum(axis=1) / np.maximum(counts[picks].sum(axis=1), 1)
        low, high = np.percentile(means, [2.5, 97.5], axis=0)
        values = self.samples[list(_MEASURES)].mean()
        return pd.DataFrame({"value": values, "low": low, "high": high}).rename(_MEASURES)

    def save(self, path: str | Path) -> None:
        write_csv(self.samples, self.destination(path))

    @property
    def confusion(self) -> pd.DataFrame:
        """Samples by true number (rows) and most probable number (columns; 0 for none)."""
        return pd.crosstab(self.samples["contributors"], self.samples["noc"])

    @property
    def by_contributors(self) -> pd.DataFrame:
        return self._by(self.samples["contributors"])

    @property
    def by_decay(self) -> pd.DataFrame:
        """The measures in five equally filled bands of the decay B, most degraded first."""
        if "decay" not in self.samples:
            raise InputError("give `score` the profiles, to measure their degradation")
        bands = pd.qcut(self.samples["decay"], 5, duplicates="drop")
        return self._by(bands.cat.rename_categories(_band))

    @property
    def reliability(self) -> pd.DataFrame:
        """How often the most probable number was right, by the probability that it was given."""
        return self._by(pd.cut(self.samples["confidence"], [0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.97, 1.0]))

    def _by(self, keys: pd.Series) -> pd.DataFrame:
        groups = self.samples.groupby(keys.rename(None), observed=True)
        means = groups[list(_MEASURES)].mean().rename(columns=_MEASURES)
        return means.assign(samples=groups.size()).rename_axis(keys.name)

    def _display(self) -> tuple[str, pd.DataFrame]:
        uncounted = int((self.samples["noc"] == 0).sum())
        heading = f"Score on {len(self.samples)} samples"
        return heading + (f" ({uncounted} not counted)" if uncounted else ""), self.summary.round(3)

    def plot(self) -> "Figure":
        """The confusion matrix and the reliability plot."""
        from stratum.reports.plots.results import plot_score

        return plot_score(self.confusion, self.reliability)


@analysis
def score(
    counts: ContributorCounts | Source, truth: Source, profiles: Profiles | None = None
) -> Score:
    """Score the result of `noc`, or its CSV, against the true numbers of contributors.

    Args:
        counts: What `noc` returned or wrote.
        truth: A table with `sample, contributors` and, if samples share people, `donors`.
        profiles: The counted profiles, for the breakdown by degradation.
    """
    table = counts.table if isinstance(counts, ContributorCounts) else read_counts(counts)
    posterior, labels = posterior_of(table), read_truth(truth)
    found = match_names(posterior.index, labels.index)
    for sample in posterior.index.difference(list(found))[:1]:
        raise InputError(f"the truth has no row for sample {sample!r}")
    samples = labels.loc[list(found.values())].set_axis(posterior.index)

    # A true number beyond those that were considered had probability 0.
    is_true = posterior.columns.to_numpy() == samples["contributors"].to_numpy()[:, None]
    samples["p_true"] = (posterior * is_true).sum(axis=1, skipna=False)
    samples["confidence"] = posterior.max(axis=1).clip(upper=1)
    samples["noc"] = posterior.dropna().idxmax(axis=1).reindex(samples.index, fill_value=0)
    samples["correct"] = samples["noc"] == samples["contributors"]
    samples["above_1_percent"] = samples["p_true"] > 0.01
    samples["loss"] = -np.log(samples["p_true"].clip(lower=1e-15))
    if profiles is not None:
        peaks = read_profiles(profiles)
        if not (kit := learn_kit(peaks)):
            raise InputError("the profiles have no called peaks to measure degradation from")
        fits = decayed_amplitudes(tallest_calls(located(peaks, kit)), kit, list(samples.index))
        samples["decay"] = fits["B"].groupby("sample").mean()
    return Score(samples)


def maximum_allele_count(
    profiles: Profiles, threshold: float = 50.0, back_ratio: float = 0.15
) -> pd.Series:
    """The classic count: half the alleles at a sample's fullest autosomal marker, rounded up.

    A peak is an allele if it reaches `threshold`, `back_ratio` of the peak a repeat above it, and
    5% of the peak a repeat below. A sequence must reach 5% of any other parent too.
    """
    peaks = read_profiles(profiles)
    most = dict.fromkeys(peaks["sample"].unique(), 0)
    for marker, calls in merged_calls(peaks).items():
        if marker == AMELOGENIN or is_sex_linked(marker):
            continue
        limits: dict[tuple[str, str], float] = {}
        for parent, heights in calls.items():
            for kind in STUTTER_TYPES if blocks_of(parent) else (BACK, FORWARD):
                if (product := product_of(marker, parent, kind)) is None:
                    continue
                ratio = back_ratio if kind == BACK else 0.05
                for sample, height in heights.items():
                    key = sample, identity(product.allele)
                    limits[key] = max(limits.get(key, threshold), ratio * height)
        alleles = Counter(
            sample
            for allele, heights in calls.items()
            for sample, height in heights.items()
            if height >= limits.get((sample, identity(allele)), threshold)
        )
        most |= {sample: max(most[sample], count) for sample, count in alleles.items()}
    return ((pd.Series(most, name="noc") + 1) // 2).rename_axis("sample")


def _band(edges: pd.Interval) -> str:
    return f"{edges.left:.5f} to {edges.right:.5f}"
