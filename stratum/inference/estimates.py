"""Each proposition's likelihood, maximised over its parameters, as tables."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stratum.genetics.genotypes import Proposition
from stratum.inference.counting import MixturePrior
from stratum.inference.landscape import NUISANCE, Landscape, Point
from stratum.inference.maximum import Maximum, find_maximum
from stratum.inference.posterior import Posterior
from stratum.models.base import Evidence, MixtureParameters, shares_in_profile, shift_blocks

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
        own = self.parameters[self.parameters.index.str.startswith(PROPORTION)]
        return own.set_axis(own.index.str.removeprefix(PROPORTION))


def maximised(
    evidence: Evidence, propositions: Sequence[Proposition], prior: MixturePrior
) -> list[Estimate]:
    maxima = find_maxima(evidence, propositions, prior)
    return [at_maximum(evidence, *pair) for pair in zip(propositions, maxima, strict=True)]


def find_maxima(
    evidence: Evidence, propositions: Sequence[Proposition], prior: MixturePrior
) -> list[Maximum]:
    """Cheap propositions go first, and each starts from the maximum of the one before."""
    # Planning comes before any fit, so that a sum that is too large is refused at once.
    costliest_first = sorted(range(len(propositions)), key=lambda at: -propositions[at].unknowns)
    likelihoods = {at: evidence.likelihood(propositions[at]) for at in costliest_first}
    maxima: dict[int, Maximum] = {}
    last = None
    for at in reversed(costliest_first):
        own = propositions[at]
        landscape = Landscape(evidence, likelihoods[at], own, prior.degradation_sd)
        hint = None if last is None else _carried_over(maxima[last], landscape)
        maxima[at], last = find_maximum(landscape, hint), at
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


def named_parameters(
    evidence: Evidence,
    proposition: Proposition,
    draw: MixtureParameters,
    order: np.ndarray | None = None,
) -> dict[str, float]:
    """One draw's parameters by name. Unknowns are numbered from the largest share down."""
    shares, decays, nuisance = (np.asarray(values)[:, 0] for values in draw)
    order = _by_share(proposition, shares) if order is None else order
    names = proposition.names
    named = {PROPORTION + name: shares[at] for name, at in zip(names, order, strict=True)}
    if evidence.personal_degradation and len(names) > 1:
        decays = decays - decays.mean()
        named |= {f"extra decay {name}": decays[at] for name, at in zip(names, order, strict=True)}
    for label, start in shift_blocks(evidence.nuisance).items():
        own = shares_in_profile(shares[:, None], nuisance[start : start + len(names), None])[
            order, 0
        ]
        named |= {
            f"{label}: {PROPORTION}{name}": share for name, share in zip(names, own, strict=True)
        }
    return named | evidence.describe(nuisance)


def _by_share(proposition: Proposition, shares: np.ndarray) -> np.ndarray:
    known = len(proposition.named)
    return np.r_[np.arange(known), known + np.argsort(-shares[known:], kind="stable")]


def at_maximum(evidence: Evidence, proposition: Proposition, maximum: Maximum) -> Estimate:
    point = maximum.point
    order = _by_share(proposition, point[: proposition.contributors] ** 2)

    def values(point: Point) -> dict[str, float]:
        return named_parameters(evidence, proposition, maximum.landscape.parameters(point), order)

    estimates = pd.Series(values(point), dtype=float)
    # The delta method, along each axis of the fit's uncertainty.
    moved = np.array([[*values(point + 1e-5 * axis).values()] for axis in maximum.root.T])
    slopes = (moved.reshape(-1, len(estimates)) - estimates.to_numpy()) / 1e-5
    errors = pd.Series(np.linalg.norm(slopes, axis=0), estimates.index)

    at_bound = list(estimates.index[: len(order)][estimates.iloc[: len(order)] < _NEAR_ZERO])
    for own, root in zip(evidence.nuisance, point[NUISANCE:], strict=False):
        at_limit = own.limit and np.cos(root / own.limit) ** 2 < _NEAR_ZERO
        at_bound += [own.name] * bool(at_limit or (own.log_spread and root**2 < _NEAR_ZERO))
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
