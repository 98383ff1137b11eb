"""The count as users meet it, on the toy kit."""

import jax
import numpy as np
import pandas as pd
import pytest
import toy

import stratum
from stratum import InputError


@pytest.fixture(scope="module")
def mixtures():
    return stratum.simulate(
        toy.calibration(),
        toy.frequencies(),
        contributors=[1, 2, 3],
        samples=2,
        amplitude=3000,
        concentration=8,
    )


def count(profiles, **options):
    options = {"max_contributors": 3, "progress": False} | options
    return stratum.noc(profiles, toy.calibration(), toy.frequencies(), **options)


@pytest.fixture(scope="module")
def counts(mixtures):
    return count(mixtures.profiles)


def test_strong_profiles_are_counted(mixtures, counts):
    assert list(counts.table) == [
        *("sample", "status", "noc", "p_1", "p_2", "p_3"),
        *("log_evidence_1", "log_evidence_2", "log_evidence_3", "mc_error"),
    ]
    assert counts.table.noc.tolist() == mixtures.truth.contributors.tolist()
    np.testing.assert_allclose(counts.posterior.sum(axis=1), 1)
    assert (counts.table.mc_error <= 0.06).all()


def test_a_result_depends_on_the_seed_and_not_on_name_place_or_row_order(mixtures, counts):
    alone = mixtures.profiles.query("sample == 'sample4'").assign(sample="5 people")[::-1]
    numbers = counts.table.iloc[3, 2:].to_numpy(float)
    np.testing.assert_allclose(count(alone).table.iloc[0, 2:].to_numpy(float), numbers, rtol=1e-9)
    other = count(alone, seed=1).table.log_evidence_2[0] - counts.table.log_evidence_2[3]
    assert 0 < abs(other) < 0.35


def test_a_new_sample_does_not_recompile(counts, caplog):
    others = stratum.simulate(
        toy.calibration(), toy.frequencies(), contributors=[1, 4], samples=3, seed=5
    )
    jax.config.update("jax_log_compiles", True)
    try:
        assert (count(others.profiles).table.status == "ok").all()
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1.0)
        assert "Compiling" in caplog.text
    finally:
        jax.config.update("jax_log_compiles", False)


def test_the_prior_reweights_the_evidence(mixtures):
    table = count(mixtures.profiles, samples=["SAMPLE3"], prior=[0, 1, 30]).table.iloc[0]
    assert table.p_1 == 0
    odds = 30 * np.exp(table.log_evidence_3 - table.log_evidence_2)
    assert table.p_3 / table.p_2 == pytest.approx(odds)


def test_known_contributors_are_counted_in(mixtures, counts):
    def with_known(*people):
        options = {"references": mixtures.genotypes, "known": people, "samples": ["sample3"]}
        return count(mixtures.profiles, **options).table.iloc[0]

    donors = mixtures.truth.donors[2].split(";")
    both, stranger = with_known(*donors), with_known("person1")
    assert (both.noc, both.p_1) == (2, 0)
    assert both.log_evidence_2 > counts.table.log_evidence_2[2] + 10
    assert stranger.noc == 3


def test_what_is_odd_about_a_known_person_is_told(mixtures):
    def with_known(genotype, peaks):
        return count(peaks, references={"a": genotype}, known=["a"])

    peaks, person1 = mixtures.profiles.query("sample == 'sample1'"), mixtures.genotypes["person1"]
    odd = {**person1, "M1": ("0", "0"), "M2": ("3", "9")}
    assert with_known(odd, peaks).notes[["marker", "note"]].to_numpy().tolist() == [
        ["M1", "a is untyped, and counts as an unknown"],
        ["M2", "a has an allele that the frequency table lacks"],
    ]
    assert "none of the markers" in with_known({"Z": ("8", "9")}, peaks).table.status[0]
    assert "could all be noise" in with_known(person1, peaks.query("height < 12")).table.status[0]


def test_a_ladder_is_not_counted():
    rungs = [("ladder", marker, str(n), 900 + n) for marker in toy.KIT for n in range(8, 18)]
    ladder = pd.DataFrame(rungs, columns=["sample", "marker", "allele", "height"])
    assert "ladder" in count(ladder[ladder.marker != "AMEL"]).table.status[0]


def test_six_people(mixtures):
    six = stratum.simulate(
        toy.calibration(), toy.frequencies(), proportions=[1] * 6, amplitude=9000
    )
    posterior = count(six.profiles, max_contributors=6, precision=0.3).posterior.iloc[0]
    assert posterior[6] > 0.05
    assert posterior[[1, 2, 3]].sum() < 0.01


def test_samples_that_cannot_be_counted_say_why_and_spare_the_rest(mixtures):
    peaks = mixtures.profiles.query("sample == 'sample1'")
    batch = [
        peaks,
        peaks.assign(sample="blank", allele="", size=np.nan, height=0),
        peaks.query("height < 12").assign(sample="noise"),
        peaks.assign(sample="other kit", size=peaks["size"] + 30),
    ]
    table = count(batch).table
    assert table.status.tolist() == [
        "ok",
        "empty profile",
        "empty profile: its peaks could all be noise",
        table.status[3],
    ]
    assert table.status[3].startswith("not the calibration's kit")
    assert table.iloc[1:, 2:].isna().all(axis=None)


def test_a_missing_row_is_an_empty_row_and_is_noted(mixtures):
    peaks = mixtures.profiles.query("sample == 'sample3'")
    missing = peaks[peaks.marker != "M5"]
    blank = pd.DataFrame({"sample": "sample3", "marker": ["M5", "QS1"], "dye": "G", "height": 0})
    without, empty = count(missing), count(pd.concat([missing, blank]))
    pd.testing.assert_frame_equal(without.table, empty.table)
    assert without.notes.to_numpy().tolist() == [["sample3", "M5", "no row: taken as dropped out"]]
    assert empty.notes.to_numpy().tolist() == [["sample3", "QS1", "unused: no calibration"]]


def test_thresholds_go_by_marker_then_dye_and_equal_a_cut_export(mixtures):
    threshold = {"default": 30, "green": 50, "m1": 70}
    levels = toy.calibration().model.configured(threshold=threshold).protocol.thresholds
    assert (levels["M0"], levels["M3"], levels["M1"]) == (30, 50, 70)
    peaks = mixtures.profiles.query("sample == 'sample3'")
    cut = peaks[peaks.height >= peaks.marker.map(levels)]
    pd.testing.assert_frame_equal(
        *(count(profile, threshold=threshold).table for profile in (peaks, cut))
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_contributors": 9}, "from 1 to 8"),
        ({"prior": [1, 1]}, "needs 3 weights"),
        ({"prior": [1, -1, 1]}, "negative"),
        ({"theta": 1.5}, "theta"),
        ({"known": ["x"]}, "give the references"),
        ({"references": {"x": {"M0": ("8", "9")}}}, "nobody in them"),
        ({"known": ["x"], "references": {"x": {"M0": ("8", "9", "10")}}}, "3 alleles at M0"),
        ({"samples": ["nobody"]}, "no sample 'nobody'"),
        ({"threshold": {"M9": 50}}, "no marker or dye"),
        ({"min_frequency": 0}, "minimum frequency"),
    ],
)
def test_bad_settings_are_refused(mixtures, options, message):
    with pytest.raises(InputError, match=message):
        count(mixtures.profiles, **options)


def test_names_stay_text_in_notebooks_and_plots(mixtures, tmp_path):
    peaks = mixtures.profiles.query("sample == 'sample1'").assign(sample=r"=<b>$\oops$")
    counts = count(peaks)
    assert "=&lt;b&gt;" in counts._repr_html_()
    assert counts.plot()._repr_png_().startswith(b"\x89PNG")
    counts.save(tmp_path / "noc.csv")
    truth = pd.DataFrame({"sample": peaks["sample"][:1], "contributors": 1})
    assert stratum.score(tmp_path / "noc.csv", truth).samples.correct.all()


def test_scores_follow_their_definitions():
    posterior = {"p_1": [0.8, 0.995, 0.4, np.nan], "p_2": [0.2, 0.005, 0.6, np.nan]}
    counts = pd.DataFrame({"sample": list("abcd"), **posterior})
    score = stratum.score(
        counts, pd.DataFrame({"sample": list("dcba"), "contributors": [1, 2, 2, 1]})
    )
    assert score.summary.value.to_dict() == pytest.approx(
        {
            "accuracy": 0.5,
            "above_1_percent": 0.5,
            "log_loss": -np.log([0.8, 0.005, 0.6]).mean(),
            "confidence": np.mean([0.8, 0.995, 0.6]),
        }
    )
    assert score.confusion.to_numpy().tolist() == [[1, 1, 0], [0, 1, 1]]
    assert "1 not counted" in repr(score)


def test_maximum_allele_count_discounts_stutter_and_noise():
    heights = {"8": 30, "9": 100, "10": 1000, "12": 900, "14": 60}
    peaks = pd.DataFrame(
        {"sample": "s", "marker": "M0", "allele": heights.keys(), "height": heights.values()}
    )
    assert stratum.maximum_allele_count(peaks).to_dict() == {"s": 2}
    assert stratum.maximum_allele_count(peaks, threshold=70).to_dict() == {"s": 1}
