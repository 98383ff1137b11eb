"""Every component works under jit, grad and vmap, and every fit goes through optax."""

import re
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

import stratum
from stratum.components import background, depth, gaussian, heights, molecules, noise

pytestmark = pytest.mark.usefixtures("x64")


def of_candidate(candidate):
    start = candidate.form.starts(500.0, 60.0)[0]

    def log_density(x):
        covariates = {name: 400.0 + 90 * at for at, name in enumerate(candidate.covariates)}
        values = {name: value * x for name, value in start.items()}
        return candidate.log_density(values, 55.0, **covariates)

    return log_density


def peak(x):
    return gaussian.source(gaussian.GaussianComponent(0.5, 4.0, 0.1, 9.0, 0.8, 0.02), 100 * x)


def background_of(x):
    fitted = stratum.read_calibration("identifiler-plus").model.fitted.background
    site = dict.fromkeys(background.Site._fields, 0.1) | {"marker": 2, "dye": 0, "height": 55.0}
    site |= {"neighbours": x * np.full(fitted.log_ratios.shape[1], 300.0), "limit": 0.5}
    site["other_dyes"] = np.ones((len(fitted.log_pull_up), len(fitted.log_gap_factors)))
    return background.background_at(fitted, background.Site(**site))


def molecular_peak(x):
    shape = molecules.PeakShape(0.4, 0.05, jnp.array([0.5, 0.6]), 0.002, 0.8)
    return molecules.log_peak(shape, 3 * x, 20.0, background_of(x), 55.0, 0.5)


COMPONENTS = {name: of_candidate(candidate) for name, candidate in stratum.CANDIDATES.items()}
for name, law in heights.DISTRIBUTIONS.items():
    COMPONENTS[f"{name} density"] = lambda x, law=law: law.log_density(55.0, 60 * x, 20 * x)
    COMPONENTS[f"{name} cdf"] = lambda x, law=law: law.log_cdf(55.0, 60 * x, 20 * x)
for name, law in [("gamma reads", depth.GAMMA), ("counts", depth.NEGATIVE_BINOMIAL)]:
    COMPONENTS[f"{name} density"] = lambda x, law=law: law.log_density(55.0, x, 60.0, 0.1 * x)
    COMPONENTS[f"{name} drop-out"] = lambda x, law=law: law.log_drop_out(x, 30.0, 60.0, 0.1 * x)
COMPONENTS |= {
    "one source": lambda x: gaussian.log_reading(peak(x), gaussian.Reading(0.0, 30.5)),
    "two sources": lambda x: gaussian.log_reading_of_two(
        peak(x), peak(x / 9), gaussian.Reading(55.0, 0.5)
    ),
    "background": lambda x: background.log_background(background_of(x), 55.0, 0.5),
    "molecules": molecular_peak,
    "pareto": lambda x: noise.log_pareto(jnp.array(15.0), 11.0, 3 * x),
    "drop-in": lambda x: noise.log_drop_in(jnp.array(80.0), 50.0, 0.01 * x),
}


@pytest.mark.parametrize("name", COMPONENTS)
def test_jit_grad_and_vmap(name):
    points = 1 + np.array([-1e-6, 0, 1e-6])
    values, slopes = jax.jit(jax.vmap(jax.value_and_grad(COMPONENTS[name])))(points)
    assert np.isfinite(values).all() and slopes[1] != 0
    assert float(slopes[1]) == pytest.approx(
        float(values[2] - values[0]) / 2e-6, rel=1e-5, abs=1e-8
    )


def test_the_laws_of_heights_have_the_mean_and_sd_that_they_are_given():
    variance, y = np.log1p(0.25), np.array([3.0, 40, 200])
    laws = {"normal": stats.norm(60, 30), "gamma": stats.gamma(4, scale=15)}
    laws["log-normal"] = stats.lognorm(variance**0.5, scale=60 * np.exp(-variance / 2))
    for name, exact in laws.items():
        law, rng = heights.DISTRIBUTIONS[name], np.random.default_rng(0)
        assert exact.stats() == pytest.approx((60, 900))
        np.testing.assert_allclose(law.log_density(y, 60.0, 30.0), exact.logpdf(y))
        np.testing.assert_allclose(law.log_cdf(y, 60.0, 30.0), exact.logcdf(y), 1e-7, 1e-12)
        assert stats.kstest([law.draw(60, 30, rng) for _ in range(2000)], exact.cdf).pvalue > 0.01


def test_no_other_optimiser_is_used():
    sources = {file: file.read_text() for file in Path(stratum.__file__).parent.rglob("*.py")}
    assert [file.name for file, text in sources.items() if "import optax" in text] == ["fit.py"]
    # Isotonic regression has a closed form, though SciPy keeps it among its optimisers.
    searching = re.compile(r"optimize(?! import isotonic_regression )|numpyro\.optim")
    assert not [file for file, text in sources.items() if searching.search(text)]
