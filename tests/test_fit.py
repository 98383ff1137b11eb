import jax
import jax.numpy as jnp
import numpy as np
import pytest

from stratum import FitError
from stratum.inference.fit import maximise
from stratum.inference.regression import Prior, fit_records

pytestmark = pytest.mark.usefixtures("x64")


def test_many_starts_climb_a_curved_ridge_at_once():
    def ridge(point):
        return -100 * (point[1] - point[0] ** 2) ** 2 - (1 - point[0]) ** 2

    starts = np.random.default_rng(0).normal(0, 2, (16, 2))
    fits = jax.jit(jax.vmap(lambda start: maximise(ridge, start)))(starts)
    assert fits.converged.all()
    np.testing.assert_allclose(fits.point, 1, atol=1e-5)


def test_steps_out_of_the_domain_are_taken_back():
    fit = maximise(lambda x: 0.01 * jnp.log(x[0]) - x[0], jnp.array([0.5]))
    assert fit.converged
    assert fit.point[0] == pytest.approx(0.01, rel=1e-5)


@pytest.mark.parametrize("objective", [lambda x: x[0], lambda x: jnp.log(-1 - x[0] ** 2)])
def test_a_fit_without_a_maximum_says_so(objective):
    assert not maximise(objective, jnp.zeros(1), max_evaluations=200).converged


def normal_record(parameters, record):
    group, value = record
    return -((value - parameters["means"][group]) ** 2) / 2


def test_pooled_fit_is_the_posterior_mode():
    rng = np.random.default_rng(0)
    groups, values, weights = rng.integers(3, size=50), rng.normal(5, 1, 50), rng.random(50) + 1
    priors = {"means": Prior(np.zeros(4), 0.3, shared=2.0)}
    fitted = fit_records(normal_record, priors, (groups, values), weights, "means")
    precision = np.linalg.inv(0.09 * np.eye(4) + 4) + np.diag(np.bincount(groups, weights, 4))
    mode = np.linalg.solve(precision, np.bincount(groups, weights * values, 4))
    gap = fitted["means"] - mode
    assert gap @ precision @ gap < 0.1, "within a fraction of a standard error"


def test_a_failed_pooled_fit_raises():
    records = np.zeros(5, int), np.full(5, np.nan)
    with pytest.raises(FitError, match="means did not converge"):
        fit_records(normal_record, {"means": Prior(np.zeros(1), 1.0)}, records, np.ones(5), "means")
