"""Cross-validating candidates, and calibrating and using what is selected."""

import jax
import numpy as np
import pandas as pd
import pytest
import toy
from scipy import stats
from scipy_fits import fit_by_scipy, fold_errors

import stratum
from stratum import Candidate, Form, InputError
from stratum.components.catalogue import PAPER, PAPERS_CHOICE
from stratum.selection.ranking import FILES
from stratum.selection.select import with_folds

SKEWED = ["TP4-gamma", "SP1-log-normal", "NP2-log-normal"]


@pytest.fixture(scope="module")
def singles():
    return stratum.simulate(toy.calibration(), toy.frequencies(), samples=300, amplitude=(40, 5000))


@pytest.fixture(scope="module")
def records(singles):
    """With the true amplitudes, and a sample sheet that knows them roughly."""
    truth, rng = singles.truth.set_index("sample"), np.random.default_rng(0)
    level = truth["amplitude"] * np.exp(-200 * truth["decay"])
    sheet = pd.DataFrame(
        {"template": level * np.exp(80 * truth["decay"]) * rng.lognormal(0, 0.3, 300)}
    )
    sheet["Degradation index"] = np.exp(-134 * truth["decay"]).mask(rng.random(300) < 0.1)
    found = stratum.peak_records(
        singles.profiles, singles.genotypes, singles.donors, sheet=sheet, filters=toy.NO_FILTERS
    )
    level, decay = (values[found["sample"]].to_numpy() for values in (level, truth["decay"]))
    return found.assign(level=level, amplitude=level * np.exp(decay * found["size"]))


@pytest.fixture(scope="module")
def selection(records):
    return stratum.select(records, candidates=["paper", "TP4-gamma", "TP4-log-normal"], folds=5)


def test_the_generating_model_has_the_lowest_error_or_is_within_noise_of_one_that_nests_it(
    selection,
):
    table = selection.table.set_index("candidate")
    nesting = {"TP4": ["TP5"], "SP1": ["SPE2", "SPE3"], "NP2": ["NP3"], "NDO2": ["NDO1"]}
    for name in PAPERS_CHOICE:
        row = table.loc[name]
        best = table[table["part"] == row["part"]]["error"].idxmin()
        assert best == name or (
            best in nesting[name] and row["difference"] < 3 * row["difference_se"]
        )
    assert [candidate.name for candidate in selection.selected] == list(PAPERS_CHOICE)
    assert selection.fits["converged"].all() and len(PAPER) == 20
    assert table["error"]["TP2"] < table["error"]["TP1"]


def test_rivals_are_scored_on_the_same_records_and_the_errors_are_the_papers(selection, records):
    scored = selection.fits.groupby("candidate")["records"].sum()
    alleles = records[(records["component"] == "allele") & (records["height"] > 0)]
    assert (
        set(scored[["TP1", "TP2", "TP4"]])
        == {alleles["degraded_template"].count()}
        != {len(alleles)}
    )
    assert scored["SP1"] == scored["SR1"] == scored["SPE3"]
    assert selection.notes["note"].str.contains("of 300 samples have no degraded_template").any()
    errors = selection.errors.groupby("candidate")["error"]
    assert errors.size()[["TP4", "SP1"]].tolist() == [5, 10]
    assert selection.counts.set_index("component")["peaks"]["allele"] == len(alleles)

    # A constant rate has a closed form.
    noise = with_folds(records, 5, "peak", 0).query("component == 'noise'")
    held, total = noise["fold"] == 3, 0.0
    for _, absent in (noise["height"] == 0).groupby(noise["marker"], observed=True):
        total += stats.bernoulli.logpmf(absent[held], absent[~held].mean()).sum()
    assert errors.get_group("NDO2").iloc[3] == pytest.approx(-total / held.sum(), abs=1e-7)


def test_the_rule_prefers_few_parameters_then_low_error_and_never_a_failed_fit(selection):
    def choice(errors, failed=()):
        rows = [
            (name, "all", "allele", fold, 1, -error - 0.1 * (-1) ** fold, name not in failed)
            for name, error in errors.items()
            for fold in range(4)
        ]
        columns = [
            "candidate",
            "set",
            "component",
            "fold",
            "records",
            "log_likelihood",
            "converged",
        ]
        candidates = {name: stratum.CANDIDATES[name] for name in errors}
        fits = pd.DataFrame(rows, columns=columns)
        ranked = stratum.Selection(candidates, fits, None, None, None)
        return ranked.selected[0].name, ranked.for_mixtures[0].name

    assert choice({"TP5": 5.0, "TP3": 5.1, "TP4": 5.05}) == ("TP4", "TP4")
    assert choice({"TP5": 5.0, "TP4": 5.2}) == ("TP5", "TP5")
    assert choice({"TP5": 5.0, "TP4": 5.05}, failed=["TP4"]) == ("TP5", "TP5")
    assert choice({"TP2": 5.0, "TP4": 5.05}) == ("TP2", "TP4")


def test_sets_are_pooled_fold_by_fold_and_saved(selection, tmp_path):
    pooled = stratum.Selection.pooled({"one": selection, "two": selection})
    assert len(pooled.errors) == 2 * len(selection.errors)
    np.testing.assert_allclose(pooled.table["error"], selection.table["error"])
    pooled.save(tmp_path)
    assert sorted(file.name for file in tmp_path.glob("[a-z]*")) == sorted(FILES)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.csv").write_text("my notes")
    with pytest.raises(InputError, match="there already"):
        pooled.save(tmp_path / "mine")


@pytest.mark.parametrize("group", ["sample", "donor"])
def test_a_group_stays_in_one_fold(records, group):
    shared = records.assign(donor=records["donor"].cat.codes % 7)
    folds = with_folds(shared, 5, group, 0).groupby(group, observed=True)["fold"]
    assert (folds.nunique() == 1).all() and folds.first().nunique() == 5
    with pytest.raises(InputError, match="10 folds by donor"):
        stratum.select(shared, group="donor")


def test_candidates_without_their_sample_sheet_are_listed(singles):
    result = stratum.select(
        singles.profiles,
        singles.genotypes,
        singles.donors,
        candidates=["TP1", "TP4"],
        pool_dyes=True,
    )
    assert list(result.candidates) == ["TP4"] and "no template" in result.notes["note"].item()


def test_a_form_that_cannot_be_fitted_is_not_selected(records):
    broken = Form(lambda x, a: (jax.numpy.log(-a) * x, x), {"a": 1.0})
    result = stratum.select(
        records, candidates=["TP4", Candidate("broken", "allele", "amplitude", broken)]
    )
    assert result.table["failed"].tolist() == [0, 70] and result.selected[0].name == "TP4"


@pytest.mark.parametrize(
    ("function", "distribution"),
    [(lambda x, a: a * 1e6 / x, "drop-out"), (lambda x, a: (a * x, -a * x), "normal")],
)
def test_a_form_that_gives_no_distribution_is_not_selected(records, function, distribution):
    wrong = Candidate("wrong", "allele", "amplitude", Form(function, {"a": 0.5}), distribution)
    assert not stratum.select(records, candidates=wrong, folds=2).selected


@pytest.mark.slow
def test_vmapped_fits_reach_scipys_optimum_on_real_data(shared, x64):
    folder = shared / "data" / "provedit" / "identifiler-plus" / "10s"
    files = (
        folder / "calibration.csv.gz",
        folder.parent / "genotypes.xlsx",
        folder / "calibration_donors.csv",
    )
    records = stratum.peak_records(*files, saturation=8000)
    records = records[records["marker"].isin(["TH01", "D21S11", "FGA", "VWA"])]
    result = stratum.select(
        records, candidates=[*PAPERS_CHOICE, "TP5", "SPE1", "TDO2", "TP4-gamma"]
    )
    for name in result.candidates:
        theirs = fit_by_scipy(result, with_folds(records, 10, "peak", 0), name)
        np.testing.assert_allclose(
            fold_errors(result.fits.loc[theirs.index]), fold_errors(theirs), 0, 1e-4
        )


@pytest.fixture(scope="module")
def skewed(singles):
    return stratum.calibrate(singles.profiles, singles.genotypes, singles.donors, candidates=SKEWED)


def test_the_papers_choice_is_the_gaussian_model(singles, selection):
    training = singles.profiles, singles.genotypes, singles.donors
    chosen = stratum.calibrate(*training, candidates=selection.for_mixtures)
    gaussian = stratum.calibrate(*training, model="gaussian")
    # Amelogenin has so little noise that the two pool it differently.
    ours, theirs = (
        stratum.readings(calibration).table.drop("AMEL") for calibration in (chosen, gaussian)
    )
    # The fits differ only in that `gaussian` takes a height of 1 RFU as censored.
    np.testing.assert_allclose(ours, theirs, 0.01)
    mixture = stratum.simulate(gaussian, toy.frequencies(), proportions=[1, 2], amplitude=2000)
    case = {"poi": "person1", "contributors": 2}
    ratios = [
        stratum.lr(
            mixture.profiles, mixture.genotypes, toy.frequencies(), calibration=calibration, **case
        ).log10_lr
        for calibration in (chosen, gaussian)
    ]
    assert ratios[0] == pytest.approx(ratios[1], abs=0.05) and ratios[0] > 3


def test_a_selected_model_is_stored_simulated_recovered_and_counts(skewed, tmp_path):
    skewed.save(tmp_path / "cal.json")
    stored = stratum.read_calibration(tmp_path / "cal.json")
    pd.testing.assert_frame_equal(stored.parameters, skewed.parameters)
    drawn = stratum.simulate(stored, toy.frequencies(), samples=100, amplitude=(40, 5000))
    again = stratum.select(
        drawn.profiles, drawn.genotypes, drawn.donors, candidates=["NP2", "NP2-log-normal"]
    )
    assert again.selected[0].name == "NP2-log-normal"
    mixture = stratum.simulate(stored, toy.frequencies(), proportions=[1, 2], amplitude=3000)
    for threshold in (None, 30):
        counts = stratum.noc(
            mixture.profiles, stored, toy.frequencies(), max_contributors=2, threshold=threshold
        )
        assert counts.table["p_2"].item() > 0.99
    assert stored.plot().axes


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["TP2"], "not defined for mixtures"),
        (["SDO2"], "not defined"),
        (["TP3", "TP4"], "both for"),
        (["TP9"], "no candidate"),
    ],
)
def test_candidates_that_make_no_model_are_refused(singles, names, message):
    with pytest.raises(InputError, match=message):
        stratum.calibrate(singles.profiles, singles.genotypes, singles.donors, candidates=names)


def test_readings_follow_from_the_parameters(singles):
    result = stratum.readings(
        toy.calibration(), singles.profiles, singles.genotypes, singles.donors, amplitude=500
    )
    needed = np.log(0.8 / 0.01) / 0.02
    expected = {"drop_in": 0.12, "expected_height": 0.47 * 500 + 4, "amplitude_at_0.01": needed}
    expected["height_at_0.01"] = 0.47 * needed + 4
    assert result.table.loc["M2", list(expected)].to_dict() == pytest.approx(expected, rel=1e-4)
    assert len(result.plot("m2").axes) == 8 and len(result.plot("AMEL").axes) == 4
    with pytest.raises(InputError, match="not molecular"):
        stratum.readings("globalfiler")


@pytest.mark.parametrize(
    ("sheet", "message"),
    [
        ({"sample": ["sample001"], "template": ["lots"]}, "line 2: sample 'sample001': template"),
        ({"sample": ["sample001"] * 2, "template": [1, 2]}, "listed twice"),
        ({"sample": ["other"], "template": [1]}, "none of the samples"),
    ],
)
def test_a_bad_sample_sheet_is_refused(singles, sheet, message):
    with pytest.raises(InputError, match=message):
        stratum.peak_records(
            singles.profiles, singles.genotypes, singles.donors, sheet=pd.DataFrame(sheet)
        )
