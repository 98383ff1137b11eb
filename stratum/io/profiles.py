"""Profiles, from any number of files of any layout, as one table of peaks."""

from collections.abc import Sequence
from typing import TypeAlias

import pandas as pd

from stratum.errors import InputError
from stratum.genetics.genotypes import Names, listed, match_names
from stratum.genetics.names import OFF_LADDER, is_length
from stratum.genetics.notation import with_names
from stratum.genetics.raw_sequences import name_sequences, needs_a_name
from stratum.io.cells import Table
from stratum.io.peaks import is_peaks_header, read_peaks
from stratum.io.record import ALL, current, note
from stratum.io.sequencing import WRITTEN, as_alleles, is_sequencing, is_sequencing_header
from stratum.io.tables import Source, files_of, note_further_sheets, read_sheets

Profiles: TypeAlias = Source | Sequence[Source]


def read_profiles(profiles: Profiles) -> pd.DataFrame:
    """Read files or folders into a table of `sample, marker, dye, allele, size, height, file`.

    There is a row for every peak, off-ladder ones (`OL`) included. A marker without peaks keeps
    one row with no allele and a height of 0, so that an empty sample is not lost. A read count is
    a height. A long table with a `Dose` for each allele also gives the columns `donor` and `dose`.
    Raw sequences get names such as `9.3:[AATG]6 ATG [AATG]3`.
    """
    if not (sources := files_of(profiles)):
        raise InputError("no profiles were given")
    frames = [_read_one(source) for source in sources]
    seen: dict[str, str] = {}
    for frame in frames if len(frames) > 1 else ():
        for sample, file in frame.groupby("sample", sort=False)["file"].first().items():
            if sample in seen:
                raise InputError(
                    f"sample {sample!r} is in both {seen[sample]} and {file}; rename one"
                )
            seen[sample] = file
    return pd.concat(frames, ignore_index=True)


def pick_samples(peaks: pd.DataFrame, names: Names) -> dict[str, pd.DataFrame]:
    """The peaks of each named sample, or of every sample if none is named."""
    samples = {str(name): rows for name, rows in peaks.groupby("sample", sort=False)}
    names = listed(names)
    found = match_names(names, samples)
    for name in names:
        if name not in found:
            raise InputError(f"there is no sample {name!r} in {', '.join(peaks['file'].unique())}")
    current().chosen.update(found.values())
    return {name: samples[name] for name in found.values()} or samples


def to_genemapper(peaks: pd.DataFrame) -> pd.DataFrame:
    """Lay peaks out as a GeneMapper genotype table, with a row for each sample and marker."""
    keys = ["sample", "marker", "dye"]
    rows = peaks[keys].drop_duplicates()
    present = peaks[peaks["height"] > 0].sort_values("size", kind="stable")
    wide = present.assign(peak=present.groupby(keys).cumcount() + 1).pivot(
        index=keys, columns="peak", values=["allele", "size", "height"]
    )
    count = max(1, wide.shape[1] // 3)
    columns = [(kind, n + 1) for n in range(count) for kind in ("allele", "size", "height")]
    wide = wide.reindex(index=pd.MultiIndex.from_frame(rows), columns=columns)
    wide.columns = [f"{kind.title()} {n}" for kind, n in columns]
    heights = wide.columns[2::3]
    wide[heights] = wide[heights].astype(float).convert_dtypes()
    return wide.rename_axis(["Sample File", "Marker", "Dye"]).reset_index()


def _read_one(source: Source) -> pd.DataFrame:
    sheets = read_sheets(
        source,
        lambda keys: is_peaks_header(keys) or is_sequencing_header(keys),
        "a sample name, Marker, Allele and Height, or with Marker, Sequence and Reads",
    )
    first = next(sheets)
    tables = as_alleles(first, sheets) if is_sequencing(first) else [first]
    note_further_sheets(first, sheets)
    if not (tables := [table for table in tables if len(table)]):
        raise InputError(f"{first.name} has a header and no rows")
    frames = []
    for table in tables:
        if not is_peaks_header(table.keys):
            raise InputError(f"{table.name} needs a sample name, and a column of Reads or Height")
        peaks = _with_sequences_named(read_peaks(table), counted=WRITTEN in table.keys)
        frames.append(_record_input(table, peaks))
    return pd.concat(frames, ignore_index=True) if len(frames) > 1 else frames[0]


def _with_sequences_named(peaks: pd.DataFrame, counted: bool) -> pd.DataFrame:
    if not counted and not any(map(needs_a_name, peaks["allele"].cat.categories)):
        return peaks
    by_marker = peaks.groupby(["sample", "marker"], observed=True)
    shares = peaks["height"] / by_marker["height"].transform("sum")
    weights = shares.groupby([peaks["marker"], peaks["allele"]], observed=True).sum()
    names, notes = name_sequences(weights.to_dict(), peaks["file"].iloc[0])
    for marker, text in notes:
        note(text, [marker])
    keys = zip(peaks["marker"].tolist(), peaks["allele"].tolist(), strict=True)
    renamed = peaks.assign(allele=[names.get(key, key[1]) for key in keys])
    merged = renamed[renamed.duplicated(["sample", "marker", "allele"]) & (peaks["height"] > 0)]
    note("the reads of rows with one name are added up", merged["marker"], merged["sample"])
    return with_names(peaks, renamed["allele"].tolist())


def _record_input(table: Table, peaks: pd.DataFrame) -> pd.DataFrame:
    counts = {f"{name}s": peaks[name].nunique() for name in ("sample", "marker")}
    layout = "wide" if "allele2" in table.keys else "long"
    table.record("profiles", layout, values=int((peaks["height"] > 0).sum()), **counts)
    strays = peaks["sample"][peaks["allele"] == OFF_LADDER].unique()
    note("some peaks are off-ladder, and so have no allele", [ALL] * len(strays), strays)
    calls = peaks[~peaks["allele"].isin(["", OFF_LADDER])]
    twice = calls[calls.duplicated(["sample", "marker", "allele"])]
    lengths = twice["allele"].astype(object).map(is_length).astype(bool)
    for rows, outcome in [
        (twice[lengths], "the taller counts"),
        (twice[~lengths], "the reads add up"),
    ]:
        note(f"an allele is called twice, and {outcome}", rows["marker"], rows["sample"])
    return peaks.astype(dict.fromkeys(peaks.select_dtypes("category"), str))
