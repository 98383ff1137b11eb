"""Where a marker's repeat length and its alleles' names come from."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stratum.binning.bins import Binned
from stratum.binning.files import read_repeats
from stratum.binning.naming import AlleleNames, NamedBin, bases_a_step, from_bins, from_calls
from stratum.binning.periods import MAX_REPEAT
from stratum.errors import InputError
from stratum.genetics import genotypes
from stratum.genetics.genotypes import match_names, some
from stratum.genetics.names import OFF_LADDER, allele_name, is_forensic_marker, marker_name
from stratum.io.genotypes import Genotypes, read_genotypes
from stratum.io.sizes import GIVEN_ALLELE
from stratum.io.tables import Source

Repeats = int | Mapping[str, int] | Source | None


def repeats_by_marker(repeat: Repeats, markers: list[str]) -> dict[str, int]:
    """The repeat lengths that are given. A file may list other markers, but a mapping may not."""
    from_file = isinstance(repeat, str | Path | pd.DataFrame)
    if isinstance(repeat, str | Path | pd.DataFrame):
        given: Mapping[str, float] = read_repeats(repeat)
    else:
        given = (
            repeat if isinstance(repeat, Mapping) else {} if repeat is None else {"default": repeat}
        )
    by_name = {marker_name(name): value for name, value in given.items()}
    keys = set(map(marker_name, markers))
    strangers = [name for name in given if marker_name(name) not in {*keys, "DEFAULT"}]
    if strangers and (not from_file or len(strangers) == len(given)):
        raise InputError(
            f"{strangers[0]!r} has a repeat length, and is no marker ({some(markers)})"
        )
    found = {m: given.get(m, by_name.get(marker_name(m), by_name.get("DEFAULT"))) for m in markers}
    for marker, value in found.items():
        if value is not None and value not in range(1, MAX_REPEAT + 1):
            raise InputError(
                f"marker {marker}: a repeat is from 1 to {MAX_REPEAT} bp, not {value:g}"
            )
    return {marker: int(value) for marker, value in found.items() if value is not None}


def known_alleles(
    rows: pd.DataFrame, injections: np.ndarray, ladders: genotypes.Names, controls: Genotypes | None
) -> np.ndarray:
    """For each size, its allele's name if it is a ladder's or a control's, or else nothing."""
    names, samples = np.full(len(rows), "", dtype=object), rows["sample"].unique()
    for ladder in genotypes.listed(ladders):
        matching = [sample for sample in samples if ladder.casefold() in sample.casefold()]
        in_ladder = rows["sample"].isin(matching).to_numpy()
        if not in_ladder.any() or GIVEN_ALLELE not in rows:
            raise InputError(f"no sample has {ladder!r} in its name and alleles beside its sizes")
        called = (allele_name(text) for text in rows[GIVEN_ALLELE][in_ladder].fillna(""))
        names[in_ladder] = [name if name and name != OFF_LADDER else "" for name in called]
    if controls is None:
        return names

    people = read_genotypes(controls)
    whose = match_names(samples, people)
    if not whose:
        raise InputError(f"no sample ({some(samples)}) has the name of a control ({some(people)})")
    typed = rows.assign(injection=injections).dropna(subset="size")
    typed = typed[typed["sample"].isin(list(whose))]
    for (sample, marker, _), peaks in typed.groupby(["sample", "marker", "injection"]):
        alleles = list(dict.fromkeys(people[whose[sample]].get(marker_name(marker), ())))
        peaks = peaks.drop_duplicates("size")
        if "height" in peaks and peaks["height"].notna().all():
            # Where an allele dropped out, stutter must not take its place.
            tall = peaks[peaks["height"] > 0.3 * peaks["height"].max()]
            peaks = tall.nlargest(len(alleles), "height")
        if len(peaks) == len(alleles):
            names[peaks["size"].sort_values().index] = alleles
    return names


class Namer(NamedTuple):
    """What is known of one marker's names."""

    marker: str
    known: np.ndarray
    """The name of each size, or nothing."""
    sizes: np.ndarray
    bins: list[NamedBin]

    @property
    def bases(self) -> int | None:
        named = self.known != ""
        pairs = dict(zip(self.known[named], self.sizes[named], strict=True))
        bases = bases_a_step(list(pairs.items()) or [named_bin[:2] for named_bin in self.bins])
        if bases is not None and not 1 <= bases <= MAX_REPEAT:
            raise InputError("the names of its alleles do not rise with their sizes")
        return bases

    def names(self, binned: Binned, inferred: bool) -> AlleleNames:
        lattice, named = binned.bins.lattice, self.known != ""
        if not (named.any() or self.bins):
            return AlleleNames()
        # Many alleles like 31.2 make a repeat of 4 look like one of 2.
        if (
            self.bases is None
            and inferred
            and lattice.repeat == 2
            and is_forensic_marker(marker_name(self.marker))
        ):
            raise InputError("one named allele cannot tell the repeat length; give it")
        bases = self.bases or lattice.repeat
        if not named.any():
            return from_bins(self.bins, lattice, bases)
        lengths = lattice.lengths[binned.calls.places[named]].tolist()
        return from_calls(list(zip(self.known[named], lengths, strict=True)), bases)
