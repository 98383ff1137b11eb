"""A candidate's records and starts at each marker, as the cross-validator takes them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from jaxtyping import Array

from stratum.components.candidate import DROP_OUT, Candidate, Law
from stratum.inference.cross_validation import Problem
from stratum.models.gaussian.records import COMPONENTS

FEWEST_PEAKS = 20
FEWEST_OF_EACH = 5
"""Of drop-outs, and of peaks, for a drop-out curve."""


@dataclass(frozen=True)
class LogDensity:
    law: Law

    def __call__(self, point: Array, scales: Array, records: Array) -> Array:
        values = self.law.form.values(point, scales)
        return self.law.log_density(values, records[0], list(records[1:]))


def components_of(candidate: Candidate) -> list[str]:
    return [component for component in COMPONENTS if component.endswith(candidate.peaks)]


def records_of(records: pd.DataFrame, candidates: Sequence[Candidate]) -> pd.DataFrame:
    """The records that all of these candidates for one part can score."""
    first = candidates[0]
    kept = records["component"].isin(components_of(first))
    if first.distribution != DROP_OUT:
        # A stutter ratio needs a parent.
        kept &= (records["height"] > 0) & (records["parent"] != 0)
    covariates = {name for candidate in candidates for name in candidate.covariates}
    return records[kept].dropna(subset=list(covariates))


def is_enough(candidate: Candidate, heights: pd.Series) -> bool:
    peaks = int((heights > 0).sum())
    if candidate.distribution == DROP_OUT:
        return min(peaks, len(heights) - peaks) >= FEWEST_OF_EACH
    return peaks >= FEWEST_PEAKS


def problem_of(candidate: Candidate, records: pd.DataFrame) -> Problem:
    columns = records[["height", *candidate.covariates]].to_numpy(float).T
    heights, covariate = columns[:2]
    # Drop-out tells about its curve where it happens.
    telling = (
        heights == 0 if candidate.distribution == DROP_OUT and not heights.all() else heights > 0
    )
    typical = float(covariate[telling].mean()) or float(covariate.mean()) or 1.0
    starts = candidate.form.starts(typical, float(heights.mean()) or 1.0)
    folds = records["fold"].to_numpy() if "fold" in records else np.zeros(len(records), int)
    scales = np.array([list(start.values()) for start in starts], dtype=float)
    return Problem(columns, folds, scales)
