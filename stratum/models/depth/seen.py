"""The alleles that a sample's replicates show at each marker, and checks on them."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from stratum.errors import InputError
from stratum.genetics.calls import merged_calls
from stratum.genetics.frequencies import NEW_ALLELE, Frequencies
from stratum.genetics.kit import likely_threshold
from stratum.genetics.names import AMELOGENIN, OFF_LADDER, identity, is_length, is_sex_linked
from stratum.models.base import EMPTY_PROFILE

MAX_REPLICATES = 12
MAX_ALLELES = 60
Notes = list[tuple[str, str]]

_LOWEST_RFU = 50
"""Below this, baseline noise and pull-up abound, and these models have no place for them."""
_HIGHEST_CUT = 250
_MOST_UNEQUAL = 3.0
"""Of the total signal of replicates."""


class SeenAlleles(NamedTuple):
    """One marker. Its last allele, after those seen, is the remainder: all the others."""

    marker: str
    threshold: float
    alleles: list[str]
    """Those at or above the threshold in any replicate."""
    heights: Float[np.ndarray, "alleles replicates"]
    """0 where a replicate lacks the allele."""
    raised: list[str]
    """The `identity` of each allele whose frequency is raised to the floor."""
    samples: list[str]

    @property
    def places(self) -> dict[str, int]:
        return {identity(allele): place for place, allele in enumerate(self.alleles)}


def default_threshold(peaks: pd.DataFrame, fewest_reads: float, slack: float = 1.0) -> float:
    """Where the export was cut, if its lowest peaks show that, and otherwise a usual threshold.

    A lowest peak under `slack` times the usual threshold is put down to chance.
    """
    calls = peaks[peaks["height"] > 0]
    if calls.empty:
        raise InputError(EMPTY_PROFILE)
    lengths = all(is_length(name) or name == OFF_LADDER for name in calls["allele"].unique())
    usual, lowest = _LOWEST_RFU if lengths else fewest_reads, calls["height"].min()
    # A clean, strong profile has no low peak at any threshold, and would make drop-out look cheap.
    crowded = (calls["height"] < 1.5 * lowest).sum() >= 3 and lowest <= _HIGHEST_CUT
    return likely_threshold(lowest) if crowded and lowest >= slack * usual else usual


def scored_markers(
    peaks: pd.DataFrame, listed: Collection[str], only_listed: bool, frequencies: Frequencies
) -> tuple[list[str], Notes]:
    """The markers to score, and a note on each that is not, or that a replicate has no row for.

    `listed` are the markers of the calibration or kit. Those have dropped out if they have no row.
    """
    rows = set(zip(peaks["sample"].tolist(), peaks["marker"].tolist(), strict=True))
    samples = list(peaks["sample"].unique())
    if len(samples) > MAX_REPLICATES:
        raise InputError(f"the limit is {MAX_REPLICATES} replicates, not {len(samples)}")
    scored, notes = [], []
    for marker in dict.fromkeys([*peaks["marker"].unique(), *listed]):
        lacking = [sample for sample in samples if (sample, marker) not in rows]
        if marker in frequencies.markers and (marker in listed or not only_listed):
            scored.append(marker)
            if lacking:
                where = f" in {', '.join(lacking)}" if len(samples) > 1 else ""
                notes.append((marker, f"no row{where}: taken as dropped out"))
        elif len(lacking) < len(samples) or only_listed:
            reason = "no calibration" if marker in frequencies.markers else "no frequencies"
            reason = "a sex marker" if marker == AMELOGENIN or is_sex_linked(marker) else reason
            notes.append((marker, f"unused: {reason}"))
    if not listed:
        notes += [(m, "unused: no row, and no kit") for m in frequencies.markers if m not in scored]
    if not set(scored) & set(peaks["marker"]):
        whose = "calibration and the frequency table" if only_listed else "frequency table"
        raise InputError(f"none of the sample's markers is in the {whose}")
    return scored, notes


def read_markers(
    peaks: pd.DataFrame,
    thresholds: Mapping[str, float],
    frequencies: Frequencies,
    carried: Mapping[str, Collection[str]],
) -> tuple[list[SeenAlleles], Notes]:
    """The readings at each marker of `thresholds`, and notes on what they leave out or assume."""
    calls, samples = merged_calls(peaks), list(peaks["sample"].unique())
    markers = []
    for marker, threshold in thresholds.items():
        seen = {
            a: by_sample
            for a, by_sample in calls.get(marker, {}).items()
            if max(by_sample.values()) >= threshold
        }
        if len(seen) > MAX_ALLELES:
            raise InputError(
                f"marker {marker} has {len(seen)} alleles, and the limit is {MAX_ALLELES}; "
                "raise the threshold"
            )
        heights = np.array(
            [[by_sample.get(sample, 0.0) for sample in samples] for by_sample in seen.values()]
        )
        heights = np.where(heights >= threshold, heights, 0.0).reshape(len(seen), len(samples))
        raised = list(map(identity, seen))
        if frequencies.by_identity(marker).keys() <= set(raised):
            # An allele that a typed person has cannot be impossible in the unknowns.
            raised += map(identity, sorted(carried.get(marker, ())))
        markers.append(SeenAlleles(marker, threshold, list(seen), heights, raised, samples))
    if not any(readings.alleles for readings in markers):
        raise InputError(EMPTY_PROFILE)

    _refuse_other_kit(markers, calls)
    notes = _check_replicates(markers, samples)
    strays = peaks[
        (peaks["allele"] == OFF_LADDER) & (peaks["height"] >= peaks["marker"].map(thresholds))
    ]
    notes += [(marker, "an off-ladder peak is left out") for marker in strays["marker"].unique()]
    return markers, notes + _check_names(markers, frequencies)


def _refuse_other_kit(markers: list[SeenAlleles], with_rows: Collection[str]) -> None:
    """Markers fade out one after another. They do not go missing beside strong ones."""
    absent = [readings.marker for readings in markers if readings.marker not in with_rows]
    present = [readings for readings in markers if readings.marker in with_rows]
    if len(absent) > 2 and all(
        readings.heights.max(initial=0) > 4 * max(25, readings.threshold) for readings in present
    ):
        raise InputError(
            f"not the kit of the calibration or --kit: a strong profile has no row for "
            f"{', '.join(absent[:4])}; leave markers that were not typed out of the frequency table"
        )


def _check_replicates(markers: list[SeenAlleles], samples: list[str]) -> Notes:
    """Replicates share their mean height. A failed one would pass for enormous variability."""
    totals = sum(
        np.maximum(readings.heights.sum(axis=0), readings.threshold / 2) for readings in markers
    )
    if np.max(totals) > _MOST_UNEQUAL * np.min(totals):
        raise InputError(
            f"{samples[np.argmax(totals)]!r} has {np.max(totals) / np.min(totals):.0f} times the "
            f"signal of {samples[np.argmin(totals)]!r}, and replicates must be about alike"
        )
    notes = []
    for readings in (readings for readings in markers if readings.alleles):
        tall = readings.heights.max(axis=1) > max(
            8 * readings.threshold, readings.heights.max() / 2
        )
        if not readings.heights[tall].all():
            notes.append((readings.marker, "a tall allele is missing from a replicate"))
    return notes


def _check_names(markers: list[SeenAlleles], frequencies: Frequencies) -> Notes:
    """Alleles that are named otherwise than in the table would all look rare, and inflate an LR."""
    notes, strange = [], []
    for readings in (readings for readings in markers if readings.alleles):
        table, heights = frequencies.by_identity(readings.marker), readings.heights.max(axis=1)
        new = np.array([identity(allele) not in table for allele in readings.alleles])
        tall = heights > 0.5 * heights.max()
        if new[tall].any():
            notes.append((readings.marker, NEW_ALLELE))
        # A lone reading near the threshold may be noise.
        if new[tall].mean() > 0.5 and (heights.max() > 3 * readings.threshold or new.sum() > 1):
            strange.append(readings.marker)
    if len(strange) > 1:
        raise InputError(
            f"the frequency table lacks the tall alleles of {', '.join(strange)}; do both name "
            "alleles alike, and over the same range of the sequence?"
        )
    return notes
