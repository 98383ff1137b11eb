"""A new component and a new model, defined out here through public names alone."""

import jax.numpy as jnp
import numpy as np
import pytest
from jax.scipy.stats import norm

import stratum

SETTINGS = {"frequencies": "nist1036", "kit": "identifiler-plus", "stutter": "back"}


def square_root_noise(amplitude, slope, spread):
    return slope * amplitude, spread * jnp.sqrt(amplitude)


class LogNormalHeights:
    name = "log-normal"

    def __init__(self):
        self.parameters = {"sigma": stratum.LogNormal(median=0.2, spread=0.7)}

    def log_density(self, height, expected, sigma):
        return norm.logpdf(jnp.log(height), jnp.log(expected), sigma) - jnp.log(height)

    def log_drop_out(self, threshold, expected, sigma):
        return norm.logcdf(jnp.log(threshold), jnp.log(expected), sigma)

    def draw(self, expected, rng, sigma):
        return rng.lognormal(np.log(expected), sigma)


def test_a_new_component_is_cross_validated_and_calibrated(tmp_path):
    form = stratum.Form(square_root_noise, {"slope": 0.5, "spread": 3.0})
    candidate = stratum.Candidate("root", "allele", "amplitude", form, "gamma")
    singles = stratum.simulate("identifiler-plus", "nist1036", samples=60, amplitude=(60, 3000))
    training = singles.profiles, singles.genotypes, singles.donors
    result = stratum.select(*training, candidates=[candidate, "TP3"], folds=5)
    # These profiles count molecules, so their variance does rise with their mean.
    assert result.selected == [candidate] and result.fits["converged"].all()
    fitted = result.parameters.query("candidate == 'root'")
    assert fitted["slope"].mean() == pytest.approx(0.47, abs=0.04)

    calibration = stratum.calibrate(*training, candidates=result.for_mixtures)
    assert {"slope", "spread"} < set(calibration.parameters)
    with pytest.raises(stratum.InputError, match="your own function"):
        calibration.save(tmp_path / "cal.json")


def test_a_new_model_simulates_counts_and_gives_an_lr():
    options = SETTINGS | {"model": LogNormalHeights()}
    assert isinstance(options["model"], stratum.PeakModel)
    case = stratum.simulate(**options, proportions=[1, 3], amplitude=5000)
    counts = stratum.noc(case.profiles, **options, max_contributors=3, precision=0.15)
    assert counts.table["noc"].item() == 2 and counts.settings["model"] == "log-normal"
    result = stratum.lr(case.profiles, case.genotypes, poi="person1", contributors=2, **options)
    sigma, error = result.hp.parameters.loc["sigma"]
    assert result.log10_lr > 8 and abs(sigma - 0.2) < 3 * error < 0.08


def test_mistakes_in_a_users_functions_are_named():
    class Unlogged(LogNormalHeights):
        def log_drop_out(self, threshold, expected, sigma):
            return jnp.exp(super().log_drop_out(threshold, expected, sigma))

    for model, message in [
        (Unlogged(), "add up to"),
        (type("Bare", (Unlogged,), vars(Unlogged())), "an instance"),
    ]:
        with pytest.raises(stratum.InputError, match=message):
            stratum.choose_model(model=model)
    for function in (lambda x, a: a * x, lambda x, a: (a * np.sqrt(x), a)):
        candidate = stratum.Candidate("mine", "allele", "level", stratum.Form(function, {"a": 1.0}))
        with pytest.raises(
            stratum.InputError, match=r"uses jax\.numpy, and returns a mean and an sd"
        ):
            stratum.select("unread.csv", candidates=candidate)


def test_a_whole_signal_model_is_taken_as_it_is_and_anything_else_is_refused():
    model = stratum.choose_model(model="euroformix", stutter="none")
    assert stratum.choose_model(model=model) == model
    with pytest.raises(stratum.InputError, match="PeakModel"):
        stratum.choose_model(model=object())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("alleles", "amplitude", {"a": 1.0}), "'alleles' is not among"),
        (("noise", "parent", {"a": 1.0}), "only stutter"),
        (("noise", "height", {"a": 1.0}), "'height' is not among"),
        (("noise", "level", {"a": 0.0}), "cannot start at 0"),
    ],
)
def test_a_badly_declared_candidate_is_refused(arguments, message):
    *labels, start = arguments
    with pytest.raises(stratum.InputError, match=message):
        stratum.Candidate("mine", *labels, stratum.Form(lambda x, a: (a, a), start))
