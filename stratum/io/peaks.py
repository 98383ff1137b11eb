"""The peaks of one table: GeneMapper's or EuroForMix's, or a long one with a peak a row."""

import re
from typing import Any

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.genetics.names import (
    AMELOGENIN,
    OFF_LADDER,
    allele_name,
    dye_name,
    is_quality_sensor,
    marker_name,
)
from stratum.io.cells import Table, date_hint, each, has_any, is_blank, number, shortened
from stratum.io.columns import DONOR_KEYS, MARKER_KEYS, SAMPLE_KEYS
from stratum.io.output import without_guard
from stratum.io.profile_checks import (
    refuse_crowded,
    refuse_merged_runs,
    refuse_overflow,
    runs_apart,
)
from stratum.io.record import note
from stratum.io.sequencing import WRITTEN
from stratum.io.tables import FRAME

MAX_HEIGHT = 1e7

_PEAK_COLUMN = re.compile(r"(allele|size|height|reads|coverage)(\d*)")
_KINDS = {"reads": "height", "coverage": "height"}
# In 1,234 and 1.234 the mark could separate thousands or decimals.
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,](?!000)\d{3}|[1-9]\d?[.,]000")


def is_peaks_header(keys: list[str]) -> bool:
    kinds = {_KINDS.get(m[1], m[1]) for key in keys if (m := _PEAK_COLUMN.fullmatch(key))}
    return has_any(keys, SAMPLE_KEYS) and has_any(keys, MARKER_KEYS) and kinds > {"height"}


def read_peaks(table: Table) -> pd.DataFrame:
    """The columns of `read_profiles`, with those of text as categories."""
    samples = each(without_guard, sample_names(table))
    markers = each(marker_name, table.required(*MARKER_KEYS))
    for row in np.flatnonzero((samples == "") | (markers == ""))[:1]:
        raise table.error(row, "the sample or the marker has no name")
    refuse_overflow(table, samples, markers)
    codes = _peak_cells(table)
    # A marker's peaks go on to another row only when a row is full.
    full = ~table.each(is_blank, codes["height"][:, -1], bool) | (codes["height"].shape[1] == 1)
    samples = runs_apart(samples, markers, full)
    rows, values = _checked_peaks(table, codes, samples, markers)

    empty = np.flatnonzero(np.bincount(rows, minlength=len(table)) == 0)
    order = np.argsort(rows := np.concatenate([rows, empty]), kind="stable")
    rows = rows[order]
    for name, fill in [("allele", ""), ("size", np.nan), ("height", 0.0)]:
        padding = np.full(len(empty), fill, values[name].dtype)
        values[name] = np.concatenate([values[name], padding])[order]

    dyes, files = table.column("dye", "color", "colour"), table.column("file")
    dyes = np.full(len(table), "", object) if dyes is None else each(dye_name, dyes)
    if files is None or table.name != FRAME:
        files = np.full(len(table), table.name, object)
    peaks = pd.DataFrame(
        {
            "sample": _categories(samples)[rows],
            "marker": _categories(markers)[rows],
            "dye": _categories(dyes)[rows],
            **values,
            "allele": _categories(values["allele"]),
            "file": _categories(files)[rows],
        }
    )
    if (doses := table.column("dose")) is not None and codes["allele"].shape[1] == 1:
        peaks = peaks.assign(**_donors_and_doses(table, doses, samples, rows))
    kept = _without_repeats(table, peaks, rows)
    peaks, rows = peaks[kept].reset_index(drop=True), rows[kept]
    refuse_crowded(peaks, table.name)
    continued = (rows == np.roll(rows, 1)) | full[np.roll(rows, 1)]
    refuse_merged_runs(peaks, continued, table.name)
    return peaks


def _categories(texts: np.ndarray) -> pd.Categorical:
    return pd.Categorical.from_codes(*pd.factorize(texts))


def _checked_peaks(
    table: Table, codes: dict[str, np.ndarray], samples: np.ndarray, markers: np.ndarray
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The row of each peak that has a height, and its allele, size and height."""
    rows, places = np.nonzero(codes["allele"] | codes["size"] | codes["height"])
    found = {kind: cells[rows, places] for kind, cells in codes.items()}
    given = {kind: ~table.each(is_blank, cells, bool) for kind, cells in found.items()}
    sensors = each(is_quality_sensor, markers).astype(bool)[rows] & given["allele"]
    named = table.each(allele_name, found["allele"], bool) | sensors
    sex_label = table.each(lambda text: text.upper() in ("X", "Y"), found["allele"], bool)
    sizes, heights = (table.each(number, found[kind], float) for kind in ("size", "height"))
    sound = (heights >= 0) & (heights < MAX_HEIGHT)
    for bad, kind, problem in [
        (given["allele"] & ~named, "allele", "is not an allele"),
        (
            sex_label & ~sensors & (markers != AMELOGENIN)[rows],
            "allele",
            "belongs to amelogenin alone",
        ),
        (named & ~given["height"], "allele", "has no height"),
        (given["height"] & ~sound, "height", "is not in RFU or reads"),
        ((heights > 0) & ~given["allele"] & ~given["size"], "height", "has no allele"),
        (given["size"] & ~((sizes > 0) & (sizes < 2000)), "size", "is not a fragment size in bp"),
        (
            table.each(lambda text: bool(_AMBIGUOUS.fullmatch(text)), found["height"], bool),
            "height",
            "could hold a thousands separator; write heights as whole numbers without one",
        ),
    ]:
        for peak in np.flatnonzero(bad)[:1]:
            row, text = rows[peak], shortened(table.texts[found[kind][peak]])
            place = f"sample {samples[row]!r}, marker {markers[row]}"
            raise table.error(row, f"{place}: {kind} {text!r} {problem}{date_hint(text)}")
    alleles = table.each(lambda text: allele_name(text) or OFF_LADDER, found["allele"], object)
    alleles[sensors], real = OFF_LADDER, heights > 0
    return rows[real], {"allele": alleles[real], "size": sizes[real], "height": heights[real]}


def _without_repeats(table: Table, peaks: pd.DataFrame, rows: np.ndarray) -> np.ndarray:
    """Which peaks to keep. One written twice counts once, and reads on two strands add up."""
    strands, written = table.column("strand", "direction", "orientation"), table.column(WRITTEN)
    strand = 0 if strands is None else each(str.casefold, strands)[rows]
    repeated = peaks.assign(
        strand=strand, written=0 if written is None else written[rows]
    ).duplicated()
    again = peaks[repeated & (peaks["height"] > 0)]
    note("a peak that is written twice counts once", again["marker"], again["sample"])
    kept = ~repeated.to_numpy()
    return kept if strands is None else _add_strands(peaks, strand, kept)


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
    reads = peaks[kept].assign(strand=strands[kept])
    reads["run"] = reads.groupby([*keys, "strand"], observed=True).cumcount()
    by_run = reads.groupby([*keys, "run"], observed=True)
    peaks.loc[kept, "height"] = by_run["height"].transform("sum")
    return peaks.index.isin(reads.drop_duplicates([*keys, "run"]).index)


def sample_names(table: Table) -> np.ndarray:
    """Sample names, unless several runs share one: then only their file names tell them apart."""
    names, files = table.required(*SAMPLE_KEYS), table.column("samplefile", "samplefilename")
    if files is not None and len(set(zip(names, files, strict=True))) > len(set(names) - {""}):
        return files
    return names


def _peak_cells(table: Table) -> dict[str, np.ndarray]:
    """The codes of the alleles, sizes and heights, as [rows, peaks], matched by their numbers."""
    filled = table.codes.max(axis=0) > 0
    columns: dict[str, dict[str, int]] = {"allele": {}, "size": {}, "height": {}}
    for index, key in enumerate(table.keys):
        if match := _PEAK_COLUMN.fullmatch(key):
            kind = _KINDS.get(match[1], match[1])
            if match[2] in columns[kind]:
                raise InputError(f"{table.name}: two columns are headed {table.header[index]!r}")
            columns[kind][match[2]] = index
        elif not key and filled[index] and index:
            row = int(np.argmax(table.codes[:, index] > 0))
            raise table.error(row, "this row has a cell beyond the header's columns")
    if not columns["allele"]:
        raise InputError(f"{table.name} has sizes but no Allele columns; call the alleles first")
    labels = {label for kind in columns.values() for label, at in kind.items() if filled[at]}
    # Empty columns are left out, but for the last, which tells whether a row is full.
    last = max(columns["allele"], key=lambda label: int(label or 0))
    used = sorted({*labels, last}, key=lambda label: int(label or 0))
    for label in sorted(labels - set(columns["allele"]))[:1]:
        raise InputError(f"{table.name} has peaks numbered {label} but no column Allele {label}")
    cells = {kind: np.zeros((len(table), len(used)), np.int32) for kind in columns}
    for kind, found in columns.items():
        for place, label in enumerate(used):
            if label in found:
                cells[kind][:, place] = table.codes[:, found[label]]
    return cells
