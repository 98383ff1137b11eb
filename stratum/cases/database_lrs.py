"""The integrated LR of everyone in a database against one profile, by look-ups in two tables.

Given the parameters, a marker's LR for someone in an unknown's place is the posterior of their
genotype there over its prior. With theta, Hd depends on their genotype too, as they are typed under
it. That takes a second table, from the moments of all the unknowns' copies together.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from stratum.cases.carriers import Carriers, carriers, drawn_moments, with_fixed
from stratum.engine.lookup import mean_products
from stratum.engine.moments import Moments
from stratum.errors import FitError
from stratum.genetics.database import Database
from stratum.genetics.genotypes import Proposition
from stratum.inference.counting import (
    MAX_DRAWS,
    MixturePrior,
    integrate,
    log_posterior,
    weigh_counts,
)
from stratum.inference.integrate import BATCH, Integral
from stratum.inference.mixture_space import Points
from stratum.models.base import MixtureParameters
from stratum.models.factored import Factorable, MarkerSum

_PRECISION = 0.08
_DRAWS = ((0.02, 128), (1e-6, 32))
"""How many draws a number of contributors gets, if its posterior is above this."""
_TEMPERING = 0.7
"""Draws reach into the tails of the posterior, where the best mixture for someone may lie."""
_LOG_FLOOR = np.log(1e-50)
"""Of one marker's LR. Below this, underflow could have touched it."""
_TOO_ROUGH = 0.05 * np.log(10)
_MATTERS = np.log(0.01)


class Screened(NamedTuple):
    log_lr: Float[np.ndarray, " people"]
    error: Float[np.ndarray, " people"]
    proposition: Proposition
    """The most probable one,"""
    typical: MixtureParameters
    """and the middle of its posterior."""


def screen(
    evidence: Factorable,
    propositions: Sequence[Proposition],
    log_priors: np.ndarray,
    database: Database,
    refine: int,
    seed: int,
) -> Screened:
    """Each proposition is a possible Hd, with one unknown more than the one before it.

    Up to `refine` people whose LRs are both rough and high enough to matter get their own integral.
    """
    prior, rng = MixturePrior(), np.random.default_rng(seed)
    integrals = weigh_counts(evidence, propositions, log_priors, prior, _PRECISION, seed)
    log_shares = log_posterior(integrals, log_priors)
    best = int(log_shares.argmax())
    if integrals[best].error > 0.5:
        raise FitError("the integral over mixture proportions did not converge")
    counts = []
    for proposition, integral, log_share in zip(propositions, integrals, log_shares, strict=True):
        if draws := next((n for least, n in _DRAWS if np.exp(log_share) > least), 0):
            counts.append(_Count(evidence, proposition, integral, log_share, draws, database, rng))

    def combined() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        terms = np.array([own.log_share + own.log_hp for own in counts])
        log_hp = np.logaddexp.reduce(terms)
        log_hd = np.logaddexp.reduce([own.log_share + own.log_hd for own in counts])
        parts = np.exp(terms - log_hp) * [own.error for own in counts]
        return log_hp - log_hd, np.linalg.norm(parts, axis=0), parts

    log_lr, error, parts = combined()
    # An estimate that rests on a draw or two tends to be far too low.
    rough = np.flatnonzero((error > _TOO_ROUGH) & (log_lr + 8 * error**2 + 2 * error > _MATTERS))
    for person in rough[np.argsort(-log_lr[rough], kind="stable")][:refine]:
        for own, part in zip(counts, parts[:, person], strict=True):
            if part > 0.7 * _TOO_ROUGH:
                own.integrate_alone(person, np.random.default_rng(seed))
    middle = integrals[best].weights @ integrals[best].space.in_order(integrals[best].points)
    typical = prior.parameters(integrals[best].space, middle[None])
    return Screened(*combined()[:2], propositions[best], typical)


class _Count:
    """Everyone's Hp and Hd for one number of contributors, relative to its likelihood."""

    def __init__(
        self,
        evidence: Factorable,
        proposition: Proposition,
        integral: Integral,
        log_share: float,
        draws: int,
        database: Database,
        rng: np.random.Generator,
    ) -> None:
        self.evidence, self.proposition, self.integral = evidence, proposition, integral
        self.log_share, self.database = log_share, database
        integral.refine_for(draws, most=16 * draws)
        factored, prior = evidence.factored(proposition), MixturePrior()
        self.sums, self.rows = factored.sums, _rows(factored.sums, database)

        self.points, self.weights = integral.thinned(draws, rng, _TEMPERING)
        unknowns = range(len(proposition.known), proposition.contributors)
        found = carriers(factored, unknowns, prior.parameters(integral.space, self.points))
        self.tables = _stacked([_as_contributor(own, unknowns[0]) for own in found])
        self.log_hp, self.error = mean_products(self.tables, self.rows, self.weights)

        self.log_hd = np.zeros(len(database))
        if proposition.theta:
            # This hardly varies between draws.
            points, weights = integral.thinned(BATCH, rng)
            everyone = [range(proposition.contributors)]
            moments = drawn_moments(factored, everyone, prior.parameters(integral.space, points))
            tables = _stacked(list(map(_as_typed, self.sums, moments)))
            self.log_hd = mean_products(tables, self.rows, weights)[0]

    def integrate_alone(self, person: int, rng: np.random.Generator) -> None:
        alleles = self.database.person(person)
        genotype = {
            own.marker: tuple(own.alleles[at] for at in own.places(alleles[own.marker]))
            for own in self.sums
            if len(alleles.get(own.marker, ())) == 2
        }
        hp = replace(self.proposition, known={**self.proposition.known, " ": genotype})
        alone = integrate(self.evidence, hp, MixturePrior(), rng, self._guesses(person, rng))
        while alone.error > _PRECISION and len(alone.points) < MAX_DRAWS:
            alone.refine()
        # An integral that has not settled may have missed what the draws found.
        if alone.error < self.error[person]:
            self.log_hp[person] = alone.log_value - self.integral.log_value
            self.error[person] = np.hypot(alone.error, self.integral.error)

    def _guesses(self, person: int, rng: np.random.Generator) -> Points:
        """The draws that suit them best, with them first among the unknowns."""
        logs = self.tables[self.rows[:, person]].sum(axis=0) + np.log(self.weights + 1e-30)
        fit = np.logaddexp.reduce(logs, axis=1)
        place = int(fit.argmax())
        chances = np.exp((logs[place] - fit[place]) / 2) + 1e-3 * self.weights
        points = rng.choice(self.points, 256, p=chances / chances.sum())
        order = list(range(self.proposition.contributors))
        order.insert(len(self.proposition.known), order.pop(len(self.proposition.known) + place))
        return self.integral.space.reordered(points, np.tile(order, (len(points), 1)))


def _rows(sums: Sequence[MarkerSum], database: Database) -> Int[np.ndarray, "markers people"]:
    """Where each person's genotype is in the stacked tables. Row 0 is for the untyped."""
    rows, start = np.zeros((len(sums), len(database)), dtype=np.int32), 1
    for row, own in zip(rows, sums, strict=True):
        size = len(own.alleles)
        if own.marker in database.codes:
            genotypes = database.genotypes[own.marker]
            typed = [at for at, pair in enumerate(genotypes) if len(pair) == 2]
            places = own.places([allele for at in typed for allele in genotypes[at]])
            low, high = np.sort(places.reshape(-1, 2)).T
            by_code = np.zeros(len(genotypes), dtype=np.int32)
            by_code[typed] = start + high * (high + 1) // 2 + low
            row[:] = by_code[database.codes[own.marker]]
        start += size * (size + 1) // 2
    return rows


def _stacked(ratios: list[np.ndarray]) -> Float[np.ndarray, "rows ways draws"]:
    """The logs of each marker's [ways, alleles, alleles, draws], with a row a genotype."""
    rows = [own[:, *np.tril_indices(own.shape[1])].swapaxes(0, 1) for own in ratios]
    stacked = np.concatenate([np.ones_like(rows[0][:1]), *rows])
    return np.log(stacked + np.exp(_LOG_FLOOR)).astype(np.float32)


def _next_pair(own: MarkerSum) -> tuple[np.ndarray, np.ndarray, float]:
    """The weight of each allele as one more draw, and of each ordered pair; and the total."""
    graph = own.graph
    weights = graph.frequencies * (1 - graph.theta) + graph.typed * graph.theta
    pairs = weights[:, None] * (weights + graph.theta * np.eye(len(weights)))
    return weights, np.maximum(pairs, 1e-300), weights.sum()


def _as_contributor(found: Carriers, unknown: int) -> np.ndarray:
    own = found.marker
    (weights, pairs, total), count = _next_pair(own), own.graph.copies[own.people.index(unknown)]
    copies = count * weights / total
    pairs = count * (count - 1) * pairs / (total * (total + own.graph.theta))
    prior = with_fixed(own.fixed.T[[unknown]], copies[None, :, None], pairs[None, ..., None])[1]
    return found.pairs / np.where(prior > 0, prior, np.inf)


def _as_typed(own: MarkerSum, moments: Moments) -> np.ndarray:
    """The chance of a genotype after the unknowns have drawn theirs, over that before."""
    (weights, pairs, total), theta = _next_pair(own), own.graph.theta
    copies, twice = moments.copies[0], 2 * np.eye(len(weights))[:, :, None] * moments.copies[0]
    mixed = weights[:, None, None] * copies
    added = theta * (mixed + mixed.swapaxes(0, 1)) + theta**2 * (moments.pairs[0] + twice)
    after = total + theta * sum(own.graph.copies)
    return (1 + added / pairs[..., None])[None] * total * (total + theta) / after / (after + theta)
