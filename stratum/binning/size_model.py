"""The probabilistic method: fit where each length runs, and how runs and injections shift it.

A size is its allele's position, plus its run's shift and stretch, its injection's offset and its
own error. Positions follow a Gaussian process about a parabola, which allows for drift,
curvature and each allele's own mobility. Any whole length can be an allele, but those off the
repeat's lattice are rare unless the data show otherwise. The fit is by EM from several starts.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from stratum.binning.density import AllelePosterior, Totals
from stratum.binning.lattice import Calls, Lattice, Sizes
from stratum.binning.periods import Spectrum
from stratum.binning.shifts import FURTHEST, Shifts, regress_shifts, search_shifts

_LEAST_SD = 0.03
_PRIOR_SD, _PRIOR_WEIGHT = 0.1, 3.0
"""The prior standard deviation of a size, and how many observed sizes the prior is worth."""
_TRIAL_ROUNDS, _MOST_ROUNDS = 4, 20
_TRIAL_SIZES = 400
_SEARCHES = 10
_NEW_RUN_SD = 0.35
"""Against saved bins, a run can be shifted this far however steady the earlier ones were."""


class SizeFit(NamedTuple):
    lattice: Lattice
    shifts: Shifts
    line: np.ndarray
    """The curve that the positions started on."""
    score: float = -np.inf


def fit_sizes(sizes: Sizes, repeat: int, runs: int, off_lattice: str) -> SizeFit:
    # Some of the injections are enough to choose among the starts.
    chance = max(_TRIAL_SIZES, 30 * runs) / len(sizes.values)
    drawn = np.random.default_rng(0).random(len(sizes.starts)) < chance
    some = sizes.subset((drawn | (drawn.sum() < 20))[sizes.injections])
    starts = _starts(sizes, repeat, runs, off_lattice)
    fits = [_run_em(start, some, _TRIAL_ROUNDS) for start in starts]
    fit = _run_em(max(fits, key=lambda trial: trial.score), sizes, _MOST_ROUNDS)
    for _ in range(_SEARCHES if runs > 1 else 0):
        before, fit = fit.shifts.shifts, _search(fit, sizes, saved=False)
        if (before == fit.shifts.shifts).all():
            break
        fit = _run_em(fit, sizes, _MOST_ROUNDS)
    return fit._replace(lattice=fit.lattice.anchored())


def _run_em(fit: SizeFit, sizes: Sizes, rounds: int) -> SizeFit:
    before = -np.inf
    for _ in range(rounds):
        fit = _em_step(fit, sizes)
        if abs(fit.score - before) < 0.002 * len(sizes.values):
            break
        before = fit.score
    return fit


def fit_runs(sizes: Sizes, saved: Lattice, runs: int) -> Shifts:
    """Only shift the runs onto these bins, which stay as they are."""
    lattice = saved._replace(run_sd=max(saved.run_sd, _NEW_RUN_SD))
    origin = float(np.average(lattice.positions, weights=lattice.counts))
    fit = SizeFit(lattice, Shifts.of(np.zeros(runs), origin), lattice.positions)
    for _ in range(2):
        fit = _search(fit, sizes, saved=True)
        for _ in range(_TRIAL_ROUNDS):
            errors = AllelePosterior(lattice, sizes, fit.shifts.removed(sizes)).errors
            fit = fit._replace(shifts=regress_shifts(fit.shifts, sizes, errors, lattice))
    return fit.shifts


def call_sizes(lattice: Lattice, shifts: Shifts, sizes: Sizes) -> Calls:
    once = sizes.without_twins()
    posterior = AllelePosterior(lattice, once, shifts.removed(once))
    calls = posterior.calls(sizes.injections, shifts.removed(sizes))
    return calls._replace(probabilities=calls.probabilities * shifts.sureness[sizes.runs])


def _search(fit: SizeFit, sizes: Sizes, saved: bool) -> SizeFit:
    places = call_sizes(fit.lattice, fit.shifts, sizes).places
    return fit._replace(shifts=search_shifts(fit.shifts, sizes, places, fit.lattice, saved))


def _starts(sizes: Sizes, repeat: int, runs: int, off_lattice: str) -> Iterator[SizeFit]:
    plain = Spectrum.of(sizes)
    straightened, bend = plain.straightened(repeat)
    # Alleles between whole repeats, as at SE33, can pass for a bend.
    yield from _starts_on(plain, 0.0, sizes, repeat, runs, off_lattice)
    if bend:
        yield from _starts_on(straightened, bend, sizes, repeat, runs, off_lattice)


def _starts_on(
    spectrum: Spectrum, bend: float, sizes: Sizes, repeat: int, runs: int, off_lattice: str
) -> Iterator[SizeFit]:
    """Broad bins at the repeat's period and narrow ones at a base's, with runs aligned or not."""
    by_repeat, by_base = spectrum.phasors(repeat), spectrum.phasors(1)
    room = np.array([sizes.values.min() - FURTHEST, sizes.values.max() + FURTHEST])
    for bases, aligned in [(repeat, False), (1, False), (repeat, True)][: 2 + (runs > 1)]:
        phasors = by_repeat if bases == repeat else by_base
        strength = abs(phasors).sum(axis=0) if aligned else abs(phasors.sum(axis=0))
        at = spectrum.best(
            strength if bases == repeat else strength + abs(by_repeat.sum(axis=0)) / 2
        )
        spacing, whole = spectrum.spacings[at], phasors[:, at].sum()
        per_radian, shifts = bases * spacing / (2 * np.pi), np.zeros(runs)
        if aligned:
            shifts[: len(phasors)] = per_radian * np.angle(phasors[:, at] * np.conj(whole))
        lattice = Lattice.straight(
            repeat, spectrum.origin + per_radian * np.angle(whole), spacing, room
        )
        lattice = lattice._replace(
            positions=_add_bend(lattice.positions, spectrum.origin, bend), off_lattice=off_lattice
        )
        start = Shifts.of(shifts, spectrum.origin)
        sd = 0.05 if bases == 1 else 0.15
        if bases == 1:
            nearest = np.rint(lattice.place_of(sizes.values)).astype(int)
            counts = np.bincount(nearest, minlength=len(lattice.counts))
            lattice = _with_counts(lattice, counts.astype(float))
        lattice = lattice._replace(peak_sd=sd, injection_sd=sd, run_sd=max(0.2, start.spread()))
        yield SizeFit(lattice, start, lattice.positions)


def _add_bend(line: np.ndarray, origin: float, bend: float) -> np.ndarray:
    """The sizes that would come to lie on this line, if the bend were taken out."""
    beyond = line - origin
    return origin + 2 * beyond / (1 + np.sqrt(np.maximum(1 - 4 * bend * beyond, 0.25)))


def _em_step(fit: SizeFit, sizes: Sizes) -> SizeFit:
    lattice, shifts, line, _ = fit
    posterior = AllelePosterior(lattice, sizes, shifts.removed(sizes))
    totals, score = posterior.totals, posterior.log_likelihood
    positions, doubts = _positions(lattice, totals, line)
    run_sd = 0.0
    if len(shifts.shifts) > 1:
        shifts = regress_shifts(shifts, sizes, posterior.errors, lattice)
        # What all runs share belongs to the positions.
        common = shifts.shifts.mean()
        shifts = shifts._replace(shifts=shifts.shifts - common)
        moves = positions - lattice.positions
        positions = lattice.positions + common + (moves - np.average(moves, weights=totals.weights))
        score, run_sd = score + shifts.log_prior(lattice.run_sd), shifts.spread()

    def with_prior(squares: float, count: float) -> float:
        variance = (squares + _PRIOR_WEIGHT * _PRIOR_SD**2) / (count + _PRIOR_WEIGHT)
        return float(np.clip(np.sqrt(variance), _LEAST_SD, lattice.repeat / 2))

    injections = len(sizes.starts)
    lattice = _with_counts(lattice, totals.counts)._replace(
        positions=positions,
        doubts=doubts,
        peak_sd=with_prior(totals.squares.sum(), totals.counts.sum()),
        injection_sd=with_prior(posterior.offset_variance * injections, injections),
        run_sd=run_sd,
    )
    return SizeFit(lattice, shifts, line, score)


def _with_counts(lattice: Lattice, counts: np.ndarray) -> Lattice:
    """The lattice with these counts, and its phase at the class of lengths with most alleles."""
    alleles = np.bincount(lattice.lengths % lattice.repeat, np.sqrt(counts))
    return lattice._replace(counts=counts, phase=int(alleles.argmax()))


def _positions(lattice: Lattice, totals: Totals, line: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean and variance of every length's position."""
    seen = np.flatnonzero(totals.weights > min(0.05, totals.weights.max() / 2))
    x = np.arange(len(line)) - np.average(seen, weights=totals.weights[seen])

    def covariance(one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """The prior covariance: level, drift, curvature, slow wandering and allele mobility."""
        products, gaps = one * other, abs(one - other)
        smooth = 1 + 0.02**2 * products + (2e-4 * products) ** 2
        return smooth + 0.15**2 * np.exp(-gaps / 25) + 0.05**2 * (gaps == 0)

    across, weights = covariance(x[:, None], x[seen]), totals.weights[seen]
    noise = (lattice.peak_sd**2 + lattice.injection_sd**2) / weights
    gains = np.linalg.solve(across[seen] + np.diag(noise), across.T).T
    departures = (lattice.positions - line)[seen] + totals.errors[seen] / weights
    positions = line + gains @ departures
    # Positions must rise, however wild the sizes.
    least = 0.6 * np.arange(len(line))
    rising = np.maximum.accumulate(positions - least) + least
    return rising, (covariance(x, x) - (gains * across).sum(axis=1)).clip(0, 1)
