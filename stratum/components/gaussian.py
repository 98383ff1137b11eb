"""The components that Karkar et al. (2019) selected: affine normal peaks, exponential drop-out.

One form serves them all. The covariate is the decayed amplitude for alleles (TP4, TDO1) and noise
(NP2, and NDO2 with a decay of 0), and the parent's height for stutter (SP1, SDO1).

A peak that appears is at least 1 RFU tall: the normal's mass below that is recorded as 1. So at a
threshold of 1 the drop-out curve alone is the rate of absence, as in the paper, and at a higher one
the mass below the threshold adds to it.
"""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike
from jaxtyping import Array

from stratum.arrays import AnyArray, log_add
from stratum.components.heights import NORMAL, Distribution

LOWEST_LIMIT = 1.5
"""Heights below this are recorded as 1 RFU."""


class GaussianComponent(NamedTuple):
    """The paper's a, b, c, d for the height, then its a and b for drop-out."""

    mean_slope: ArrayLike
    mean_intercept: ArrayLike
    sd_slope: ArrayLike
    sd_intercept: ArrayLike
    drop_out: ArrayLike
    drop_out_decay: ArrayLike


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Source:
    """Something that may put a peak at a position, and how tall the peak then is."""

    mean: Array
    sd: Array
    log_absent: Array
    distribution: Distribution = field(default=NORMAL, metadata={"static": True})

    @property
    def log_present(self) -> Array:
        return jnp.log(-jnp.expm1(self.log_absent))


class Reading(NamedTuple):
    """What was seen at a position: a height, or only that any peak there is below `limit`."""

    height: AnyArray
    """0 if no peak was kept."""
    limit: AnyArray
    lowest: AnyArray | float = LOWEST_LIMIT
    """A source's heights below this were recorded as the lowest height of its calibration."""


@jax.jit
def source(component: GaussianComponent, covariate: ArrayLike) -> Source:
    """A component's peak at a covariate."""
    a, b, c, d, drop_out, decay = map(jnp.asarray, component)
    return Source(a * covariate + b, c * covariate + d, jnp.log(drop_out) - decay * covariate)


@jax.jit
def log_height_density(peak: Source, height: ArrayLike) -> Array:
    """The log density of a peak's height, given that it is present."""
    return peak.distribution.log_density(height, peak.mean, peak.sd)


@jax.jit
def log_height_below(peak: Source, limit: ArrayLike, lowest: ArrayLike = LOWEST_LIMIT) -> Array:
    """The log probability that a peak is below `limit`, given that it is present."""
    below = peak.distribution.log_cdf(limit, peak.mean, peak.sd)
    return jnp.where(jnp.asarray(limit) < lowest, -jnp.inf, below)


def _log_if_present(peak: Source, reading: Reading) -> Array:
    limit = jnp.where(reading.height > 0, reading.lowest, reading.limit)
    return jnp.where(
        reading.height >= reading.lowest,
        log_height_density(peak, jnp.maximum(reading.height, 1.0)),
        log_height_below(peak, limit, reading.lowest),
    )


def _log_if_absent(reading: Reading) -> Array:
    return jnp.where(reading.height > 0, -jnp.inf, 0.0)


@jax.jit
def log_reading(peak: Source, reading: Reading, otherwise: Array | None = None) -> Array:
    """The log probability of a reading from one source.

    `otherwise` is its log probability when the source is absent, if something else then shows.
    """
    return log_add(
        peak.log_present + _log_if_present(peak, reading),
        peak.log_absent + (_log_if_absent(reading) if otherwise is None else otherwise),
    )


@jax.jit
def log_reading_of_two(first: Source, second: Source, reading: Reading) -> Array:
    """The log probability of a reading from two independent sources, whose heights add.

    The sum takes the first's distribution, which is exact if both are normal.
    """
    both = replace(first, mean=first.mean + second.mean, sd=jnp.hypot(first.sd, second.sd))
    return log_add(
        second.log_present + log_reading(both, reading, _log_if_present(second, reading)),
        second.log_absent + log_reading(first, reading),
    )
