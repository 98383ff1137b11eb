"""Many small regressions and their cross-validation folds, fitted side by side under `vmap`.

A lane is one fit: one problem's records, less one fold. All the records are fitted first, and the
curvature there whitens every fold, which then takes a few steps. Lanes run in blocks, so that a
slow one holds up few others, and one compiled program does all of it. A problem with several
starts also has each fold fitted from each of them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from stratum.engine.fit import Fit, maximise
from stratum.engine.plan import doubled
from stratum.engine.precision import double_precision, jit_for_one_core
from stratum.engine.threads import in_threads

LogDensity = Callable[[Array, Array, Array], Array]
"""From a point, its problem's scales and [columns, records], the log density of each record."""

NO_FOLD, _PADDING = -1, -2
_LANES = 16
_ROUNDS = 30
_TOLERANCE = 3e-4
"""In standard errors."""
_FLATTEST = 1e-3


class Problem(NamedTuple):
    records: Float[np.ndarray, "columns records"]
    folds: Int[np.ndarray, " records"]
    scales: Float[np.ndarray, "starts parameters"]
    """Each is tried from a point of ones, and the best is kept."""


class Fits(NamedTuple):
    points: Float[np.ndarray, "*lanes parameters"]
    scales: Float[np.ndarray, "*lanes parameters"]
    roots: Float[np.ndarray, "*lanes parameters parameters"]
    """Square roots of the points' covariances."""
    converged: Bool[np.ndarray, " *lanes"]
    trained: Float[np.ndarray, " *lanes"]
    """The log-likelihood of the records that were fitted,"""
    held_out: Float[np.ndarray, " *lanes"]
    """and of those that were not."""


def fit_all(log_density: LogDensity, problems: Sequence[Problem]) -> Fits:
    """Fit each problem to all of its records."""
    which, fits = _from_each_start(log_density, problems, np.arange(len(problems)), NO_FOLD)
    return _best(fits, which)


def cross_validate(
    log_density: LogDensity, problems: Sequence[Problem], folds: int
) -> tuple[Fits, Fits]:
    """The fits to all the records by problem, and those without each fold by problem and fold."""
    which, whole = _from_each_start(log_density, problems, np.arange(len(problems)), NO_FOLD)
    heights = np.column_stack([which, np.fmax(whole.trained, -1e15).round(2)])
    distinct = np.unique(heights, axis=0, return_index=True)[1]
    maxima, fold = np.repeat(distinct, folds), np.tile(range(folds), len(distinct))
    # A root at 0 has no slope, though without this fold it may belong elsewhere.
    points, roots = whole.points[maxima], whole.roots[maxima]
    least = np.minimum(np.linalg.norm(roots, axis=2), 0.3) / 2
    points = np.where(abs(points) < least, least, points)
    lanes = _Lanes(log_density, problems, which[maxima], fold, whole.scales[maxima])
    fits, owners = lanes.settle(points, roots), which[maxima] * folds + fold

    # Without an outlier, a fold may have a maximum that all the records together do not.
    if len(problems[0].scales) > 1:
        pairs = np.divmod(np.arange(len(problems) * folds), folds)
        more_owners, more = _from_each_start(log_density, problems, *pairs)
        fits = Fits(*map(np.concatenate, zip(fits, more, strict=True)))
        owners = np.r_[owners, more_owners]
    by_fold = (own.reshape(len(problems), folds, *own.shape[1:]) for own in _best(fits, owners))
    return _best(whole, which), Fits(*by_fold)


def _from_each_start(
    log_density: LogDensity, problems: Sequence[Problem], which: np.ndarray, folds: np.ndarray | int
) -> tuple[np.ndarray, Fits]:
    """Fit these problems without these folds, and say to which of them each lane belongs."""
    scales = np.array([own.scales for own in problems])[which]
    owners = np.repeat(np.arange(len(which)), scales.shape[1])
    held_out, scales = np.broadcast_to(folds, which.shape)[owners], scales.reshape(len(owners), -1)
    lanes = _Lanes(log_density, problems, which[owners], held_out, scales)
    return owners, lanes.settle(np.ones_like(scales))


def _best(fits: Fits, owners: np.ndarray) -> Fits:
    # A lane that is still climbing, but no higher than one that has arrived, is of no use.
    values = np.nan_to_num(fits.trained, nan=-np.inf) + 1e-3 * fits.converged
    order = np.lexsort([-values, owners])
    return Fits(*(own[order[np.unique(owners[order], return_index=True)[1]]] for own in fits))


class _Lanes:
    def __init__(
        self,
        log_density: LogDensity,
        problems: Sequence[Problem],
        which: np.ndarray,
        folds: np.ndarray,
        scales: np.ndarray,
    ) -> None:
        self.log_density, self.which, self.scales = log_density, which, scales
        self.folds = folds.astype(np.int32)
        length = doubled(512, max(len(own.folds) for own in problems))
        self.records = np.array(
            [own.records[:, np.arange(length) % len(own.folds)] for own in problems]
        )
        self.record_folds = np.full((len(problems), length), _PADDING, dtype=np.int32)
        for padded, own in zip(self.record_folds, problems, strict=True):
            padded[: len(own.folds)] = own.folds

    def settle(self, points: np.ndarray, roots: np.ndarray | None = None) -> Fits:
        """Climb, and whiten again where that did not end close by."""
        count, size = points.shape
        whitened, lanes = roots is not None, np.arange(count)
        roots = np.zeros((count, size, size)) if roots is None else roots.copy()
        fits = Fits(
            points.copy(), self.scales, roots, np.zeros(count, bool), *np.full((2, count), np.nan)
        )
        for round_ in range(_ROUNDS):
            if round_ or not whitened:
                roots[lanes] = self._roots(lanes, fits.points[lanes])
            fit, held_out = self._climb(lanes, fits.points[lanes], roots[lanes], 20 + 5 * round_)
            fits.points[lanes] += np.einsum("lij,lj->li", roots[lanes], fit.point)
            fits.trained[lanes], fits.held_out[lanes] = fit.value, held_out
            # Slopes are in standard errors only where the whitening was done.
            fits.converged[lanes] = fit.converged & (np.linalg.norm(fit.point, axis=1) < 3)
            lanes = lanes[~fits.converged[lanes] & np.isfinite(fit.value)]
            if not len(lanes):
                break
        return fits

    def _roots(self, lanes: np.ndarray, points: np.ndarray) -> np.ndarray:
        """From differences of exact slopes."""
        count, size = points.shape
        steps = 1e-6 * np.maximum(abs(points), 1e-2)
        moved = points[:, None] + np.eye(size + 1, size, -1) * steps[:, None]
        unit = np.broadcast_to(np.eye(size), (count * (size + 1), size, size))
        fit, _ = self._climb(np.repeat(lanes, size + 1), moved.reshape(-1, size), unit, 1)
        slopes = np.reshape(fit.slope, moved.shape)
        changes = (slopes[:, 1:] - slopes[:, :1]) / steps[:, :, None]
        curvatures, axes = np.linalg.eigh(changes + changes.swapaxes(1, 2))
        return axes / np.sqrt(abs(curvatures)[:, None] / 2 + _FLATTEST)

    def _climb(
        self, lanes: np.ndarray, points: np.ndarray, roots: np.ndarray, evaluations: int
    ) -> tuple[Fit, np.ndarray]:
        def block(at: np.ndarray) -> tuple[Fit, np.ndarray]:
            own, which = lanes[at], self.which[lanes[at]]
            data = self.scales[own], self.records[which], self.record_folds[which], self.folds[own]
            with double_precision():
                return jax.device_get(
                    _climb(self.log_density, evaluations, points[at], roots[at], *data)
                )

        blocks = np.minimum(np.arange(-(-len(lanes) // _LANES) * _LANES), len(lanes) - 1)
        first, *rest = blocks.reshape(-1, _LANES)
        done = [block(first), *in_threads(block, rest)]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(lanes)], *done)


@partial(jit_for_one_core, static_argnums=0)
def _climb(log_density: LogDensity, evaluations: Array, *lanes: Array) -> tuple[Fit, Array]:
    def one_lane(
        point: Array, root: Array, scales: Array, records: Array, folds: Array, fold: Array
    ) -> tuple[Fit, Array]:
        def total(step: Array, counted: Array) -> Array:
            return jnp.where(counted, log_density(point + root @ step, scales, records), 0.0).sum()

        trained = partial(total, counted=(folds != fold) & (folds != _PADDING))
        fit = maximise(trained, 0 * point, tolerance=_TOLERANCE, max_evaluations=evaluations)
        return fit, total(fit.point, folds == fold)

    return jax.vmap(one_lane)(*lanes)
