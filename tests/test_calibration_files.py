import json
from pathlib import Path

import assays
import pytest
import toy

import stratum
from stratum.cases.calibration import MODELS
from stratum.errors import InputError
from stratum.io.calibrations import read_document, write_document


@pytest.mark.parametrize("name", ["lab.json", "lab.txt", "lab.csv", "lab"])
def test_a_saved_calibration_opens_under_any_name(tmp_path, name):
    write_document({"model": "gaussian"}, tmp_path / name)
    assert read_document(tmp_path / name)["model"] == "gaussian"


def test_a_typed_table_opens_and_broken_json_is_named(tmp_path):
    text = "Marker,threshold,efficiency,noise_p,noise_lambda\nTH01,11,1.0,0.5,0.1\n"
    for name in "typed.csv", "typed.json":
        (tmp_path / name).write_text(text)
    assert read_document(tmp_path / "typed.csv")["model"] == "gamma"
    with pytest.raises(InputError, match="not JSON"):
        read_document(tmp_path / "typed.json")


@pytest.mark.parametrize("model", MODELS)
def test_a_released_calibration_of_each_kind_opens_whole_and_works(tmp_path, model):
    """These files were written by a released stratum, from simulations. Never write them again."""
    path = Path(__file__).parent / "fixtures" / f"calibration-1-{model}.json"
    calibration = stratum.read_calibration(path)
    calibration.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text()) == json.loads(path.read_text())
    table = (
        toy.frequencies()
        if "kit" in json.loads(path.read_text())
        else assays.frequencies("sequences")
    )
    drawn = stratum.simulate(calibration, table, contributors=1, amplitude=2000)
    assert 500 < drawn.profiles["height"].max() < 20_000
