"""The integrated LR of everyone in a database against one profile, by look-ups in two tables.

Given the parameters, a marker's LR for someone in an unknown's place is the posterior of their
genotype there over its prior. With theta, Hd depends on their genotype too, as they are typed under
it. That takes a second table, from the moments of all the unknowns' copies together.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from stratum.cases.carriers import Carriers, carriers, drawn_moments, with_fixed
from stratum.engine.lookup import mean_products
from stratum.engine.moments import Moments
from stratum.errors import FitError
from stratum.genetics.database import Database
from stratum.genetics.genotypes import Proposition
from stratum.inference.counting import log_posterior, weigh_counts
from stratum.inference.evidence import MixtureParameters, resident_likelihood
from stratum.inference.integrate import BATCH, Integral
from stratum.inference.mixture_prior import MixturePrior, integrate
from stratum.inference.mixture_space import Points
from stratum.models.factored import Factored, FactoredEvidence, MarkerSum
from stratum.runtime.lockstep import Task, side_by_side
from stratum.runtime.workers import samples_at_once

_PRECISION = 0.08
_DRAWS = ((0.02, 128), (1e-6, 32))
"""How many draws a number of contributors gets, if its posterior is above this."""
_TEMPERING = 0.7
"""Draws reach into the tails of the posterior, where the best mixture for someone may lie."""
_LOG_FLOOR = np.log(1e-50)
"""Of one marker's LR. Below this, underflow could have touched it."""
_TOO_ROUGH = 0.05 * np.log(10)
_MATTERS = np.log(0.01)
_ALONE_AT_ONCE = 8


class Screened(NamedTuple):
    log_lr: Float[np.ndarray, " people"]
    error: Float[np.ndarray, " people"]
    proposition: Proposition
    """The most probable one,"""
    typical: MixtureParameters
    """and the middle of its posterior."""


def screen(
    evidence: FactoredEvidence,
    propositions: Sequence[Proposition],
    log_priors: np.ndarray,
    database: Database,
    refine: int,
    seed: int,
) -> Task[Screened]:
    """Each proposition is a possible Hd, with one unknown more than the one before it.

    Up to `refine` people whose LRs are both rough and high enough to matter get their own integral.
    """
    prior, rng = MixturePrior(), np.random.default_rng(seed)
    integrals = yield from weigh_counts(evidence, propositions, log_priors, prior, _PRECISION, seed)
    log_shares = log_posterior(integrals, log_priors)
    best = int(log_shares.argmax())
    if integrals[best].error > 0.5:
        raise FitError("the integral over mixture proportions did not converge")
    counts = []
    for proposition, integral, log_share in zip(propositions, integrals, log_shares, strict=True):
        if draws := next((n for least, n in _DRAWS if np.exp(log_share) > least), 0):
            counts.append(_Count(evidence, proposition, integral, log_share, database))
            yield from counts[-1].look_up(draws, rng)

    def combined() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        terms = np.array([count.log_share + count.log_hp for count in counts])
        log_hp = np.logaddexp.reduce(terms)
        log_hd = np.logaddexp.reduce([count.log_share + count.log_hd for count in counts])
        parts = np.exp(terms - log_hp) * [count.error for count in counts]
        return log_hp - log_hd, np.linalg.norm(parts, axis=0), parts

    log_lr, error, parts = combined()
    # An estimate that rests on a draw or two tends to be far too low.
    rough = np.flatnonzero((error > _TOO_ROUGH) & (log_lr + 8 * error**2 + 2 * error > _MATTERS))
    alone = (
        count.integrate_alone(person, np.random.default_rng(seed))
        for person in rough[np.argsort(-log_lr[rough], kind="stable")][:refine]
        for count, part in zip(counts, parts[:, person], strict=True)
        if part > 0.7 * _TOO_ROUGH
    )
    yield from side_by_side(alone, min(_ALONE_AT_ONCE, samples_at_once()))
    middle = integrals[best].weights @ integrals[best].space.in_order(integrals[best].points)
    typical = prior.parameters(integrals[best].space, middle[None])
    return Screened(*combined()[:2], propositions[best], typical)


class _Count:
    """Everyone's Hp and Hd for one number of contributors, relative to its likelihood."""

    def __init__(
        self,
        evidence: FactoredEvidence,
        proposition: Proposition,
        integral: Integral,
        log_share: float,
        database: Database,
    ) -> None:
        self.evidence, self.proposition, self.integral = evidence, proposition, integral
        self.log_share, self.database = log_share, database

    def look_up(self, draws: int, rng: np.random.Generator) -> Task[None]:
        integral, proposition, database = self.integral, self.proposition, self.database
        yield from integral.refine_until(effective=draws, most=16 * draws)
        factored, prior = self.evidence.factored(proposition), MixturePrior()
        self.sums, self.rows = factored.sums, _rows(factored.sums, database)

        self.points, self.weights = integral.thinned(draws, rng, _TEMPERING)
        unknowns = range(len(proposition.known), proposition.contributors)
        found = yield from carriers(
            factored, unknowns, prior.parameters(integral.space, self.points)
        )
        self.tables = _stacked([_as_contributor(factored, marker, unknowns[0]) for marker in found])
        self.log_hp, self.error = mean_products(self.tables, self.rows, self.weights)

        self.log_hd = np.zeros(len(database))
        if proposition.theta:
            # This hardly varies between draws.
            points, weights = integral.thinned(BATCH, rng)
            everyone = [range(proposition.contributors)]
            moments = yield from drawn_moments(
                factored, everyone, prior.parameters(integral.space, points)
            )
            tables = _stacked(list(map(partial(_as_typed, factored), self.sums, moments)))
            self.log_hd = mean_products(tables, self.rows, weights)[0]

    def integrate_alone(self, person: int, rng: np.random.Generator) -> Task[None]:
        alleles = self.database.person(person)
        genotype = {
            marker_sum.marker: tuple(
                marker_sum.alleles[at] for at in marker_sum.places(alleles[marker_sum.marker])
            )
            for marker_sum in self.sums
            if len(alleles.get(marker_sum.marker, ())) == 2
        }
        name, prior = "+".join(["reference", *self.proposition.people]), MixturePrior()
        hp = replace(self.proposition, known={**self.proposition.known, name: genotype})
        likelihood, space = resident_likelihood(self.evidence, hp), prior.space(hp, self.evidence)
        alone = yield from integrate(likelihood, space, prior, rng, self._guesses(person, rng))
        yield from alone.refine_until(_PRECISION)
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
    for row, marker_sum in zip(rows, sums, strict=True):
        size = len(marker_sum.alleles)
        if marker_sum.marker in database.codes:
            genotypes = database.genotypes[marker_sum.marker]
            typed = [at for at, pair in enumerate(genotypes) if len(pair) == 2]
            places = marker_sum.places([allele for at in typed for allele in genotypes[at]])
            low, high = np.sort(places.reshape(-1, 2)).T
            by_code = np.zeros(len(genotypes), dtype=np.int32)
            by_code[typed] = start + high * (high + 1) // 2 + low
            row[:] = by_code[database.codes[marker_sum.marker]]
        start += size * (size + 1) // 2
    return rows


def _stacked(ratios: list[np.ndarray]) -> Float[np.ndarray, "rows ways draws"]:
    """The logs of each marker's [ways, alleles, alleles, draws], with a row a genotype."""
    rows = [ratio[:, *np.tril_indices(ratio.shape[1])].swapaxes(0, 1) for ratio in ratios]
    stacked = np.concatenate([np.ones_like(rows[0][:1]), *rows])
    return np.log(stacked + np.exp(_LOG_FLOOR)).astype(np.float32)


def _next_pair(
    factored: Factored, marker_sum: MarkerSum
) -> tuple[np.ndarray, np.ndarray, float, float]:
    """The weight of each allele as one more draw, and of each ordered pair; their total; theta."""
    theta = factored.theta if marker_sum.summand.coancestral else 0.0
    weights = factored.frequencies(marker_sum) * (1 - theta) + marker_sum.summand.typed * theta
    pairs = weights[:, None] * (weights + theta * np.eye(len(weights)))
    return weights, np.maximum(pairs, 1e-300), weights.sum(), theta


def _as_contributor(factored: Factored, found: Carriers, unknown: int) -> np.ndarray:
    marker_sum = found.marker
    weights, pairs, total, theta = _next_pair(factored, marker_sum)
    count = marker_sum.graph.copies[marker_sum.people.index(unknown)]
    copies = count * weights / total
    pairs = count * (count - 1) * pairs / (total * (total + theta))
    prior = with_fixed(
        marker_sum.fixed.T[[unknown]], copies[None, :, None], pairs[None, ..., None]
    )[1]
    return found.pairs / np.where(prior > 0, prior, np.inf)


def _as_typed(factored: Factored, marker_sum: MarkerSum, moments: Moments) -> np.ndarray:
    """The chance of a genotype after the unknowns have drawn theirs, over that before."""
    weights, pairs, total, theta = _next_pair(factored, marker_sum)
    copies, twice = moments.copies[0], 2 * np.eye(len(weights))[:, :, None] * moments.copies[0]
    mixed = weights[:, None, None] * copies
    added = theta * (mixed + mixed.swapaxes(0, 1)) + theta**2 * (moments.pairs[0] + twice)
    after = total + theta * sum(marker_sum.graph.copies)
    return (1 + added / pairs[..., None])[None] * total * (total + theta) / after / (after + theta)
