"""The evidence integral against closed forms."""

from itertools import permutations

import numpy as np
import pytest
from scipy.special import gammaln, logsumexp
from scipy.stats import norm

from stratum.inference.integrate import Integral
from stratum.inference.mixture_space import MixtureSpace
from stratum.runtime.lockstep import finish, without_calls


def log_dirichlet_moment(alpha, powers):
    return (
        gammaln(alpha * len(powers))
        - gammaln(alpha * len(powers) + sum(powers))
        + (gammaln(alpha + np.array(powers)) - gammaln(alpha)).sum()
    )


def estimate(powers, known, seed, precision=0.05):
    """A multinomial likelihood, made symmetric in the unknowns, times a normal one."""
    people = len(powers)
    space = MixtureSpace(people, people - known, 1.5, traits=True, nuisance=1)
    orders = np.array([[*powers[:known], *rest] for rest in permutations(powers[known:])])

    def log_likelihood(points):
        proportions, _, nuisance = space.unpack(points)
        mixed = logsumexp(np.log(proportions) @ orders.T, axis=1) - np.log(len(orders))
        return without_calls([mixed + norm.logpdf(1.2, nuisance[:, 0], 0.3)])

    integral = Integral(log_likelihood, space, np.random.default_rng(seed))
    finish(integral.start())
    finish(integral.refine_until(precision, most=5000))
    exact = log_dirichlet_moment(1.5, powers) + norm.logpdf(1.2, 0, np.hypot(1, 0.3))
    return integral.log_value - exact, integral.error


@pytest.mark.parametrize(
    ("powers", "known"),
    [
        ([0], 0),
        ([300, 300], 0),
        ([2000, 40, 0], 0),
        ([5, 400, 100], 1),
        ([100, 100, 100, 100], 0),
        ([400, 100, 100, 0, 0], 0),
    ],
)
def test_integral_matches_the_closed_form(powers, known):
    gap, error = estimate(powers, known, seed=0)
    assert abs(gap) < 4 * error < 0.25


def test_reported_error_matches_the_spread_over_seeds():
    gaps, errors = np.transpose([estimate([300, 60, 2], 0, seed) for seed in range(60)])
    assert 0.6 < np.sqrt(np.mean(gaps**2)) / errors.mean() < 1.5


def test_relabelling_keeps_the_prior_and_the_known_people():
    space = MixtureSpace(4, 3, 1.5, traits=True, nuisance=2)
    points = space.draw(5, np.random.default_rng(0))
    assert len(space.relabellings) == 6
    for relabelling in space.relabellings:
        moved = points @ relabelling.T
        np.testing.assert_allclose(space.log_prior(moved), space.log_prior(points))
        np.testing.assert_allclose(space.unpack(moved)[0][:, 0], space.unpack(points)[0][:, 0])
        np.testing.assert_allclose(space.in_order(moved), space.in_order(points), atol=1e-12)
