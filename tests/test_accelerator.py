"""What an accelerator would run, checked on a CPU."""

import re
from collections import Counter
from contextlib import ExitStack
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import small_cases
import toy
from jax import export
from small_cases import MODELS, a_draw
from test_gradients import proposition_of, replicates
from test_joint import SEQUENCES, A, B, C, peaks, sequenced

import stratum
from stratum.components import depth, special
from stratum.runtime import devices, lockstep, workers
from stratum.runtime.lockstep import Call, Program, Resident, finish, results_of, side_by_side

pytestmark = pytest.mark.usefixtures("x64")


@pytest.fixture
def accelerate(monkeypatch):
    """From when this is called, plans and batches are made as for an accelerator."""
    with ExitStack() as stack:

        def begin():
            monkeypatch.setattr(devices, "is_accelerator", lambda: True)
            # JAX keeps traces by device. This setting changes no number, and keeps them apart too.
            stack.enter_context(jax.default_matmul_precision("highest"))

        yield begin


def loops_that_depend_on_data(function, *arguments):
    """In the program as it is lowered for an NVIDIA GPU."""
    text = export.export(jax.jit(function), platforms=["cuda"])(*arguments).mlir_module()
    conditions = re.findall(r"stablehlo\.while.*?\bcond \{(.*?)\} do \{", text, re.DOTALL)
    assert len(conditions) == text.count("stablehlo.while") > 0
    # A scan only compares its counter with a constant.
    counted = (
        r"\s*%\d+ = stablehlo\.compare +LT, %iterArg\w*, %c(_\d+)?,.*\s*stablehlo\.return.*\s*"
    )
    loops = [condition for condition in conditions if not re.fullmatch(counted, condition)]
    return loops + re.findall(r"stablehlo\.(?:if|case)|callback", text)


def with_gradient(likelihood, model, table):
    def total(parameters, model, theta, frequencies):
        return likelihood(parameters, model=model, theta=theta, frequencies=frequencies).sum()

    def function(parameters):
        return jax.tree.leaves(jax.value_and_grad(total, range(4))(parameters, model, 0.02, table))

    return lambda *arrays: function(stratum.MixtureParameters(*arrays))


@pytest.mark.parametrize(
    ("name", "related"), [*((name, False) for name in [*MODELS, "selected"]), ("gamma", True)]
)
def test_no_loop_or_branch_depends_on_data(name, related, accelerate):
    model, table, runs, people = replicates(name)
    evidence, proposition = model.observe(runs, table), proposition_of(people, related)
    shares = (0.35, 0.65) if related else (0.3, 0.5, 0.2)
    draws = jax.tree.map(lambda v: v.repeat(2, 1), a_draw(evidence, shares))
    in_turn = evidence.likelihood(proposition)
    accelerate()
    likelihood = evidence.likelihood(proposition)
    stacked = stratum.stack([likelihood] * 2)
    found = loops_that_depend_on_data(with_gradient(stacked, model, table), *draws)
    assert not found
    np.testing.assert_allclose(stacked(draws), [in_turn(draws)] * 2, 0, 1e-9)


def test_nor_does_one_of_joint_evidence_and_the_check_sees_those_of_a_cpu(accelerate):
    trace = stratum.Profile(peaks("trace", {"M0": {"10": 150, "11": 420}}), model="euroformix")
    evidence = stratum.observe_jointly(
        [sequenced({A: 300, B: 95, C: 41}), trace], SEQUENCES, contributors=2
    )
    found, slopes = [], []
    for _ in "in turn", "in waves":
        likelihood = evidence.likelihood(stratum.Proposition(2))
        function = with_gradient(likelihood, evidence.models, SEQUENCES)
        found.append(loops_that_depend_on_data(function, *a_draw(evidence)))
        slopes.append(np.concatenate(list(map(np.ravel, jax.jit(function)(*a_draw(evidence))))))
        accelerate()
    assert found[0] and not found[1]
    np.testing.assert_allclose(*slopes, 1e-9, 1e-9)


def test_series_of_a_fixed_length_give_the_same_drop_out(accelerate):
    doses = jnp.geomspace(1e-4, 30, 200)

    def drop_outs():
        gamma = [special.log_gamma_cdf(doses / cv**2, 0.1 / cv**2) for cv in (0.01, 0.2, 2.0)]
        counts = depth.NEGATIVE_BINOMIAL.log_drop_out
        return [*gamma, *(counts(doses, threshold, 300.0, 0.05) for threshold in (11.0, 999.0))]

    expected = drop_outs()
    accelerate()
    np.testing.assert_allclose(drop_outs(), expected, 1e-13, 1e-13)


@pytest.fixture
def device_calls(monkeypatch):
    """How many calls went into each call of the device."""
    sizes, run = [], lockstep._Pool.run
    monkeypatch.setattr(
        lockstep._Pool, "run", lambda pool, calls: sizes.append(len(calls)) or run(pool, calls)
    )
    monkeypatch.setattr(lockstep, "_SIZES", (1, 64))
    return sizes


def test_a_batch_calls_the_device_by_the_round(accelerate, device_calls, monkeypatch):
    lab = {
        "calibration": toy.calibration(),
        "frequencies": small_cases.options("gaussian")["frequencies"],
    }
    drawn = stratum.simulate(**lab, contributors=[1, 2], samples=8)
    count = partial(stratum.noc, drawn.profiles, **lab, max_contributors=2, precision=0.15)
    expected = count().table
    accelerate()
    monkeypatch.setattr(lockstep, "_alone", None)
    pd.testing.assert_frame_equal(count(scheduler="local").table, expected, rtol=1e-7)
    together, calls = len(device_calls), sum(device_calls)
    device_calls.clear()
    # The rounds of the slowest sample, with at most one call in each for each number of people.
    slowest = 0
    for sample in expected["sample"][[0, 8]]:
        count(samples=sample)
        slowest, device_calls[:] = max(slowest, len(device_calls)), []
    assert together <= 3 * slowest and calls > 5 * together
    assert workers.samples_at_once() > len(expected)


@pytest.mark.slow
def test_starts_references_and_validations_go_together_too(accelerate, device_calls, monkeypatch):
    options = small_cases.options("gaussian")
    drawn = small_cases.simulated("gaussian", samples=2)
    case = drawn.profiles, drawn.genotypes

    def results():
        ratio = stratum.lr(*case, poi="person1", contributors=2, samples="sample1", **options)
        study = stratum.validate(*case, truth=drawn.truth, **options).comparisons
        return [ratio.log10_lr, *study["log10_lr"]]

    expected = results()
    accelerate()
    monkeypatch.setattr(lockstep, "_SIZES", (1, 4))
    monkeypatch.setattr(lockstep, "_alone", None)
    np.testing.assert_allclose(results(), expected, atol=1e-4)
    assert Counter(device_calls)[4] > 2


def test_calls_keep_to_the_memory_and_a_failure_to_its_task(accelerate, device_calls, monkeypatch):
    accelerate()
    monkeypatch.setattr(lockstep, "_SIZES", (1, 4, 16))
    monkeypatch.setattr(devices, "device_bytes", lambda: 10 * 3 * 8000 / lockstep._SHARE_OF_MEMORY)
    product = Program(jnp.dot)

    def task(number):
        values, total = Resident(np.full(1000, float(number))), 0
        try:
            for _ in range(1 + number % 3):
                weights = np.ones(999 if number == 7 else 1000) / 1000
                total += (yield from results_of([Call(product, values, (weights,))]))[0]
        except TypeError:
            return -1
        return float(total)

    expected = [-1 if n == 7 else n * (1 + n % 3) for n in range(40)]
    assert finish(side_by_side(map(task, range(40)), at_once=25)) == pytest.approx(expected)
    assert max(device_calls) == 4
