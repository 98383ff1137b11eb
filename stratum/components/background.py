"""The background: what a position shows when nobody carries its allele.

Each observed peak nearby is expected to leave a fixed share of its height at the position: stutter,
shoulders and pull-up. Their sum and the baseline noise give a typical height. A regression on how
much of that is artefact, and of which kind, then gives the chance of a peak and the spread of its
height, as a mixture of log-normals. Three rare kinds of peak give it a heavy tail.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jaxtyping import Array, Float, Int

from stratum.arrays import AnyArray

NEIGHBOURS = (
    "reverse_stutter",
    "double_stutter",
    "forward_stutter",
    "minus_2bp",
    "minus_1bp",
    "plus_1bp",
    "plus_2bp",
)
"""The artefacts within a dye, by what the position is to the peak that causes them."""
PULL_UP_GAPS = (0.5, 1.1, 3.1)
"""Peaks of other dyes are classed by the first of these distances, in bp, that they are within."""

KNOTS = np.array([0.0, 0.2, 0.5, 1.0, 1.6, 2.4, 3.5, 5.5])
"""Of log(1 + artefact / noise). The regression steps smoothly from each to the next but one."""
COVARIATES = ("stutter_share", "pull_up_share", "shadow", "noisiness", "damage")
ORDINARY = 2
"""The log-normals around the typical height: a narrow one and a wide one."""

_LOG_ROOT_2PI = np.log(2 * np.pi) / 2


class Site(NamedTuple):
    """One position of one profile, and the observed peaks around it."""

    marker: Int[AnyArray, ""]
    dye: Int[AnyArray, ""]
    length: Float[AnyArray, ""]
    """Repeats beyond the middle of the marker."""
    partial: Float[AnyArray, ""]
    """1 for an allele with an incomplete repeat."""
    frequency: Float[AnyArray, ""]
    noisiness: Float[AnyArray, ""]
    """The log of this run's baseline noise over the usual."""
    damage: Float[AnyArray, ""]
    """How far the sample's signal leans to short fragments, in units of 50 bp."""
    neighbours: Float[AnyArray, " neighbours"]
    other_dyes: Float[AnyArray, "dyes gaps"]
    height: Float[AnyArray, ""]
    """0 if there is no peak."""
    limit: Float[AnyArray, ""]
    """A peak below this would not be seen."""
    offset: Float[AnyArray, ""]
    """The peak's size less the size that the marker's other peaks predict, in bp."""
    offset_doubt: Float[AnyArray, ""]
    """From 0 to 1 as fewer peaks make that prediction, or -1 if no size was measured."""


class BackgroundParameters(NamedTuple):
    log_ratios: Float[AnyArray, "markers neighbours"]
    length_slope: Float[AnyArray, " markers"]
    """The relative rise in stutter for each further repeat."""
    partial_shift: Float[AnyArray, " markers"]
    log_pull_up: Float[AnyArray, "dyes dyes"]
    """Into the row's dye from the column's."""
    log_gap_factors: Float[AnyArray, " gaps"]
    log_noise: Float[AnyArray, " markers"]
    noisiness_slope: Float[AnyArray, ""]
    noise_log_odds: Float[AnyArray, " markers"]
    regression: Float[AnyArray, "terms 6"]
    """The log odds of each ordinary part against no peak, their log sds, the wide one's shift where
    it is noise, and the log odds that the peak sits at the allele's size."""
    rare: Float[AnyArray, "3 3"]
    """The log odds, log median and log sd of spikes, which are unrelated to anything; of stray
    molecules, from drop-in or an early slip; and of echoes, a large part of a peak close by."""
    log_slip_rates: Float[AnyArray, " 3"]
    """Of stray molecules, for 1000 RFU of each stutter parent, against drop-in at frequency 1."""
    slip_powers: Float[AnyArray, " 2"]
    """How their rate goes with the parent's height, and with damage."""
    log_offset_sds: Float[AnyArray, " 4"]
    """Of a true peak's size: at best, from noise, and from doubt. Then of any other peak's."""


class Background(NamedTuple):
    artefact: Float[AnyArray, ""]
    """The height that the surrounding peaks are expected to leave."""
    noise: Float[AnyArray, ""]
    log_weights: Float[AnyArray, " 1+parts"]
    """No peak, then each log-normal."""
    log_medians: Float[AnyArray, " parts"]
    log_sds: Float[AnyArray, " parts"]
    on_size: Float[AnyArray, " parts"]
    """The chance that each part's peak sits at the allele's size, as a true one does."""
    log_on_size: Float[AnyArray, ""]
    """The log density of the observed size if it does, and if it does not."""
    log_off_size: Float[AnyArray, ""]


def true_size_sd(parameters: BackgroundParameters, site: Site, noise: Array) -> Array:
    """The scale of the Student t, with 4 degrees of freedom, of a true peak's offset."""
    best, noisy, doubted, widest = jnp.exp(2 * parameters.log_offset_sds)
    variance = best + noisy * (noise / (site.height + 1)) ** 2 + doubted * abs(site.offset_doubt)
    return jnp.sqrt(variance * widest / (variance + widest))


@jax.jit
def background_at(parameters: BackgroundParameters, site: Site) -> Background:
    """The distribution of the background at one site."""
    p, marker = parameters, site.marker
    growth = 1 + p.length_slope[marker] * site.length + p.partial_shift[marker] * site.partial
    growth = (growth + jnp.sqrt(growth**2 + 0.05)) / 2
    in_dye = jnp.exp(p.log_ratios)[marker] * site.neighbours
    stutter = growth * in_dye[:3].sum()
    pull_up = jnp.exp(p.log_pull_up)[site.dye] @ site.other_dyes @ jnp.exp(p.log_gap_factors)
    artefact = stutter + in_dye[3:].sum() + pull_up
    noise = jnp.exp(p.log_noise[marker] + p.noisiness_slope * site.noisiness)
    # Noise shows where nothing else does, and hardly adds to what is taller.
    log_typical = jnp.log(noise**2 + noise * artefact * (2 / 3) + artefact**2) / 2

    along = jnp.clip((jnp.log1p(artefact / noise) - KNOTS[:-2]) / (KNOTS[2:] - KNOTS[:-2]), 0, 1)
    shadow = jnp.log1p((site.neighbours[4] + site.neighbours[5]) / 100)
    total = artefact + noise
    covariates = [stutter / total, pull_up / total, shadow, site.noisiness, site.damage]
    terms = jnp.concatenate([jnp.ones(1), along**2 * (3 - 2 * along), jnp.stack(covariates)])
    log_odds, log_sds, shift, on_size = jnp.split(terms @ p.regression, [2, 4, 5])
    log_odds += p.noise_log_odds[marker] * noise / total
    ordinary = jax.nn.log_softmax(jnp.pad(log_odds, (1, 0)))

    parents = jnp.log(site.neighbours[:3] / 1000 + 1e-6)
    slips = growth * jnp.exp(p.log_slip_rates + p.slip_powers[0] * parents).sum()
    strays = site.frequency + 1e-3 + slips * jnp.exp(p.slip_powers[1] * site.damage)
    close = jnp.maximum(site.neighbours[3:].max(), site.other_dyes[:, 0].max()) + 1
    rare = p.rare[:, 0] + jnp.log(
        jnp.stack([1.0, strays, close / (close + 100) / (1 + close / 500)])
    )
    rare_medians = jnp.exp(p.rare[:, 1]) * jnp.stack([1.0, 1.0, jnp.sqrt(close)]) + artefact

    sd, widest = true_size_sd(p, site, noise), jnp.exp(p.log_offset_sds[3])
    sized = (site.offset_doubt >= 0) & (site.height > 0)
    return Background(
        artefact=artefact,
        noise=noise,
        log_weights=jnp.concatenate([ordinary, rare]) - jnp.log1p(jnp.exp(rare).sum()),
        log_medians=jnp.concatenate(
            [log_typical + jnp.pad(shift * noise / total, (1, 0)), jnp.log(rare_medians)]
        ),
        log_sds=jnp.concatenate([log_sds, p.rare[:, 2]]),
        on_size=jnp.concatenate([jnp.tile(jax.nn.sigmoid(on_size), 2), jnp.array([0.2, 1, 0.2])]),
        log_on_size=sized * (jnp.log(3 / 8 / sd) - 2.5 * jnp.log1p((site.offset / sd) ** 2 / 4)),
        log_off_size=sized * (-((site.offset / widest) ** 2) / 2 - jnp.log(widest) - _LOG_ROOT_2PI),
    )


backgrounds_at = jax.jit(jax.vmap(background_at, (None, 0)))


@jax.jit
def log_background(background: Background, height: Array, limit: Array) -> Array:
    """The log density of a peak or, at height 0, the log probability of nothing above `limit`.

    The density of its size is taken relative to a true peak's, `background.log_on_size`.
    """
    b = background
    log_height = jnp.log(jnp.where(height > 0, height, limit))
    z = (log_height - b.log_medians) * jnp.exp(-b.log_sds)
    sizing = b.on_size + (1 - b.on_size) * jnp.exp(b.log_off_size - b.log_on_size)
    seen = jnp.exp(b.log_weights[1:] - z**2 / 2 - b.log_sds - _LOG_ROOT_2PI - log_height) @ sizing
    weights = jnp.exp(b.log_weights)
    return jnp.log(jnp.where(height > 0, seen, weights[0] + weights[1:] @ ndtr(z)) + 1e-100)
