"""Parameters by name, people who were not typed in advance, and stacks of samples."""

import jax
import numpy as np
import pytest
import small_cases
import toy
from small_cases import MODELS, a_draw, by_marker

import stratum
from stratum import InputError, MixtureParameters, Proposition
from stratum.genetics.frequencies import Frequencies
from stratum.models.capillary.positions import beside

pytestmark = pytest.mark.usefixtures("x64")


def evidence_of(name, seed=0, **more):
    options = small_cases.options(name) | more
    table, peaks = options.pop("frequencies"), small_cases.simulated(name, seed).profiles
    return stratum.choose_model(**options).observe(peaks, table)


def draws_of(evidence, count, rng):
    shares = rng.dirichlet([3, 3], count).T
    decays = 0.002 * rng.normal(size=shares.shape) * evidence.personal_degradation
    return MixtureParameters(
        shares, decays, 0.4 * rng.normal(size=(evidence.nuisance_count, count))
    )


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in MODELS),
        ("molecular", {"threshold": 30}),
        ("gamma", {"efficiency_prior": "normal", "efficiency_sd": 0.2}),
        ("gamma", {"efficiency_prior": "log-normal", "efficiency_sd": 0.2}),
    ],
)
def test_names_go_both_ways_under_jit_grad_and_vmap(name, options):
    evidence = evidence_of(name, **options)
    draws = draws_of(evidence, 3, np.random.default_rng(0))
    named = evidence.named(draws)
    for build in evidence.parameters, jax.jit(evidence.parameters):
        jax.tree.map(
            lambda *pair: np.testing.assert_allclose(*pair, atol=1e-12), build(**named), draws
        )

    def round_trip(values):
        return jax.tree.map(lambda row: row[..., 0], evidence.named(evidence.parameters(**values)))

    found = jax.jit(jax.vmap(round_trip, -1, -1))(named)
    jax.tree.map(lambda *pair: np.testing.assert_allclose(*pair, atol=1e-9), found, dict(named))
    first = {name: values[..., 0] for name, values in named.items()}
    for key in {"mean", "run_gain"} & set(named):
        slope = jax.grad(lambda v, key=key: round_trip(first | {key: v})[key])
        assert slope(first[key]) == pytest.approx(1)


@pytest.mark.parametrize(
    ("proportions", "values", "message"),
    [
        ([1, 19], {}, "add up to 1"),
        ([1.2, -0.2], {}, "negative"),
        ([[[1.0]]], {}, "contributors, draws"),
        ([0.5, 0.5], {"mean": -1}, "positive"),
        ([0.5, 0.5], {"cv": [0.1, 0.2], "mean": [1, 2, 3]}, "one for each draw"),
        ([0.5, 0.5], {"mu": 900}, "parameters are mean, cv"),
        ([0.5, 0.5], {"degradation": [0, 0.001]}, "decays alike"),
    ],
)
def test_wrong_values_by_name_are_refused(proportions, values, message):
    evidence = evidence_of("gamma", kit=None)
    with pytest.raises(InputError, match=message):
        evidence.parameters(proportions, **{"mean": 900, "cv": 0.2} | values)


@pytest.mark.parametrize("name", ["gaussian", "gamma"])
def test_a_wrong_shape_or_total_is_an_error(name):
    evidence = evidence_of(name)
    likelihood, draw = evidence.likelihood(Proposition(2)), a_draw(evidence)
    for wrong, message in [
        (a_draw(evidence, (0.2, 0.3, 0.5)), "proportions needs 2 rows"),
        (draw._replace(proportions=np.array([0.5, 0.5])), "proportions needs 2 rows"),
        (draw._replace(degradation=np.zeros((2, 3))), "degradation needs"),
        (draw._replace(nuisance=np.zeros((7, 1))), "nuisance needs"),
        (draw._replace(proportions=np.array([[1.0], [19.0]])), "add up to 1"),
    ]:
        with pytest.raises(InputError, match=message):
            likelihood(wrong)
    for theta in -0.5, 1.0, [0.1, 0.2]:
        with pytest.raises(InputError, match="theta"):
            likelihood(draw, theta=theta)
    # Traced shares cannot raise.
    assert np.isnan(jax.jit(likelihood)(draw._replace(proportions=2 * draw.proportions))).all()


@pytest.mark.parametrize("name", MODELS)
def test_people_need_not_be_typed_in_advance(name):
    peaks = small_cases.simulated(name).profiles
    evidence = small_cases.observed(name, peaks)
    strangers = {
        who: dict.fromkeys(set(evidence.markers) - {"AMEL"}, pair)
        for who, pair in [("a", ("14", "19")), ("b", ("8", "14"))]
    }
    proposition = Proposition(2, {"a": strangers["a"]}, 0.03, {"b": strangers["b"]})
    typed, draw = small_cases.observed(name, peaks, strangers), a_draw(evidence)
    found = by_marker(evidence.likelihood(proposition), draw)
    assert np.isfinite(found).all()
    np.testing.assert_array_equal(found, by_marker(typed.likelihood(proposition), draw))


def samples_of(name):
    """With other alleles, markers and people."""
    options = dict(small_cases.options(name))
    table, model = options.pop("frequencies"), stratum.choose_model(**options)
    for seed in range(3):
        drawn = small_cases.simulated(name, seed, amplitude=[300, 900, 3000][seed])
        peaks = drawn.profiles[drawn.profiles["marker"] != ("M1" if seed else "")]
        evidence = model.observe(peaks, table)
        proposition = Proposition(2, typed={"a": drawn.genotypes["person1"]}, theta=seed / 50)
        yield evidence, evidence.likelihood(proposition)


@pytest.mark.parametrize(
    "name",
    ["molecular", *(pytest.param(n, marks=pytest.mark.slow) for n in ("gaussian", "euroformix"))],
)
def test_a_stack_gives_the_values_and_gradients_of_a_loop(name):
    evidences, likelihoods = zip(*samples_of(name), strict=True)
    stacked, rng = stratum.stack(likelihoods), np.random.default_rng(0)
    each = [draws_of(evidence, 2, rng) for evidence in evidences]
    by_sample = jax.tree.map(lambda *arrays: np.stack(arrays), *each)
    assert {len(leaf) for leaf in jax.tree.leaves(stacked)} == {3}
    np.testing.assert_allclose(stacked(each[0]), [one(each[0]) for one in likelihoods], 0, 1e-10)
    expected = [one(draws) for one, draws in zip(likelihoods, each, strict=True)]
    np.testing.assert_allclose(stacked(by_sample), expected, 0, 1e-10)
    np.testing.assert_allclose(
        jax.vmap(stratum.Likelihood.__call__)(stacked, by_sample), expected, 0, 1e-10
    )

    slopes = stratum.jit_for_one_core(jax.grad(lambda draws, likelihood: likelihood(draws).sum()))
    for at, found in enumerate(zip(*slopes(by_sample, stacked), strict=True)):
        for ours, theirs in zip(found, slopes(each[at], likelihoods[at]), strict=True):
            np.testing.assert_allclose(ours, theirs, 1e-9, 1e-9)


def test_a_trimmed_stack_reads_the_last_background_with_its_prior():
    near, apart = (toy.frequencies(("9", other)).markers for other in ("10", "11"))
    for count in range(7):
        table = Frequencies({m: (apart if at < count else near)[m] for at, m in enumerate(near)})
        peaks = stratum.simulate(
            toy.calibration(30), table, contributors=3, amplitude=600, seed=1
        ).profiles
        listed = [
            a in table.markers.get(m, "XY") for m, a in zip(peaks.marker, peaks.allele, strict=True)
        ]
        evidence = toy.calibration(30).model.observe(peaks[listed], table)
        if sum(len(beside(at)) - len(at.alleles) for at in evidence.positions) == 1:
            break
    else:
        pytest.fail("no case ends in a background")
    likelihood = evidence.likelihood(Proposition(3))
    draws = evidence.parameters([[0.5, 0.6], [0.3, 0.3], [0.2, 0.1]])
    np.testing.assert_allclose(
        stratum.stack([likelihood] * 2)(draws)[0], likelihood(draws), 0, 1e-10
    )


@pytest.mark.parametrize("name", MODELS)
def test_absurd_parameters_give_finite_values(name):
    evidence = evidence_of(name)
    likelihood, draw = evidence.likelihood(Proposition(2)), a_draw(evidence, (1e-9, 1 - 1e-9))
    for shift in -4, 4:
        absurd = draw._replace(
            degradation=30 * draw.degradation, nuisance=0 * draw.nuisance + shift
        )
        assert np.isfinite(by_marker(likelihood, absurd)).all()


def test_a_stack_takes_another_model_theta_and_frequencies():
    evidences, likelihoods = zip(*samples_of("gamma"), strict=True)
    model, table = jax.tree.map(
        lambda v: v * np.linspace(0.9, 0.95, np.size(v)).reshape(np.shape(v)),
        (evidences[0].models[0], evidences[0].tables[0]),
    )
    changed, draw = {"model": model, "theta": 0.1, "frequencies": table}, a_draw(evidences[0])
    expected = [one(draw, **changed) for one in likelihoods]
    np.testing.assert_allclose(stratum.stack(likelihoods)(draw, **changed), expected, 0, 1e-10)


def test_a_stack_of_unlike_likelihoods_is_refused():
    two = Proposition(2)
    known = Proposition(2, {"a": dict.fromkeys(toy.KIT, ("10", "10")) | {"AMEL": ("X", "X")}})
    gaussian, gamma = evidence_of("gaussian"), evidence_of("gamma")
    for pairs, message in [
        ([], "one or more"),
        ([(gamma, two), (gamma, Proposition(3))], "has 3 contributors"),
        ([(gamma, two), (evidence_of("negative-binomial"), two)], "one kind of model"),
        ([(gaussian, two), (gaussian, known)], "as many unknowns"),
    ]:
        with pytest.raises(InputError, match=message):
            stratum.stack([evidence.likelihood(proposition) for evidence, proposition in pairs])


@pytest.mark.parametrize("name", ["molecular", "gamma"])
def test_a_new_sample_does_not_compile_a_users_function_again(name):
    traced = []

    @jax.jit
    def function(likelihood):
        traced.append(likelihood.markers)
        return likelihood.theta

    for seed in range(3):
        function(evidence_of(name, seed).likelihood(Proposition(2)))
    assert len(traced) == 1
