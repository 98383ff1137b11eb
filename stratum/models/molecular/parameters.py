"""The molecular model's parameters for alleles, and the priors on all of its parameters."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from stratum.arrays import AnyArray
from stratum.components.background import COVARIATES, KNOTS, BackgroundParameters
from stratum.components.molecules import PeakShape
from stratum.inference.regression import Prior


class Dosing(NamedTuple):
    """What the marker's amount and the sample's trend say about one position."""

    marker: Int[AnyArray, ""]
    signal: Float[AnyArray, ""]
    """The RFU of one copy of an allele, if all the DNA were one person's."""
    beyond: Float[AnyArray, ""]
    """The position's size less the mean size of the marker's signal, in bp."""
    is_y: Float[AnyArray, ""]
    log_run_gain: Float[AnyArray, ""]
    """How much more than usual a molecule yields in this run."""
    conditions: Float[AnyArray, " 4"]
    """The log of the marker's amount over its trend, the trend's decay and slope, and its level."""


class AlleleParameters(NamedTuple):
    log_gain: Float[AnyArray, " markers"]
    """RFU for each template molecule."""
    gain_slopes: Float[AnyArray, " 3"]
    """How far a change in signal is one in yield, as under inhibition, and not in molecules.

    The first, for a marker that strays from the trend, is a logit.
    """
    size_slope: Float[AnyArray, " markers"]
    """Of the log height within a marker, per 100 bp."""
    trend_share: Float[AnyArray, ""]
    log_y_ratio: Float[AnyArray, ""]
    log_scale: Float[AnyArray, ""]
    log_molecule_cv: Float[AnyArray, ""]
    log_extra_cv: Float[AnyArray, " markers"]
    power_logits: Float[AnyArray, " 2"]
    stray_logit: Float[AnyArray, ""]
    log_stray_cv: Float[AnyArray, ""]

    def at(self, dosing: Dosing) -> tuple[PeakShape, Array, Array]:
        """A position's peak shape, its molecules for a dose of 1, and its gain."""
        marker = dosing.marker
        shape = PeakShape(
            molecule_cv=jnp.exp(self.log_molecule_cv),
            extra_cv=jnp.exp(self.log_extra_cv)[marker],
            powers=0.05 + jax.nn.sigmoid(self.power_logits),
            stray_share=jax.nn.sigmoid(self.stray_logit),
            stray_cv=jnp.exp(self.log_stray_cv),
        )
        slopes = self.gain_slopes.at[0].set(jax.nn.sigmoid(self.gain_slopes[0]))
        log_gain = self.log_gain[marker] + dosing.log_run_gain + dosing.conditions[:3] @ slopes
        slope = self.size_slope[marker] / 100 + self.trend_share * dosing.conditions[3]
        shift = self.log_scale + slope * dosing.beyond + self.log_y_ratio * dosing.is_y
        return shape, dosing.signal * jnp.exp(shift - log_gain), jnp.exp(log_gain)


class MolecularParameters(NamedTuple):
    background: BackgroundParameters
    alleles: AlleleParameters
    efficiencies: Float[np.ndarray, " markers"]
    """Each marker's signal relative to the others', or 0 for one that was not calibrated."""
    baseline: Float[np.ndarray, " dyes"]
    """The usual log height of off-ladder peaks."""
    gain_sd: Float[np.ndarray, ""]
    """The standard deviation of the log gain between runs."""


def allele_priors(markers: int, gain: float) -> AlleleParameters:
    return AlleleParameters(
        log_gain=Prior(np.full(markers, np.log(gain)), 0.25, shared=1.0),
        gain_slopes=Prior(np.array([-1.0, 0.0, 0.0]), np.array([1.0, 0.3, 0.3])),
        size_slope=Prior(np.zeros(markers), 0.2, shared=0.5),
        trend_share=Prior(1.0, 0.3),
        log_y_ratio=Prior(0.0, 0.2),
        log_scale=Prior(0.0, 0.1),
        log_molecule_cv=Prior(np.log(0.35), 0.3),
        log_extra_cv=Prior(np.full(markers, np.log(0.05)), 0.3, shared=0.5),
        power_logits=Prior(np.zeros(2), 1.0),
        stray_logit=Prior(-5.0, 0.7),
        log_stray_cv=Prior(np.log(0.6), 0.2),
    )


def background_priors(markers: int, dyes: int, noise: float) -> BackgroundParameters:
    """Centred on what is commonly reported of STR kits, and wide enough for any of them."""
    ratios = np.log([0.06, 0.002, 0.005, 0.001, 0.002, 0.001, 0.0005])
    steps = slice(1, len(KNOTS) - 1)
    start = np.zeros((len(KNOTS) - 1 + len(COVARIATES), 6))
    start[0] = [-2.5, -3.5, np.log(0.28), np.log(0.45), 0.0, -2.0]
    # As the artefacts grow, a peak becomes certain, its height more regular and its size true.
    start[steps, :2] = np.array([0.0, 0.3, 1.0, 2.0, 2.0, 1.0])[:, None]
    start[steps, 2:4] = np.array([0.1, 0.0, -0.1, -0.2, -0.3, -0.3])[:, None]
    start[steps.stop, [0, 5]] = 1.5, 6.0
    sds = np.tile([0.7, 0.7, 0.25, 0.25, 0.1, 1.0], (len(start), 1))
    sds[0] *= 2
    rare = np.array([[-10, np.log(40), 0.1], [-5, np.log(3 * noise), -0.5], [-7, 0.7, -0.3]])
    return BackgroundParameters(
        log_ratios=Prior(np.tile(ratios, (markers, 1)), 0.6, shared=1.0),
        length_slope=Prior(np.full(markers, 0.1), 0.04, shared=0.05),
        partial_shift=Prior(np.zeros(markers), 0.25),
        log_pull_up=Prior(np.full((dyes, dyes), np.log(0.002)), 1.0, shared=1.0),
        log_gap_factors=Prior(np.log([1.0, 0.4, 0.03]), np.array([0.01, 1.0, 1.0])),
        log_noise=Prior(np.full(markers, np.log(noise)), 0.35, shared=0.5),
        noisiness_slope=Prior(0.8, 0.3),
        noise_log_odds=Prior(np.zeros(markers), 0.3),
        regression=Prior(start, sds),
        rare=Prior(rare, np.tile([1.5, 0.5, 0.15], (3, 1))),
        log_slip_rates=Prior(np.array([0.5, -1.5, -1.0]), 1.5),
        slip_powers=Prior(np.array([0.6, 0.3]), np.array([0.2, 0.5])),
        log_offset_sds=Prior(np.log([0.06, 0.2, 0.08, 0.3]), 0.4),
    )
