"""Exports that read cleanly but do not hold one whole run for each sample."""

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.genetics.names import OFF_LADDER
from stratum.io.tables import Table, each

MAX_PEAKS_A_MARKER = 200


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
    counts = peaks.groupby(["sample", "marker"], sort=False).size()
    for sample, marker in counts.index[counts > MAX_PEAKS_A_MARKER][:1]:
        raise InputError(
            f"{name}: sample {sample!r} has over {MAX_PEAKS_A_MARKER} peaks at marker {marker}"
        )


def refuse_merged_runs(peaks: pd.DataFrame, continued: np.ndarray, name: str) -> None:
    """Two runs under one name would be counted as a mixture.

    `continued` marks the peaks that could have followed the one before them in a single run's rows.
    """
    keys = ["sample", "marker"]
    starts = ~(continued & (peaks[keys] == peaks[keys].shift()).all(axis=1))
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
    calls = peaks[tall & (peaks["allele"] != OFF_LADDER)]
    twice = calls[calls.duplicated([*keys, "allele"])].groupby("sample")["marker"].nunique()
    doubled = np.maximum(again, twice.reindex(markers.index, fill_value=0))
    for sample in markers.index[(doubled >= 3) & (doubled > markers / 2)][:1]:
        raise InputError(
            f"{name}: sample {sample!r} holds more than one run; give each run its own name"
        )
