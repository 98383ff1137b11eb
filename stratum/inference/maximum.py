"""The search for the highest of a mixture likelihood's maxima.

Its maxima differ in who has which share: a known person may take an unknown's place, and two people
may split a share or leave it to one of them, in all profiles or in one. So after each climb the
search tries those changes, and climbs again from the ones that come close.
"""

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from stratum.errors import FitError, InputError
from stratum.inference.landscape import Landscape, Point, Summit
from stratum.runtime.lockstep import Task

_NEAR = 12.0
"""A change is worth a climb if it loses less log-likelihood than this,"""
_CLIMBS = 2
"""and is among this many best."""
_SAME = 0.05
"""Mixtures less than this `distance` apart lead to the same maximum."""
_FAINT = 0.001
_ROUNDS = 8
_SETTLED = 0.002
"""A fit is done when a Newton step promises less log-likelihood than this."""
_FLATTEST = 1e-4


class Maximum(NamedTuple):
    landscape: Landscape
    point: Point
    terms: Float[np.ndarray, " markers+1"]
    root: Float[np.ndarray, "coordinates axes"]
    """A square root of the covariance, from the curvature."""


def find_maximum(landscape: Landscape, hint: Point | None = None) -> Task[Maximum]:
    start = landscape.off_bounds(landscape.first_guess() if hint is None else hint)
    best = yield from landscape.climb(start)
    if not np.isfinite(best.value):
        raise _impossible(landscape, best)
    visited = [start, best.point]
    for _ in range(_ROUNDS):
        before, best = best, (yield from _best_nearby(landscape, best, visited))
        if best.value < before.value + 0.005:
            break
    return (yield from _settled(landscape, best))


def _best_nearby(landscape: Landscape, best: Summit, visited: list[Point]) -> Task[Summit]:
    starts = []
    for point in map(landscape.off_bounds, _changes(landscape, best.point)):
        if min(landscape.distance(point, other) for other in visited) > _SAME:
            visited.append(point)
            starts.append(point)
    trials = yield from landscape.climbs(starts, evaluations=1)
    for trial in sorted(trials, key=lambda trial: -trial.value)[:_CLIMBS]:
        if trial.value > best.value - _NEAR:
            found = yield from landscape.climb(trial.point, evaluations=3)
            # Most climbs lead straight back.
            if found.value > best.value or landscape.distance(found.point, best.point) > _SAME:
                found = yield from landscape.climb(found.point)
                visited.append(found.point)
            best = max(best, found, key=lambda summit: summit.value)
    return best


def _changes(landscape: Landscape, point: Point) -> Iterator[Point]:
    people, known = landscape.people, len(landscape.proposition.named)
    shares = landscape.shares(point)

    def sharing(who: Sequence[int], weights: Any, profile: int | slice = slice(None)) -> Point:
        changed, weights = shares.copy(), np.asarray(weights)
        total = shares[profile, who].sum(axis=-1, keepdims=True)
        changed[profile, who] = total * weights / weights.sum(axis=-1, keepdims=True)
        return landscape.with_shares(point, changed)

    for pair in combinations(range(people), 2):
        total = shares[0, pair].sum() + _FAINT
        yield sharing(pair, [0.55, 0.45])
        if pair[0] < known:
            order = np.arange(people)
            order[list(pair)] = pair[::-1]
            yield landscape.reordered(point, order.tolist())
        for taker, giver in (pair, pair[::-1]):
            for left in (_FAINT, shares[0, giver] / 4):
                yield sharing((taker, giver), [total - left, left])
        for profile in range(len(shares)) if len(shares) > 1 else ():
            yield sharing(pair, shares[profile, pair[::-1]] + _FAINT, profile)
            yield sharing(pair, [0.55, 0.45], profile)
    for size in range(3, people - known + 1):
        yield from (
            sharing(group, [1] * size) for group in combinations(range(known, people), size)
        )


def _settled(landscape: Landscape, summit: Summit) -> Task[Maximum]:
    """Check by the curvature that a climb ended at a maximum, and go on from there if not."""
    for _ in range(_ROUNDS):
        steps = landscape.steps(summit.point)
        starts = [summit.point, *(summit.point + 0.01 * steps.T)]
        here, *beside = yield from landscape.climbs(starts, evaluations=1, steps=steps)
        changes = (
            np.reshape([moved.slope - here.slope for moved in beside], (len(beside),) * 2) / 0.01
        )
        if not np.isfinite(here.value + sum(moved.value for moved in beside)):
            break
        curvatures, axes = np.linalg.eigh(-(changes + changes.T) / 2)
        root = axes / np.sqrt(np.maximum(abs(curvatures), _FLATTEST))
        saddle = curvatures.min(initial=0) < -0.02
        maximum = Maximum(landscape, summit.point, here.terms, steps @ root)
        if not saddle and np.sum((here.slope @ root) ** 2) / 2 < _SETTLED:
            return maximum
        start = summit.point + saddle * 0.3 * steps @ axes[:, 0]
        tamed = axes / np.sqrt(np.maximum(abs(curvatures), 0.01))
        onward = yield from landscape.climb(start, steps=steps @ tamed)
        # On level ground, the curvature may promise what no step can find.
        if onward.value < here.value + _SETTLED / 10 and abs(here.slope).max() < 0.02:
            return maximum
        summit = max(summit, onward, key=lambda end: end.value)
    raise FitError(
        f"the fit of {landscape.proposition} did not converge, so there is no LR; a profile with "
        "very few peaks may have no maximum"
    )


def _impossible(landscape: Landscape, summit: Summit) -> Exception:
    evidence = landscape.evidence
    for marker, value in zip(evidence.markers, summit.terms, strict=False):
        if np.isneginf(value):
            return InputError(
                f"marker {marker}: {landscape.proposition} cannot give all of the alleles "
                f"{', '.join(evidence.alleles(marker))}; allow drop-in or more contributors"
            )
    return FitError(f"the likelihood of {landscape.proposition} is not finite, so there is no LR")
