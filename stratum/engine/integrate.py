"""The one integrator: adaptive importance sampling of a likelihood over a mixture's parameters.

Each round draws from a Student t that was fitted to the weighted draws so far and then averaged
over relabellings of the unknowns. Every draw is weighted against the mixture of all the rounds'
proposals (Cornuet et al. 2012), so none is wasted and one poor proposal does no harm.
"""

from collections.abc import Callable
from math import lgamma

import numpy as np
from jaxtyping import Float

from stratum.engine.mixture_space import MixtureSpace, Points

BATCH = 32
"""Draws in one call of the likelihood: enough to fill vector units, few enough to stay in cache."""
_FREEDOM = 8.0


def _log_sum_exp(values: np.ndarray, axis: int | None = None) -> np.ndarray:
    largest = values.max(axis=axis, keepdims=True)
    return np.log(np.exp(values - largest).sum(axis=axis)) + largest.squeeze(axis)


class _Proposal:
    """A Student t, averaged over relabellings."""

    def __init__(self, space: MixtureSpace, mean: np.ndarray, scale: np.ndarray) -> None:
        self.space, self.mean, self.scale = space, mean, scale
        self._root = np.linalg.cholesky(scale)
        # A squared distance is linear in the products of coordinates, whatever the relabelling.
        whitening = np.linalg.inv(self._root)
        maps, centre = whitening @ space.relabellings, whitening @ mean
        maps = np.concatenate([maps, np.broadcast_to(-centre[:, None], (*maps.shape[:2], 1))], 2)
        self._forms = (maps.swapaxes(1, 2) @ maps).reshape(len(maps), -1).T
        size = len(mean)
        self._log_constant = (
            lgamma((_FREEDOM + size) / 2)
            - lgamma(_FREEDOM / 2)
            - size / 2 * np.log(_FREEDOM * np.pi)
            - np.log(self._root.diagonal()).sum()
            - np.log(len(maps))
        )

    def draw(self, count: int, rng: np.random.Generator) -> Points:
        steps = rng.normal(size=(count, len(self.mean))) @ self._root.T
        return self.mean + steps / np.sqrt(rng.chisquare(_FREEDOM, (count, 1)) / _FREEDOM)

    def _distances(self, points: Points) -> Float[np.ndarray, "draws orders"]:
        extended = np.c_[points, np.ones(len(points))]
        return (extended[:, :, None] * extended[:, None]).reshape(len(points), -1) @ self._forms

    def log_density(self, points: Points) -> Float[np.ndarray, " draws"]:
        kernel = -(_FREEDOM + len(self.mean)) / 2 * np.log1p(self._distances(points) / _FREEDOM)
        return self._log_constant + _log_sum_exp(kernel, axis=1)

    def aligned(self, points: Points) -> Points:
        """Each point under the relabelling that brings it closest to the centre."""
        nearest = self.space.relabellings[self._distances(points).argmin(axis=1)]
        return (nearest @ points[:, :, None])[:, :, 0]


class Integral:
    """A running estimate of the mean of a likelihood over the prior.

    `log_likelihood` is always given `BATCH` points. `guesses` say where to look first.
    """

    def __init__(
        self,
        log_likelihood: Callable[[Points], np.ndarray],
        space: MixtureSpace,
        rng: np.random.Generator,
        guesses: Points | None = None,
    ) -> None:
        self.space, self._log_likelihood, self._rng = space, log_likelihood, rng
        self._rounds: list[tuple[_Proposal, int]] = []
        self.points = space.draw(BATCH, rng)
        self._log_proposed = space.log_drawn(self.points) + np.log(BATCH)
        self._log_target = self._evaluate(self.points)
        if space.dimensions and np.isfinite(self._log_target).any():
            around = space.in_order(space.draw(256, rng) if guesses is None else guesses)
            scale = np.atleast_2d(np.cov(around.T)) + 1e-4 * np.eye(space.dimensions)
            self._add(_Proposal(space, around.mean(axis=0), scale), BATCH)

    @property
    def log_value(self) -> float:
        return float(np.logaddexp.reduce(self._log_target - self._log_proposed))

    @property
    def weights(self) -> Float[np.ndarray, " draws"]:
        """The posterior weight of each of `points`."""
        return _normalised(self._log_target - self._log_proposed)

    @property
    def error(self) -> float:
        """The standard error of `log_value`."""
        if not self._rounds:
            return 0.0
        return float(np.sqrt(max(0, (self.weights**2).sum() - 1 / len(self.points))))

    def resample(self, count: int) -> Points:
        """Draws from the posterior, flattened if it rests on very few points."""
        return self._rng.choice(self.points, count, p=self._tempered(8))

    def refine(self, batches: int) -> None:
        """Fit a proposal to what is known so far, and draw from it."""
        if not self._rounds:
            return
        last, size = self._rounds[-1][0], self.space.dimensions
        weights = self._tempered(4 + size)
        heavy = weights > 1e-3 * weights.max()
        weights, points = weights[heavy] / weights[heavy].sum(), last.aligned(self.points[heavy])
        mean = weights @ points
        spread = (points - mean).T @ ((points - mean) * weights[:, None])
        # Few draws miss some directions, so the last proposal keeps a say.
        trust = 1 / (1 + 0.5 * size * (weights**2).sum())
        scale = trust * spread + (1 - trust) * last.scale
        self._add(_Proposal(self.space, mean, scale), batches * BATCH)

    def _tempered(self, draws: float) -> np.ndarray:
        """The weights, raised to the largest power up to 1 that leaves `draws` effective draws."""
        log_weights = self._log_target - self._log_proposed
        low, high = -25.0, 0.0
        if 1 / (self.weights**2).sum() >= draws:
            return self.weights
        for _ in range(12):
            middle = (low + high) / 2
            enough = 1 / (_normalised(log_weights * 2**middle) ** 2).sum() >= draws
            low, high = (middle, high) if enough else (low, middle)
        return _normalised(log_weights * 2**low)

    def _evaluate(self, points: Points) -> np.ndarray:
        batches = [self._log_likelihood(batch) for batch in np.split(points, len(points) // BATCH)]
        return np.concatenate(batches) + self.space.log_prior(points)

    def _add(self, proposal: _Proposal, count: int) -> None:
        points = proposal.draw(count, self._rng)
        earlier = [own.log_density(points) + np.log(n) for own, n in self._rounds]
        earlier.append(self.space.log_drawn(points) + np.log(BATCH))
        self._rounds.append((proposal, count))
        self.points = np.concatenate([self.points, points])
        self._log_target = np.concatenate([self._log_target, self._evaluate(points)])
        self._log_proposed = np.logaddexp(
            np.concatenate([self._log_proposed, np.logaddexp.reduce(earlier)]),
            proposal.log_density(self.points) + np.log(count),
        )


def _normalised(log_weights: np.ndarray) -> np.ndarray:
    weights = np.exp(log_weights - log_weights.max())
    return weights / weights.sum()
