"""A program from disk gives what tracing gives, and is never taken for another."""

import subprocess
import sys
import time

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial

from stratum import CANDIDATES, jit_for_one_core
from stratum.components.depth import GAMMA, NEGATIVE_BINOMIAL
from stratum.digests import digest
from stratum.inference.fit import maximise
from stratum.runtime import traces
from stratum.runtime.devices import on_device
from stratum.runtime.threads import in_threads


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr(traces, "_folder", tmp_path / "traces")
    return tmp_path / "traces"


def test_a_program_is_traced_once_for_each_shape_and_code(folder, monkeypatch):
    traced = []

    def program(function, values):
        traced.append(values.shape)
        return function(values)

    def call(power, length):
        function = Partial(lambda values: (values**power).sum())
        return float(jax.jit(traces.traced_once(program))(function, jnp.full(length, 2.0)))

    assert [call(2, 3), call(2, 3), call(3, 3), call(2, 4)] == [12, 12, 24, 16]
    assert len(traced) == len(list(folder.iterdir())) == 3
    monkeypatch.setattr(traces, "_software", lambda: "an upgrade")
    assert (call(2, 3), len(traced)) == (12, 4)


def test_the_depth_families_have_programs_of_their_own():
    assert digest(GAMMA) != digest(NEGATIVE_BINOMIAL)
    for name in GAMMA._fields:
        changed = GAMMA._replace(**{name: getattr(NEGATIVE_BINOMIAL, name)})
        assert digest(changed) != digest(GAMMA), name


def test_static_arguments_and_fits_pass_and_each_law_has_its_own_program(folder, x64):
    def program(centre, start):
        return maximise(lambda x: -((x - centre) ** 2).sum(), start)

    for centre in 1.0, 2.0, 1.0:
        fit = jax.jit(traces.traced_once(program), static_argnums=0)(centre, jnp.zeros(2))
        assert fit.converged and fit.point.tolist() == pytest.approx([centre] * 2)
    assert len(list(folder.iterdir())) == 2
    laws = {candidate.law for candidate in CANDIDATES.values()}
    assert len(set(map(digest, laws))) == len(laws)


@pytest.mark.parametrize("compiled", [jit_for_one_core, lambda f: jax.jit(traces.traced_once(f))])
def test_threads_take_turns_to_trace(compiled):
    events = []

    def program(values):
        events.append("begin")
        time.sleep(0.05)
        events.append("end")
        return values.sum()

    sums = in_threads(compiled(program), [np.ones(n, np.float32) for n in (1, 2, 3)], workers=3)
    assert (list(sums), events) == ([1, 2, 3], ["begin", "end"] * 3)


def test_a_damaged_trace_is_made_again(folder):
    def call():
        return float(jax.jit(traces.traced_once(lambda values: values.sum()))(jnp.ones(3)))

    assert call() == 3
    (entry,) = folder.iterdir()
    whole = entry.read_bytes()
    for damaged in b"", whole[:50], whole[:-9] + b"\xff" * 9:
        entry.write_bytes(damaged)
        assert (
            call() == 3 and len(entry.read_bytes()) == len(whole) and entry.read_bytes() != damaged
        )


def test_a_damaged_compiled_program_is_made_again(tmp_path):
    code = "import jax, stratum, sys; stratum.enable_compile_cache(sys.argv[1])"
    code += "; print(jax.jit(abs)(-3))"

    def run():
        done = subprocess.run(
            [sys.executable, "-c", code, tmp_path], capture_output=True, text=True
        )
        return done.stdout, done.stderr

    first = run()
    (entry,) = tmp_path.glob("jit_abs-*-cache")
    entry.write_bytes(b"half of")
    assert run() == first == ("3\n", "") and entry.stat().st_size > 100


def test_a_trace_is_for_the_chosen_device_and_not_the_default_one(folder, monkeypatch):
    monkeypatch.setattr(traces.export, "default_export_platform", lambda: "cuda")
    with on_device("cpu"):
        assert jax.jit(traces.traced_once(lambda values: values.sum()))(jnp.ones(3)) == 3
