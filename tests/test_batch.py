"""However a batch is run, stopped or ordered, each sample gets the same numbers."""

import json
import os
import signal
import subprocess
import sys
import time
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial

import jax
import pandas as pd
import pytest
import toy
from distributed import Client, LocalCluster

import stratum
from stratum.digests import digest
from stratum.runtime.batch import Batch, Outcome, _as_they_end
from stratum.runtime.lockstep import without_calls
from stratum.runtime.workers import Workers


@pytest.fixture(scope="module")
def drawn():
    return stratum.simulate(toy.calibration(), toy.frequencies(), contributors=[1, 2], samples=12)


@pytest.fixture(scope="module")
def count(drawn):
    empty = drawn.profiles[:1].assign(sample="empty", allele="", height=0.0)
    model = {"calibration": toy.calibration(), "frequencies": toy.frequencies()}
    return partial(
        stratum.noc, profiles=pd.concat([drawn.profiles, empty]), max_contributors=2, **model
    )


@pytest.fixture(scope="module")
def serial(count):
    result = count(workers=1)
    assert result.table["status"].value_counts().to_dict() == {"ok": 24, "empty profile": 1}
    return result


@pytest.fixture(scope="module")
def cluster():
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with (
        LocalCluster(n_workers=2, **settings) as local,
        Client(local, set_as_default=False) as client,
    ):
        client.run(stratum.enable_compile_cache, jax.config.values["jax_compilation_cache_dir"])
        yield client


def assert_same(result, expected):
    for table in "table", "notes", "errors":
        pd.testing.assert_frame_equal(
            getattr(result, table), getattr(expected, table), check_exact=True
        )
    assert result.settings == expected.settings


def wait_for_samples(path, count, running):
    while not (path.exists() and path.read_bytes().count(b"\n") > count):
        assert running()
        time.sleep(0.005)


def test_a_result_does_not_depend_on_its_place(count, serial):
    runs = [run for _, run in count.keywords["profiles"].groupby("sample", sort=False)]
    others = count(profiles=pd.concat(runs[::-2]), workers=3).table.set_index("sample")
    pd.testing.assert_frame_equal(
        others, serial.table.set_index("sample").loc[others.index], check_exact=True
    )


@pytest.mark.slow
@pytest.mark.xdist_group("cluster")
def test_a_cluster_gives_the_serial_numbers(count, serial, cluster):
    assert_same(count(scheduler=cluster.scheduler.address), serial)


@pytest.mark.slow
@pytest.mark.xdist_group("cluster")
def test_a_cluster_that_loses_a_worker_gives_them_too(count, serial, cluster, tmp_path):
    before = set(cluster.run(os.getpid).values())
    with ThreadPoolExecutor() as pool:
        running = pool.submit(count, scheduler=cluster, checkpoint=tmp_path / "saved")
        wait_for_samples(tmp_path / "saved", 2, lambda: not running.done())
        os.kill(min(before), signal.SIGKILL)
        assert not running.done()
        assert_same(running.result(), serial)


@pytest.mark.slow
@pytest.mark.xdist_group("cluster")
def test_workers_without_the_device_stop_the_batch(count, cluster):
    with pytest.raises(stratum.InputError, match="no device gpu:99"):
        count(scheduler=cluster, device="gpu:99")


@pytest.mark.slow
@pytest.mark.xdist_group("cluster")
def test_a_killed_command_resumes_to_the_serial_numbers(count, serial, cluster, tmp_path):
    count.keywords["profiles"].to_csv(tmp_path / "case.csv", index=False)
    toy.calibration().save(tmp_path / "toy.json")
    pd.DataFrame(toy.frequencies().markers).rename_axis("Allele").to_csv(tmp_path / "freq.csv")
    words = "noc case.csv --calibration toy.json --frequencies freq.csv --out o.csv"
    words += " --max-contributors 2"
    command = [
        sys.executable,
        "-m",
        "stratum",
        *words.split(),
        "--scheduler",
        cluster.scheduler.address,
    ]
    first = subprocess.Popen(command, cwd=tmp_path)
    wait_for_samples(saved := tmp_path / "o.csv.partial", 3, lambda: first.poll() is None)
    first.kill()
    first.wait()
    assert not (tmp_path / "o.csv").exists()

    refused = subprocess.run(
        [*command, "--seed", "1"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (refused.returncode, "changed: seed" in refused.stderr) == (1, True)
    # A mark on a saved sample shows that it is not counted again.
    header, sample, *rest = saved.read_text().splitlines(keepends=True)
    name, outcome = json.loads(sample)
    outcome[0]["mc_error"] = [9.0]
    saved.write_text("".join([header, json.dumps([name, outcome]), "\n", *rest, '["half a li']))
    subprocess.run(command, cwd=tmp_path, check=True)
    expected = serial.table.assign(
        mc_error=serial.table["mc_error"].mask(serial.table["sample"] == name, 9.0)
    )
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "o.csv", dtype={"noc": "Int64"}),
        expected,
        check_dtype=False,
        rtol=1e-9,
    )
    assert not saved.exists()


def test_a_checkpoint_keeps_results_exactly_and_refuses_other_inputs(count, serial, tmp_path):
    saved = partial(count, checkpoint=tmp_path / "saved")
    assert_same(saved(), serial)
    assert (tmp_path / "saved").stat().st_mode & 0o077 == 0
    assert_same(saved(profiles=count.keywords["profiles"].assign(file="moved.csv")), serial)
    taller = count.keywords["profiles"].assign(height=lambda peaks: peaks["height"] * 2)
    for name, change in [
        ("profiles", {"profiles": taller}),
        ("model", {"threshold": 20}),
        ("frequencies", {"min_frequency": 0.01}),
        ("propositions", {"theta": 0.03}),
    ]:
        with pytest.raises(stratum.InputError, match=rf"changed: {name}\)"):
            saved(**change)
    (tmp_path / "saved").write_text("someone's notes\n")
    with pytest.raises(stratum.InputError, match="not a checkpoint"):
        saved()


def test_search_and_validate_resume_exactly(drawn, tmp_path):
    case = (
        drawn.profiles.query("sample in ['sample01', 'sample02']"),
        drawn.genotypes,
        toy.frequencies(),
    )
    for name, analysis in [
        ("table", partial(stratum.search, contributors=1)),
        ("comparisons", partial(stratum.validate, truth=drawn.truth)),
    ]:
        first, again = (
            analysis(*case, calibration=toy.calibration(), checkpoint=tmp_path / name) for _ in "12"
        )
        assert getattr(first, name)["log10_lr"].notna().all()
        pd.testing.assert_frame_equal(getattr(first, name), getattr(again, name), check_exact=True)


def test_a_crash_is_recorded_and_tried_again(tmp_path):
    tried = []

    def job(peaks):
        tried.append(height := peaks["height"][0])
        return without_calls(Outcome({"value": [1 / int(height)]}))

    samples = {name: pd.DataFrame({"height": [n], "file": ""}) for n, name in enumerate("abc")}
    for _ in range(2):
        done = Batch(workers=1, checkpoint=tmp_path / "saved").run(
            "Dividing", partial(job), samples
        )
        assert "ZeroDivisionError" in done["a"].failure
        assert done["c"].columns == {"value": [0.5]}
    assert tried == [0, 1, 2, 0]


def test_a_sample_that_kills_its_workers_takes_none_of_its_group_with_it():
    class KilledWorker(Exception):
        pass

    def submit(items):
        future = Future()
        future.set_exception(KilledWorker()) if 3 in items else future.set_result(items)
        return future

    ended = dict(_as_they_end(Workers(submit, 5, lambda: 2), ((str(n), n) for n in range(8))))
    assert "KilledWorker" in ended.pop("3").failure
    assert ended == {str(n): n for n in range(8) if n != 3}


def test_a_checkpoint_does_not_vouch_for_a_users_own_code(count, tmp_path):
    class Mine(type(toy.calibration().model)):
        pass

    with pytest.raises(stratum.InputError, match="your own model"):
        count(
            calibration=None, model=Mine(**vars(toy.calibration().model)), checkpoint=tmp_path / "c"
        )


def test_a_digest_follows_the_content():
    assert digest({"threshold": 50}) == digest({"threshold": 50.0}) != digest({"threshold": "50"})
    assert digest([[1], 2]) != digest([[1, 2]])
    assert digest({"a", "b"}) == digest({"b", "a"}) != digest(["ab"]) != digest(["a", "b"])


def test_an_absent_device_or_scheduler_is_an_error(count):
    for device in "gpu:99", "cpu:99", "abacus":
        with pytest.raises(stratum.InputError, match="device"):
            count(device=device)
    with pytest.raises(stratum.InputError, match="cannot reach"):
        count(scheduler="nonsense://127.0.0.1:1")
