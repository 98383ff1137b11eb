"""The evidence for each number of contributors to one profile."""

from collections.abc import Sequence

import numpy as np

from stratum.errors import FitError, InputError
from stratum.genetics.genotypes import Proposition
from stratum.inference.evidence import (
    Evidence,
    resident_likelihood,
)
from stratum.inference.integrate import BATCH, MAX_DRAWS, ROUGH, Integral
from stratum.inference.mixture_prior import MixturePrior, integrate
from stratum.runtime.lockstep import Task

_WORTH_REFINING = np.log(0.003)
"""A posterior that could be above this is estimated to the full precision."""


def weigh_counts(
    evidence: Evidence,
    propositions: Sequence[Proposition],
    log_priors: np.ndarray,
    prior: MixturePrior,
    precision: float,
    seed: int,
) -> Task[list[Integral]]:
    """Integrate each proposition's likelihood, spending draws where they can move the posterior.

    Each proposition has one unknown more than the one before it.
    """
    rng = np.random.default_rng(seed)
    integrals: list[Integral] = []

    def refine_until(precision: float) -> Task[None]:
        while integral := _unfinished(integrals, log_priors[: len(integrals)], precision):
            yield from integral.refine()

    for proposition in propositions:
        space = prior.space(proposition, evidence)
        guesses = space.with_one_more(integrals[-1].resample(256), rng) if integrals else None
        likelihood = resident_likelihood(evidence, proposition)
        integrals.append((yield from integrate(likelihood, space, prior, rng, guesses)))
        if not np.isfinite(integrals[-1].log_value):
            raise FitError(f"the likelihood of {proposition.contributors} people is not finite")
        # A cheap count, roughly settled, gives the costlier next one a good start.
        yield from refine_until(ROUGH)
    yield from refine_until(precision)
    return integrals


def log_posterior(integrals: Sequence[Integral], log_priors: np.ndarray) -> np.ndarray:
    log_joint = log_priors + [integral.log_value for integral in integrals]
    return log_joint - np.logaddexp.reduce(log_joint)


def _unfinished(
    integrals: list[Integral], log_priors: np.ndarray, precision: float
) -> Integral | None:
    # Counts that the prior rules out still get a rough estimate, to start the next from.
    shares = log_posterior(integrals, np.maximum(log_priors, -1e4))
    for integral, log_share in zip(integrals, shares, strict=True):
        draws, error = len(integral.points), integral.error
        matters = log_share + 2 * error > _WORTH_REFINING
        # An estimate that rests on a few draws may still be climbing, wherever it stands now.
        patience = BATCH * integral.space.contributors * (1 if log_share < -20 else 12)
        if error > ROUGH and draws < patience:
            return integral
        if error > precision and matters and draws < MAX_DRAWS:
            return integral
    return None


def count_priors(prior: Sequence[float] | None, counts: range) -> np.ndarray:
    weights = np.ones(counts[-1]) if prior is None else np.array(prior, dtype=float)
    if weights.shape != (counts[-1],):
        raise InputError(f"the prior needs {counts[-1]} weights, one for each number from 1 up")
    possible = weights[counts[0] - 1 :]
    if not (np.isfinite(weights).all() and (weights >= 0).all() and possible.any()):
        raise InputError("the prior's weights cannot be negative, and a possible count needs one")
    with np.errstate(divide="ignore"):
        return np.log(possible / possible.sum())
