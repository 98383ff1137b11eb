"""The one integrator: adaptive importance sampling of a likelihood over a mixture's parameters.

Each round draws from a proposal that was fitted to all the draws so far, weighted against the
mixture of all earlier proposals. Those weights adapt well but estimate badly: a proposal is highest
at the points that it was fitted to, which costs 0.1-0.2 in the log at five people. So once the
proposal has settled, the estimate comes from later rounds alone, each weighted against the proposal
that it was drawn from.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stratum.errors import FitError
from stratum.inference.mixture_space import MixtureSpace, Points
from stratum.inference.proposal import Proposal, products_of
from stratum.runtime.lockstep import Task

BATCH = 32
"""Draws in one call of the likelihood: enough to fill vector units, few enough to stay in cache."""
ROUGH = 0.3
"""The standard error at which the proposal has settled, and the least claimed until then."""
MAX_DRAWS = 8000
_FAR_OUT = 10.0


class _Round(NamedTuple):
    proposal: Proposal
    log_ratios: Float[np.ndarray, " draws"]
    credit: float
    """The weight of each of its draws in the estimate, fixed before they were drawn."""


class Integral:
    """A running estimate of the mean of a likelihood over the prior.

    `log_likelihood` is given a multiple of `BATCH` points, and gives its values in any parts.
    The methods that draw are tasks.
    """

    def __init__(
        self,
        log_likelihood: Callable[[Points], Task[list[np.ndarray]]],
        space: MixtureSpace,
        rng: np.random.Generator,
    ) -> None:
        self.space, self._log_likelihood, self._rng = space, log_likelihood, rng
        self._rounds: list[_Round] = []
        self.points = space.draw(BATCH, rng)
        self._log_proposed = space.log_drawn(self.points) + np.log(BATCH)
        self.log_value = self.error = 0.0
        """The log of the integral, and its standard error."""

    def start(self, guesses: Points | None = None) -> Task[None]:
        """Draw from the prior, and then about the `guesses`."""
        space, self._log_target = self.space, (yield from self._evaluate(self.points))
        self.log_value = float(np.logaddexp.reduce(self._log_target - self._log_proposed))
        if space.dimensions and np.isfinite(self.log_value):
            around = space.in_order(space.draw(256, self._rng) if guesses is None else guesses)
            scale = np.atleast_2d(np.cov(around.T)) + 1e-4 * np.eye(space.dimensions)
            yield from self._add(Proposal(space, around.mean(axis=0), scale), BATCH, credit=0)

    @property
    def weights(self) -> Float[np.ndarray, " draws"]:
        """The posterior weight of each of `points`."""
        return _normalised(self._log_target - self._log_proposed)

    def resample(self, count: int) -> Points:
        """Draws from the posterior, flattened if it rests on very few points."""
        return self._rng.choice(self.points, count, p=self._tempered(8))

    def thinned(
        self, count: int, rng: np.random.Generator, power: float = 1.0
    ) -> tuple[Points, np.ndarray]:
        """So many weighted points that stand for all, with the largest unknown first.

        A `power` below 1 keeps more of the tails. None is kept twice, but to fill up with weight 0.
        """
        weights = self.weights
        order = np.argsort(-weights)
        sizes = weights[order] ** power + 1e-300
        # The heaviest are sure to be kept, and the rest have chances in proportion to their sizes.
        left = np.cumsum(sizes[::-1])[::-1]
        sure = int((sizes * (count - np.arange(len(sizes))) >= left).sum())
        chances = np.ones(len(sizes))
        if sure < len(sizes):
            chances[sure:] = sizes[sure:] * (count - sure) / left[sure]
        kept = np.flatnonzero(np.diff(np.floor(np.cumsum([rng.random(), *chances]))))[:count]
        shares = np.pad(weights[order[kept]] / chances[kept], (0, count - len(kept)))
        return self.space.in_order(
            self.points[order[np.resize(kept, count)]], True
        ), shares / shares.sum()

    def refine_until(
        self, error: float = np.inf, effective: int = 0, most: int = MAX_DRAWS
    ) -> Task[None]:
        """Draw until the error is this small and the points are worth so many, or number `most`."""
        while self._rounds and len(self.points) < most:
            if self.error <= error and _effective_draws(self.weights) >= effective:
                return
            yield from self.refine()

    def refine(self) -> Task[None]:
        """Fit a proposal to what is known so far, and draw up to a quarter as many points again."""
        if not self._rounds:
            return
        size, effective = self.space.dimensions, _effective_draws(self.weights)
        weights = self._tempered(4 + size)
        heavy = weights > 1e-3 * weights.max()
        proposal = self._rounds[-1].proposal.refitted(
            self.points[heavy], weights[heavy] / weights[heavy].sum()
        )
        # A fit to more draws is closer, until there are many for each of its parameters.
        settled = effective > ROUGH**-2 + size or self._rounds[-1].credit > 0
        credit = settled / (1 + size * (size + 3) / 2 / effective) ** 2
        yield from self._add(proposal, BATCH * max(1, len(self.points) // (4 * BATCH)), credit)

    def _tempered(self, draws: float) -> np.ndarray:
        """The weights, raised to the largest power up to 1 that leaves `draws` effective draws."""
        if _effective_draws(self.weights) >= draws:
            return self.weights
        log_weights = self._log_target - self._log_proposed
        low, high = -25.0, 0.0
        for _ in range(12):
            middle = (low + high) / 2
            enough = _effective_draws(_normalised(log_weights * 2**middle)) >= draws
            low, high = (middle, high) if enough else (low, middle)
        return _normalised(log_weights * 2**low)

    def _evaluate(self, points: Points) -> Task[np.ndarray]:
        log_likelihood = np.concatenate((yield from self._log_likelihood(points)))
        log_prior = self.space.log_prior(points)
        # The proposal's heavy tails reach absurd values, at which a likelihood may give up.
        lost = np.isnan(log_likelihood)
        if (log_prior[lost] > log_prior.max() - _FAR_OUT).any():
            raise FitError("the likelihood cannot be computed at some plausible parameters")
        return np.where(lost, -np.inf, log_likelihood) + log_prior

    def _add(self, proposal: Proposal, count: int, credit: float) -> Task[None]:
        points = proposal.draw(count, self._rng)
        log_target = yield from self._evaluate(points)
        products = products_of(points)
        earlier = [q.log_density(products) + np.log(len(ratios)) for q, ratios, _ in self._rounds]
        earlier.append(self.space.log_drawn(points) + np.log(BATCH))
        self.points = np.concatenate([self.points, points])
        log_density = proposal.log_density(products_of(self.points))
        self._rounds.append(_Round(proposal, log_target - log_density[-count:], credit))
        self._log_target = np.concatenate([self._log_target, log_target])
        self._log_proposed = np.logaddexp(
            np.concatenate([self._log_proposed, np.logaddexp.reduce(earlier)]),
            log_density + np.log(count),
        )
        self._estimate()

    def _estimate(self) -> None:
        self.log_value = float(np.logaddexp.reduce(self._log_target - self._log_proposed))
        self.error = max(ROUGH, _effective_draws(self.weights) ** -0.5)
        credited = [round_ for round_ in self._rounds if round_.credit]
        if sum(len(round_.log_ratios) for round_ in credited) < 2 * BATCH:
            return
        credits = np.concatenate(
            [np.full(len(round_.log_ratios), round_.credit) for round_ in credited]
        )
        credits /= credits.sum()
        log_terms = np.concatenate([round_.log_ratios for round_ in credited]) + np.log(credits)
        self.log_value = float(np.logaddexp.reduce(log_terms))
        self.error = float(np.linalg.norm(_normalised(log_terms) - credits))


def _normalised(log_weights: np.ndarray) -> np.ndarray:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()


def _effective_draws(weights: np.ndarray) -> float:
    return float(1 / (weights**2).sum())
