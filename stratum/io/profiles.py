"""Profiles: GeneMapper and EuroForMix tables, or long tables with a peak or sequence a row."""

import re
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.genetics.genotypes import Names, listed, match_names
from stratum.genetics.names import OFF_LADDER, allele_name, dye_name, is_quality_sensor, marker_name
from stratum.io.profile_checks import refuse_crowded, refuse_merged_runs, refuse_overflow
from stratum.io.tables import Source, Table, each, has_any, is_blank, number, read_table

Profiles: TypeAlias = Source | Sequence[Source]

SAMPLE_KEYS = ("samplename", "sample", "sampleid", "samplefile", "samplefilename")
MARKER_KEYS = ("marker", "locus", "markername")
DONOR_KEYS = ("donor", "donorid", "person", "reference", "refname", "individual")
MAX_HEIGHT = 1e7

_PEAK_COLUMN = re.compile(r"(allele|size|height|reads|coverage)(\d*)")
_KINDS = {"reads": "height", "coverage": "height"}
# In 1,234 and 1.234 the mark could separate thousands or decimals.
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,](?!000)\d{3}|[1-9]\d?[.,]000")


def read_profiles(profiles: Profiles) -> pd.DataFrame:
    """Read one or more exports into a table of `sample, marker, dye, allele, size, height, file`.

    There is a row for every peak, off-ladder ones (`OL`) included. A marker without peaks keeps
    one row with no allele and a height of 0, so that an empty sample is not lost. A read count is
    a height. A long table with a `Dose` for each allele also gives the columns `donor` and `dose`.
    """
    sources = profiles if isinstance(profiles, list | tuple) else [profiles]
    if not sources:
        raise InputError("no profiles were given")
    frames = [_read_one(source) for source in sources]
    seen: dict[str, str] = {}
    for frame in frames:
        for sample, file in frame.groupby("sample", sort=False)["file"].first().items():
            if sample in seen:
                raise InputError(
                    f"sample {sample!r} is in both {seen[sample]} and {file}; rename one"
                )
            seen[sample] = file
    return pd.concat(frames, ignore_index=True)


def pick_samples(peaks: pd.DataFrame, names: Names) -> dict[str, pd.DataFrame]:
    """The peaks of each named sample, or of every sample if none is named."""
    samples = {str(name): own for name, own in peaks.groupby("sample", sort=False)}
    names = listed(names)
    found = match_names(names, samples)
    for name in names:
        if name not in found:
            raise InputError(f"there is no sample {name!r} in {', '.join(peaks['file'].unique())}")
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


def _is_header(keys: list[str]) -> bool:
    kinds = {_KINDS.get(m[1], m[1]) for key in keys if (m := _PEAK_COLUMN.fullmatch(key))}
    return has_any(keys, SAMPLE_KEYS) and has_any(keys, MARKER_KEYS) and kinds > {"height"}


def _read_one(source: Source) -> pd.DataFrame:
    table = read_table(source, _is_header, "a sample name, Marker, Allele and Height")
    if not len(table.cells):
        raise InputError(f"{table.name} has a header and no rows")
    samples, markers = sample_names(table), each(marker_name, table.required(*MARKER_KEYS))
    for row in np.flatnonzero((samples == "") | (markers == ""))[:1]:
        raise table.error(row, "the sample or the marker has no name")

    refuse_overflow(table, samples, markers)
    texts = _peak_cells(table)
    rows, places = np.nonzero(np.logical_or.reduce([cells != "" for cells in texts.values()]))
    found = {kind: cells[rows, places] for kind, cells in texts.items()}
    given = {kind: ~each(is_blank, cells).astype(bool) for kind, cells in found.items()}
    sensors = each(is_quality_sensor, markers).astype(bool)[rows] & given["allele"]
    alleles = np.where(sensors, OFF_LADDER, each(allele_name, found["allele"]))
    sizes, heights = (each(number, found[kind]).astype(float) for kind in ("size", "height"))
    named = ~pd.isna(alleles)
    sex_label = (alleles == "X") | (alleles == "Y")
    for bad, kind, problem in [
        (given["allele"] & ~named, "allele", "is not an allele (a date from a spreadsheet?)"),
        (sex_label & (markers[rows] != "AMEL"), "allele", "belongs to amelogenin alone"),
        (named & ~given["height"], "allele", "has no height"),
        (
            given["height"] & ~((heights >= 0) & (heights < MAX_HEIGHT)),
            "height",
            "is not in RFU or reads",
        ),
        ((heights > 0) & ~given["allele"] & ~given["size"], "height", "has no allele"),
        (given["size"] & ~((sizes > 0) & (sizes < 2000)), "size", "is not a fragment size in bp"),
        (
            each(lambda text: bool(_AMBIGUOUS.fullmatch(text)), found["height"]).astype(bool),
            "height",
            "could hold a thousands separator; write heights as whole numbers without one",
        ),
    ]:
        for peak in np.flatnonzero(bad)[:1]:
            row = rows[peak]
            place = f"sample {samples[row]!r}, marker {markers[row]}"
            raise table.error(row, f"{place}: {kind} {found[kind][peak]!r} {problem}")

    real = heights > 0
    empty = np.setdiff1d(np.arange(len(samples)), rows[real])
    rows = np.concatenate([rows[real], empty])
    order = np.argsort(rows, kind="stable")
    rows = rows[order]

    def with_empty_rows(values: np.ndarray, fill: object) -> np.ndarray:
        return np.concatenate([values[real], np.full(len(empty), fill, values.dtype)])[order]

    dyes, files = table.column("dye", "color", "colour"), table.column("file")
    peaks = pd.DataFrame(
        {
            "sample": samples[rows],
            "marker": markers[rows],
            "dye": "" if dyes is None else each(dye_name, dyes)[rows],
            "allele": with_empty_rows(np.where(named, alleles, OFF_LADDER), ""),
            "size": with_empty_rows(sizes, np.nan),
            "height": with_empty_rows(heights, 0.0),
            "file": files[rows] if files is not None and table.name == "the table" else table.name,
        }
    )
    if (doses := table.column("dose")) is not None and texts["allele"].shape[1] == 1:
        peaks = peaks.assign(**_donors_and_doses(table, doses, samples, rows))
    # Some exports write a homozygote's one peak twice. Reads on two strands are two counts.
    strands = table.column("strand", "direction", "orientation")
    strand = "" if strands is None else each(str.casefold, strands)[rows]
    distinct = ~peaks.assign(strand=strand).duplicated().to_numpy()
    if strands is not None:
        distinct = _add_strands(peaks, strand, distinct)
    peaks, rows = peaks[distinct].reset_index(drop=True), rows[distinct]
    refuse_crowded(peaks, table.name)
    # A marker's peaks go on to another row only when a row is full.
    full = (texts["height"][:, -1:] != "").all(axis=1)
    refuse_merged_runs(peaks, (rows == np.roll(rows, 1)) | full[np.roll(rows, 1)], table.name)
    return peaks


def _donors_and_doses(
    table: Table, doses: np.ndarray, samples: np.ndarray, rows: np.ndarray
) -> dict[str, np.ndarray]:
    copies, donors = each(lambda text: number(text or "0"), doses), table.column(*DONOR_KEYS)
    for row in np.flatnonzero(~np.isin(copies, [0, 1, 2]))[:1]:
        raise table.error(row, f"a dose is 0, 1 or 2 copies, not {doses[row]!r}")
    return {
        "donor": (samples if donors is None else donors)[rows],
        "dose": copies[rows].astype(int),
    }


def _add_strands(peaks: pd.DataFrame, strands: Any, kept: np.ndarray) -> np.ndarray:
    """Give each sequence the reads of both its strands, and return the rows that are still kept."""
    keys = ["sample", "marker", "allele"]
    own = peaks[kept].assign(strand=strands[kept])
    own["run"] = own.groupby([*keys, "strand"]).cumcount()
    peaks.loc[kept, "height"] = own.groupby([*keys, "run"])["height"].transform("sum")
    return peaks.index.isin(own.drop_duplicates([*keys, "run"]).index)


def sample_names(table: Table) -> np.ndarray:
    """Sample names, unless several runs share one: then only their file names tell them apart."""
    names, files = table.required(*SAMPLE_KEYS), table.column("samplefile", "samplefilename")
    if files is not None and len(set(zip(names, files, strict=True))) > len(set(names) - {""}):
        return files
    return names


def _peak_cells(table: Table) -> dict[str, np.ndarray]:
    """The allele, size and height cells, each as [rows, peaks], matched by their numbers."""
    filled = (table.cells != "").any(axis=0)
    columns: dict[str, dict[str, int]] = {"allele": {}, "size": {}, "height": {}}
    for index, key in enumerate(table.keys):
        if match := _PEAK_COLUMN.fullmatch(key):
            kind = _KINDS.get(match[1], match[1])
            if match[2] in columns[kind]:
                raise InputError(f"{table.name}: two columns are headed {table.header[index]!r}")
            columns[kind][match[2]] = index
        elif not key and filled[index] and index:
            row = int(np.argmax(table.cells[:, index] != ""))
            raise table.error(row, "this row has a cell beyond the header's columns")
    if not columns["allele"]:
        raise InputError(f"{table.name} has sizes but no Allele columns; call the alleles first")
    labels = {label for kind in columns.values() for label, at in kind.items() if filled[at]}
    # Empty columns are left out, but for the last, which tells whether a row is full.
    last = max(columns["allele"], key=lambda label: int(label or 0))
    used = sorted({*labels, last}, key=lambda label: int(label or 0))
    for label in sorted(labels - set(columns["allele"]))[:1]:
        raise InputError(f"{table.name} has peaks numbered {label} but no column Allele {label}")
    cells = {kind: np.full((len(table.cells), len(used)), "", dtype=object) for kind in columns}
    for kind, found in columns.items():
        for place, label in enumerate(used):
            if label in found:
                cells[kind][:, place] = table.cells[:, found[label]]
    return cells
