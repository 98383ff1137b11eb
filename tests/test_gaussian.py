"""The Gaussian model, against a plain statement of it and against its own simulator."""

import jax
import numpy as np
import pandas as pd
import pytest
import toy
from enumeration import enumerate_sum
from scipy.special import logsumexp
from scipy.stats import norm

import stratum
from stratum.components.gaussian import (
    GaussianComponent,
    Reading,
    log_reading,
    log_reading_of_two,
    source,
)
from stratum.genetics.kit import located
from stratum.genetics.names import shifted
from stratum.inference.counting import log_posterior, weigh_counts
from stratum.inference.mixture_prior import MixturePrior
from stratum.models.gaussian.amplitude import decayed_amplitudes
from stratum.models.gaussian.calibration import PARAMETERS
from stratum.models.gaussian.filters import NO_FILTERS, Filters
from stratum.runtime.lockstep import finish

pytestmark = pytest.mark.usefixtures("x64")


@pytest.mark.parametrize("threshold", [1, 12, 50])
def test_readings_sum_to_one(threshold):
    allele = source(GaussianComponent(*toy.TRUTH["allele"]), 40.0)
    stutter = source(GaussianComponent(*toy.TRUTH["reverse_stutter"]), 200.0)
    readings = Reading(np.r_[0, threshold:400].astype(float), threshold - 0.5)
    for log_p in log_reading(allele, readings), log_reading_of_two(allele, stutter, readings):
        assert np.exp(log_p).sum() == pytest.approx(1, abs=1e-3)


def plain_position(height, threshold, sources):
    """The log probability of a height, by listing which of the sources are present."""
    terms = []
    for present in np.ndindex(*[2] * len(sources)):
        weight = mean = variance = 0.0
        for on, (name, x) in zip(present, sources, strict=True):
            a, b, c, d, drop_out, decay = toy.TRUTH[name]
            log_absent = np.log(drop_out) - decay * x
            weight += np.log1p(-np.exp(log_absent)) if on else log_absent
            mean, variance = mean + on * (a * x + b), variance + on * (c * x + d) ** 2
        if not any(present):
            terms.append(weight if height == 0 else -np.inf)
        elif height > 1:
            terms.append(weight + norm.logpdf(height, mean, variance**0.5))
        elif height == 1 or threshold > 1:
            terms.append(weight + norm.logcdf(max(threshold - 0.5, 1.5), mean, variance**0.5))
    return logsumexp(terms)


def plain_marker(marker, heights, table, curve, threshold, known, theta, shares, degradation):
    alleles = list(table)
    typed = [[person[marker].count(a) for a in alleles] for person in known if marker in person]
    places = {shifted(a, step) or a for a in alleles for step in (-1, 0, 1)}
    cache = {}

    def log_signal(drawn):
        copies = np.vstack([*typed, *drawn])
        if marker == "AMEL":
            copies[len(typed) :, alleles.index("X")] += 1
        carried = {a: copies[:, i] for i, a in enumerate(alleles) if copies[:, i].any()}
        total = 0.0
        for place in places:
            up, down = shifted(place, 1), shifted(place, -1)
            key = place, tuple(carried.get(place, ())), up in carried, down in carried
            if key not in cache:
                cache[key] = position(place, carried, up, down)
            total += cache[key]
        return total

    def position(place, carried, up, down):
        height, (size,) = heights.get(place, 0), toy.KIT[marker].sizes([place])
        amplitude = curve.A * np.exp(curve.B * size)
        noise = [("noise", amplitude)]
        sources = [("reverse_stutter", heights.get(up, 0))] * (up in carried)
        if place not in carried:
            sources += [("forward_stutter", heights.get(down, 0))] * (down in carried)
            return plain_position(height, threshold, sources or noise)
        degraded = shares * np.exp(-degradation * (size - 200))
        x = amplitude * (carried[place] @ degraded) / degraded.sum()
        both = plain_position(height, threshold, [*sources, ("allele", x)])
        if sources:
            return both
        # Where the allele drops out, noise shows instead of nothing.
        dropped = toy.TRUTH["allele"][4] * np.exp(-toy.TRUTH["allele"][5] * x)
        instead = np.exp(plain_position(height, threshold, noise)) - (height == 0)
        return np.log(np.exp(both) + dropped * instead) if instead else both

    copies = [1 if marker == "AMEL" else 2] * (len(shares) - len(typed))
    theta = 0.0 if marker == "AMEL" else theta
    return enumerate_sum(log_signal, list(table.values()), copies, theta, np.sum(typed, axis=0))


@pytest.mark.parametrize(
    ("seed", "people", "known", "theta", "threshold"),
    [
        (0, 1, 0, 0.0, 1),
        (1, 2, 0, 0.03, 1),
        (2, 3, 1, 0.01, 1),
        (3, 2, 1, 0.0, 30),
        (4, 2, 2, 0, 1),
    ],
)
def test_mixture_likelihood_equals_enumeration(seed, people, known, theta, threshold):
    table, model = (
        toy.frequencies(("9", "10", "11", "11.3", "13")),
        toy.calibration(threshold).model,
    )
    simulation = stratum.simulate(
        toy.calibration(threshold), table, contributors=people, amplitude=600, seed=seed
    )
    peaks = simulation.profiles
    peaks = peaks[peaks.allele.isin([*table.markers["M0"], "X", "Y", ""])]
    typed = {name: dict(genotype) for name, genotype in list(simulation.genotypes.items())[:known]}
    if typed:
        del list(typed.values())[-1]["M1"]
    curves = toy.true_amplitudes(simulation).loc["sample1"]
    evidence = model.observe(peaks, table, typed, amplitudes=curves)
    shares = np.array(simulation.truth.proportions[0].split(";"), dtype=float)
    degradation = np.random.default_rng(seed).normal(0, 0.002, people)

    likelihood = evidence.likelihood(stratum.Proposition(people, typed, theta))
    parameters = stratum.MixtureParameters(shares[:, None], degradation[:, None], np.zeros((0, 1)))
    expected = [
        plain_marker(
            marker,
            peaks[peaks.marker == marker].set_index("allele").height.to_dict(),
            table.markers.get(marker, {"X": 0.5, "Y": 0.5}),
            curves.loc[toy.KIT[marker].dye],
            threshold,
            typed.values(),
            theta,
            shares,
            degradation,
        )
        for marker in evidence.markers
    ]
    # What is left is the error of reading doses off a cubic.
    np.testing.assert_allclose(likelihood.by_marker(parameters)[:, 0], expected, atol=1e-3, rtol=0)
    assert likelihood(parameters)[0] == pytest.approx(sum(expected), abs=2e-3)


def test_mixture_likelihood_has_the_gradient_of_its_values():
    simulation = stratum.simulate(toy.calibration(), toy.frequencies(), contributors=2)
    evidence = toy.calibration().model.observe(simulation.profiles, toy.frequencies(), {})
    likelihood = evidence.likelihood(stratum.Proposition(2))

    def log_likelihood(share):
        proportions = jax.numpy.array([[share], [1 - share]])
        return likelihood(
            stratum.MixtureParameters(proportions, np.zeros((2, 1)), np.zeros((0, 1)))
        )[0]

    slope = (log_likelihood(0.3 + 1e-6) - log_likelihood(0.3 - 1e-6)) / 2e-6
    assert jax.grad(log_likelihood)(0.3) == pytest.approx(float(slope), rel=1e-5)


@pytest.mark.parametrize("threshold", [1.0, 8.0])
def test_calibration_recovers_the_parameters_given_true_amplitudes(threshold):
    simulation = stratum.simulate(
        toy.calibration(threshold), toy.frequencies(), samples=1200, amplitude=(20, 4000), seed=1
    )
    fitted = stratum.calibrate(
        simulation.profiles,
        simulation.genotypes,
        simulation.donors,
        model="gaussian",
        filters=NO_FILTERS,
        amplitudes=toy.true_amplitudes(simulation),
    )
    assert (fitted.kit.threshold == threshold).all()
    assert fitted.kit.dye.to_dict() == {name: marker.dye for name, marker in toy.KIT.items()}
    assert fitted.kit.repeat_length.to_dict() == {n: m.repeat_length for n, m in toy.KIT.items()}
    truth = toy.calibration().parameters.loc[fitted.parameters.index]
    errors = fitted.parameters[[f"{name}_se" for name in PARAMETERS]].to_numpy()
    z = ((fitted.parameters[PARAMETERS] - truth) / np.where(errors > 0, errors, np.nan)).stack()
    if threshold > 1:
        # Over half of these lies below the cut, which leaves their likelihood far from quadratic.
        z = z.drop(["noise", "forward_stutter"], level="component")
    assert z.abs().max() < 4.5
    assert 0.7 < z.std() < 1.3


def test_posterior_is_calibrated_given_true_amplitudes():
    simulation = stratum.simulate(
        toy.calibration(),
        toy.frequencies(),
        contributors=[1, 2, 3],
        samples=70,
        amplitude=(20, 300),
        seed=2,
    )
    curves, model = toy.true_amplitudes(simulation), toy.calibration().model
    propositions, log_priors = [stratum.Proposition(n) for n in (1, 2, 3)], np.zeros(3)
    posteriors = []
    for sample, peaks in simulation.profiles.groupby("sample"):
        evidence = model.observe(peaks, toy.frequencies(), amplitudes=curves.loc[sample])
        integrals = finish(
            weigh_counts(evidence, propositions, log_priors, MixturePrior(), 0.15, 0)
        )
        posteriors.append(np.exp(log_posterior(integrals, log_priors)))
    p, truth = np.array(posteriors), np.eye(3)[simulation.truth.contributors - 1]
    assert 0.6 < p.max(axis=1).mean() < 0.95, "the cases should be neither hopeless nor certain"
    # If it is calibrated, each count happens as often as predicted, and the loss is as predicted.
    assert (abs((truth - p).sum(axis=0)) < 3 * np.sqrt((p * (1 - p)).sum(axis=0))).all()
    surprise = -np.log(p + 1e-300)
    excess = ((truth - p) * surprise).sum()
    assert abs(excess) < 3 * np.sqrt(((p * surprise**2).sum(1) - (p * surprise).sum(1) ** 2).sum())


def peak_table(rows):
    table = pd.DataFrame(rows, columns=["marker", "allele", "size", "height"])
    return located(table.assign(sample="s"), toy.KIT)


def test_filters_find_each_artefact_and_spare_the_rest():
    rows = {
        ("M0", "10", 100.0, 2000): False,
        ("M0", "11", 104.0, 1500): False,
        ("M0", "9.3", 99.0, 100): True,  # minus-A
        ("M0", "9", 96.0, 100): False,  # stutter
        ("M1", "1", 100.5, 110): True,  # pull-up
        ("M1", "2", 104.2, 95): False,  # over 6% of its source
        ("M1", "1.2", 102.0, 80): True,  # between two sisters
        ("M1", "3", 105.0, 20): False,  # outside them
    }
    peaks = peak_table(list(rows))
    assert Filters().artefacts(peaks, toy.KIT).tolist() == list(rows.values())
    assert not NO_FILTERS.artefacts(peaks, toy.KIT).any()


def test_amplitude_is_a_regression_in_which_empty_markers_count():
    sizes = {marker: toy.KIT[marker].sizes(["12"])[0] for marker in ("M0", "M2", "M4")}
    rows = [(m, "12", size, 90_000 * np.exp(-0.008 * size)) for m, size in sizes.items()]
    curve = decayed_amplitudes(peak_table(rows), toy.KIT, ["s"]).loc["s", "B"]
    assert curve.to_list() == pytest.approx([90_000, -0.008], rel=0.005)
    assert decayed_amplitudes(peak_table(rows[:2]), toy.KIT, ["s"]).loc[("s", "B"), "B"] < -0.01
