"""Configs are checked before they run, and a run's folder says how to repeat it."""

import json
from pathlib import Path

import pandas as pd
import pytest
import toy

import stratum
from stratum.analyses.run import ANALYSES, read_config

CONFIGS = sorted((Path(__file__).parents[1] / "configs").glob("*.toml"))
CONFIGS = [path for path in CONFIGS if path.stem != "demo"]
SIMULATED = [path for path in CONFIGS if "paper" not in path.stem]
STEPS = """
calibration = "toy.json"
frequencies = "freq.csv"

[drawn]
analysis = "simulate"
contributors = [1, 2]
amplitude = 2000

[noc]
profiles = "@drawn.profiles"
max_contributors = 2
threshold = { default = 5, M1 = 7.5 }
seed = 3

[score]
counts = "@noc"
truth = [{ sample = "sample1", contributors = 1 }, { sample = "sample2", contributors = 2 }]
"""


@pytest.fixture
def config(tmp_path):
    toy.calibration().save(tmp_path / "toy.json")
    pd.DataFrame(toy.frequencies().markers).rename_axis("Allele").to_csv(tmp_path / "freq.csv")
    (tmp_path / "steps.toml").write_text(STEPS)
    return tmp_path / "steps.toml"


def test_a_run_keeps_its_tables_plots_settings_versions_and_digests(config, tmp_path):
    run = stratum.run(config, out := tmp_path / "out")
    options = {"max_contributors": 2, "threshold": {"default": 5, "M1": 7.5}, "seed": 3}
    direct = stratum.noc(
        run["drawn"].profiles, tmp_path / "toy.json", tmp_path / "freq.csv", **options
    )
    pd.testing.assert_frame_equal(pd.read_csv(out / "noc/noc.csv"), direct.table, check_dtype=False)
    for file in ("noc/plot.png", "noc/notes.csv", "score/overview.csv", "drawn/profiles.csv"):
        assert (out / file).stat().st_size
    assert "<h2>score</h2>" in (out / "report.html").read_text(encoding="utf-8")
    assert (out / "config.toml").read_text() == STEPS
    assert not list(out.glob("*.partial"))
    record = json.loads((out / "run.json").read_text())
    step = record["steps"]["noc"]
    assert (step["settings"]["seed"], step["settings"]["theta"]) == (3, 0.01)
    assert step["applied"]["by_sample"]["sample1"]["threshold"]["M1"] == 8
    assert set(step["sha256"].values()) == {file["sha256"] for file in step["inputs"]} - {""}
    assert {"jax", "stratum-dna"} <= record["versions"].keys()

    stratum.run(config, out)
    config.write_text(STEPS.replace("seed = 3", "seed = 4"))
    with pytest.raises(stratum.InputError, match=r"changed: seed of \[noc\]"):
        stratum.run(config, out)
    config.write_text(STEPS)
    (tmp_path / "freq.csv").write_text((tmp_path / "freq.csv").read_text() + "\n")
    with pytest.raises(stratum.InputError, match=r"changed: freq\.csv"):
        stratum.run(config, out)
    with pytest.raises(stratum.InputError, match="already holds other files"):
        stratum.run(config, tmp_path)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("max_contributors", "max_contributers", r"\[noc\].*did you mean 'max_contributors'"),
        ("frequencies =", "frequencies = 'nist1036'\nthetta =", "no setting 'thetta'"),
        ("[noc]", "[nocs]", "no analysis 'nocs'"),
        ("seed = 3", "seed = 'three'", "seed cannot be 'three'"),
        ("seed = 3", "seed = true", "seed cannot be True"),
        ("seed = 3", "seed = '3'", r"steps\.toml, \[noc\]: seed cannot be '3'$"),
        ("seed = 3", "seed = 3.0", "seed cannot be 3.0"),
        ("seed = 3", "theta = true", "theta cannot be True"),
        ("seed = 3", "degradation = 1", "degradation cannot be 1"),
        ("seed = 3", "progress = false", "no setting 'progress'"),
        ('"@drawn.profiles"', '["freq.csv", "x.csv"]', r"profiles: there is no file .*x\.csv$"),
        ("[score]", "[lr]\nevidence = [{ evidence = 1 }]\n[score]", "evidence: evidence cannot"),
        ("M1 = 7.5", "M1 = 'high'", "threshold cannot be"),
        ('profiles = "@drawn.profiles"', "", "needs the setting 'profiles'"),
        ("@drawn.profiles", "@drawn.profile", "did you mean 'profiles'"),
        ("@drawn.profiles", "@score", "no earlier step 'score'"),
        ("@drawn.profiles", "@drawn.genotypes", "profiles cannot be"),
        ('counts = "@noc"', 'counts = "@drawn"', "counts cannot be"),
        ("seed = 3", "model = '@drawn'", "model cannot be '@drawn'"),
        ("amplitude = 2000", "amplitude = [1, 2, 3]", "amplitude cannot be"),
        ("freq.csv", "nist", "nor among the built-in"),
        ("freq.csv", "absent.csv", r"no file .*absent\.csv"),
        ("[drawn]", '["../drawn"]', "name of its own"),
        ("[noc]", "[noc", "cannot read"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(config, tmp_path, old, new, message):
    config.write_text(STEPS.replace(old, new))
    with pytest.raises(stratum.InputError, match=message):
        stratum.run(config, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_step_that_failed_can_be_mended_in_place(config, tmp_path):
    config.write_text(
        "threshold = { default = 5 }"
        + STEPS.partition("[score]")[0].replace("seed = 3", "samples = 'none'")
    )
    with pytest.raises(stratum.InputError, match=r"\[noc\]: there is no sample"):
        stratum.run(config, tmp_path / "out")
    config.write_text(config.read_text().replace("'none'", "'sample1'"))
    assert stratum.run(config, tmp_path / "out")["noc"].table["noc"].tolist() == [1]


def test_one_analysis_needs_no_table_and_objects_are_tables(config):
    config.write_text("""analysis = "deconvolve"\ncontributors = 2
relative = { relationship = "sibling", of = "A" }
evidence = [{ evidence = "freq.csv", model = "euroformix" },
    { evidence = "freq.csv", calibration = "toy.json" }]""")
    arguments = read_config(config).steps["deconvolve"].arguments({})
    assert arguments["relative"] == stratum.Relative("sibling", of="A")
    assert [profile.model.name for profile in arguments["evidence"]] == ["euroformix", "gaussian"]


def test_the_configs_are_valid_and_cover_every_analysis(shared):
    plans = [read_config(path, shared / "data") for path in CONFIGS]
    assert {step.analysis for plan in plans for step in plan.steps.values()} == set(ANALYSES)


@pytest.mark.slow
@pytest.mark.parametrize("path", SIMULATED, ids=lambda path: path.stem)
def test_a_config_on_simulated_data_runs(path, tmp_path):
    for name, result in stratum.run(path, tmp_path).results.items():
        assert (tmp_path / name / "plot.png").exists()
        rows = getattr(result, "comparisons", getattr(result, "table", {}))
        assert set(rows.get("status", ["ok"])) == {"ok"}
