"""Where each peak falls in its distribution given all the others, and whose it is likely to be."""

import numpy as np
import pandas as pd

from stratum.cases.carriers import drawn_moments
from stratum.errors import InputError
from stratum.genetics.genotypes import Proposition
from stratum.models.base import Evidence, MixtureParameters
from stratum.models.factored import Checkable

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
) -> pd.DataFrame:
    """A row a peak. Its `transform` is the chance of a lower one, given that there is a peak.

    Heights are whole numbers, so that chance is drawn between `low`, without the height itself, and
    `high`, with it. Then it is uniform if the model is right.
    """
    if not isinstance(evidence, Checkable):
        raise InputError("checking the fit needs one profile, and evidence with the method `peaks`")
    if proposition.relative:
        raise InputError("the fit is checked only among unrelated people")
    factored = evidence.factored(proposition)
    people = [(person,) for person in range(proposition.contributors)] * expect
    log_posterior, copies = np.full(factored.entries, -np.inf), {}
    found = drawn_moments(factored, people, draw, by_entry=True)
    for own, moments in zip(factored.sums, found, strict=True):
        copies[own.marker] = own.fixed + moments.copies[..., 0].T if expect else own.fixed
        for start, logs in zip(own.starts, moments.log_posteriors, strict=True):
            log_posterior[start : start + len(logs)] = logs[:, 0]

    peaks = evidence.peaks(proposition, factored, draw)
    table = pd.DataFrame(
        [own[:4] for own in peaks], columns=["sample", "marker", "allele", "height"]
    )
    if expect:
        parts = [
            [*(own.loadings * copies[own.marker]).sum(axis=0), own.background] for own in peaks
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
