"""Which allele is each fragment size?"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from stratum.binning.bins import (
    FLAGS,
    LEAST_SQUARES,
    METHODS,
    Binned,
    by_least_squares,
    by_saved_bins,
    by_size_model,
)
from stratum.binning.files import read_named_bins
from stratum.binning.lattice import OFF_LATTICE, Sizes
from stratum.binning.least_squares import DRIFTS, GRADES, grade, least_squares
from stratum.binning.named_alleles import Namer, Repeats, known_alleles, repeats_by_marker
from stratum.binning.periods import infer_repeat
from stratum.binning.result import Binning
from stratum.binning.saved import Bins, BinsSource, read_bins
from stratum.errors import InputError
from stratum.genetics.genotypes import Names, listed
from stratum.genetics.names import OFF_LADDER, marker_name
from stratum.io.genotypes import Genotypes
from stratum.io.profiles import Profiles
from stratum.io.sizes import SizeTable, read_sizes
from stratum.io.tables import Source
from stratum.runtime.analysis import analysis, with_progress

MAX_SPAN = 800
MAX_RUNS = 2000
_FAINT_SHARE, _FAINT_OVERALL = 0.1, 0.05
"""A peak is faint below these shares of the tallest in its injection, or in a strong one."""
_LARGE_SHIFT = 0.5


class _Marker(NamedTuple):
    name: str
    rows: np.ndarray
    sizes: Sizes
    faint: np.ndarray
    runs: np.ndarray


@analysis
def bin(
    sizes: Profiles,
    *,
    repeat: Repeats = None,
    method: str = METHODS[0],
    run: str | bool = True,
    sample_column: str | None = None,
    off_lattice: str = OFF_LATTICE[0],
    drift: bool = True,
    bins: BinsSource | None = None,
    ladders: Names = (),
    controls: Genotypes | None = None,
    names: Source | None = None,
    progress: bool = True,
) -> Binning:
    """Bin fragment sizes into alleles, marker by marker.

    Args:
        sizes: GeneMapper, long or wide tables, as paths or DataFrames.
        repeat: The repeat length: one, a mapping from markers and `default`, a table of
            `marker, repeat`, or a GeneMapper panels file. Where it is not given, it is inferred.
        method: `probabilistic`, or the `least-squares` of Idury and Cardon.
        run: The column that names each size's run. Unless given, it is one headed run or plate, or
            else each file is a run. False takes all sizes as of one run.
        sample_column: The column of sample names, if it has an unusual heading.
        off_lattice: For `probabilistic`, which alleles between whole repeats to call: `clear`
            ones, `all` or `none`. Only in dinucleotide markers are some not clear.
        drift: For `least-squares`, let the spacing differ from the repeat length.
        bins: Saved bins, from an earlier result. Their markers keep their bins and names.
        ladders: Parts of the names of samples whose alleles the table already gives.
        controls: Genotypes, under the names of the samples that have them.
        names: A GeneMapper bins file, a table of `Marker, Allele, Size`, or a built-in kit.
        progress: Show a progress bar in a terminal or notebook.
    """
    if method not in METHODS or off_lattice not in OFF_LATTICE:
        raise InputError(
            f"the method is {' or '.join(METHODS)}, and off-lattice one of {', '.join(OFF_LATTICE)}"
        )
    if (off_lattice != OFF_LATTICE[0]) if method == LEAST_SQUARES else not drift:
        raise InputError("off-lattice is an option of probabilistic, and drift of least-squares")
    saved = Bins({}) if bins is None else read_bins(bins)
    table = read_sizes(sizes, sample_column, run)
    markers = _markers(table)
    given = repeats_by_marker(repeat, [marker.name for marker in markers])
    known = known_alleles(table.rows, table.injections, ladders, controls)
    named_bins = {} if names is None else read_named_bins(names)
    naming = bool(listed(ladders)) or controls is not None or names is not None
    if bins is not None and not any(saved.find(marker.name) for marker in markers):
        raise InputError("the saved bins have none of these markers")

    empty = set(table.rows["marker"].unique()) - {marker.name for marker in markers}
    notes = [(name, "it has no sizes") for name in empty]
    namers, repeats = {}, {}
    for marker in markers:
        name, named = marker.name, named_bins.get(marker_name(marker.name), [])
        namers[name] = Namer(name, known[marker.rows], marker.sizes.values, named)
        with _at_marker(name):
            repeats[name] = _repeat_of(marker, given.get(name), saved, namers[name])
    tall = [marker.sizes.values[~marker.faint] for marker in markers]
    owners = np.repeat(np.arange(len(tall)), list(map(len, tall)))
    fits = least_squares(np.concatenate(tall), owners, np.array([n for n, _ in repeats.values()]))
    with_drift, without = fits.best(True), fits.best(False)

    binned, quality = {}, {}
    with threadpool_limits(1, "blas"):
        for at, marker in enumerate(with_progress(markers, len(markers), "Binning", progress)):
            (length, source), best = repeats[marker.name], (with_drift if drift else without)[at]
            if kept := saved.find(marker.name):
                found = by_saved_bins(marker.sizes, marker.faint, kept)
            elif method == LEAST_SQUARES:
                midpoint = fits.midpoints[best, at]
                found = by_least_squares(marker.sizes, marker.faint, length, midpoint, DRIFTS[best])
            else:
                found = by_size_model(marker.sizes, marker.faint, length, off_lattice)
            if not kept:
                with _at_marker(marker.name):
                    labels = namers[marker.name].names(found, source == "inferred")
                found = found._replace(bins=found.bins._replace(names=labels))
                if naming and not labels.known:
                    notes.append((marker.name, "nothing names its alleles, so they go by length"))
                if bins is not None:
                    notes.append((marker.name, "not in the saved bins, so binned anew"))
            if abs(found.shifts.shifts).max() > _LARGE_SHIFT:
                notes.append((marker.name, f"a run is shifted by over {_LARGE_SHIFT} bp"))
            binned[marker.name] = found
            paper = {
                "s_w_basic": fits.s_w[without[at], at],
                "s_w_drift": fits.s_w[with_drift[at], at],
            }
            quality[marker.name] = _quality(marker, found, source) | paper

    if (table.rows["sample"] == "").any():
        notes.append(("all", "some samples have no name"))
    grades = pd.DataFrame.from_dict(quality, orient="index").rename_axis("marker")
    calls, adjusted = _calls(table, markers, binned, grades["grade"])
    flagged = (calls["flag"] != "") & (calls["flag"] != FLAGS[-1])
    runs: list[tuple] = []
    for marker in markers:
        shifts, counts = binned[marker.name].shifts, np.bincount(marker.sizes.runs)
        columns = marker.runs, counts, shifts.shifts, shifts.stretches, shifts.sureness
        runs += [(marker.name, *row) for row in zip(*columns, strict=True)]
    methods = ", ".join(dict.fromkeys(found.bins.method for found in binned.values()))
    return Binning(
        calls,
        grades.assign(flagged=flagged.groupby(calls["marker"]).sum()),
        pd.DataFrame(runs, columns=["marker", "run", "sizes", "shift", "stretch", "probability"]),
        saved.with_markers({name: found.bins for name, found in binned.items()}),
        pd.DataFrame(notes, columns=["marker", "note"]),
        {"method": methods, "run": table.run_column, "off_lattice": off_lattice, "drift": drift},
        pd.DataFrame({"size": adjusted, "injection": table.injections, "run": table.runs}),
    )


@contextmanager
def _at_marker(name: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"marker {name}: {error}") from None


def _markers(table: SizeTable) -> list[_Marker]:
    rows, values = table.rows, table.rows["size"].to_numpy()
    (codes, names), (runs, run_names) = pd.factorize(rows["marker"]), pd.factorize(table.runs)
    # A sample without a name is no other's replicate.
    samples = np.where(rows["sample"] == "", -1 - table.injections, pd.factorize(rows["sample"])[0])
    heights = rows["height"].to_numpy(float) if "height" in rows else np.full(len(rows), np.nan)
    order = np.lexsort([values, table.injections, codes])
    order, markers = order[~np.isnan(values[order])], []
    for indices in np.split(order, np.flatnonzero(np.diff(codes[order])) + 1):
        name, low, high = names[codes[indices[0]]], values[indices].min(), values[indices].max()
        which, run_codes = np.unique(runs[indices], return_inverse=True)
        if high - low > MAX_SPAN or len(which) > MAX_RUNS:
            raise InputError(
                f"marker {name} has sizes from {low:g} to {high:g} in "
                f"{len(which)} runs, and the limits are a span of {MAX_SPAN} bp and {MAX_RUNS} runs"
            )
        injections = np.unique(table.injections[indices], return_inverse=True)[1]
        sizes = Sizes(values[indices], injections, run_codes, samples[indices])
        tallest = np.fmax.reduceat(heights[indices], sizes.starts)
        strong = np.quantile(np.nan_to_num(tallest), 0.75)
        limits = np.maximum(_FAINT_SHARE * tallest[injections], _FAINT_OVERALL * strong)
        markers.append(_Marker(name, indices, sizes, heights[indices] < limits, run_names[which]))
    return markers


def _repeat_of(marker: _Marker, given: int | None, saved: Bins, namer: Namer) -> tuple[int, str]:
    if kept := saved.find(marker.name):
        if given not in (None, kept.lattice.repeat):
            raise InputError(f"its saved bins have a repeat of {kept.lattice.repeat}, not {given}")
        return kept.lattice.repeat, "saved"
    if (bases := namer.bases) and bases > 1:
        if given not in (None, bases):
            raise InputError(f"by the names of its alleles its repeat is {bases}, and not {given}")
        return bases, "given" if given else "names"
    if given:
        return given, "given"
    return infer_repeat(marker.sizes.subset(~marker.faint).without_twins()), "inferred"


def _quality(marker: _Marker, found: Binned, source: str) -> dict[str, Any]:
    lattice, s_w = found.bins.lattice, found.s_w(marker.sizes, ~marker.faint)
    places = np.unique(found.calls.places[~marker.faint])
    return {
        "sizes": len(marker.rows),
        "alleles": len(places),
        "off_lattice": np.count_nonzero(lattice.classes[places]),
        "repeat": lattice.repeat,
        "repeat_from": source,
        "largest": lattice.positions[places[-1]],
        "drift": round(found.drift, 3) + 0.0,
        "s_w": s_w,
        "grade": grade(s_w),
    }


def _calls(
    table: SizeTable, markers: list[_Marker], binned: dict[str, Binned], grades: pd.Series
) -> tuple[pd.DataFrame, np.ndarray]:
    count = len(table.rows)
    alleles, flags = np.full(count, "", dtype=object), np.full(count, len(FLAGS) - 1)
    probabilities, lengths, adjusted = np.full((3, count), np.nan)
    for marker in markers:
        found = binned[marker.name]
        seen, which = np.unique(found.bins.lattice.lengths[found.calls.places], return_inverse=True)
        noise = marker.faint & (found.calls.strays > 0.5)
        labels = np.array(list(map(found.bins.names.of, seen.tolist())), dtype=object)[which]
        alleles[marker.rows] = np.where(noise, OFF_LADDER, labels)
        lengths[marker.rows] = np.where(noise, np.nan, seen[which])
        poor = grades[marker.name] == GRADES[np.inf]
        flags[marker.rows] = FLAGS.index("poor marker") if poor else found.flags()
        probabilities[marker.rows] = found.calls.probabilities.round(4)
        adjusted[marker.rows] = found.calls.adjusted
    called = {"allele": alleles, "flag": np.array(FLAGS, dtype=object)[flags]}
    numbers = {"probability": probabilities, "length": pd.array(lengths, "Int64")}
    return table.rows.iloc[:, :3].assign(**called, **numbers).join(table.rows.iloc[:, 3:]), adjusted
