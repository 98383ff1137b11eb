"""Many small regressions and their cross-validation folds, fitted side by side under `vmap`.

A lane is one fit: one problem's records, less one fold. All the records are fitted first, and the
curvature there whitens every fold, which then takes a few steps. Lanes run in blocks, so that a
slow one holds up few others, and one compiled program does all of it. A problem with several
starts also has each fold fitted from each of them.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from stratum.arrays import row_of
from stratum.inference.fit import Fit, maximise
from stratum.runtime.compiling import jit_for_one_core
from stratum.runtime.padding import block_rows, bucket_size, padded_to
from stratum.runtime.precision import double_precision
from stratum.runtime.threads import in_threads
from stratum.runtime.traces import traced_once

RecordDensity = Callable[[Array, Array, Array], Array]
"""From a point, its problem's scales and [columns, records], the log density of each record."""

NO_FOLD, _PADDING = -1, -2
_LANES = 32
_CHUNK = 128
_ROOM = 4096
"""Room for this many chunks: the noise of about 2,500 profiles. Each doubling compiles again."""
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
    """The log-likelihood of the records that were fitted."""
    held_out: Float[np.ndarray, " *lanes"]
    """The log-likelihood of the records that were held out."""


def fit_all(log_density: RecordDensity, problems: Sequence[Problem]) -> Fits:
    """Fit each problem to all of its records."""
    which, fits = _from_each_start(log_density, problems, np.arange(len(problems)), NO_FOLD)
    return _best(fits, which)


def cross_validate(
    log_density: RecordDensity, problems: Sequence[Problem], folds: int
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
    fits, owners = lanes.solve(points, roots), which[maxima] * folds + fold

    # Without an outlier, a fold may have a maximum that all the records together do not.
    if len(problems[0].scales) > 1:
        pairs = np.divmod(np.arange(len(problems) * folds), folds)
        more_owners, more = _from_each_start(log_density, problems, *pairs)
        fits = Fits(*map(np.concatenate, zip(fits, more, strict=True)))
        owners = np.r_[owners, more_owners]
    best = _best(fits, owners)
    by_fold = (field.reshape(len(problems), folds, *field.shape[1:]) for field in best)
    return _best(whole, which), Fits(*by_fold)


def _from_each_start(
    log_density: RecordDensity,
    problems: Sequence[Problem],
    which: np.ndarray,
    folds: np.ndarray | int,
) -> tuple[np.ndarray, Fits]:
    """Fit these problems without these folds, and say to which of them each lane belongs."""
    scales = np.array([problem.scales for problem in problems])[which]
    owners = np.repeat(np.arange(len(which)), scales.shape[1])
    held_out, scales = np.broadcast_to(folds, which.shape)[owners], scales.reshape(len(owners), -1)
    lanes = _Lanes(log_density, problems, which[owners], held_out, scales)
    return owners, lanes.solve(np.ones_like(scales))


def _best(fits: Fits, owners: np.ndarray) -> Fits:
    # A lane that is still climbing, but no higher than one that has arrived, is of no use.
    values = np.nan_to_num(fits.trained, nan=-np.inf) + 1e-3 * fits.converged
    order = np.lexsort([-values, owners])
    best = order[np.unique(owners[order], return_index=True)[1]]
    return Fits(*(field[best] for field in fits))


class _Chunks(NamedTuple):
    """All the problems' records end to end. A lane reads only its own, so few are padding."""

    records: Float[Array, "chunks columns records"]
    folds: Int[Array, "chunks records"]


class _Lanes:
    def __init__(
        self,
        log_density: RecordDensity,
        problems: Sequence[Problem],
        which: np.ndarray,
        folds: np.ndarray,
        scales: np.ndarray,
    ) -> None:
        self.log_density, self.scales, self.folds = log_density, scales, folds.astype(np.int32)
        records, record_folds = [], []
        for problem in problems:
            rows = block_rows(len(problem.folds), _CHUNK)
            real = np.arange(rows.size).reshape(rows.shape) < len(problem.folds)
            records.append(problem.records[:, rows].swapaxes(0, 1))
            record_folds.append(np.where(real, problem.folds[rows], _PADDING).astype(np.int32))
        bounds = np.cumsum([0, *map(len, records)], dtype=np.int32)
        self.firsts, self.counts = bounds[which], np.diff(bounds)[which]
        room = bucket_size(_ROOM, bounds[-1])
        with double_precision():
            chunks = (padded_to(np.concatenate(parts), room) for parts in (records, record_folds))
            self.chunks = _Chunks(*map(jax.device_put, chunks))

    def solve(self, points: np.ndarray, roots: np.ndarray | None = None) -> Fits:
        """Maximise each lane, and whiten it again if it did not converge close to its start."""
        count, size = points.shape
        whitened, lanes = roots is not None, np.arange(count)
        roots = np.zeros((count, size, size)) if roots is None else roots.copy()
        fits = Fits(
            points.copy(), self.scales, roots, np.zeros(count, bool), *np.full((2, count), np.nan)
        )
        for round_ in range(_ROUNDS):
            if round_ or not whitened:
                roots[lanes] = self._roots(lanes, fits.points[lanes])
            fit, held_out = self._maximise(lanes, fits.points[lanes], roots[lanes], 20 + 5 * round_)
            fits.points[lanes] += np.einsum("lij,lj->li", roots[lanes], fit.point)
            fits.trained[lanes], fits.held_out[lanes] = fit.value, held_out
            # Slopes are in standard errors only where the whitening was done.
            fits.converged[lanes] = fit.converged & (np.linalg.norm(fit.point, axis=1) < 3)
            lanes = lanes[~fits.converged[lanes] & np.isfinite(fit.value)]
            if not len(lanes):
                break
        return fits

    def _roots(self, lanes: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Square roots of the covariances, by finite differences of exact gradients."""
        count, size = points.shape
        steps = 1e-6 * np.maximum(abs(points), 1e-2)
        moved = points[:, None] + np.eye(size + 1, size, -1) * steps[:, None]
        unit = np.broadcast_to(np.eye(size), (count * (size + 1), size, size))
        fit, _ = self._maximise(np.repeat(lanes, size + 1), moved.reshape(-1, size), unit, 1)
        slopes = np.reshape(fit.slope, moved.shape)
        changes = (slopes[:, 1:] - slopes[:, :1]) / steps[:, :, None]
        curvatures, axes = np.linalg.eigh(changes + changes.swapaxes(1, 2))
        return axes / np.sqrt(abs(curvatures)[:, None] / 2 + _FLATTEST)

    def _maximise(
        self, lanes: np.ndarray, points: np.ndarray, roots: np.ndarray, evaluations: int
    ) -> tuple[Fit, np.ndarray]:
        def block(at: np.ndarray) -> tuple[Fit, np.ndarray]:
            chosen = lanes[at]
            data = self.scales[chosen], self.firsts[chosen], self.counts[chosen], self.folds[chosen]
            arguments = self.log_density, self.chunks, evaluations, points[at], roots[at], *data
            with double_precision():
                return jax.device_get(_maximise(*arguments))

        # A block takes as long as its longest lane, so those of like length go together.
        order = np.argsort(-self.counts[lanes], kind="stable")
        first, *rest = order[block_rows(len(lanes), _LANES)]
        done = [block(first), *in_threads(block, rest)]
        return jax.tree.map(lambda *parts: np.concatenate(parts)[np.argsort(order)], *done)


@partial(jit_for_one_core, static_argnums=0)
@traced_once
def _maximise(
    log_density: RecordDensity, chunks: _Chunks, evaluations: Array, *lanes: Array
) -> tuple[Fit, Array]:
    longest = lanes[-2].max()

    def one_lane(
        point: Array, root: Array, scales: Array, first: Array, count: Array, fold: Array
    ) -> tuple[Fit, Array]:
        def of_chunk(moved: Array, at: Array, held_out: bool) -> Array:
            records, folds = (row_of(field, first + jnp.minimum(at, count - 1)) for field in chunks)
            counted = ((folds == fold) == held_out) & (folds != _PADDING) & (at < count)
            return jnp.where(counted, log_density(moved, scales, records), 0.0).sum()

        def summed(function: Callable[[Array], Any], zero: Any) -> Any:
            return lax.fori_loop(
                0, longest, lambda at, total: jax.tree.map(jnp.add, total, function(at)), zero
            )

        @jax.custom_jvp
        def trained(moved: Array) -> Array:
            return summed(partial(of_chunk, moved, held_out=False), 0.0)

        # Reverse mode cannot pass a loop of unknown length, so slopes are added up with values.
        @trained.defjvp
        def _(moved: tuple[Array], change: tuple[Array]) -> tuple[Array, Array]:
            both = partial(jax.value_and_grad(of_chunk), moved[0], held_out=False)
            value, slope = summed(both, (0.0, jnp.zeros_like(point)))
            return value, slope @ change[0]

        fit = maximise(
            lambda step: trained(point + root @ step),
            0 * point,
            tolerance=_TOLERANCE,
            max_evaluations=evaluations,
        )
        return fit, summed(partial(of_chunk, point + root @ fit.point, held_out=True), 0.0)

    return jax.vmap(one_lane)(*lanes)
