import pytest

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
