"""The background: what a position shows when nobody carries its allele.

Each observed peak nearby is expected to leave a fixed share of its height at the position: stutter,
shoulders and pull-up. Their sum and the baseline noise give a typical height. A regression on how
much of that is artefact, and of which kind, then gives the chance of a peak and the spread of its
height, as a mixture of log-normals.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jaxtyping import Array, Float, Int

NEIGHBOURS = (
    "reverse_stutter",
    "double_stutter",
    "forward_stutter",
    "minus_2bp",
    "minus_1bp",
    "plus_1bp",
    "plus_2bp",
    "smear",
)
"""The artefacts within a dye, by what the position is to the peak that causes them."""
PULL_UP_GAPS = (0.5, 1.1, 3.1)
"""Peaks of other dyes are classed by the first of these distances, in bp, that they are within."""

KNOTS = np.array([0.0, 0.2, 0.5, 1.0, 1.6, 2.4, 3.5, 5.0, 7.0])
"""The regression has a smooth step from each of these log(1 + artefact / noise) to the next but one."""
COVARIATES = ("reverse", "forward", "shoulder", "pull_up", "shadow", "noisiness")
ORDINARY = 3
"""The log-normals around the typical height. Two more follow: spikes and drop-in."""


class Site(NamedTuple):
    """One position of one profile, and the observed peaks around it."""

    marker: Int[Array, ""]
    dye: Int[Array, ""]
    length: Float[Array, ""]
    """Repeats beyond the middle of the marker."""
    partial: Float[Array, ""]
    """1 for an allele with an incomplete repeat."""
    frequency: Float[Array, ""]
    noisiness: Float[Array, ""]
    """The log of this run's baseline noise over the usual."""
    neighbours: Float[Array, " neighbours"]
    other_dyes: Float[Array, "dyes gaps"]
    height: Float[Array, ""]
    """0 if there is no peak."""
    limit: Float[Array, ""]
    """A peak below this would not be seen."""


class BackgroundParameters(NamedTuple):
    log_ratios: Float[Array, "markers neighbours"]
    length_slope: Float[Array, " markers"]
    """The relative rise in stutter for each further repeat."""
    partial_shift: Float[Array, " markers"]
    log_pull_up: Float[Array, "dyes dyes"]
    """Into the row's dye from the column's."""
    log_gap_factors: Float[Array, " gaps"]
    log_noise: Float[Array, " markers"]
    noisiness_slope: Float[Array, ""]
    noise_log_odds: Float[Array, " markers"]
    regression: Float[Array, "terms 8"]
    """Log odds of each ordinary part against no peak, two shifts of the median, and log sds."""
    rare: Float[Array, "2 3"]
    """Log odds, log median and log sd, of spikes and of drop-in."""


class Background(NamedTuple):
    artefact: Float[Array, ""]
    """The height that the surrounding peaks are expected to leave."""
    noise: Float[Array, ""]
    log_weights: Float[Array, " 1+parts"]
    """No peak, then each log-normal."""
    log_medians: Float[Array, " parts"]
    log_sds: Float[Array, " parts"]


@jax.jit
def background_at(parameters: BackgroundParameters, site: Site) -> Background:
    """The distribution of the background at one site."""
    p, marker = parameters, site.marker
    growth = 1 + p.length_slope[marker] * site.length + p.partial_shift[marker] * site.partial
    growth = (growth + jnp.sqrt(growth**2 + 0.05)) / 2
    growth = jnp.where(np.arange(len(NEIGHBOURS)) < 3, growth, 1.0)
    own = jnp.exp(p.log_ratios)[marker] * growth * site.neighbours
    pull_up = jnp.exp(p.log_pull_up)[site.dye] @ site.other_dyes @ jnp.exp(p.log_gap_factors)
    artefact = own.sum() + pull_up
    log_noise = p.log_noise[marker] + p.noisiness_slope * site.noisiness
    noise = jnp.exp(log_noise)
    # Noise shows where nothing else does, and hardly adds to what is taller.
    typical = jnp.hypot(noise + artefact / 3, artefact * np.sqrt(8 / 9))

    along = jnp.clip((jnp.log1p(artefact / noise) - KNOTS[:-2]) / (KNOTS[2:] - KNOTS[:-2]), 0, 1)
    ramps = along**2 * (3 - 2 * along)
    shares = jnp.stack([own[0], own[2], own[3:7].sum(), pull_up]) / (artefact + noise)
    shadow = jnp.log1p((site.neighbours[4] + site.neighbours[5]) / 100)
    terms = jnp.concatenate([jnp.ones(1), ramps, shares, jnp.stack([shadow, site.noisiness])])
    log_odds, shifts, log_sds = jnp.split(terms @ p.regression, [ORDINARY, 2 * ORDINARY - 1])

    log_odds += p.noise_log_odds[marker] * noise / (artefact + noise)
    ordinary = jax.nn.log_softmax(jnp.concatenate([jnp.zeros(1), log_odds]))
    # Drop-in is of alleles that people have, so it goes by their frequency.
    rare = p.rare[:, 0] + jnp.stack([0.0, jnp.log(site.frequency + 1e-3)])
    log_weights = jnp.concatenate([ordinary, rare]) - jnp.log1p(jnp.exp(rare).sum())
    medians = jnp.log(typical) + jnp.concatenate([jnp.zeros(1), shifts])
    medians = jnp.concatenate([medians, jnp.log(jnp.exp(p.rare[:, 1]) + artefact)])
    return Background(artefact, noise, log_weights, medians, jnp.concatenate([log_sds, p.rare[:, 2]]))


@jax.jit
def log_background(background: Background, height: Array, limit: Array) -> Array:
    """The log density of a height or, at height 0, the log probability of nothing above `limit`."""
    _, _, log_weights, log_medians, log_sds = background
    log_height = jnp.log(jnp.where(height > 0, height, limit))
    z = (log_height - log_medians) * jnp.exp(-log_sds)
    seen = jax.nn.logsumexp(log_weights[1:] - z**2 / 2 - log_sds) - np.log(2 * np.pi) / 2
    weights = jnp.exp(log_weights)
    return jnp.where(height > 0, seen - log_height, jnp.log(weights[0] + weights[1:] @ ndtr(z) + 1e-12))
