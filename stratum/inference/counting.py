"""The evidence for each number of contributors to one profile."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Array

from stratum.errors import FitError, InputError
from stratum.genetics.genotypes import MAX_CONTRIBUTORS, Proposition
from stratum.inference.integrate import BATCH, ROUGH, Integral
from stratum.inference.mixture_space import MixtureSpace, Points
from stratum.models.base import Evidence, Likelihood, MixtureParameters, shift_blocks
from stratum.runtime import devices
from stratum.runtime.compiling import jit_for_one_core
from stratum.runtime.gather import gathered
from stratum.runtime.traces import traced_once

MAX_DRAWS = 8000
_WORTH_REFINING = np.log(0.003)
"""A posterior that could be above this is estimated to the full precision."""


@dataclass(frozen=True)
class MixturePrior:
    """The prior on who gave how much, and how degraded it is."""

    concentration: float = 1.5
    """Of the symmetric Dirichlet on the proportions. At 1, all mixtures are equally likely."""
    degradation_sd: float = 0.002
    """The spread of people's decay rates about the sample's, per bp. At 0, all decay alike."""
    least_cells: float = 1.0
    """Someone who gave much less DNA than this many cells hold is no contributor."""

    def __post_init__(self) -> None:
        if not 0.5 <= self.concentration <= 100:
            raise InputError(f"the concentration must be from 0.5 to 100, not {self.concentration}")
        if not 0 <= self.degradation_sd <= 0.05:
            raise InputError(f"degradation_sd must be from 0 to 0.05, not {self.degradation_sd}")
        if not 0 <= self.least_cells <= 100:
            raise InputError(f"least_cells must be from 0 to 100, not {self.least_cells}")

    def space(self, proposition: Proposition, evidence: Evidence) -> MixtureSpace:
        return MixtureSpace(
            proposition.contributors,
            proposition.unrelated,
            self.concentration,
            traits=self.degradation_sd > 0 and evidence.personal_degradation,
            nuisance=evidence.nuisance_count,
            least_share=self.least_cells / evidence.cells,
            personal=tuple(shift_blocks(evidence.nuisance).values()),
        )

    def parameters(self, space: MixtureSpace, points: Points) -> MixtureParameters:
        proportions, traits, nuisance = space.unpack(points)
        arrays = proportions, traits * self.degradation_sd, nuisance
        return MixtureParameters(*(values.T for values in arrays))


def integrate(
    evidence: Evidence,
    proposition: Proposition,
    prior: MixturePrior,
    rng: np.random.Generator,
    guesses: Points | None = None,
) -> Integral:
    """Start the integral of a likelihood, looking first among `guesses`."""
    likelihood = evidence.likelihood(proposition)
    space = prior.space(proposition, evidence)

    evaluate = _evaluate_together if devices.is_accelerator() else _evaluate_alone

    def log_likelihood(points: Points) -> Any:
        parameters = prior.parameters(space, points)
        return evaluate(likelihood, parameters.padded(MAX_CONTRIBUTORS, max(8, space.nuisance)))

    return Integral(log_likelihood, space, rng, guesses)


def _evaluate(likelihood: Likelihood, parameters: MixtureParameters) -> Array:
    return likelihood(parameters)


_evaluate_alone = jit_for_one_core(traced_once(_evaluate))
_evaluate_together = gathered(_evaluate)


def weigh_counts(
    evidence: Evidence,
    propositions: Sequence[Proposition],
    log_priors: np.ndarray,
    prior: MixturePrior,
    precision: float,
    seed: int,
) -> list[Integral]:
    """Integrate each proposition's likelihood, spending draws where they can move the posterior.

    Each proposition has one unknown more than the one before it.
    """
    rng = np.random.default_rng(seed)
    integrals: list[Integral] = []

    def refine_until(precision: float) -> None:
        while integral := _unfinished(integrals, log_priors[: len(integrals)], precision):
            integral.refine()

    for proposition in propositions:
        space = prior.space(proposition, evidence)
        guesses = space.with_one_more(integrals[-1].resample(256), rng) if integrals else None
        integrals.append(integrate(evidence, proposition, prior, rng, guesses))
        if not np.isfinite(integrals[-1].log_value):
            raise FitError(f"the likelihood of {proposition.contributors} people is not finite")
        # A cheap count, roughly settled, gives the costlier next one a good start.
        refine_until(ROUGH)
    refine_until(precision)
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
