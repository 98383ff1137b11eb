"""Gradients by everything that a likelihood depends on, against finite differences."""

from dataclasses import replace
from functools import cache
from pathlib import Path

import assays
import jax
import numpy as np
import pandas as pd
import pytest
import small_cases
import toy
from small_cases import MODELS, THETA, a_draw
from test_extending import LogNormalHeights
from test_joint import SEQUENCES, A, B, C, D, peaks, sequenced

import stratum

pytestmark = pytest.mark.usefixtures("x64")
slow = pytest.mark.slow
FIXTURES = Path(__file__).parent / "fixtures"


@cache
def replicates(name):
    """A model with as many of its options in use as it has, a table, two runs and their people."""
    more = {
        "molecular, cut": {"threshold": 30},
        "gamma": {"efficiency_prior": "normal", "efficiency_sd": 0.2, "noise_by_frequency": True},
        "negative-binomial": {
            "efficiency_prior": "log-normal",
            "efficiency_sd": 0.2,
            "generative": True,
            "threshold": 15,
        },
        "selected": {"calibration": FIXTURES / "calibration-1-selected.json"},
        "custom": {"model": LogNormalHeights()},
    }.get(name, {})
    based_on = {"molecular, cut": "molecular", "selected": "gaussian", "custom": "euroformix"}
    options = small_cases.options(based_on.get(name, name)) | more
    drawn = stratum.simulate(**options, proportions=[1, 2], amplitude=700, replicates=2)
    table = options.pop("frequencies")
    return stratum.choose_model(**options), table, drawn.profiles, drawn.genotypes


def proposition_of(people, related, theta=THETA):
    relative = stratum.Relative("sibling", of="person1") if related else None
    if related:
        return stratum.Proposition(2, {}, theta, {"person1": people["person1"]}, relative)
    return stratum.Proposition(3, {"person1": people["person1"]}, theta)


def assert_gradient(function, arguments):
    """Along a random direction in each floating-point leaf. Return the leaves that matter."""
    named, structure = jax.tree.flatten_with_path(arguments)
    leaves, rng = [np.asarray(leaf) for _, leaf in named], np.random.default_rng(0)
    real = [at for at, leaf in enumerate(leaves) if leaf.dtype.kind == "f"]

    @stratum.jit_for_one_core
    @jax.value_and_grad
    def both(floats, others):
        merged = (floats.get(at, leaf) for at, leaf in enumerate(others))
        return function(*structure.unflatten(merged)).sum()

    floats = {at: leaves[at] for at in real}
    slopes, matter = both(floats, leaves)[1], []
    for at in real:
        name, scale = jax.tree_util.keystr(named[at][0]), np.nan_to_num(leaves[at], neginf=0)
        direction = rng.normal(size=scale.shape) * np.where(scale == 0, 1e-3, scale)
        above, below = (
            both(floats | {at: leaves[at] + h * direction}, leaves)[0] for h in (1e-6, -1e-6)
        )
        assert np.isfinite(slopes[at]).all(), name
        expected = float(above - below) / 2e-6
        # Rounding in the value, of about 1e-13, limits the difference itself.
        assert np.vdot(slopes[at], direction) == pytest.approx(expected, rel=1e-5, abs=3e-7), name
        matter += [name] if abs(expected) > 1e-6 else []
    return " ".join(matter)


def by_everything(likelihood, draw, model, table):
    def function(parameters, model, theta, frequencies):
        return likelihood(parameters, model=model, theta=theta, frequencies=frequencies)

    return assert_gradient(function, (draw, model, THETA, table))


CASES = [
    *(
        (name, name in ("gaussian", "euroformix"))
        for name in ("molecular", "gaussian", "gamma", "euroformix")
    ),
    *(pytest.param(name, name not in ("gaussian", "euroformix"), marks=slow) for name in MODELS),
    *(
        pytest.param(name, False, marks=slow)
        for name in ("negative-binomial", "molecular, cut", "selected", "custom")
    ),
]
EXPECTED = {
    "molecular": ["log_gain", "log_ratios", "efficiencies", "gain_sd", "regression"],
    "gaussian": ["allele", "reverse_stutter", "noise"],
    "selected": ["allele", "reverse_stutter", "noise"],
    "gamma": [".efficiency ", "noise_p", "noise_lambda", "BW1", "efficiency_sd"],
    "negative-binomial": [".efficiency ", "noise_p", "BW1", "efficiency_sd"],
    "euroformix": [".drop_in "],
    "custom": [".drop_in "],
}


@pytest.mark.parametrize(("name", "related"), CASES)
def test_gradient_by_the_mixture_theta_the_frequencies_and_the_calibration(name, related):
    model, table, runs, people = replicates(name)
    evidence, proposition = model.observe(runs, table), proposition_of(people, related)
    draw = a_draw(evidence, (0.35, 0.65) if related else (0.3, 0.5, 0.2))
    matter = by_everything(evidence.likelihood(proposition), draw, model, table) + " "
    for leaf in ["proportions", "[2]", "[3].markers", *EXPECTED[name.partition(",")[0]]]:
        assert leaf in matter


@pytest.mark.parametrize("name", MODELS)
def test_other_values_give_what_observing_with_them_gives(name):
    model, table, runs, people = replicates(name)
    rng = np.random.default_rng(0)
    changed, other = jax.tree.map(lambda v: v * rng.uniform(0.97, 1, np.shape(v)), (model, table))
    evidence = model.observe(runs, table)
    likelihood = evidence.likelihood(proposition_of(people, False))
    draw = a_draw(evidence, (0.3, 0.5, 0.2))
    expected = changed.observe(runs, other).likelihood(proposition_of(people, False, 0.2))(draw)
    found = likelihood(draw, model=changed, theta=0.2, frequencies=other)
    assert found.item() == pytest.approx(expected.item(), abs=1e-9)
    assert abs(found - likelihood(draw)) > 0.01
    np.testing.assert_allclose(
        likelihood(draw, model=model, frequencies=table), likelihood(draw), 0, 1e-9
    )


@pytest.mark.parametrize(
    "name",
    [
        "molecular",
        "euroformix",
        pytest.param("gaussian", marks=slow),
        pytest.param("gamma", marks=slow),
    ],
)
def test_no_leaf_of_a_likelihood_has_a_false_gradient(name):
    model, table, runs, people = replicates(name)
    evidence = model.observe(runs, table)
    likelihood = evidence.likelihood(proposition_of(people, False))
    draw = a_draw(evidence, (0.3, 0.5, 0.2))
    # A frequency of 0, like any other bound, has a slope on one side only.
    response = likelihood.response._replace(frequencies=likelihood.response.frequencies + 1e-6)
    matter = assert_gradient(lambda traced: traced(draw), (replace(likelihood, response=response),))
    assert ".theta" in matter and ".frequencies" in matter and ".values" in matter


@pytest.mark.parametrize(
    ("name", "related"), [("euroformix", True), pytest.param("gaussian", False, marks=slow)]
)
def test_gradient_of_joint_evidence(name, related):
    options = {"calibration": toy.calibration()} if name == "gaussian" else {"model": name}
    heights = {"M0": {"10": 150, "11": 420}, "M1": {"10": 310, "11": 70}}
    heights |= {marker: {"": 0} for marker in toy.KIT if marker not in heights}
    profiles = [
        sequenced({A: 300, B: 95, C: 41}),
        stratum.Profile(peaks("trace", heights), threshold=30, **options),
    ]
    people = {"person1": {"M0": (B, D), "M1": (A, A)}}
    evidence = stratum.observe_jointly(profiles, SEQUENCES, contributors=3)
    draw = a_draw(evidence, (0.35, 0.65) if related else (0.3, 0.5, 0.2))
    likelihood = evidence.likelihood(proposition_of(people, related))
    models = [p.model for p in profiles]
    matter = by_everything(likelihood, draw, models, SEQUENCES)
    assert all(leaf in matter for leaf in ["[1][0]", "[1][1]", "[2]", "[3].markers['M0']"])

    rng = np.random.default_rng(0)
    other = jax.tree.map(lambda shares: rng.dirichlet(300 * shares), SEQUENCES)
    again = stratum.observe_jointly(profiles, other, people, contributors=3)
    expected = again.likelihood(proposition_of(people, related))(draw)
    np.testing.assert_allclose(likelihood(draw, frequencies=other), expected, 0, 1e-9)


@slow
def test_joint_evidence_with_a_relative_has_forward_mode_and_a_hessian():
    trace = stratum.Profile(peaks("trace", {"M0": {"10": 150, "11": 420}}), model="euroformix")
    profiles = [sequenced({A: 300, B: 95, C: 41}), trace]
    evidence = stratum.observe_jointly(profiles, SEQUENCES, contributors=2)
    people = {"person1": {"M0": (B, D), "M1": (A, A)}}
    likelihood, draw = evidence.likelihood(proposition_of(people, True)), a_draw(evidence)

    def total(point):
        shares = jax.numpy.array([[point[0]], [1 - point[0]]])
        return likelihood(draw._replace(proportions=shares), theta=point[1])[0]

    point, slope = np.array([0.35, THETA]), jax.jit(jax.grad(total))
    expected = [(slope(point + step) - slope(point - step)) / 2e-6 for step in 1e-6 * np.eye(2)]
    np.testing.assert_allclose(jax.jit(jax.hessian(total))(point), expected, 1e-5)
    np.testing.assert_allclose(jax.jit(jax.jacfwd(total))(point), slope(point), 1e-10)


def test_a_model_and_a_table_are_pytrees_by_name():
    model = assays.calibration("lengths").model
    doubled = jax.tree.map(lambda values: 2 * values, model)
    assert list(doubled.markers) == list(model.markers)
    assert doubled.markers["M3"].efficiency == 2 * model.markers["M3"].efficiency
    assert doubled.markers["M3"].threshold == model.markers["M3"].threshold
    table = stratum.read_frequencies("nist1036")
    roots = jax.tree.map(np.sqrt, table)
    assert roots.markers["TH01"]["9.3"] == np.sqrt(table.markers["TH01"]["9.3"])


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("calibration-*")), ids=lambda file: file.stem)
def test_a_model_with_other_values_is_saved_with_them(file, tmp_path):
    calibration = stratum.read_calibration(file)
    changed = jax.tree.map(lambda values: jax.numpy.asarray(values) * 0.99, calibration.model)
    replace(calibration, model=changed).save(tmp_path / "changed.json")
    opened = stratum.read_calibration(tmp_path / "changed.json")
    for before, after in zip(*map(jax.tree.leaves, (calibration.model, opened.model)), strict=True):
        np.testing.assert_allclose(after, 0.99 * before, rtol=1e-12)
    pd.testing.assert_frame_equal(opened.parameters, changed.parameters)


def test_another_kind_of_model_or_table_is_refused():
    model, table, runs, _ = replicates("euroformix")
    evidence = model.observe(runs, table)
    likelihood, draw = evidence.likelihood(stratum.Proposition(2)), a_draw(evidence)
    for changed in [
        {"model": model.configured(stutter="none")},
        {"model": replicates("gamma")[0]},
        {"frequencies": stratum.read_frequencies("nist1036")},
    ]:
        with pytest.raises(stratum.InputError, match="observe it again"):
            likelihood(draw, **changed)
