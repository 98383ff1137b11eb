"""Each proposition's likelihood, maximised over its parameters, as tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stratum.genetics.genotypes import Proposition
from stratum.inference.evidence import (
    Evidence,
    MixtureParameters,
    resident_likelihood,
    shares_in_profile,
    shift_blocks,
)
from stratum.inference.landscape import NUISANCE, Landscape, Point
from stratum.inference.maximum import Maximum, find_maximum
from stratum.inference.mixture_prior import MixturePrior
from stratum.inference.posterior import Posterior
from stratum.runtime.lockstep import Task

PROPORTION = "proportion "

_NEAR_ZERO = 1e-3
"""Of a proportion, or of another parameter relative to its usual size."""


@dataclass(frozen=True)
class Estimate:
    """One side of a likelihood ratio."""

    proposition: Proposition
    log_likelihood: float
    per_marker: pd.Series
    """At the maximum, even if `log_likelihood` is an integral."""
    parameters: pd.DataFrame
    """`estimate` and `standard_error`, or the posterior mean and standard deviation."""
    at_bound: list[str]
    """Parameters that are fitted at or near a bound. They have no standard error."""
    draw: MixtureParameters
    """The maximum, with the contributors in the order of the proposition's `names`."""
    log_prior: float = 0.0
    """What parameters that keep their prior added to the log-likelihood in the fit."""
    error: float = 0.0
    posterior: Posterior | None = None

    @property
    def proportions(self) -> pd.DataFrame:
        shares = self.parameters[self.parameters.index.str.startswith(PROPORTION)]
        return shares.set_axis(shares.index.str.removeprefix(PROPORTION))


def maximised(
    evidence: Evidence, propositions: Sequence[Proposition], prior: MixturePrior
) -> Task[list[Estimate]]:
    maxima = yield from find_maxima(evidence, propositions, prior)
    return [at_maximum(evidence, *pair) for pair in zip(propositions, maxima, strict=True)]


def find_maxima(
    evidence: Evidence, propositions: Sequence[Proposition], prior: MixturePrior
) -> Task[list[Maximum]]:
    """Cheap propositions go first, and each starts from the maximum of the one before."""
    # Planning comes before any fit, so that a sum that is too large is refused at once.
    costliest_first = sorted(range(len(propositions)), key=lambda at: -propositions[at].unknowns)
    likelihoods = {at: resident_likelihood(evidence, propositions[at]) for at in costliest_first}
    maxima: dict[int, Maximum] = {}
    last = None
    for at in reversed(costliest_first):
        landscape = Landscape(evidence, likelihoods[at], propositions[at], prior.degradation_sd)
        hint = None if last is None else _carried_over(maxima[last], landscape)
        maxima[at], last = (yield from find_maximum(landscape, hint)), at
    return [maxima[at] for at in range(len(propositions))]


def _carried_over(maximum: Maximum, onto: Landscape) -> Point:
    """Those known under both propositions keep their shares, and the rest share the others."""
    before, after, people = maximum.landscape.proposition, onto.proposition, onto.people
    start = np.r_[onto.first_guess()[:NUISANCE], maximum.point[NUISANCE:]]
    if before.contributors == people:
        places = {name: at for at, name in enumerate(before.named) if name in after.named}
        spare = iter(at for at in range(people) if at not in places.values())
        names = [*after.named, *[None] * after.unrelated]
        order = [places[name] if name in places else next(spare) for name in names]
        start = onto.reordered(maximum.point, order)
    return start


def named_draws(
    evidence: Evidence,
    proposition: Proposition,
    draws: MixtureParameters,
    order: np.ndarray | None = None,
) -> pd.DataFrame:
    """The parameters by name, with a row a draw. Unknowns are numbered from the largest share down,
    unless an `order` of the people is given."""
    (shares, decays, nuisance), names = draws, proposition.names
    places = _by_share(proposition, shares) if order is None else order[:, None]

    def by_person(prefix: str, values: np.ndarray) -> dict[str, np.ndarray]:
        rows = zip(names, np.take_along_axis(values, places, 0), strict=True)
        return {prefix + name: row for name, row in rows}

    named = by_person(PROPORTION, shares)
    if evidence.personal_degradation and len(names) > 1:
        named |= by_person("extra decay ", decays - decays.mean(axis=0))
    for label, start in shift_blocks(evidence.nuisance).items():
        shifted = shares_in_profile(shares, nuisance[start : start + len(names)])
        named |= by_person(f"{label}: {PROPORTION}", shifted)
    # Only stratum's evidence is known to describe many draws at once.
    many = hasattr(evidence, "named")
    further = (
        evidence.describe(nuisance) if many else pd.DataFrame(map(evidence.describe, nuisance.T))
    )
    return pd.DataFrame(named | dict(further.items()))


def _by_share(proposition: Proposition, shares: np.ndarray) -> np.ndarray:
    keys = -shares
    keys[: len(proposition.named)] = -2
    return np.argsort(keys, axis=0, kind="stable")


def at_maximum(evidence: Evidence, proposition: Proposition, maximum: Maximum) -> Estimate:
    point = maximum.point
    order = _by_share(proposition, point[: proposition.contributors] ** 2)

    # The delta method, along each axis of the fit's uncertainty.
    points = map(maximum.landscape.parameters, [point, *(point + 1e-5 * maximum.root.T)])
    values = named_draws(
        evidence, proposition, MixtureParameters(*map(np.hstack, zip(*points, strict=True))), order
    )
    estimates = values.iloc[0]
    errors = pd.Series(np.linalg.norm((values[1:] - estimates) / 1e-5, axis=0), estimates.index)

    at_bound = list(estimates.index[: len(order)][estimates.iloc[: len(order)] < _NEAR_ZERO])
    for parameter, root in zip(evidence.nuisance, point[NUISANCE:], strict=False):
        at_limit = parameter.limit and np.cos(root / parameter.limit) ** 2 < _NEAR_ZERO
        if at_limit or (parameter.log_spread and root**2 < _NEAR_ZERO):
            at_bound.append(parameter.name)
    errors[at_bound] = np.nan
    return Estimate(
        proposition,
        log_likelihood=float(maximum.terms[:-1].sum()),
        per_marker=pd.Series(maximum.terms[:-1], pd.Index(evidence.markers, name="marker")),
        parameters=pd.DataFrame({"estimate": estimates, "standard_error": errors}).rename_axis(
            "parameter"
        ),
        at_bound=at_bound,
        draw=maximum.landscape.parameters(maximum.landscape.reordered(point, order.tolist())),
        log_prior=float(maximum.terms[-1]) + 0.0,
    )
