"""Coordinates for a mixture's continuous parameters, their prior, and their symmetry."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import permutations
from math import lgamma

import numpy as np
from jaxtyping import Float, Int

Points = Float[np.ndarray, "draws dimensions"]
ByPerson = Float[np.ndarray, "draws contributors"]


@dataclass(frozen=True)
class MixtureSpace:
    """Dirichlet proportions, a standard normal trait for each person, and normal nuisance terms.

    The coordinates are contrasts of the log proportions and of the traits, since only differences
    between people matter. The unknowns, who come last, can be relabelled freely. `unpack` and
    `log_prior` take JAX arrays too.
    """

    contributors: int
    unknowns: int
    concentration: float
    traits: bool
    nuisance: int
    least_share: float = 0.0
    """The prior is the Dirichlet times 1 - exp(-(share / least_share) ** 2) for each person."""
    personal: tuple[int, ...] = ()
    """Where nuisance terms begin that run over the people, and are relabelled with them."""

    @property
    def dimensions(self) -> int:
        return (self.contributors - 1) * (1 + self.traits) + self.nuisance

    @cached_property
    def _contrasts(self) -> Float[np.ndarray, "contributors-1 contributors"]:
        """An orthonormal basis of the vectors that sum to zero."""
        return np.linalg.svd(np.ones((1, self.contributors)))[2][1:]

    def unpack(self, points: Points) -> tuple[ByPerson, ByPerson, np.ndarray]:
        """Proportions, traits and nuisance terms."""
        xp, free = points.__array_namespace__(), self.contributors - 1
        logs = points[:, :free] @ self._contrasts
        shares = xp.exp(xp.maximum(logs - logs.max(axis=1, keepdims=True), -300))
        traits = points[:, free : 2 * free] @ self._contrasts if self.traits else 0 * shares
        nuisance = points[:, self.dimensions - self.nuisance :]
        return shares / shares.sum(axis=1, keepdims=True), traits, nuisance

    def pack(self, proportions: ByPerson, traits: ByPerson, nuisance: np.ndarray) -> Points:
        blocks = [np.log(proportions), traits] if self.traits else [np.log(proportions)]
        return np.hstack([*(block @ self._contrasts.T for block in blocks), nuisance])

    def log_prior(self, points: Points) -> Float[np.ndarray, " draws"]:
        if not self.least_share:
            return self.log_drawn(points)
        xp, kept = points.__array_namespace__(), self._kept(self.unpack(points)[0])
        return self.log_drawn(points) + xp.log(kept).sum(axis=1) - self._log_mean_kept

    def _kept(self, proportions: ByPerson) -> ByPerson:
        return -proportions.__array_namespace__().expm1(-((proportions / self.least_share) ** 2))

    @cached_property
    def _log_mean_kept(self) -> float:
        """What keeps the prior's total at 1, to about 0.01."""
        shares = _dirichlet_draws(self.contributors, self.concentration)
        return float(np.log(self._kept(shares).prod(axis=0).mean()))

    def log_drawn(self, points: Points) -> Float[np.ndarray, " draws"]:
        """The density of `draw`."""
        people, alpha = self.contributors, self.concentration
        normal = points[:, people - 1 :]
        constant = lgamma(people * alpha) - people * lgamma(alpha) + np.log(people) / 2
        constant -= normal.shape[1] * np.log(2 * np.pi) / 2
        shares = alpha * points.__array_namespace__().log(self.unpack(points)[0]).sum(axis=1)
        return constant + shares - (normal**2).sum(axis=1) / 2

    def draw(self, count: int, rng: np.random.Generator) -> Points:
        """Draws from the prior, but for `least_share`."""
        proportions = rng.dirichlet(np.full(self.contributors, self.concentration), count)
        traits = rng.normal(size=proportions.shape)
        return self.pack(proportions, traits, rng.normal(size=(count, self.nuisance)))

    def in_order(self, points: Points, largest_first: bool = False) -> Points:
        """The same mixtures, with the unknowns in order of their shares."""
        keys = self.unpack(points)[0] * (-1 if largest_first else 1)
        keys[:, : self.contributors - self.unknowns] = -2
        return self.reordered(points, np.argsort(keys, axis=1, kind="stable"))

    def reordered(self, points: Points, order: Int[np.ndarray, "draws contributors"]) -> Points:
        """Each person gets what the one at their place in `order` has."""
        proportions, traits, nuisance = self.unpack(points.copy())
        for start in self.personal:
            block = nuisance[:, start : start + self.contributors]
            block[:] = np.take_along_axis(block, order, 1)
        proportions, traits = (np.take_along_axis(part, order, 1) for part in (proportions, traits))
        return self.pack(proportions, traits, nuisance)

    def with_one_more(self, points: Points, rng: np.random.Generator) -> Points:
        """Mixtures here that resemble `points`, which have one unknown fewer.

        Someone gives up part of their share, mostly a small part, to the newcomer.
        """
        fewer = replace(self, contributors=self.contributors - 1, unknowns=self.unknowns - 1)
        proportions, traits, nuisance = fewer.unpack(points)
        rows = np.arange(len(points))
        giver = np.argmin(proportions / rng.exponential(size=proportions.shape), axis=1)
        part = proportions[rows, giver] * rng.uniform(size=len(points)) / 2
        proportions[rows, giver] -= part
        newcomer = traits[rows, giver] / 2 + rng.normal(size=len(points))
        return self.pack(np.c_[proportions, part], np.c_[traits, newcomer], nuisance)

    @cached_property
    def relabellings(self) -> Float[np.ndarray, "orders dimensions dimensions"]:
        """Every reordering of the unknowns, as an orthogonal map of the coordinates."""
        known, free = self.contributors - self.unknowns, self.contributors - 1
        orders = [[*range(known), *order] for order in permutations(range(known, free + 1))]
        blocks = self._contrasts @ self._contrasts.T[orders]
        maps = np.tile(np.eye(self.dimensions), (len(orders), 1, 1))
        for start in range(0, free * (1 + self.traits), max(free, 1)):
            maps[:, start : start + free, start : start + free] = blocks
        for start in self.dimensions - self.nuisance + np.array(self.personal, dtype=int):
            block = slice(start, start + self.contributors)
            maps[:, block, block] = np.eye(self.contributors)[orders]
        return maps


@lru_cache(maxsize=16)
def _dirichlet_draws(people: int, concentration: float) -> Float[np.ndarray, "people draws"]:
    return np.random.default_rng(0).dirichlet(np.full(people, concentration), 16384).T.copy()
