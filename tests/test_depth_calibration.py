"""Calibrating the gamma and negative binomial models, and typing a calibration in."""

import json

import assays
import numpy as np
import pytest

import stratum
from stratum.genetics.stutter import product_of, stutter_proportion


@pytest.mark.parametrize("kind", ["sequences", "lengths", "snps"])
def test_calibration_recovers_the_simulated_parameters(kind, tmp_path):
    # Strong profiles, since only stutter above the threshold is fitted.
    singles = stratum.simulate(
        **assays.options("gamma", kind), samples=400, amplitude=(20_000, 40_000), cv=0.05
    )
    model = "gamma" if kind == "lengths" else None
    fitted = stratum.calibrate(
        singles.profiles, singles.genotypes, singles.donors, model=model, threshold=11,
        fewest_stutters=30,
    )  # fmt: skip
    table = fitted.parameters.loc[assays.MARKERS]
    assert fitted.model.name == "gamma"
    np.testing.assert_allclose(table["efficiency"], assays.EFFICIENCIES, 0.01)
    assert table["noise_p"].mean() == pytest.approx(0.8, abs=0.03)
    assert table["noise_lambda"].mean() == pytest.approx(3.0, rel=0.12)
    for name, truth in assays.STUTTER[kind].items():
        for lengths in [(9, 3), (13, 4)]:
            found = [
                stutter_proportion(m.stutter[name], lengths) for m in fitted.model.markers.values()
            ]
            # The paper's response leaves out what the parent's other stutters take: up to 15%.
            assert 0.97 < np.median(found) / stutter_proportion(truth, lengths) < 1.17
    assert {k for m in fitted.model.markers.values() for k in m.stutter} == set(
        assays.STUTTER[kind]
    )

    fitted.save(tmp_path / "cal.json")
    assert stratum.read_calibration(tmp_path / "cal.json").model == fitted.model
    assert "person" not in (tmp_path / "cal.json").read_text()
    assert fitted.plot().axes


def test_types_are_named_by_block_rank_and_a_block_may_vanish():
    parent = "[TCTG]3 TCA [TCTA]12"
    assert product_of("M", parent, "FWBW").allele == "[TCTG]2 TCA [TCTA]13"
    assert product_of("M", parent, "BWFW").allele == "[TCTG]4 TCA [TCTA]11"
    assert product_of("M", "13:TCTG [TCTA]12", "BW2") == ("12:[TCTA]12", (1,))
    assert product_of("M", "A", "BW1") is product_of("AMEL", "X", "BW1") is None


TYPED = {
    "Penta D": {
        "threshold": 11,
        "efficiency": 0.5,
        "noise_p": 0.9,
        "noise_lambda": 3,
        "stutter": {"BW": [-4.4, 0.13]},
    },
    "vWA": {
        "threshold": 11,
        "efficiency": 1.5,
        "noise_p": 0.8,
        "noise_lambda": 2,
        "stutter": {"FW1": [-4]},
    },
}


def test_a_typed_table_reads_alike_as_json_as_text_and_from_a_result(tmp_path):
    (tmp_path / "t.json").write_text(json.dumps(TYPED))
    (tmp_path / "t.csv").write_text(
        "Table 1\nMarker;T;A;p;lambda;BW1;FW1\nPENTA D;11;0,5;0,9;3;\N{MINUS SIGN}4,4/0,13;NA\n"
        "VWA;11;1,5;0,8;2;;-4\n",
        encoding="utf-8",
    )
    typed = stratum.read_calibration(tmp_path / "t.json")
    assert typed.model.markers["PENTAD"].stutter == {"BW1": (-4.4, 0.13)}
    assert stratum.read_calibration(tmp_path / "t.csv").model == typed.model
    assert stratum.read_calibration(typed.parameters).model == typed.model
    assert "from a table" in repr(typed)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"noise_p": 90}, "marker vWA: noise_p must be"),
        ({"efficiency": None}, "marker vWA: there is no efficiency"),
        ({"stuter": {}}, "'stuter' is not among"),
        ({"stutter": {"BW1": [0.08]}}, "stutter_coefficients"),
        ({"stutter": {"n-1": [-3]}}, "no type of stutter"),
    ],
)
def test_a_mistyped_table_is_refused(tmp_path, change, message):
    (tmp_path / "t.json").write_text(json.dumps(TYPED | {"vWA": TYPED["vWA"] | change}))
    with pytest.raises(stratum.InputError, match=message):
        stratum.read_calibration(tmp_path / "t.json")


def test_ratios_become_proportions():
    ratios = [0.05, 0.1, 0.2]
    coefficients = stratum.stutter_coefficients(ratios, [8, 12, 16])
    found = [stutter_proportion(coefficients, [length]) for length in (8, 12, 16)]
    assert found == pytest.approx([ratio / (1 + ratio) for ratio in ratios])


def test_a_higher_threshold_thins_the_noise():
    marker = assays.calibration("snps").model.markers["M0"]
    rng = np.random.default_rng(0)
    heights = np.arange(11, 1001)
    kept = (heights**-4.0)[heights >= 15].sum() / (heights**-4.0).sum()
    left = rng.binomial(rng.geometric(0.8, 200_000) - 1, kept)
    assert marker.at_threshold(15).noise_p == pytest.approx((left == 0).mean(), abs=0.002)


def test_too_few_profiles_and_missing_genotypes_are_refused():
    singles = stratum.simulate(**assays.options("gamma", "sequences"), samples=3)
    with pytest.raises(stratum.InputError, match="need 5 profiles"):
        stratum.calibrate(singles.profiles, singles.genotypes, singles.donors)
    with pytest.raises(stratum.InputError, match="genotypes"):
        stratum.calibrate(singles.profiles)
    with pytest.raises(stratum.InputError, match="use gamma"):
        stratum.calibrate(
            singles.profiles.assign(dye="B", size=100.0),
            singles.genotypes,
            singles.donors,
            model="molecular",
        )
