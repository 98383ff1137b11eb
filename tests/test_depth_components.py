"""The read-depth components and their special functions, against SciPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special as exact
from scipy import stats

from stratum.components import special
from stratum.components.depth import GAMMA, NEGATIVE_BINOMIAL
from stratum.components.noise import log_pareto

pytestmark = pytest.mark.usefixtures("x64")
DOSES = np.geomspace(1e-9, 4, 40)


def test_log_and_log_gamma_are_right_to_rounding():
    x = np.geomspace(1e-200, 1e20, 3001)
    np.testing.assert_allclose(jax.jit(special.log)(x), np.log(x), 4e-16, 4e-16)
    np.testing.assert_allclose(jax.jit(special.log1p)(x), np.log1p(x), 1e-15)
    np.testing.assert_allclose(jax.jit(special.log_gamma)(x), exact.gammaln(x), 2e-15, 3e-14)


def test_the_gamma_cdf_holds_where_it_would_underflow_and_where_it_is_certain():
    shape, x = np.meshgrid(np.geomspace(1e-8, 3e3, 40), np.geomspace(1e-3, 1e4, 30))
    found, expected = np.array(jax.jit(special.log_gamma_cdf)(shape, x)), exact.gammainc(shape, x)
    held = expected > 1e-290
    np.testing.assert_allclose(found[held], np.log(expected[held]), 1e-11, 1e-11)
    assert np.isfinite(found).all() and found[~held].max() < -660


@pytest.mark.parametrize(
    ("mean", "cv", "threshold"), [(900, 0.15, 30), (60, 0.6, 11), (9e3, 0.03, 400)]
)
def test_both_families_equal_scipy(mean, cv, threshold):
    gamma = stats.gamma(DOSES / cv**2, scale=mean * cv**2)
    size = mean / (mean * cv**2 - 1)
    counts = stats.nbinom(size, size / (size + mean * DOSES))
    below = exact.logsumexp(counts.logpmf(np.arange(threshold)[:, None]), axis=0)
    for family, dispersion, density, drop_out in [
        (GAMMA, cv**2, gamma.logpdf(431), gamma.logcdf(threshold)),
        (NEGATIVE_BINOMIAL, 1 / size, counts.logpmf(431), below),
    ]:
        assert family.squared_cv(mean, dispersion) == pytest.approx(cv**2)
        np.testing.assert_allclose(family.log_density(431, DOSES, mean, dispersion), density, 1e-7)
        found = np.array(family.log_drop_out(DOSES, float(threshold), mean, dispersion))
        held = drop_out > -660 if family is GAMMA else slice(None)
        np.testing.assert_allclose(found[held], drop_out[held], 1e-9, 1e-9)


@pytest.mark.parametrize("dispersion", [1e-10, 1e-13])
def test_the_negative_binomial_reaches_its_poisson_limit(dispersion):
    poisson = stats.poisson(50 * DOSES)
    density = NEGATIVE_BINOMIAL.log_density(43, DOSES, 50.0, dispersion)
    np.testing.assert_allclose(density, poisson.logpmf(43), 0, 2e4 * dispersion + 1e-10)
    drop_out = NEGATIVE_BINOMIAL.log_drop_out(DOSES, 11.0, 50.0, dispersion)
    np.testing.assert_allclose(drop_out, poisson.logcdf(10), 0, 2e4 * dispersion + 1e-10)


@pytest.mark.parametrize("family", [GAMMA, NEGATIVE_BINOMIAL])
def test_gradients_equal_finite_differences(family):
    @jax.jit
    def both(point):
        dose, mean, dispersion = jnp.exp(point)
        seen = family.log_density(57.0, dose, mean, dispersion)
        return seen + family.log_drop_out(dose, 30.0, mean, dispersion)

    point = np.log([0.2, 300, 0.04])
    expected = [(both(point + step) - both(point - step)) / 2e-6 for step in np.eye(3) * 1e-6]
    np.testing.assert_allclose(jax.jit(jax.grad(both))(point), expected, 1e-6)


def test_the_heights_of_noise_have_a_total_probability_of_one():
    assert np.exp(log_pareto(np.arange(11, 1001), 11, 2.5)).sum() == pytest.approx(1)
    assert log_pareto(np.array([1001]), 11, 2.5) == -100
