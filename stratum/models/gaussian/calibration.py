"""Maximum-likelihood fits of the Gaussian components, every marker and component at once."""

from collections.abc import Iterable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from stratum.arrays import AnyArray
from stratum.components.candidate import MIN_SD
from stratum.components.gaussian import (
    LOWEST_LIMIT,
    GaussianComponent,
    Reading,
    log_height_density,
    log_reading,
    source,
)
from stratum.errors import FitError, InputError
from stratum.inference.fit import maximise
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.capillary.training import MarkerGrid
from stratum.models.gaussian.records import record_places

PARAMETERS = list(GaussianComponent._fields)

_MIN_PEAKS = 20
"""With fewer peaks than this, a marker's component is fitted to the records of all markers."""
_MAX_DROP_OUT = 1 - 1e-6
_RIDGE = 0.01


class Records(NamedTuple):
    """One component's covariates and heights at a marker. An absent peak has height 0."""

    covariates: np.ndarray
    heights: np.ndarray
    limits: np.ndarray

    @property
    def peaks(self) -> int:
        return int((self.heights > 0).sum())


def sort_records(
    grid: MarkerGrid, amplitudes: Float[np.ndarray, "samples alleles"], threshold: float
) -> dict[str, Records]:
    """Each kind of peak with its covariate: the parent's height for stutter, or the amplitude."""
    records = {}
    for component, (at, parents) in record_places(grid).items():
        covariates = amplitudes if parents is None else parents
        limits = np.full(at.sum(), threshold - 0.5)
        records[component] = Records(covariates[at], grid.heights[at], limits)
    return records


def fit_components(
    grids: Iterable[MarkerGrid], amplitudes: pd.DataFrame, protocol: LabProtocol
) -> pd.DataFrame:
    """The parameters and their standard errors, by marker and component.

    `amplitudes` has a row a sample, in the grids' order, and columns for `A` and `B` by dye.
    """
    records = {}
    for grid in grids:
        dye = protocol.kit[grid.marker].dye
        level, decay = (amplitudes[name, dye].to_numpy()[grid.samples, None] for name in "AB")
        decayed = level * np.exp(decay * grid.sizes)
        for kind, found in sort_records(grid, decayed, protocol.thresholds[grid.marker]).items():
            records[grid.marker, kind] = found
    if sum(found.peaks for (_, kind), found in records.items() if kind == "allele") < 100:
        raise InputError("calibration needs at least 100 peaks of heterozygous donors' alleles")

    # Markers that are short of a component's peaks share one fit, whose marker is None.
    chosen = {key: key if r.peaks >= _MIN_PEAKS else (None, key[1]) for key, r in records.items()}
    fits = list(dict.fromkeys(chosen.values()))
    data = [
        records[marker, kind]
        if marker
        else _concatenate(r for k, r in records.items() if k[1] == kind)
        for marker, kind in fits
    ]
    problems = [_problem(found, kind) for found, (_, kind) in zip(data, fits, strict=True)]
    values, errors, converged = map(np.asarray, _fit_all(_stack(problems)))
    for (marker, kind), done in zip(fits, converged, strict=True):
        if not done:
            raise FitError(
                f"the fit of {kind} at {marker or 'the pooled markers'} did not converge"
            )

    rows = [fits.index(fit) for fit in chosen.values()]
    table = pd.DataFrame(
        np.hstack([values, errors])[rows],
        pd.MultiIndex.from_tuples(list(records), names=["marker", "component"]),
        PARAMETERS + [f"{name}_se" for name in PARAMETERS],
    )
    return table.assign(
        records=[len(found.heights) for found in records.values()],
        peaks=[found.peaks for found in records.values()],
        pooled=[marker is None for marker, _ in chosen.values()],
    )


def _concatenate(records: Iterable[Records]) -> Records:
    return Records(*map(np.concatenate, zip(*records, strict=True)))


class _Problem(NamedTuple):
    """One fit's data. The padding has weight 0."""

    measured: Float[AnyArray, "3 peaks"]
    """Weight, covariate and height of the peaks with a measured height."""
    censored: Float[AnyArray, "4 groups"]
    """Weight, covariate, height and limit of the rest."""
    scales: Float[AnyArray, " 6"]
    start: Float[AnyArray, " 6"]


def _problem(records: Records, component: str) -> _Problem:
    covariates, heights, limits = records
    measured = heights >= LOWEST_LIMIT
    x, y = covariates[measured], heights[measured]

    # Most noise records are absences. Those whose covariates agree to 1% are scored once.
    rest = np.stack([covariates, heights, limits])[:, ~measured]
    bands = np.round(100 * np.log1p(rest[0])) + 1e4 * rest[1] + 1e5 * rest[2]
    _, groups, counts = np.unique(bands, return_inverse=True, return_counts=True)
    means = [np.bincount(groups, row) / counts for row in rest]

    # A line through the heights gives the start, and the units in which the fit is well scaled.
    typical = float(np.sqrt(np.mean(x**2))) + 1 if len(x) else 1000.0
    mean, spread, floor = (y.mean(), y.std() + 1, np.percentile(y, 10)) if len(y) else (5, 3, 5)
    slope = max(np.cov(x, y)[0, 1] / (x.var() + 1), 0) if len(x) >= _MIN_PEAKS else 0
    rise = slope * typical / mean
    absences = covariates[heights == 0]
    decay = 1 / (np.median(absences) + 10 if len(absences) > 1 else typical)
    log_drop_out = -0.2
    if component == "noise":
        # A scale of 0 holds the decay at 0.
        decay, log_drop_out = 0, np.log((len(absences) + 1) / (len(heights) + 2))
    scales = [mean / typical, floor, spread / typical, floor, 1, decay]
    start = [np.sqrt(rise + 0.01), 1, 0.5, 0.8, np.sqrt(-log_drop_out), 0.5]
    return _Problem(
        np.stack([np.ones(len(x)), x, y]),
        np.stack([counts, *means]),
        np.array(scales),
        np.array(start),
    )


def _stack(problems: list[_Problem]) -> _Problem:
    def padded(blocks: tuple[np.ndarray, ...]) -> np.ndarray:
        # Rounding the length up lets the compile cache serve data sets of about one size.
        length = -(-max(1, *(block.shape[1] for block in blocks)) // 512) * 512
        return np.stack([np.pad(block, ((0, 0), (0, length - block.shape[1]))) for block in blocks])

    measured, censored, scales, starts = zip(*problems, strict=True)
    return _Problem(padded(measured), padded(censored), np.stack(scales), np.stack(starts))


def _constrain(point: Array, scales: Array) -> Array:
    """The parameters at a point. Squares keep them in bounds, and smooth an optimum on a bound."""
    a, _, c, d, drop_out, decay = point**2 * scales
    b = point[1] * scales[1]
    return jnp.stack([a, b, c, d + MIN_SD, _MAX_DROP_OUT * jnp.exp(-drop_out), decay])


def _log_likelihood(parameters: Array, problem: _Problem) -> Array:
    component = GaussianComponent(*parameters)
    weights, covariates, heights = problem.measured
    peak = source(component, covariates)
    total = weights @ (peak.log_present + log_height_density(peak, heights))
    weights, covariates, heights, limits = problem.censored
    return total + weights @ log_reading(source(component, covariates), Reading(heights, limits))


@jax.jit
@jax.vmap
def _fit_all(problem: _Problem) -> tuple[Array, Array, Array]:
    scales, peaks = problem.scales, problem.measured[0].sum() + _MIN_PEAKS

    def objective(point: Array) -> Array:
        # Far too weak to move a fit that the data settle, this defines the ones that they do not.
        penalty = _RIDGE / 2 * jnp.sum((point - problem.start) ** 2)
        return (_log_likelihood(_constrain(point, scales), problem) - penalty) / peaks

    fit = maximise(objective, problem.start, tolerance=1e-5)
    best = _constrain(fit.point, scales)
    # At a bound the surface need not curve down, and the error is only a guide.
    curvature = -jax.hessian(_log_likelihood)(best, problem) * jnp.outer(scales, scales)
    values, vectors = jnp.linalg.eigh(curvature)
    return best, scales * jnp.sqrt(vectors**2 @ (1 / (abs(values) + _RIDGE))), fit.converged
