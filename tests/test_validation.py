"""Validation studies, and their measures against plain definitions."""

import assays
import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import stratum
from stratum.analyses.compare import FILES
from stratum.io.studies import read_donor_lists

OPTIONS = assays.options("gamma", "sequences")


def invented(model="a", noise=0.0, true=300, false=900):
    """LRs that mean what they say, until noise is added."""
    rng = np.random.default_rng(0)
    contributor = np.arange(true + false) < true
    values = rng.normal(np.where(contributor, 2, -2), 2) / np.log(10)
    columns = {"model": model, "sample": [f"s{n % 40}" for n in range(true + false)]}
    columns |= {"reference": list(map(str, range(true + false))), "contributor": contributor}
    columns |= {
        "contributors": 2,
        "log10_lr": (values + rng.normal(0, noise, len(values))).round(1),
    }
    columns |= {"log10_error": 0.0, "drop_outs": 0, "fit_p_hp": 0.5, "fit_p_hd": 0.5}
    return pd.DataFrame(columns | {"status": "ok", "method": "maximised", "theta": 0.01})


def wins(table):
    true, false = (
        table["log10_lr"][table["contributor"] == side].to_numpy() for side in (True, False)
    )
    return (true[:, None] > false) + (true[:, None] == false) / 2


def delong_error(wins):
    return np.sqrt(sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1)))


def test_the_measures_equal_their_definitions():
    table, noisy = invented(), invented("b", noise=0.7)
    result = stratum.compare([table, stratum.Validation(noisy)])
    row, true, false = result.summary.loc["a"], table["log10_lr"][:300], table["log10_lr"][300:]
    assert row["auc"] == pytest.approx(wins(table).mean())
    assert row["auc_high"] - row["auc"] == pytest.approx(1.959964 * delong_error(wins(table)))
    cost = np.log2(1 + 10**-true).mean() / 2 + np.log2(1 + 10**false).mean() / 2
    assert row["cost"] == pytest.approx(cost)
    assert cost - 0.03 < row["least_cost"] < cost
    counts = result.rates.loc["a", 1.0][["false_negatives", "false_positives"]]
    assert counts.tolist() == [(true <= 1).sum(), (false > 1).sum()]
    curve = result.roc.loc["a"]
    assert -np.trapezoid(*curve.iloc[:, :2].to_numpy().T) == pytest.approx(row["auc"])
    bands = result.calibration.loc["a"]
    assert (abs(bands["contributors"] - bands["implied"]) < 3 * np.sqrt(bands["implied"] + 1)).all()

    difference, gap = result.differences.loc["a", "b"], wins(table) - wins(noisy)
    assert difference["auc"] == pytest.approx(gap.mean())
    assert difference["auc_p_value"] == pytest.approx(2 * norm.sf(gap.mean() / delong_error(gap)))
    assert difference["cost"] < 0


def test_a_saved_study_reads_back_and_names_stay_text(tmp_path):
    table = invented().assign(reference=lambda rows: "=" + rows["reference"], template=0.5)
    table.loc[0, ["log10_lr", "status"]] = np.nan, "did not converge"
    result = stratum.Validation(table)
    result.save(tmp_path)
    assert all((tmp_path / name).stat().st_size for name in FILES)
    assert "'=1," in (tmp_path / "comparisons.csv").read_text()
    again = stratum.compare([tmp_path])
    pd.testing.assert_frame_equal(again.comparisons[table.columns], table, check_dtype=False)
    assert again.summary.loc["a", ["true", "failed"]].tolist() == [299, 1]
    assert stratum.compare({"x": tmp_path, "y": result}).differences["auc_p_value"].item() == 1
    with pytest.raises(stratum.InputError, match="give each a name"):
        stratum.compare([tmp_path, result])
    with pytest.raises(stratum.InputError, match="disagree"):
        stratum.compare([table, table.assign(model="b", contributor=~table["contributor"])])


@pytest.fixture(scope="module")
def mixtures():
    return stratum.simulate(**OPTIONS, proportions=[1, 5], samples=2, amplitude=400, cv=0.3)


@pytest.mark.parametrize("method", ["maximise", "integrate"])
def test_a_study_gives_the_lrs_of_lr_and_search(mixtures, method):
    truth = mixtures.truth.assign(known=["person2", ""])
    blank = mixtures.profiles.assign(sample="blank", allele="", height=0).drop_duplicates()
    truth = pd.concat([truth, pd.DataFrame({"sample": ["blank"], "donors": "person1"})])
    result = stratum.validate(
        [mixtures.profiles, blank], mixtures.genotypes, truth=truth, method=method, **OPTIONS
    )
    assert result.summary.loc["gamma", ["true", "false", "failed", "auc"]].tolist() == [3, 4, 4, 1]
    row = result.comparisons.set_index(["sample", "reference"]).loc["sample1", "person1"]
    case = mixtures.profiles[mixtures.profiles["sample"] == "sample1"], mixtures.genotypes
    people = {"contributors": 2, "known": "person2"}
    if method == "maximise":
        expected = stratum.lr(*case, poi="person1", **people, **OPTIONS).log10_lr
    else:
        expected = stratum.search(*case, **people, **OPTIONS).table["log10_lr"][0]
    assert row["log10_lr"] == pytest.approx(expected)
    seen = set(zip(case[0]["marker"], case[0]["allele"], strict=True))
    missing = [
        (m, a) not in seen for m, pair in mixtures.genotypes["person1"].items() for a in pair
    ]
    assert row["drop_outs"] == sum(missing) > 0
    assert 0 < row["fit_p_hd"] < 1
    assert row["amplitude"] == pytest.approx(400)
    assert result.by("sample")["true"].tolist() == [0, 1, 2]


@pytest.mark.parametrize("donors", ["Ann Lee;7", "ann lee, 007", "7 + Ann Lee"])
def test_donors_are_listed_as_people_type_them(donors):
    table = pd.DataFrame({"Sample Name": ["a", "b"], "Donors": [donors, "7 8"], "NOC": ["", 3]})
    truths = read_donor_lists(table, ["Ann Lee", "7", "8"])
    assert (set(truths["a"].donors), truths["a"].contributors) == ({"Ann Lee", "7"}, 2)
    assert truths["b"][:3] == (["7", "8"], [], 3)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"donors": "person1;persn2"}, "line 2: 'persn2' is not among the references"),
        ({"donors": "person1;person2", "contributors": 1}, "has 2 donors"),
        ({"donors": "person1", "known": "person2"}, "is known, but is no donor"),
        ({"donors": "person1", "sample": "other"}, "names 0 of the samples"),
    ],
)
def test_a_wrong_truth_is_refused(mixtures, columns, message):
    truth = pd.DataFrame([{"sample": "sample1"} | columns])
    with pytest.raises(stratum.InputError, match=message):
        stratum.validate(mixtures.profiles, mixtures.genotypes, truth=truth, **OPTIONS)
