"""The peak of an allele, from the template molecules that reach the reaction.

Their number is Poisson, so drop-out is exp(-molecules). Each yields `gain` RFU on average. Given
one molecule, or given several, a peak has the compound Poisson's mean and variance plus the
background's, and a power of its height is normal. At a power of 1/3 that is all but a gamma, with a
distribution function that is cheap to differentiate.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import log_ndtr
from jaxtyping import Array, Float

from stratum.components.background import ORDINARY, Background, log_background


class PeakShape(NamedTuple):
    molecule_cv: Float[Array, ""]
    """The coefficient of variation of one molecule's yield."""
    extra_cv: Float[Array, ""]
    """That of a peak of very many molecules."""
    powers: Float[Array, " 2"]
    """The power of the height that is normal, for one molecule and for several."""
    stray_share: Float[Array, ""]
    """The share of peaks, such as those with a mutated primer site, that follow a wide law."""
    stray_cv: Float[Array, ""]


class PeakParts(NamedTuple):
    """A mixture over what made the peak. The weights sum to the chance of any molecule."""

    log_weights: Float[Array, " parts"]
    means: Float[Array, " parts"]
    powers: Float[Array, " parts"]
    centres: Float[Array, " parts"]
    """The mean of (height / mean) ** power."""
    spreads: Float[Array, " parts"]


def peak_parts(
    shape: PeakShape, molecules: Array, gain: Array, background: Background
) -> PeakParts:
    x = molecules + 1e-12
    log_one, some = jnp.log(x) - x, -jnp.expm1(-x)
    # P(N > 1) cancels badly at small x, where the first terms of its series are exact enough.
    small = x < 1e-3
    several = jnp.where(small, x**2 / 2 * (1 - 2 * x / 3), some - jnp.exp(log_one))
    count = jnp.where(small, 2 + x / 3, x * some / several)
    count_variance = jnp.where(small, x / 3, (x**2 + x * some) / several - count**2)
    counts = jnp.stack([1.0, count])
    variances = jnp.stack([0.0, count_variance]) + counts * shape.molecule_cv**2
    variances += (counts * shape.extra_cv) ** 2

    # The background adds nothing, or one of its ordinary parts. Its rare ones count as strays.
    log_shares = jax.nn.log_softmax(background.log_weights[: 1 + ORDINARY])
    log_variances = jnp.exp(2 * background.log_sds[:ORDINARY])
    added = jnp.pad(jnp.exp(background.log_medians[:ORDINARY] + log_variances / 2), (1, 0))
    added_variances = added**2 * jnp.pad(jnp.expm1(log_variances), (1, 0))

    log_counts = jnp.stack([log_one, jnp.log(several)]) + jnp.log1p(-shape.stray_share)
    log_weights = (log_counts[:, None] + log_shares[None]).ravel()
    means = (gain * counts[:, None] + added[None]).ravel()
    relative = (gain**2 * variances[:, None] + added_variances[None]).ravel() / means**2

    log_weights = jnp.append(log_weights, jnp.log(shape.stray_share * some))
    means = jnp.append(means, gain * x / some + background.artefact)
    relative = jnp.append(relative, shape.stray_cv**2 + some / x * shape.molecule_cv**2)
    powers = jnp.append(jnp.repeat(shape.powers, 1 + ORDINARY), 0.1)
    # These are the moments of a power of a log-normal, which stay in range however wide it is.
    log_variance = jnp.log1p(relative)
    centres = jnp.exp(powers * (powers - 1) * log_variance / 2)
    return PeakParts(
        log_weights,
        means,
        powers,
        centres,
        centres * powers * jnp.sqrt(log_variance * (1 + powers**2 * log_variance / 2)),
    )


@jax.jit
def log_peak(
    shape: PeakShape,
    molecules: Array,
    gain: Array,
    background: Background,
    height: Array,
    limit: Array,
) -> Array:
    """The log density of a height or, at height 0, the log probability of nothing above `limit`."""
    parts = peak_parts(shape, molecules, gain, background)
    log_height = jnp.log(jnp.where(height > 0, height, limit))
    log_powered = parts.powers * (log_height - jnp.log(parts.means))
    z = (jnp.exp(log_powered) - parts.centres) / parts.spreads
    seen = log_powered - log_height + jnp.log(parts.powers / parts.spreads)
    seen -= (z**2 + np.log(2 * np.pi)) / 2
    carried = parts.log_weights + jnp.where(height > 0, seen, log_ndtr(z))
    return jax.nn.logsumexp(
        jnp.append(carried, log_background(background, height, limit) - molecules)
    )
