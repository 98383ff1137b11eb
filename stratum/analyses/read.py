"""Read files as the analyses would, and show what they hold."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from stratum.errors import InputError
from stratum.genetics.calls import alleles_of, called
from stratum.genetics.loci import LOCI
from stratum.genetics.names import OFF_LADDER, is_length, is_sex_linked
from stratum.genetics.notation import DETAIL, Alleles, Notation
from stratum.genetics.repeat_numbers import RepeatNumbers
from stratum.genetics.sequences import blocks_of
from stratum.io.frequencies import read_frequencies
from stratum.io.genotypes import Genotypes, read_database
from stratum.io.output import write_csv
from stratum.io.profiles import Profiles, pick_samples, read_profiles
from stratum.reports.display import Displayed
from stratum.runtime.analysis import analysis

if TYPE_CHECKING:
    from matplotlib.figure import Figure

KINDS = ("profiles", "genotypes", "frequencies")


@dataclass(frozen=True, repr=False)
class Contents(Displayed):
    kind: str
    table: pd.DataFrame
    """A row an allele, in a layout that stratum reads. Sequences have their `length`, `bracket`,
    `lus` and `lus_plus` beside them."""

    @property
    def summary(self) -> pd.DataFrame:
        """A row a sample or person or, for frequencies, a marker."""
        table = self.table
        if self.kind == "frequencies":
            shares = table.groupby("marker", sort=False)["frequency"]
            return shares.agg(alleles="size", rarest="min", commonest="max")
        markers = table.groupby("sample", sort=False)["marker"].nunique().rename("markers")
        if self.kind == "genotypes":
            return markers.to_frame()
        heights = called(table).groupby("sample")["height"]
        strays = (table["allele"] == OFF_LADDER).groupby(table["sample"]).sum().rename("off_ladder")
        counts = heights.size().reindex(markers.index, fill_value=0).rename("alleles")
        return markers.to_frame().join([counts, strays, heights.agg(lowest="min", total="sum")])

    def _display(self) -> tuple[str, pd.DataFrame]:
        lines = [f"{row.file}: {row.kind} ({row.layout})" for row in self.inputs.itertuples()]
        if len(lines) > 8:
            lines[8:] = ["..."]
        return "\n".join(lines), self.summary.round(4)

    @property
    def drawable(self) -> bool:  # type: ignore[override]
        return self.kind == "profiles"

    def plot(self, sample: str | None = None) -> "Figure":
        """One profile: the first, unless another is named."""
        from stratum.reports.plots.profiles import plot_profile

        if not self.drawable:
            raise InputError(f"only profiles can be drawn, and not {self.kind}")
        return plot_profile(next(iter(pick_samples(self.table, sample or ()).values())))

    def save(self, path: str | Path) -> None:
        write_csv(self.table, self.destination(path))


@analysis
def read(
    files: Profiles | Genotypes, *, kind: str = "profiles", names: str = "sequence"
) -> Contents:
    """Read files as the analyses would, and report what was taken in, dropped and assumed.

    Args:
        files: Paths, folders or DataFrames. Frequencies are one table.
        kind: `profiles`, `genotypes` or `frequencies`.
        names: Give sequences coarser names: `lus+`, `lus` or `length`. Reads and frequencies of
            sequences that then have one name add up.
    """
    kind, names = kind.casefold(), names.casefold()
    if kind not in KINDS or names not in DETAIL:
        raise InputError(f"the kind is one of {', '.join(KINDS)}, and names {', '.join(DETAIL)}")

    def notation(alleles: Alleles) -> Notation:
        # LUS names are known at only some markers, and the rest keep their names.
        markers = [m for m in alleles if m in LOCI or (names == "length" and not is_sex_linked(m))]
        return Notation.of(dict.fromkeys(markers, DETAIL[names]), alleles)

    if kind == "profiles":
        peaks = read_profiles(files)
        table = notation(alleles_of(peaks)).peaks(peaks)
    elif kind == "genotypes":
        database = read_database(files)
        people = database.renamed(notation(database.alleles())).people()
        rows = [(n, m, a) for n in people for m, pair in people[n].items() for a in pair]
        table = pd.DataFrame(rows, columns=["sample", "marker", "allele"])
    else:
        if isinstance(files, list | tuple) and len(files) != 1:
            raise InputError("frequencies are read from one table")
        found = read_frequencies(files[0] if isinstance(files, list | tuple) else files)
        markers = notation(found.markers).table(found).markers
        shares = [(m, *pair) for m, table in markers.items() for pair in table.items()]
        table = pd.DataFrame(shares, columns=["marker", "allele", "frequency"])
    return Contents(kind, _with_other_names(table))


def _with_other_names(table: pd.DataFrame) -> pd.DataFrame:
    if not any(map(blocks_of, table["allele"].unique())):
        return table
    keys = list(zip(table["marker"].tolist(), table["allele"].tolist(), strict=True))
    lengths, others = RepeatNumbers(keys), {}
    for marker, allele in set(keys):
        length, _, bracket = allele.rpartition(":")
        if names := lengths.by_rule(marker, allele):
            lus = "_".join(names.lus_plus.split("_")[:2])
            others[marker, allele] = names.length, names.bracket, lus, names.lus_plus
        else:
            plain = allele if is_length(allele) else ""
            others[marker, allele] = length or plain, bracket if "[" in bracket else "", "", ""
    columns = ["length", "bracket", "lus", "lus_plus"]
    return table.join(pd.DataFrame([others[key] for key in keys], table.index, columns))
