"""A depth model's parameters for one sample, their priors and their standard normal coordinates."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stratum.arrays import AnyArray
from stratum.models.base import Nuisance

SLOPE_ORIGIN = 125.0
"""The papers state the mean at this size, and degradation as a factor for each 100 bp beyond."""


class LogNormal(NamedTuple):
    """The prior of a positive parameter. If it `may_vanish`, a fit can reach 0."""

    median: float
    spread: float
    """The standard deviation of the log."""
    may_vanish: bool = False


MEAN_SPREAD = 0.5
GAMMA_DISPERSION = LogNormal(0.25**2, 1.6)
COUNT_DISPERSION = LogNormal(0.25**2, 1.6, may_vanish=True)
SLOPE = LogNormal(0.85, 0.3)
BACK_RATIO = LogNormal(0.08, 0.6, may_vanish=True)
FORWARD_RATIO = LogNormal(0.01, 1.0, may_vanish=True)

NAMES = ("mean", "cv", "degradation_slope", "back_stutter", "forward_stutter")


class Sample(NamedTuple):
    mean: AnyArray
    dispersion: AnyArray
    log_slope: AnyArray
    back: AnyArray
    forward: AnyArray
    efficiencies: Float[AnyArray, " markers"]
    own: Float[AnyArray, " own"]
    """The further parameters of a researcher's model."""


class Efficiencies(NamedTuple):
    """The calibrated ones, and how far a sample's may stray from them."""

    markers: Sequence[str]
    values: Float[np.ndarray, " markers"]
    sds: Float[np.ndarray, " markers"] | None = None
    log_normal: bool = False


class SampleParameters(NamedTuple):
    """The logs of the `NAMES`, efficiencies and own parameters are linear in the nuisance ones.

    In place of the cv stands the dispersion, and stutter is a ratio to what stays in place.
    """

    centres: Float[AnyArray, " values"]
    loadings: Float[AnyArray, "values nuisance"]
    relative: Float[AnyArray, "markers nuisance"]
    """With a normal prior, an efficiency changes by this part of itself."""

    def at(self, nuisance: Float[AnyArray, " nuisance"]) -> Sample:
        xp = nuisance.__array_namespace__()
        nuisance = xp.pad(nuisance, (0, self.loadings.shape[1] - len(nuisance)))
        logs = self.centres + self.loadings @ nuisance
        values = xp.exp(logs)
        back, forward = values[3:5] / (1 + values[3] + values[4])
        end = len(NAMES) + len(self.relative)
        efficiencies = values[5:end] * xp.maximum(1 + self.relative @ nuisance, 1e-3)
        return Sample(values[0], values[1], logs[2], back, forward, efficiencies, values[end:])


def sample_parameters(
    priors: Sequence[LogNormal | None],
    own: Mapping[str, LogNormal],
    centre: float,
    alleles: int,
    efficiencies: Efficiencies,
) -> tuple[SampleParameters, list[Nuisance]]:
    """`priors` are those of the `NAMES`, with None for one that is off.

    The mean's is at the size `centre`, in hundreds of bp from the origin, where the profile fixes
    it whatever the slope. `alleles` were seen, which tells how closely the rest are fixed.
    """
    markers, values, sds, log_normal = efficiencies
    end = len(NAMES) + len(markers)
    used = [(row, NAMES[row], prior, _LOG_ERRORS[row]) for row, prior in enumerate(priors) if prior]
    used += [(row, name, own[name], 1.0) for row, name in enumerate(own, start=end)]
    spread = np.zeros((len(markers), 0))
    if sds is not None and log_normal:
        spread = np.diag(np.sqrt(np.log1p((sds / values) ** 2)))
    elif sds is not None:
        # Their total is fixed, as their mean is 1.
        spread = (sds / values)[:, None] * np.linalg.svd(sds[None])[2][1:].T

    centres = np.concatenate(
        [[0.0, 0.0, 0.0, -np.inf, -np.inf], np.log(values), np.zeros(len(own))]
    )
    loadings = np.zeros((len(centres), len(NAMES) + len(own) + spread.shape[1]))
    relative = np.zeros_like(loadings[5:end])
    (loadings[5:end] if log_normal else relative)[:, len(used) : len(used) + spread.shape[1]] = (
        spread
    )
    nuisance = []
    for column, (row, name, prior, error) in enumerate(used):
        centres[row], loadings[row, column] = np.log(prior.median), prior.spread
        vanishing = prior.spread if prior.may_vanish else None
        nuisance.append(Nuisance(name, error / np.sqrt(alleles) / prior.spread, True, vanishing))
    centres[0] -= centre * centres[2]
    loadings[0] -= centre * loadings[2]
    nuisance += [Nuisance("efficiency", 0.6)] * spread.shape[1]
    return SampleParameters(centres, loadings, relative), nuisance


_LOG_ERRORS = (0.3, 1.6, 0.45, 1.6, 6.0)
"""The standard error of each log, times the root of the number of alleles, in a typical profile."""
