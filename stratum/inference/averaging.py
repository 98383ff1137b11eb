"""Each proposition's likelihood integrated over its parameters, and their posterior."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from jaxtyping import Array

from stratum.errors import FitError, InputError
from stratum.genetics.genotypes import Proposition
from stratum.inference.estimates import Estimate, at_maximum, find_maxima, named_draws
from stratum.inference.evidence import Evidence, LogLikelihood
from stratum.inference.integrate import Integral
from stratum.inference.maximum import Maximum
from stratum.inference.mixture_prior import MixturePrior, integrate
from stratum.inference.mixture_space import MixtureSpace, Points
from stratum.inference.nuts import Sampling, Target, sample
from stratum.inference.posterior import Posterior
from stratum.runtime.lockstep import Task

_PRECISION = 0.05
_DRAWS = 1024


def integrated(
    evidence: Evidence,
    propositions: Sequence[Proposition],
    prior: MixturePrior,
    seed: int,
    sampling: Sampling | None = None,
) -> Task[list[Estimate]]:
    """By importance sampling, which looks first around the maximum or among the draws of NUTS."""
    rng, estimates = np.random.default_rng(seed), []
    for maximum in (yield from find_maxima(evidence, propositions, prior)):
        proposition, posterior = maximum.landscape.proposition, None
        space, guesses = prior.space(proposition, evidence), _around(maximum, prior, rng)
        if sampling and space.dimensions:
            posterior, guesses = _sample(maximum, prior, guesses, sampling)
        integral = yield from _converged(maximum, prior, rng, guesses)
        if posterior:
            draws = posterior.draws
        else:
            draws = named_draws(
                evidence, proposition, prior.parameters(space, integral.resample(_DRAWS))
            )
        table = pd.DataFrame({"estimate": draws.mean(), "standard_error": draws.std()})
        estimates.append(
            replace(
                at_maximum(evidence, proposition, maximum),
                log_likelihood=integral.log_value,
                parameters=table.rename_axis("parameter"),
                at_bound=[],
                log_prior=0.0,
                error=integral.error,
                posterior=posterior,
            )
        )
    return estimates


def integral_around(
    evidence: Evidence, proposition: Proposition, prior: MixturePrior, rng: np.random.Generator
) -> Task[Integral]:
    (maximum,) = yield from find_maxima(evidence, [proposition], prior)
    return (yield from _converged(maximum, prior, rng, _around(maximum, prior, rng)))


def _converged(
    maximum: Maximum, prior: MixturePrior, rng: np.random.Generator, guesses: Points
) -> Task[Integral]:
    landscape, proposition = maximum.landscape, maximum.landscape.proposition
    space = prior.space(proposition, landscape.evidence)
    integral = yield from integrate(landscape.likelihood, space, prior, rng, guesses)
    yield from integral.refine_until(_PRECISION)
    if not (np.isfinite(integral.log_value) and integral.error <= 0.5):
        raise FitError(f"the integral for {proposition} did not converge")
    return integral


def sampled(
    evidence: Evidence, proposition: Proposition, prior: MixturePrior, sampling: Sampling
) -> Task[Posterior]:
    if not prior.space(proposition, evidence).dimensions:
        raise InputError(f"this model has no parameter to sample for {proposition}")
    (maximum,) = yield from find_maxima(evidence, [proposition], prior)
    guesses = _around(maximum, prior, np.random.default_rng(sampling.seed))
    return _sample(maximum, prior, guesses, sampling)[0]


def _around(maximum: Maximum, prior: MixturePrior, rng: np.random.Generator) -> Points:
    """Mixtures near the maximum, but not at a bound, where the prior is thin."""
    landscape = maximum.landscape
    moves = rng.normal(size=(_DRAWS // 4, maximum.root.shape[1])) @ maximum.root.T
    around = [landscape.parameters(maximum.point + move) for move in moves]
    shares, decays, nuisance = (np.hstack(parts).T for parts in zip(*around, strict=True))
    traits = decays / (prior.degradation_sd or 1)
    space = prior.space(landscape.proposition, landscape.evidence)
    vanishing = [parameter.log_spread is not None for parameter in landscape.evidence.nuisance]
    nuisance = np.where(
        (nuisance < -4) & np.array(vanishing, bool), rng.normal(-1.5, 0.7, nuisance.shape), nuisance
    )
    return space.pack(shares + 0.01 * rng.random(shares.shape), traits, nuisance)


@dataclass(frozen=True)
class _LogPosterior:
    space: MixtureSpace
    prior: MixturePrior

    def __call__(self, likelihood: LogLikelihood, point: Array) -> Array:
        points: Points = point[None]  # type: ignore[assignment]
        return (
            likelihood(self.prior.parameters(self.space, points)) + self.space.log_prior(points)
        )[0]


def _sample(
    maximum: Maximum, prior: MixturePrior, guesses: Points, sampling: Sampling
) -> tuple[Posterior, Points]:
    landscape = maximum.landscape
    space = prior.space(landscape.proposition, landscape.evidence)
    spread = np.atleast_2d(np.cov(guesses.T)) + 1e-8 * np.eye(space.dimensions)
    target = Target(
        landscape.likelihood.on_device, guesses.mean(axis=0), np.linalg.cholesky(spread)
    )
    (chains,) = sample(_LogPosterior(space, prior), [target], sampling)
    points = chains.points.reshape(-1, space.dimensions)
    table = named_draws(landscape.evidence, landscape.proposition, prior.parameters(space, points))
    values = {name: column.to_numpy() for name, column in table.items()}
    return Posterior.checked(str(landscape.proposition), values, chains.diverged[None]), points
