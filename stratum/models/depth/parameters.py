"""A depth model's parameters for one sample, their priors and their standard normal coordinates."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stratum.arrays import AnyArray, namespace
from stratum.inference.evidence import Nuisance
from stratum.runtime.padding import bucket_size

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
    further: Float[AnyArray, " further"]
    """The parameters of a researcher's model."""


class SampleParameters(NamedTuple):
    """The logs of the `NAMES`, and of any further parameters, are linear in the nuisance ones.

    In place of the cv stands the dispersion, and stutter is a ratio to what stays in place.
    """

    centres: Float[AnyArray, " values"]
    loadings: Float[AnyArray, "values nuisance"]
    efficiencies: Float[AnyArray, " markers"]
    log_spread: Float[AnyArray, "markers nuisance"]
    """With a log-normal prior, the log of an efficiency changes by this much."""
    spread: Float[AnyArray, "markers nuisance"]
    """With a normal one, it changes by this part of itself."""

    def at(self, nuisance: Float[AnyArray, "nuisance ..."]) -> Sample:
        xp = namespace(self, nuisance)
        by_draw, used = xp.asarray(nuisance).T, slice(len(nuisance))
        logs = (self.centres + by_draw @ self.loadings[:, used].T).T
        values = xp.exp(logs)
        back, forward = values[3:5] / (1 + values[3] + values[4])
        efficiencies = self.efficiencies * xp.exp(by_draw @ self.log_spread[:, used].T)
        efficiencies = efficiencies * xp.maximum(1 + by_draw @ self.spread[:, used].T, 1e-3)
        return Sample(values[0], values[1], logs[2], back, forward, efficiencies.T, values[5:])

    def with_efficiencies(
        self, values: AnyArray, sds: AnyArray | None = None, log_normal: bool = False
    ) -> "SampleParameters":
        """From those of `sample_parameters`, whose `spread` only marks each marker's column."""
        xp, none = namespace(self, values, sds), 0 * self.spread
        scored = values * self.efficiencies
        centres = self.centres - np.eye(len(self.centres))[0] * xp.log(scored.sum())
        if sds is None:
            return SampleParameters(centres, self.loadings, scored, none, none)
        if log_normal:
            log_spread = xp.sqrt(xp.log1p((sds / values) ** 2))[:, None] * self.spread
            return SampleParameters(centres, self.loadings, scored, log_spread, none)
        # Their total is fixed, so they move at right angles to the sds. This reflection does that.
        sds = sds * self.efficiencies
        mirror = sds + xp.linalg.norm(sds) * (np.arange(len(sds)) == 0)
        moves = self.spread - 2 * xp.outer(mirror, mirror @ self.spread) / (mirror @ mirror)
        spread = (sds / values)[:, None] * moves
        return SampleParameters(centres, self.loadings, scored, none, spread)


def sample_parameters(
    priors: Sequence[LogNormal | None],
    further: Mapping[str, LogNormal],
    centre: float,
    alleles: int,
    markers: int,
    efficiency_prior: str | None,
) -> tuple[SampleParameters, list[Nuisance]]:
    """`priors` are those of the `NAMES`, with None for one that is off.

    The mean's is for efficiencies that add up to 1, and at the size `centre`, in hundreds of bp
    from the origin, where the profile fixes it whatever the slope. `alleles` were seen, which tells
    how closely the rest are fixed.
    """
    used = [(row, NAMES[row], prior, _LOG_ERRORS[row]) for row, prior in enumerate(priors) if prior]
    used += [(row, name, further[name], 1.0) for row, name in enumerate(further, start=len(NAMES))]
    straying = np.arange(int(efficiency_prior == "normal"), markers if efficiency_prior else 0)

    centres = np.concatenate([[0.0, 0.0, 0.0, -np.inf, -np.inf], np.zeros(len(further))])
    loadings, nuisance = np.zeros((len(centres), len(centres) + len(straying))), []
    for column, (row, name, prior, error) in enumerate(used):
        centres[row], loadings[row, column] = np.log(prior.median), prior.spread
        vanishing = prior.spread if prior.may_vanish else None
        nuisance.append(Nuisance(name, error / np.sqrt(alleles) / prior.spread, True, vanishing))
    centres[0] -= centre * centres[2]
    loadings[0] -= centre * loadings[2]
    scored = 1.0 * (np.arange(bucket_size(32, markers)) < markers)
    columns = np.zeros((len(scored), loadings.shape[1]))
    columns[straying, len(used) + np.arange(len(straying))] = 1
    nuisance += [Nuisance("efficiency", 0.6)] * len(straying)
    return SampleParameters(centres, loadings, scored, 0 * columns, columns), nuisance


_LOG_ERRORS = (0.3, 1.6, 0.45, 1.6, 6.0)
"""The standard error of each log, times the root of the number of alleles, in a typical profile."""
