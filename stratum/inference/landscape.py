"""A mixture's likelihood in coordinates that suit the fitter, and one climb on it.

A point holds the roots of the proportions, any standard normal decay rates, and the model's
nuisance parameters. One of those that may vanish is a root too, and one with limits is an angle. So
a bound is an ordinary point for the fitter, where the likelihood is as smooth as anywhere else.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from stratum.arrays import AnyArray
from stratum.genetics.genotypes import MAX_CONTRIBUTORS, Proposition
from stratum.inference.evidence import (
    SHIFT_SD,
    Evidence,
    LogLikelihood,
    MixtureParameters,
    shares_in_profile,
    shift_blocks,
)
from stratum.inference.fit import Fit, maximise
from stratum.runtime.lockstep import Call, Program, Resident, Task, results_of
from stratum.runtime.padding import padded_to

Point = Float[np.ndarray, " coordinates"]
"""Padded, so that one compiled climb serves any number of people and choice of options."""
Steps = Float[np.ndarray, "coordinates steps"]

TRAITS, NUISANCE = MAX_CONTRIBUTORS, 2 * MAX_CONTRIBUTORS
"""Where these begin in a point."""

_FLOOR = 1e-12
"""Shares and the like stay positive: the likelihoods jump at exactly 0."""
_TOLERANCE = 3e-3


class Coordinates(NamedTuple):
    present: Bool[AnyArray, " people"]
    degradation_sd: Float[AnyArray, ""]
    log_spreads: Float[AnyArray, " nuisance"]
    """0 for a nuisance parameter that is no root."""
    limits: Float[AnyArray, " nuisance"]
    """0 for one that is no angle."""
    penalised: Float[AnyArray, " coordinates"]

    def parameters(self, point: AnyArray) -> MixtureParameters:
        xp = point.__array_namespace__()
        roots, traits, rest = point[:TRAITS], point[TRAITS:NUISANCE], point[NUISANCE:]
        shares = roots**2 / (roots**2).sum() + _FLOOR * self.present
        rooted = self.log_spreads > 0
        nuisance = xp.where(rooted, xp.log(rest**2 + _FLOOR) / (self.log_spreads + ~rooted), rest)
        limited = self.limits > 0
        nuisance = xp.where(
            limited, self.limits * xp.sin(rest / (self.limits + ~limited)), nuisance
        )
        arrays = shares / shares.sum(), self.degradation_sd * traits, nuisance
        return MixtureParameters(*(values[:, None] for values in arrays))


class Summit(NamedTuple):
    """Where a climb ended."""

    point: Point
    value: float
    slope: Float[np.ndarray, " steps"]
    terms: Float[np.ndarray, " markers+1"]
    """The log-likelihood of each marker, and last the log prior of the penalised parameters."""


class Landscape:
    """One proposition's log-likelihood, plus the log prior of the parameters that keep theirs."""

    def __init__(
        self,
        evidence: Evidence,
        likelihood: Resident,
        proposition: Proposition,
        degradation_sd: float,
    ) -> None:
        self.evidence, self.likelihood, self.proposition = evidence, likelihood, proposition
        self.people = people = proposition.contributors
        size = NUISANCE + max(5, evidence.nuisance_count)
        self._resolutions, spreads, limits, penalised = np.zeros((4, size))
        if evidence.personal_degradation and degradation_sd and people > 1:
            self._resolutions[TRAITS : TRAITS + people] = 0.4
            penalised[TRAITS : TRAITS + people] = 1
        for at, parameter in enumerate(evidence.nuisance, start=NUISANCE):
            spreads[at], limits[at] = parameter.log_spread or 0, parameter.limit or 0
            penalised[at] = not parameter.free
            self._resolutions[at] = parameter.resolution * (spreads[at] / 2 or 1)
        self._rooted = spreads > 0
        self._shifts = [NUISANCE + at for at in shift_blocks(evidence.nuisance).values()]
        self._share_resolution = 0.08 / np.sqrt(len(evidence.markers))
        present = np.arange(TRAITS) < people
        self.coordinates = Coordinates(
            present,
            np.array(degradation_sd, float),
            spreads[NUISANCE:],
            limits[NUISANCE:],
            penalised,
        )

    def parameters(self, point: Point) -> MixtureParameters:
        return self.coordinates.parameters(point).padded(self.people, self.evidence.nuisance_count)

    def first_guess(self) -> Point:
        """Each person has half the share of the one before, and the named come last."""
        shares = np.roll(0.5 ** np.arange(self.people), len(self.proposition.named))
        guess = self._rooted.astype(float)
        guess[: self.people] = np.sqrt(shares / shares.sum())
        return guess

    def off_bounds(self, point: Point) -> Point:
        """At 0 the slope in a root is 0, and at a tie of unknowns that between them is."""
        start = np.where(self._rooted, np.maximum(abs(point), 0.1), point)
        roots = np.maximum(abs(point[: self.people]), 0.02) + 0.002 * np.arange(self.people)
        start[: self.people] = roots / np.linalg.norm(roots)
        return start

    def reordered(self, point: Point, order: list[int]) -> Point:
        """The mixture in which each person has what the one at their place in `order` has."""
        moved = point.copy()
        for start in (0, TRAITS, *self._shifts):
            moved[start : start + self.people] = point[start:][order]
        return moved

    def shares(self, point: Point) -> Float[np.ndarray, "profiles people"]:
        first = point[: self.people, None] ** 2
        shifts = (point[at : at + self.people, None] for at in self._shifts)
        return np.hstack([first, *(shares_in_profile(first, shift) for shift in shifts)]).T

    def with_shares(self, point: Point, shares: Float[np.ndarray, "profiles people"]) -> Point:
        moved, logs = point.copy(), np.log(shares + 1e-4)
        moved[: self.people] = np.sqrt(shares[0])
        for at, shifts in zip(self._shifts, (logs[1:] - logs[0]) / SHIFT_SD, strict=True):
            moved[at : at + self.people] = shifts - shifts.mean()
        return moved

    def distance(self, point: Point, other: Point) -> float:
        """The largest difference in the fourth root of a share, whichever unknown has it."""
        named, each = len(self.proposition.named), map(self.shares, (point, other))
        one, two = (
            shares[:, np.r_[:named, named + shares[0, named:].argsort()]] ** 0.25 for shares in each
        )
        return float(abs(one - two).max())

    def steps(self, point: Point) -> Steps:
        """Moves of about a standard error. Those of the shares' roots keep to their sphere."""
        along = np.zeros((len(point), self.people - 1))
        along[: self.people] = np.linalg.svd(point[None, : self.people])[2][1:].T
        others = np.diag(self._resolutions)[:, self._resolutions > 0]
        return np.hstack([self._share_resolution * along, others])

    def climb(
        self, start: Point, evaluations: int = 300, steps: Steps | None = None
    ) -> Task[Summit]:
        return (yield from self.climbs([start], evaluations, steps))[0]

    def climbs(
        self, starts: Sequence[Point], evaluations: int, steps: Steps | None = None
    ) -> Task[list[Summit]]:
        """From all these starts at once."""
        each = [self.steps(start) if steps is None else steps for start in starts]
        squares = [padded_to(moves, len(moves), len(moves)) for moves in each]
        fits = yield from results_of(
            Call(_climb, self.likelihood, (self.coordinates, start, square, np.int32(evaluations)))
            for start, square in zip(starts, squares, strict=True)
        )
        summits = []
        for start, moves, square, fit in zip(starts, each, squares, fits, strict=True):
            point = start + square @ fit.point
            point[:TRAITS] /= np.linalg.norm(point[:TRAITS])
            terms = np.append(fit.terms[: len(self.evidence.markers)], fit.terms[-1])
            summits.append(Summit(point, float(fit.value), fit.slope[: moves.shape[1]], terms))
        return summits


@Program
def _climb(
    likelihood: LogLikelihood,
    coordinates: Coordinates,
    start: Array,
    steps: Array,
    evaluations: Array,
) -> Fit:
    def terms(moved: Array) -> Array:
        point = start + steps @ moved
        parameters = coordinates.parameters(point)
        standard = jnp.concatenate([point[:NUISANCE], parameters.nuisance[:, 0]])
        log_prior = -(coordinates.penalised @ standard**2) / 2
        return jnp.append(likelihood.by_marker(parameters)[:, 0], log_prior)

    shape = (likelihood.markers + 1,)
    return maximise(
        terms, 0 * start, tolerance=_TOLERANCE, max_evaluations=evaluations, terms=shape, memory=20
    )
