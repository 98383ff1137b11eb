"""The kit and thresholds that a calibration belongs to, and the check that a sample shares them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.genetics.calls import called
from stratum.genetics.frequencies import NEW_ALLELE, Frequencies
from stratum.genetics.kit import (
    UNCUT_BELOW,
    Kit,
    Marker,
    Threshold,
    dyes_of,
    learn_kit,
    likely_threshold,
    located,
    low_peaks_missing,
    thresholds_by_marker,
)
from stratum.genetics.names import AMELOGENIN, is_sex_linked
from stratum.models.base import EMPTY_PROFILE

DEFAULT_SATURATION = 30_000.0
"""Just below where a 3500 saturates. A 3130 does so at about 8,000 RFU."""

_FEWEST_MARKERS = 4
"""A sample is refused if saturation leaves fewer than these."""
_LADDER_ALLELES = 9
"""Even eight people seldom have this many tall alleles at a typical marker."""
_SIZE_TOLERANCE = 6.0
"""Sizes differ by a few bp between instruments, and mostly by far more between kits."""


@dataclass(frozen=True)
class LabProtocol:
    kit: Kit
    thresholds: Mapping[str, float]
    lowest_peak: float
    """Nine in ten calibration profiles have a peak this low or lower."""
    saturation: float = DEFAULT_SATURATION
    """A marker with a peak this tall is left out: its heights and artefacts are off scale."""
    threshold_given: bool = False
    """Whether the user has vouched for the threshold of the samples at hand."""

    @classmethod
    def learn(cls, peaks: pd.DataFrame, threshold: Threshold, saturation: float) -> "LabProtocol":
        """Learn the kit and thresholds. Unless given, a dye's lowest peak sets its threshold."""
        kit = learn_kit(peaks)
        peaks = located(peaks, kit)
        lowest = peaks.groupby("dye")["height"].min()
        cuts = {name: lowest[marker.dye] for name, marker in kit.items()}
        cuts = {name: likely_threshold(cut) for name, cut in cuts.items()}
        protocol = cls(kit, thresholds_by_marker(threshold, dyes_of(kit), cuts), 0.0, saturation)
        lowest = protocol.above_threshold(peaks).groupby("sample")["height"].min()
        if lowest.empty:
            raise InputError("no calibration profile has a peak above the threshold")
        return replace(protocol, lowest_peak=float(lowest.quantile(0.9)))

    @property
    def is_uncut(self) -> bool:
        """Whether profiles show their baseline noise."""
        return max(self.thresholds.values()) <= 2

    def with_threshold(self, threshold: Threshold) -> "LabProtocol":
        thresholds = thresholds_by_marker(threshold, dyes_of(self.kit), self.thresholds)
        for marker, value in thresholds.items():
            if value < self.thresholds[marker]:
                raise InputError(
                    f"the calibration knows nothing below {self.thresholds[marker]:g} RFU at "
                    f"{marker}, so the threshold there cannot be {value:g}"
                )
        return replace(self, thresholds=thresholds, threshold_given=threshold is not None)

    def above_threshold(self, peaks: pd.DataFrame) -> pd.DataFrame:
        return peaks[peaks["height"] >= peaks["marker"].map(self.thresholds).astype(float)]

    def saturated(self, peaks: pd.DataFrame) -> pd.DataFrame:
        return peaks[peaks["height"] >= self.saturation]

    def admit(self, sample: pd.DataFrame) -> pd.DataFrame:
        """One sample's located peaks above the threshold, if it was run and exported this way."""
        peaks = located(sample, self.kit)
        self._refuse_other_kit(sample, called(peaks))
        kept = self.above_threshold(peaks)
        calls = called(kept)
        if calls.empty:
            raise InputError(EMPTY_PROFILE)
        if self._seems_cut_higher(peaks) and not self.threshold_given:
            raise InputError(
                f"no peak is below {peaks['height'].min():g} RFU, so the profile seems cut at a "
                "higher threshold than the calibration; give the threshold of the export"
            )
        if _is_ladder(calls):
            raise InputError("an allelic ladder, by its number of tall alleles")
        return kept

    def scored_markers(
        self, sample: pd.DataFrame, calibrated: list[str], frequencies: Frequencies
    ) -> tuple[list[str], list[tuple[str, str]]]:
        """The markers that can be scored, and a note on each that is not or that has no row."""
        listed = list(sample["marker"].unique())
        scored = [m for m in calibrated if m in frequencies.markers or m == AMELOGENIN]
        if set(scored) <= {AMELOGENIN}:
            raise InputError("the frequency table has none of the calibration's markers")
        saturated = set(self.saturated(sample)["marker"])
        if saturated & set(scored) and len(set(scored) - saturated) < _FEWEST_MARKERS:
            raise InputError(
                f"most markers have a saturated peak, of {self.saturation:g} RFU or more"
            )
        scored = [marker for marker in scored if marker not in saturated]
        notes = [
            (marker, "no row: taken as dropped out") for marker in scored if marker not in listed
        ]
        for marker in dict.fromkeys([*listed, *calibrated]):
            if is_sex_linked(marker):
                notes.append((marker, "unused: a sex marker"))
            elif marker in saturated:
                notes.append((marker, "unused: a saturated peak"))
            elif marker not in scored:
                lacking = "frequencies" if marker in calibrated else "calibration"
                notes.append((marker, f"unused: no {lacking}"))
        if self.threshold_given and self._seems_cut_higher(located(sample, self.kit)):
            notes.append(("all", "no peak is near the threshold: check that the export has it"))
        return scored, notes + self._check_names(called(sample), scored, frequencies)

    def _refuse_other_kit(self, sample: pd.DataFrame, peaks: pd.DataFrame) -> None:
        seen = called(sample)
        foreign = [m for m in seen["marker"].unique() if m not in self.kit and not is_sex_linked(m)]
        moved = peaks["marker"][abs(peaks["size"] - peaks["nominal"]) > _SIZE_TOLERANCE]
        share_moved = moved.value_counts() / peaks["marker"].value_counts()
        odd = list(share_moved.index[share_moved > 0.5])
        # A few quality sensors are no sign of another kit.
        odd += foreign if len(foreign) > 2 or peaks.empty else []
        if seen["size"].isna().all() and len(peaks):
            # Markers fade out one after another. They do not go missing beside strong ones.
            absent = [
                m for m in self.kit if m not in set(sample["marker"]) and not is_sex_linked(m)
            ]
            weakest = peaks.groupby("marker")["height"].max().min()
            odd += absent if weakest > 4 * max(25, *self.thresholds.values()) else []
        if len(odd) > 2 or (odd and peaks.empty):
            raise InputError(f"not the calibration's kit: it differs at {', '.join(odd[:4])}")

    def _seems_cut_higher(self, peaks: pd.DataFrame) -> bool:
        thresholds = peaks["marker"].map(self.thresholds).astype(float)
        expected = thresholds.clip(lower=max(self.lowest_peak, UNCUT_BELOW))
        excess = (peaks["height"] / expected).to_numpy()
        # Every uncut profile has baseline noise.
        noise_missing = expected.max() < 2 * UNCUT_BELOW and excess.min() > 3
        return bool(noise_missing or low_peaks_missing(excess))

    @staticmethod
    def _check_names(
        peaks: pd.DataFrame, markers: list[str], table: Frequencies
    ) -> list[tuple[str, str]]:
        tall = peaks[peaks["height"] > 0.5 * peaks.groupby("marker")["height"].transform("max")]
        tall = tall[tall["height"] > 100]
        known: dict[str, list[bool]] = {}
        for marker, allele in zip(tall["marker"], tall["allele"], strict=True):
            if marker in markers and marker != AMELOGENIN:
                known.setdefault(marker, []).append(allele in table.markers[marker])
        strange = [marker for marker, found in known.items() if np.mean(found) < 0.5]
        if len(strange) > 2:
            raise InputError(f"the frequency table lacks the tall alleles of {', '.join(strange)}")
        return [(marker, NEW_ALLELE) for marker, found in known.items() if not all(found)]

    def to_json(self) -> dict[str, Any]:
        return {
            "kit": {name: marker._asdict() for name, marker in self.kit.items()},
            "thresholds": dict(self.thresholds),
            "lowest_peak": self.lowest_peak,
            "saturation": self.saturation,
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "LabProtocol":
        kit = {name: Marker(**fields) for name, fields in stored["kit"].items()}
        thresholds = {name: float(stored["thresholds"][name]) for name in kit}
        return cls(kit, thresholds, float(stored["lowest_peak"]), float(stored["saturation"]))


def _is_ladder(calls: pd.DataFrame) -> bool:
    tallest = calls.groupby("marker")["height"].transform("max")
    tall = calls["height"] >= (0.3 * tallest).clip(lower=100)
    return bool(tall.groupby(calls["marker"]).sum().median() >= _LADDER_ALLELES)
