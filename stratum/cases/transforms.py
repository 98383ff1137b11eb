"""Where each peak falls in its distribution given all the others, and whose it is likely to be."""

import numpy as np
import pandas as pd

from stratum.cases.carriers import drawn_moments
from stratum.errors import InputError
from stratum.genetics.genotypes import Proposition
from stratum.inference.evidence import Evidence, MixtureParameters
from stratum.models.factored import factorable
from stratum.runtime.lockstep import Task

BACKGROUND = "background"
FROM = "from "
_FALSE_ALARMS = 0.01
"""The chance that a profile which follows the model has an outlier."""


def peak_transforms(
    evidence: Evidence,
    proposition: Proposition,
    draw: MixtureParameters,
    seed: int,
    expect: bool = True,
) -> Task[pd.DataFrame]:
    """A row a peak. Its `transform` is the chance of a lower one, given that there is a peak.

    Heights are whole numbers, so that chance is drawn between `low`, without the height itself, and
    `high`, with it. Then it is uniform if the model is right.
    """
    if proposition.relative:
        raise InputError("the fit is checked only among unrelated people")
    evidence = factorable(evidence)
    factored = evidence.factored(proposition)
    peaks = yield from evidence.peaks(proposition, factored, draw)
    people = [(person,) for person in range(proposition.contributors) if expect]
    log_posterior, copies = np.full(factored.room.entries, -np.inf), {}
    found = yield from drawn_moments(factored, people, draw, by_entry=True)
    for marker_sum, moments in zip(factored.sums, found, strict=True):
        copies[marker_sum.marker] = (
            marker_sum.fixed + moments.copies[..., 0].T if expect else marker_sum.fixed
        )
        for start, logs in zip(marker_sum.starts, moments.log_posteriors, strict=True):
            log_posterior[start : start + len(logs)] = logs[:, 0]

    table = pd.DataFrame(
        [peak[:4] for peak in peaks], columns=["sample", "marker", "allele", "height"]
    )
    if expect:
        parts = [
            [*(peak.loadings * copies[peak.marker]).sum(axis=0), peak.background] for peak in peaks
        ]
        table["expected"] = np.sum(parts, axis=1)
        table[[FROM + name for name in (*proposition.names, BACKGROUND)]] = parts

    tails = np.array(
        [np.logaddexp.reduce(log_posterior[p.entries] + p.log_tails, 1) for p in peaks]
    )
    low, high = np.sort(-np.expm1(np.minimum(tails[:, 1:] - tails[:, :1], 0))).T + 0.0
    rare = _FALSE_ALARMS / 2 / len(table)
    return table.assign(
        low=low,
        high=high,
        transform=np.random.default_rng(seed).uniform(low, high),
        outlier=(high < rare) | (low > 1 - rare),
    )


def kolmogorov_smirnov(transforms: pd.Series) -> tuple[float, float]:
    """The largest distance from the uniform distribution, and its p-value."""
    from scipy.stats import kstwo  # It takes a while to import.

    ordered, count = np.sort(transforms), len(transforms)
    distance = abs(ordered - (np.arange(count) + 0.5) / count).max() + 0.5 / count
    return float(distance), float(kstwo.sf(distance, count))
