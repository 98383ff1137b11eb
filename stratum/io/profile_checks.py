"""Exports that read cleanly but do not hold one whole run for each sample."""

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.genetics.names import OFF_LADDER
from stratum.genetics.raw_sequences import needs_a_name
from stratum.io.cells import Table, each
from stratum.io.record import ALL, note

MAX_PEAKS_A_MARKER = 200
MAX_SEQUENCES_A_MARKER = 5_000
"""Before they are named. Some tools list every read with an error."""


def refuse_overflow(table: Table, samples: np.ndarray, markers: np.ndarray) -> None:
    """GeneMapper flags a row that had more peaks than the export has columns."""
    flags = table.column("ado", "alleledisplayoverflow")
    if flags is None:
        return
    for row in np.flatnonzero(np.isin(each(str.casefold, flags), ["true", "yes", "x", "1"]))[:1]:
        raise table.error(
            row,
            f"sample {samples[row]!r}, marker {markers[row]}: peaks are missing (allele display "
            "overflow); export again with more allele columns",
        )


def refuse_crowded(peaks: pd.DataFrame, name: str) -> None:
    sequenced = any(map(needs_a_name, peaks["allele"].cat.categories))
    most = MAX_SEQUENCES_A_MARKER if sequenced else MAX_PEAKS_A_MARKER
    counts = peaks.groupby(["sample", "marker"], sort=False, observed=True).size()
    for sample, marker in counts.index[counts > most][:1]:
        raise InputError(f"{name}: sample {sample!r} has over {most} peaks at marker {marker}")


def runs_apart(samples: np.ndarray, markers: np.ndarray, full: np.ndarray) -> np.ndarray:
    """Controls recur under one name on every plate. Their runs become `name (1)` and `name (2)`.

    That takes separate stretches of rows, each with the same markers once, and not all `full`.
    """
    starts = np.flatnonzero(np.r_[True, samples[1:] != samples[:-1]])
    stretches: dict[str, list[slice]] = {}
    for start, stop in zip(starts, [*starts[1:], len(samples)], strict=True):
        stretches.setdefault(samples[start], []).append(slice(start, stop))
    names = samples.copy()
    for name, runs in stretches.items():
        first = markers[runs[0]].tolist() if len(runs) > 1 and not full[runs[0]].all() else []
        alike = len(set(first)) == len(first) > 2 and all(
            markers[rows].tolist() == first for rows in runs
        )
        numbered = [f"{name} ({n + 1})" for n in range(len(runs))] if alike else []
        if numbered and not stretches.keys() & numbered:
            for rows, new in zip(runs, numbered, strict=True):
                names[rows] = new
            note("runs that share a name are numbered", [ALL] * len(runs), numbered)
    return names


def refuse_merged_runs(peaks: pd.DataFrame, continued: np.ndarray, name: str) -> None:
    """Two runs under one name would be counted as a mixture.

    `continued` marks the peaks that could have followed the one before them in a single run's rows.
    """
    keys, names = ["sample", "marker"], peaks["sample"].cat.categories
    called = peaks["allele"] != OFF_LADDER
    peaks = peaks[["height"]].assign(**{key: peaks[key].cat.codes for key in (*keys, "allele")})
    starts = ~(continued & (peaks[keys] == peaks[keys].shift()).all(axis=1))
    if not (
        peaks[starts].duplicated(keys).any() or peaks[called].duplicated([*keys, "allele"]).any()
    ):
        return
    by_marker = peaks.assign(blocks=starts, peaks=1).groupby(keys, sort=False)
    counts = by_marker[["blocks", "peaks"]].sum()
    markers = counts.groupby("sample").size()

    # Either the markers come round again, each as often as the next and mostly with several peaks,
    usual = counts["blocks"].groupby("sample").transform("median")
    again = ((counts["blocks"] == usual) & (usual > 1)).groupby("sample").sum()
    totals = counts.groupby("sample").sum()
    again = again.where((again > 0.8 * markers) & (totals["peaks"] > 1.2 * totals["blocks"]), 0)

    # or, however the rows are sorted, the same tall alleles are called twice.
    tall = peaks["height"] > 0.25 * by_marker["height"].transform("max")
    calls = peaks[tall & called]
    twice = calls[calls.duplicated([*keys, "allele"])].groupby("sample")["marker"].nunique()
    repeated = np.maximum(again, twice.reindex(markers.index, fill_value=0))
    for sample in markers.index[(repeated >= 3) & (repeated > markers / 2)][:1]:
        raise InputError(
            f"{name}: sample {names[sample]!r} holds more than one run; give each run its own name"
        )
