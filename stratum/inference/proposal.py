"""The importance sampler's proposal: a Student t, averaged over relabellings of the unknowns."""

from math import lgamma

import numpy as np
from jaxtyping import Float

from stratum.inference.mixture_space import MixtureSpace, Points

_FREEDOM = 7.0


class Proposal:
    def __init__(self, space: MixtureSpace, mean: np.ndarray, scale: np.ndarray) -> None:
        self.space, self.mean, self.scale = space, mean, scale
        self._root = np.linalg.cholesky(scale)
        # Each map relabels a point that has a 1 appended, and subtracts the mean.
        size, orders = len(mean), len(space.relabellings)
        self._maps = np.concatenate(
            [space.relabellings, np.tile(-mean[:, None], (orders, 1, 1))], 2
        )
        whitened = np.linalg.inv(self._root) @ self._maps
        self._forms = (whitened.swapaxes(1, 2) @ whitened).reshape(orders, -1)
        self._log_constant = (
            lgamma((_FREEDOM + size) / 2)
            - lgamma(_FREEDOM / 2)
            - size / 2 * np.log(_FREEDOM * np.pi)
            - np.log(self._root.diagonal()).sum()
            - np.log(orders)
        )

    def draw(self, count: int, rng: np.random.Generator) -> Points:
        steps = rng.normal(size=(count, len(self.mean))) @ self._root.T
        return self.mean + steps / np.sqrt(rng.chisquare(_FREEDOM, (count, 1)) / _FREEDOM)

    def log_density(self, products: np.ndarray) -> Float[np.ndarray, " draws"]:
        """At the points whose `products_of` these are."""
        log_nearest, relative = self._kernels(products)
        return self._log_constant + log_nearest + np.log(relative.sum(axis=1))

    def refitted(self, points: Points, weights: np.ndarray) -> "Proposal":
        """The better of two EM steps towards these weighted points.

        Sharing each point among its relabellings suits people who are alike. But it is slow to
        tell apart those who are not, which giving each point its best relabelling does at once.
        """
        products = products_of(points)
        shared = self._kernels(products)[1]
        soft, hard = (self._step(products, weights, shares) for shares in (shared, shared == 1))
        # Choosing the best relabelling flatters the fit, so that step must win clearly.
        gain = weights @ (hard.log_density(products) - soft.log_density(products))
        return hard if gain > 0.1 + 2 * len(self.mean) * (weights**2).sum() else soft

    def _step(self, products: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> "Proposal":
        size, shares = len(self.mean), shares * (weights / shares.sum(axis=1))[:, None]
        moments = self._maps @ (shares.T @ products).reshape(-1, size + 1, size + 1)
        shift = moments[:, :, -1].sum(axis=0)
        # Spread about the old mean keeps the proposal from shrinking while it still has to travel.
        spread = (moments @ self._maps.swapaxes(1, 2)).sum(axis=0)
        # Few draws miss some directions, so this proposal keeps a say.
        trust = 1 / (1 + size * (weights**2).sum())
        return Proposal(self.space, self.mean + shift, trust * spread + (1 - trust) * self.scale)

    def _kernels(
        self, products: np.ndarray
    ) -> tuple[np.ndarray, Float[np.ndarray, "draws orders"]]:
        """The log kernel under each point's best relabelling, and every kernel relative to that."""
        bases, power = 1 + products @ self._forms.T / _FREEDOM, -(_FREEDOM + len(self.mean)) / 2
        nearest = bases.min(axis=1)
        return power * np.log(nearest), (bases / nearest[:, None]) ** power


def products_of(points: Points) -> np.ndarray:
    """A squared distance is linear in these, so all relabellings take one matrix product."""
    extended = np.column_stack([points, np.ones(len(points))])
    return (extended[:, :, None] * extended[:, None]).reshape(len(points), -1)
