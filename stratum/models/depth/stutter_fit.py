"""Beta regressions of stutter proportions on block lengths, all fitted at once."""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from stratum.components.special import log_gamma
from stratum.inference.fit import Fit, maximise
from stratum.runtime.compiling import jit_for_one_core
from stratum.runtime.padding import bucket_size

_SIGNIFICANT = 1.959963984540054
"""A slope this many standard errors above 0 has a two-sided p of 0.05."""


class Stutter(NamedTuple):
    proportion: float
    block_lengths: tuple[int, ...]


class _Regression(NamedTuple):
    """Stutters with the same block lengths make one row."""

    design: Float[np.ndarray, "*groups rows 3"]
    """A 1, then each standardised block length, or 0 where the regression leaves it out."""
    totals: Float[np.ndarray, "*groups rows 3"]
    """The count, and the sums of the logs of the proportions and of their complements."""
    start: Float[np.ndarray, "*groups 4"]
    """The three coefficients, and the log of the precision."""
    steps: Float[np.ndarray, "*groups 4"]


def fit_stutter(groups: Sequence[Sequence[Stutter]]) -> list[tuple[float, ...]]:
    """Each group's intercept, with those slopes that are positive and significant."""
    if not groups:
        return []
    rows = bucket_size(
        16, max(len({stutter.block_lengths for stutter in group}) for group in groups)
    )
    candidates = [
        (index, *_regression(group, slopes, rows))
        for index, group in enumerate(groups)
        for slopes in _slopes_to_try(group)
    ]
    regressions = [regression for _, regression, _ in candidates]
    regressions += regressions[-1:] * (bucket_size(128, len(regressions)) - len(regressions))
    fits = jax.device_get(_maximise(_Regression(*map(np.array, zip(*regressions, strict=True)))))

    # Proportions that are all alike have no maximum, and their mean stands.
    best: dict[int, tuple[int, float, np.ndarray]] = {}
    for (index, regression, to_lengths), point, value, converged in zip(
        candidates, fits.point, fits.value, fits.converged, strict=False
    ):
        point = regression.start + regression.steps * point * converged
        used = np.flatnonzero(regression.design.any(axis=0))
        if len(used) == 1 or (converged and _slopes_are_significant(regression, point, used)):
            candidate = len(used), value, (to_lengths @ point[:3])[: used[-1] + 1]
            best[index] = max(best.get(index, candidate), candidate, key=lambda fit: fit[:2])
    return [tuple(best[index][2].tolist()) for index in range(len(groups))]


def _slopes_to_try(stutters: Sequence[Stutter]) -> list[tuple[int, ...]]:
    lengths = np.array([stutter.block_lengths for stutter in stutters], dtype=float)
    lengths -= lengths.mean(axis=0)
    blocks = range(lengths.shape[1])
    subsets = [s for size in range(1, len(blocks) + 1) for s in combinations(blocks, size)]
    return [(), *(s for s in subsets if np.linalg.matrix_rank(lengths[:, s]) == len(s))]


def _regression(
    stutters: Sequence[Stutter], slopes: tuple[int, ...], rows: int
) -> tuple[_Regression, Float[np.ndarray, "3 3"]]:
    """A regression, and the map from its coefficients to those of the block lengths themselves."""
    proportions = np.array([stutter.proportion for stutter in stutters])
    lengths = np.array([stutter.block_lengths for stutter in stutters], dtype=float)
    distinct, row = np.unique(lengths, axis=0, return_inverse=True)
    design, totals, to_lengths = np.zeros((rows, 3)), np.zeros((rows, 3)), np.diag([1.0, 0, 0])
    design[:, 0] = 1
    for block in slopes:
        centre, spread = lengths[:, block].mean(), lengths[:, block].std()
        design[: len(distinct), block + 1] = (distinct[:, block] - centre) / spread
        to_lengths[[0, block + 1], block + 1] = -centre / spread, 1 / spread
    np.add.at(
        totals, row, np.transpose([proportions**0, np.log(proportions), np.log1p(-proportions)])
    )

    mean, count = proportions.mean(), len(proportions)
    precision = mean * (1 - mean) / max(proportions.var(), 1e-10)
    start = np.array([np.log(mean / (1 - mean)), 0, 0, np.log(precision)])
    steps = (count * np.array([*[precision * mean * (1 - mean)] * 3, 0.5])) ** -0.5
    return _Regression(design, totals, start, steps), to_lengths


@jit_for_one_core
@jax.vmap
def _maximise(regression: _Regression) -> Fit:
    def log_likelihood(step: Array) -> Array:
        point = regression.start + regression.steps * step
        mean, precision = jax.nn.sigmoid(regression.design @ point[:3]), jnp.exp(point[3])
        shapes = precision * jnp.stack([mean, 1 - mean], axis=1)
        normaliser = log_gamma(precision) - log_gamma(shapes).sum(axis=1)
        counts, log_sums = regression.totals[:, 0], regression.totals[:, 1:]
        return counts @ normaliser + ((shapes - 1) * log_sums).sum()

    return maximise(log_likelihood, jnp.zeros(4), tolerance=1e-5, max_evaluations=150)


def _slopes_are_significant(regression: _Regression, point: np.ndarray, used: np.ndarray) -> bool:
    """Whether every slope is above 0 by Wald's test, with the expected information."""
    from scipy.special import expit, polygamma  # Only calibration needs SciPy.

    mean, precision = expit(regression.design @ point[:3]), np.exp(point[3])
    moved = regression.design[:, used] * (mean * (1 - mean))[:, None]
    information = np.zeros((len(used) + 1,) * 2)
    # Each of the two shapes, and their sum, brings a trigamma times its slopes' outer product.
    for sign, share, change in [(1, mean, moved), (1, 1 - mean, -moved), (-1, mean**0, 0 * moved)]:
        slopes = precision * np.column_stack([change, share])
        weights = sign * regression.totals[:, 0] * polygamma(1, share * precision)
        information += slopes.T @ (weights[:, None] * slopes)
    z_scores = point[used] / np.sqrt(abs(np.linalg.pinv(information).diagonal()[:-1]))
    return z_scores[1:].min() > _SIGNIFICANT
