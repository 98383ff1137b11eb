"""The commands, from simulated files to a score."""

import json
import re
import subprocess
import sys

import assays
import pandas as pd
import pytest
import toy

import stratum
from stratum import cli
from stratum.io.genotypes import genotype_table


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("stratum.runtime.traces.keep_traces", lambda folder: None)
    toy.calibration().save("toy.json")
    pd.DataFrame(toy.frequencies().markers).rename_axis("Allele").to_csv("freq.csv")

    def run(command):
        monkeypatch.setattr(sys, "argv", ["stratum", *command.split()])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, "".join(capsys.readouterr())

    return run


def test_simulate_calibrate_count_and_score(run, tmp_path):
    source = "--calibration toy.json --frequencies freq.csv"
    assert run(f"simulate {source} --samples 150 --amplitude 30:4000 --out one")[0] == 0
    assert run(f"simulate {source} --samples 2 --proportions 1:3 --seed 1 --out two")[0] == 0
    code, said = run(
        "calibrate one/profiles.csv --genotypes one/genotypes.csv --donors one/donors.csv "
        "--model gaussian --out cal.json --plot cal.png"
    )
    assert (code, "150 profiles" in said) == (0, True)
    stored = (tmp_path / "cal.json").read_text()
    assert json.loads(stored)["model"] == "gaussian"
    assert "person" not in stored
    assert "sample0" not in stored

    noc = "noc two/profiles.csv --calibration cal.json --frequencies freq.csv --max-contributors 3"
    assert run(f"{noc} --threshold B=20 --seed 3 --out a.csv")[0] == 0
    assert run(f"{noc} --threshold B=20 --seed 3 --workers 1 --out b.csv")[0] == 0
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()
    twin = stratum.noc(
        "two/profiles.csv", "cal.json", "freq.csv", max_contributors=3, threshold={"B": 20}, seed=3
    )
    pd.testing.assert_frame_equal(pd.read_csv("a.csv"), twin.table, check_dtype=False)
    assert twin.table.noc.tolist() == [2, 2]

    code, said = run("score a.csv --truth two/truth.csv --profiles two/profiles.csv --plot s.png")
    assert (code, "accuracy" in said, "decay" in said) == (0, True, True)
    assert (tmp_path / "s.png").stat().st_size > 5000


def test_sequences_from_calibration_to_an_lr(run, tmp_path):
    assays.calibration("sequences").save("true.json")
    pd.DataFrame(assays.frequencies("sequences").markers).rename_axis("Allele").to_csv("seq.csv")
    assays.KIT.to_csv("kit.csv", index=False)
    source = "--calibration true.json --frequencies seq.csv"
    assert run(f"simulate {source} --samples 40 --out one")[0] == 0
    mixture = "--proportions 1:3 --replicates 2 --amplitude 2000"
    assert run(f"simulate {source} {mixture} --out two")[0] == 0
    training = "one/profiles.csv --genotypes one/genotypes.csv --donors one/donors.csv"
    assert run(f"calibrate {training} --out cal.json --plot cal.png")[0] == 0
    code, said = run(
        "lr two/profiles.csv --references two/genotypes.csv --frequencies seq.csv --poi person1 "
        "--known person2 --contributors 2 --sample sample1a --sample sample1b --theta 0.02 "
        "--calibration cal.json --kit kit.csv --stutter back --out lr.json --plot lr.png"
    )
    assert (code, "Hp: person2 + person1" in said, "theta 0.02" in said) == (0, True, True)
    options = {"poi": "person1", "known": "person2", "contributors": 2, "theta": 0.02}
    options |= {"samples": ["sample1a", "sample1b"], "calibration": "cal.json", "stutter": "back"}
    twin = stratum.lr("two/profiles.csv", "two/genotypes.csv", "seq.csv", kit="kit.csv", **options)
    assert json.loads((tmp_path / "lr.json").read_text()) == twin.to_json()
    assert twin.log10_lr > 5


def test_select_calibrate_and_read(run, tmp_path):
    source = "--calibration toy.json --frequencies freq.csv"
    assert run(f"simulate {source} --samples 150 --amplitude 30:4000 --out one")[0] == 0
    donors = "--genotypes one/genotypes.csv --donors one/donors.csv"
    code, said = run(
        f"select one/profiles.csv {donors} --candidate tp3 --candidate TP4 --candidate TP1 "
        "--folds 4 --group sample --out chosen"
    )
    assert (code, "--candidate TP4" in said, "TP1: not scored" in said) == (0, True, True)
    assert pd.read_csv("chosen/table.csv")["selected"].tolist() == [False, True]
    assert run(f"calibrate one/profiles.csv {donors} --candidate TP4 --out cal.json")[0] == 0
    command = f"readings cal.json --profiles one/profiles.csv {donors} --marker M3 --out r.csv"
    assert run(f"{command} --plot r.png")[0] == 0
    assert pd.read_csv("r.csv")["expected_height"].mean() == pytest.approx(474, rel=0.05)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("noc absent.csv --calibration toy.json --frequencies freq.csv --out o.csv", "absent.csv"),
        ("noc x.csv --calibration freq.csv --frequencies freq.csv --out o.csv", "not a stratum"),
        ("noc x.csv --calibration toy.json --frequencies freq.csv --out freq.csv", "also an input"),
        (
            "noc x.csv --calibration toy.json --frequencies freq.csv --out o.csv --prior a",
            "--prior",
        ),
        ("calibrate x.csv --genotypes g.csv --model best --out o.csv", "no model 'best'"),
        ("demo --out .", "already holds other files"),
    ],
)
def test_mistakes_get_one_line_and_no_output(run, tmp_path, command, message):
    code, said = run(command)
    assert (code, len(said.splitlines())) == (1, 1)
    assert message in said
    assert not (tmp_path / "o.csv").exists()


@pytest.mark.parametrize(
    ("file", "pattern", "new", "message"),
    [
        ("case.csv", r"(?m),[\d.]+$", ",-40", "height '-40'"),
        ("case.csv", r"(?m),[\d.]+$", ",high", "height 'high'"),
        ("case.csv", r"(?s).+", "", "case.csv is empty"),
        ("case.csv", r",M(\d)", r",K\1", "not the calibration's kit"),
        ("freq.csv", r"(?m)^8,[\d.]+", "8,0.7", "marker M0 sum to"),
        ("people.csv", "person1", "other", "'person1' is not among the references"),
        ("toy.json", r"(?s).{200}$", "", "toy.json is not a stratum calibration"),
        ("toy.json", '"version": 1', '"version": 2', "upgrade stratum"),
        ("toy.json", '"kit"', '"kat"', "damaged calibration"),
    ],
)
def test_a_bad_file_gets_one_line_and_no_output(run, tmp_path, file, pattern, new, message):
    drawn = stratum.simulate("toy.json", "freq.csv", contributors=1)
    drawn.profiles[["sample", "marker", "dye", "allele", "size", "height"]].to_csv("case.csv")
    genotype_table(drawn.genotypes).to_csv("people.csv", index=False)
    (tmp_path / file).write_text(re.sub(pattern, new, (tmp_path / file).read_text()))
    case = "--references people.csv --poi person1 --contributors 1 --out lr.json"
    code, said = run(f"lr case.csv --calibration toy.json --frequencies freq.csv {case}")
    assert (code, len(said.splitlines())) == (1, 1)
    assert message in said
    assert not (tmp_path / "lr.json").exists()


def test_read_reports_and_converts(run, tmp_path):
    rows = [f"=a,D3S1358,TCTA{'TCTG' * n}{'TCTA' * (15 - n)},{100 * n}" for n in (2, 3)]
    (tmp_path / "reads.csv").write_text("\n".join(["Sample,Locus,Sequence,Reads", *rows]))
    code, said = run("read reads.csv --names length --out lengths.csv --plot reads.png")
    assert (code, "reads.csv: profiles" in said) == (0, True)
    written = pd.read_csv("lengths.csv")[["sample", "allele", "height"]]
    assert written.to_numpy().tolist() == [["'=a", 16, 500]]


def test_a_misspelt_demo_setting_is_an_error(run, tmp_path):
    (tmp_path / "mine.toml").write_text("[mixtures]\nsample = 2\n")
    assert "no setting 'sample'" in run("demo --config mine.toml")[1]


def test_help_imports_no_jax_and_importing_changes_no_setting():
    program = (
        "import sys, stratum.cli; assert 'jax' not in sys.modules;"
        "import jax; before = dict(jax.config.values); from stratum import *;"
        "assert not {'pydantic', 'jinja2'} & set(sys.modules);"
        "assert all(jax.config.values[key] == value for key, value in before.items())"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_questions_after_the_lr(run, tmp_path):
    assays.calibration("lengths").save("cal.json")
    pd.DataFrame(assays.frequencies("lengths").markers).rename_axis("Allele").to_csv("f.csv")
    model = "--calibration cal.json --frequencies f.csv"
    assert run(f"simulate {model} --samples 2 --proportions 1:3 --amplitude 900 --out sim")[0] == 0
    both, people = f"sim/profiles.csv {model}", "--references sim/genotypes.csv"
    one = f"{both} --sample sample1 --contributors 2"
    for command, said, first_columns in [
        (f"deconvolve {one}", "unknown 2 (2", "contributor,proportion,marker,allele_1"),
        (f"diagnose {one} {people} --known person1", "fits better", "sample,marker,allele,height"),
        (
            f"search {both} {people} --contributors 2",
            "theta 0.01",
            "sample,reference,contributors,log10_lr",
        ),
        (f"non-contributors {one} --people 500", "500 simulated", "reference,log10_lr"),
    ]:
        code, output = run(f"{command} --out out.csv --plot out.png")
        assert (code, said in output) == (0, True), output
        assert (tmp_path / "out.csv").read_text().startswith(first_columns)
        assert run(f"{command} --out f.csv")[0] == 1

    study = f"validate {both} {people} --truth sim/truth.csv"
    assert run(f"{study} --out a")[0] == run(f"{study} --model negative-binomial --out b")[0] == 0
    code, output = run("compare a b --out both")
    assert (code, "auc_p_value" in output) == (0, True)
    assert "are inputs" in run("compare a b --out a")[1]

    assert run(f"lr {one} {people} --poi person1 --relative 0,1,0 --out lr.json")[0] == 0
    assert json.loads((tmp_path / "lr.json").read_text())["hd"]["relative"]["of"] == "person1"
    rows = "Evidence;Sample;Calibration\nprofiles.csv;sample1;../cal.json\nprofiles.csv;sample2;"
    joint = f"lr --joint sim/joint.csv --frequencies f.csv {people} --poi person1 --contributors 2"
    (tmp_path / "sim" / "joint.csv").write_text(rows)
    assert "joint.csv, line 3: give a calibration" in run(f"{joint} --out lr.json")[1]
    (tmp_path / "sim" / "joint.csv").write_text(rows + "../cal.json")
    assert "also an input" in run(f"{joint} --out cal.json")[1]
    assert run(f"{joint} --out lr.json")[0] == 0
    settings = json.loads((tmp_path / "lr.json").read_text())["settings"]
    assert settings["samples"] == ["sample1", "sample2"]
