"""Binned sizes: the calls, their quality, and the files that other programs take."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from stratum.binning.files import bins_text, panels_text
from stratum.binning.least_squares import GRADES
from stratum.binning.naming import NamedBin
from stratum.binning.saved import Bins
from stratum.errors import InputError
from stratum.genetics.genotypes import Names, listed, match_names, some
from stratum.genetics.names import OFF_LADDER, dye_name
from stratum.io import population_files
from stratum.io.output import write_csv, write_text
from stratum.io.sizes import POPULATION_KEYS, find_column
from stratum.reports.display import Displayed

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMATS = (*population_files.FORMATS, "genemapper-bins", "genemapper-panels")
MAX_PLOIDY = 12
_PLOTTED = 8


@dataclass(frozen=True, repr=False)
class Binning(Displayed):
    calls: pd.DataFrame
    """`sample, marker, size, allele, flag, probability, length` and the input's other columns, in
    its order. `length` is in bp, and is the allele's name too unless it was given another."""
    quality: pd.DataFrame
    """A row a marker. `s_w_basic` and `s_w_drift` are the paper's, whatever the method."""
    runs: pd.DataFrame
    """Each run's `shift` and `stretch` by marker, and the `probability` that no base is amiss."""
    bins: Bins
    notes: pd.DataFrame
    settings: dict[str, Any]
    adjusted: pd.DataFrame
    """For each call, its `size` less its run's shift, its `injection` and its `run`."""

    @property
    def summary(self) -> pd.DataFrame:
        """The paper's two tables by repeat length, and how drift goes with the largest size."""
        from scipy.stats import pearsonr  # It takes a while to import.

        rows = {}
        for repeat, quality in [("all", self.quality), *self.quality.groupby("repeat")]:
            row = {"markers": len(quality)}
            for name in ("s_w", "s_w_basic", "s_w_drift"):
                row |= quality[name].agg(["mean", "median", "std"]).add_prefix(f"{name}_").to_dict()
            row |= {name: (quality["grade"] == name).mean() for name in GRADES.values()}
            varies = len(quality) > 2 and quality[["drift", "largest"]].nunique().min() > 1
            r, p = pearsonr(quality["drift"], quality["largest"]) if varies else (np.nan, np.nan)
            rows[repeat] = row | {"drift_mean": quality["drift"].mean(), "drift_r": r, "drift_p": p}
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("repeat")

    def _display(self) -> tuple[str, pd.DataFrame]:
        settings, quality = self.settings, self.quality
        method, run = settings["method"], settings["run"]
        runs = f", runs by {run}" if run and "prob" in method else ""
        markers = "markers" if len(quality) > 1 else "marker"
        heading = f"{quality['sizes'].sum():,} sizes at {len(quality)} {markers} ({method}{runs})"
        shown = ["sizes", "alleles", "repeat", "repeat_from", "drift", "s_w", "grade", "flagged"]
        return heading, quality[shown].round(3)

    def plot(self, markers: Names = ()) -> "Figure":
        """Histograms and cumulative sizes with the bins, of these markers or the worst eight."""
        from stratum.reports.plots.bins import plot_bins

        wanted = listed(markers) or list(self.quality["s_w"].nlargest(_PLOTTED).index)
        found = match_names(wanted, self.quality.index)
        for name in wanted:
            if name not in found:
                raise InputError(f"{name!r} is not among the markers ({some(self.quality.index)})")
        sizes = self.adjusted.assign(
            marker=self.calls["marker"], raw=self.calls["size"], flag=self.calls["flag"]
        )
        sizes = sizes[self.calls["length"].notna()]
        return plot_bins(sizes, self.quality.loc[list(found.values())], self._named_bins())

    def plot_quality(self) -> "Figure":
        """S_w by repeat length with its grades, and drift against size."""
        from stratum.reports.plots.bins import plot_quality

        return plot_quality(self.quality, list(GRADES)[:-1])

    def save(self, path: str | Path) -> None:
        write_csv(self.calls, self.destination(path))

    def genotypes(self, ploidy: int = 2, population: str | bool = True) -> pd.DataFrame:
        """Lengths in bp, with a row a sample and `ploidy` columns a marker. 0 is missing.

        One allele is a homozygote. Where a polyploid has two or more, copies that were not listed
        are missing. So is a genotype on which a sample's runs disagree: see `conflicts`.
        `population` names a column; unless given, it is one headed population or pop.
        """
        calls = self.calls
        if ploidy not in range(1, MAX_PLOIDY + 1):
            raise InputError(f"the ploidy is from 1 to {MAX_PLOIDY}, not {ploidy}")
        if (calls["sample"] == "").any():
            raise InputError("genotypes need a name for every sample")
        column = find_column(calls, POPULATION_KEYS, population, "the table")
        populations = calls[column].fillna("") if column else "1"
        people = calls[["sample"]].assign(population=populations).drop_duplicates()
        for sample in people["sample"][people["sample"].duplicated()][:1]:
            raise InputError(f"sample {sample!r} is in two populations")
        people = people.iloc[np.argsort(people["population"].factorize()[0], kind="stable")]
        rows = {sample: at for at, sample in enumerate(people["sample"])}
        columns = {marker: at for at, marker in enumerate(calls["marker"].unique())}
        lengths = np.zeros((len(rows), len(columns), ploidy), dtype=int)
        for (sample, marker), (first, *others) in self._typings().items():
            distinct = sorted(set(first))
            if any(set(other) != set(first) for other in others):
                continue
            if len(distinct) > ploidy:
                raise InputError(
                    f"sample {sample!r} has {len(distinct)} alleles at marker {marker}; raise the "
                    f"ploidy from {ploidy}, or leave out the peaks that are not alleles"
                )
            alleles = sorted(first) if len(first) <= ploidy else distinct
            alleles = distinct * ploidy if len(distinct) == 1 else alleles
            lengths[rows[sample], columns[marker], : len(alleles)] = alleles
        keys = list(zip(people["population"], people["sample"], strict=True))
        return population_files.genotypes_frame(keys, list(columns), lengths)

    @property
    def conflicts(self) -> pd.DataFrame:
        """Each `sample` and `marker` at which two runs of the sample have different alleles."""
        keys = [key for key, runs in self._typings().items() if len(set(map(frozenset, runs))) > 1]
        return pd.DataFrame(keys, columns=["sample", "marker"])

    def _typings(self) -> dict[tuple[str, str], list[list[int]]]:
        calls = self.calls.assign(injection=self.adjusted["injection"])
        called = calls[["sample", "marker", "length", "injection"]].dropna()
        found: dict[tuple[str, str], dict[int, list[int]]] = {}
        columns = (called[name].tolist() for name in called)
        for sample, marker, length, injection in zip(*columns, strict=True):
            found.setdefault((sample, marker), {}).setdefault(injection, []).append(length)
        return {key: list(runs.values()) for key, runs in found.items()}

    def _named_bins(self) -> dict[str, list[NamedBin]]:
        """The bins of the alleles that were called, now or when the bins were made."""
        seen, bins = self.calls.dropna(subset="length").groupby("marker")["length"].unique(), {}
        for marker, marker_bins in self.bins.markers.items():
            lattice = marker_bins.lattice
            used = np.isin(lattice.lengths, seen.get(marker, [])) | (lattice.counts > 0.5)
            named = marker_bins.named_bins(np.flatnonzero(used))
            bins[marker] = [named_bin for named_bin in named if named_bin.name != OFF_LADDER]
        return bins

    def as_text(self, format: str, ploidy: int = 2, population: str | bool = True) -> str:
        """What `export` writes."""
        name = format.casefold().replace("_", "-")
        if name not in FORMATS:
            raise InputError(f"the format is one of {', '.join(FORMATS)}, not {format!r}")
        if name in population_files.FORMATS:
            return population_files.FORMATS[name][0](self.genotypes(ploidy, population))
        if name == "genemapper-bins":
            return bins_text(self._named_bins())
        column = find_column(self.calls, ("dye", "color", "colour"), True, "the table")
        dyes = self.calls.groupby("marker")[column].first().map(dye_name) if column else {}
        bins = {m: named for m, named in self._named_bins().items() if m in self.quality.index}
        return panels_text(bins, self.quality["repeat"], dyes)

    def export(
        self, path: str | Path, format: str, ploidy: int = 2, population: str | bool = True
    ) -> None:
        """Write `genepop`, `genalex`, `structure`, `genemapper-bins` or `genemapper-panels`."""
        write_text(self.as_text(format, ploidy, population), self.destination(path))
