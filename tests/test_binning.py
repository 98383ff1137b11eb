"""Both methods of binning, on simulated and on real sizes."""

import numpy as np
import pandas as pd
import pytest
import sized
import toy
from sized import disagreements, simulated

import stratum
from stratum.binning.bins import METHODS
from stratum.binning.least_squares import DRIFTS, least_squares
from stratum.io.profiles import to_genemapper


def errors(table, **options):
    result = stratum.bin(table, **options)
    return result, disagreements(result.calls, table["bases"]).sum()


def test_least_squares_equals_trying_every_offset_and_drift():
    rng, repeats = np.random.default_rng(0), np.array([2, 3, 4, 2])
    markers = rng.integers(4, size=120)
    sizes = 100 + repeats[markers] * 1.03 * rng.integers(12, size=120) + rng.normal(0, 0.3, 120)
    fits = least_squares(sizes, markers, repeats)
    for marker, repeat in enumerate(repeats):
        at_marker = sizes[markers == marker]
        for at, drift in enumerate(DRIFTS):
            width = repeat * (1 + drift)
            lowest = at_marker.min() - width + np.arange(0, width - 1e-9, 0.01)[:, None]
            midpoints = lowest + width * (np.floor((at_marker - lowest) / width) + 0.5)
            expected = 2 * np.sqrt(((at_marker - midpoints) ** 2).mean(axis=1).min()) / repeat
            assert fits.s_w[at, marker] == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("repeat", "s_w"), [(4, 0.1925), (3, 0.4468), (2, 0.3023)])
def test_the_allelobin_example(shared, repeat, s_w):
    path = shared / "data/binning/allelobin_example.txt"
    row = stratum.bin(path, repeat=repeat, method="least-squares", drift=False).quality.iloc[0]
    assert [row["s_w"], row["s_w_basic"], row["sizes"]] == pytest.approx([s_w, s_w, 62], abs=5e-5)


@pytest.mark.parametrize("method", METHODS)
def test_a_spacing_of_1_9_is_a_drift_of_minus_5_percent(method):
    result, wrong = errors(simulated(spacing=0.95), repeat=2, method=method)
    row = result.quality.iloc[0]
    assert (row["drift"], wrong, row["grade"]) == (pytest.approx(-0.05, abs=0.002), 0, "good")
    assert row["s_w_drift"] < 0.12 < 0.3 < row["s_w_basic"]


@pytest.mark.parametrize("repeat", [2, 4, None])
@pytest.mark.parametrize("method", METHODS)
def test_uniform_sizes_are_unacceptable(method, repeat):
    rng, spans = np.random.default_rng(0), np.repeat([20, 40, 100, 200] * 3, 200)
    table = pd.DataFrame({"sample": np.arange(2400) // 2, "marker": np.arange(2400) // 200})
    result = stratum.bin(
        table.assign(size=100 + spans * rng.random(2400)), repeat=repeat, method=method
    )
    assert set(result.quality["grade"]) == {"unacceptable"}
    assert set(result.calls["flag"]) == {"poor marker"}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("repeat", [2, 3, 4, 5, 6])
def test_the_repeat_is_inferred_despite_drift_and_shifts(repeat, seed):
    table = simulated(
        range(140, 140 + 10 * repeat, repeat), spacing=1.03, shifts=(0, 0.5, -0.3), seed=seed
    )
    result, wrong = errors(table)
    assert (result.quality["repeat"].item(), wrong) == (repeat, 0)


def test_curvature_defeats_only_the_straight_lattice():
    table = simulated(range(120, 240, 2), people=400, bend=6e-4)
    ours, papers = (stratum.bin(table, repeat=2, method=m).calls["length"] for m in METHODS)
    assert (ours - table["bases"]).nunique() == 1 < (papers - table["bases"]).nunique()


def test_off_lattice_alleles_are_called_and_flagged():
    table = simulated(
        [152, 156, 160, 164, 167, 168, 172, 175], shares=[0.2, 0.2, 0.1, 0.1, 0.25, 0.1, 0.04, 0.01]
    )
    result, wrong = errors(table, repeat=4)
    assert wrong == 0
    assert ((result.calls["flag"] == "off-lattice") == (table["bases"] % 4 > 0)).mean() > 0.99
    assert result.quality["off_lattice"].item() == 2
    assert stratum.bin(table, repeat=4, off_lattice="none").quality["off_lattice"].item() == 0


def test_a_rare_odd_length_in_a_loosely_sized_dinucleotide_is_flagged_and_not_called():
    table = simulated([150, 152, 154, 155, 156], shares=[0.3, 0.3, 0.2, 0.02, 0.18], sd=0.13)
    odd = table["bases"] == 155
    result = stratum.bin(table, repeat=2)
    assert result.quality["alleles"].item() == 4
    assert result.calls["flag"][odd].isin(["uncertain", "outlier"]).all()
    assert errors(table, repeat=2, off_lattice="all")[1] == 0


def test_runs_are_shifted_into_line():
    shifts = np.array([0.0, 0.7, -0.8, 0.3, 1.1, -0.4])
    table = simulated(
        people=240, shifts=shifts, shares=np.r_[[0.03] * 10, 0.4, 0.05, 0.15, 0.05, 0.05]
    )
    result, wrong = errors(table, repeat=2)
    assert wrong == 0
    np.testing.assert_allclose(result.runs["shift"], shifts - shifts.mean(), atol=0.08)
    assert result.quality["grade"].item() == "good"
    assert errors(table, repeat=2, run=False)[1] > 40


def test_plates_of_different_populations_are_not_shifted_onto_each_other():
    plates = [
        simulated([150 + 2 * n, 152 + 2 * n], shares=[0.9, 0.1], seed=n).assign(run=str(n))
        for n in range(3)
    ]
    assert errors(pd.concat(plates, ignore_index=True), repeat=2)[1] == 0


def test_samples_in_two_runs_settle_a_shift_that_frequencies_cannot():
    flat = np.full(15, 1 / 15)
    first, second = (simulated(people=30, shares=flat, seed=seed) for seed in (0, 1))
    again = pd.concat([second, first[:8]]).assign(run="other", size=lambda rows: rows["size"] + 1.4)
    assert errors(pd.concat([first, again], ignore_index=True), repeat=2)[1] == 0


def test_the_probabilities_are_honest():
    table = pd.concat(
        [simulated(sd=0.42, people=400, seed=seed, marker=str(seed)) for seed in range(4)],
        ignore_index=True,
    )
    calls = stratum.bin(table, repeat=2).calls
    wrong = disagreements(calls, table["bases"])
    assert wrong.sum() == pytest.approx((1 - calls["probability"]).sum(), rel=0.5)
    assert (calls["flag"][wrong] != "").mean() > 0.6


@pytest.mark.parametrize("method", METHODS)
def test_saved_bins_keep_their_labels(method, tmp_path):
    first, shares = simulated(spacing=0.96), np.full(21, 1 / 21)
    before = stratum.bin(first, repeat=2, method=method)
    before.bins.save(tmp_path / "bins.json")
    assert "s0-" not in (tmp_path / "bins.json").read_text()
    plate = simulated(range(146, 188, 2), 60, 0.96, shifts=(0.45,), seed=1, shares=shares)
    table = pd.concat([first, plate.assign(run="new"), simulated(marker="N")], ignore_index=True)
    after = stratum.bin(table, bins=tmp_path / "bins.json")
    assert after.calls["allele"][: len(first)].tolist() == before.calls["allele"].tolist()
    assert (after.calls["length"] - table["bases"])[table["marker"] == "M"].nunique() == 1
    assert after.notes.to_numpy().tolist()[-1] == ["N", "not in the saved bins, so binned anew"]
    assert set(after.bins.markers) == {"M", "N"}
    with pytest.raises(stratum.InputError, match="have a repeat of 2, not 4"):
        stratum.bin(first, repeat=4, bins=before.bins)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("sizes", [[150.2], [150.2, 150.2, 150.2], [150.2, 152.3], [100.0, 700.0]])
def test_a_marker_with_next_to_nothing_is_binned(sizes, method):
    table = pd.DataFrame({"sample": range(len(sizes)), "marker": "M", "size": sizes})
    assert stratum.bin(table, method=method).calls["allele"].nunique() == len(set(sizes))


def test_corvina_agrees_with_the_curators_better_than_the_paper_does(shared):
    papers = sized.corvina(shared / "data", method="least-squares")[1]
    assert 1 - papers.mean() == pytest.approx(0.972, abs=5e-4)
    for run in (True, False):
        assert sized.corvina(shared / "data", run=run)[1].sum() < 0.8 * papers.sum()


def test_globalfiler_agrees_with_the_ladder(shared):
    peaks = sized.allelic_peaks(shared / "data", "25s")
    wrong = disagreements(stratum.bin(peaks[["sample", "marker", "size"]]).calls, peaks["allele"])
    partial = peaks["allele"].str.contains(".", regex=False)
    assert max(wrong.mean(), wrong[partial].mean()) < 0.005 < partial.mean()


def test_giving_the_runs_improves_the_sperm_whales(shared):
    (without, same_without), (given, same) = (
        sized.sperm_whales(shared / "data", "ID", run=run) for run in (False, "run_date")
    )
    assert len(same) == 36
    assert given.quality["s_w"].item() < 0.3 < 0.45 < without.quality["s_w"].item()
    assert same.sum() > 2 * same_without.sum()


def test_a_ladder_names_the_other_samples_alleles(shared):
    calls = stratum.bin(shared / "data/binning/esx17_genemapper.txt", ladders="ladder").calls
    calls = calls[calls["size"].notna() & (calls["given_allele"] != "OL")]
    assert (calls["allele"] == calls["given_allele"]).mean() > 0.99


@pytest.fixture(scope="module")
def lab():
    options = {"calibration": toy.calibration(), "frequencies": toy.frequencies()}
    singles = stratum.simulate(**options, samples=120, amplitude=(200, 4000))
    mixture = stratum.simulate(**options, proportions=[1, 3], amplitude=4000, seed=1)
    mixture.profiles["sample"] = "mixture"
    return singles, mixture


def raw(profiles, shift=0.0):
    """A GeneMapper table without alleles, from an instrument that sizes a little otherwise."""
    noise = np.random.default_rng(0).normal(shift, 0.05, len(profiles))
    table = to_genemapper(profiles.assign(size=(0.99 * profiles["size"] + noise).round(2)))
    return table.drop(columns=table.filter(like="Allele").columns)


def test_raw_sizes_go_through_calibrate_noc_and_lr(lab, tmp_path):
    singles, mixture = lab
    strongest = singles.truth.nlargest(3, "amplitude")
    controls = {row.sample: singles.genotypes[row.donors] for row in strongest.itertuples()}
    binned = stratum.bin(raw(singles.profiles), repeat={"default": 4, "amel": 6}, controls=controls)
    binned.save(tmp_path / "singles.csv")
    stratum.bin(raw(mixture.profiles, shift=0.3), bins=binned.bins).save(tmp_path / "case.csv")

    ours, truth = stratum.read_profiles(tmp_path / "case.csv"), mixture.profiles
    assert ours["allele"].tolist() == truth["allele"].tolist()
    calibration = stratum.calibrate(
        tmp_path / "singles.csv", singles.genotypes, singles.donors, model="gaussian"
    )
    model = {"calibration": calibration, "frequencies": toy.frequencies()}
    assert stratum.noc(tmp_path / "case.csv", max_contributors=3, **model).table["noc"].item() == 2
    case = {"references": mixture.genotypes, "poi": "person1", "contributors": 2}
    expected = stratum.lr(truth, **case, **model | {"calibration": toy.calibration()}).log10_lr
    assert stratum.lr(tmp_path / "case.csv", **case, **model).log10_lr == pytest.approx(
        expected, abs=1
    )


def test_a_bins_file_names_alleles_and_a_wrong_control_is_refused(tmp_path):
    table = simulated([152, 156, 160, 164, 167, 168], sd=0.05)
    kit = pd.DataFrame({"Marker": "m", "Allele": [6, 7, 8], "Size": [152.2, 156.2, 160.2]})
    named = stratum.bin(table, names=kit)
    expected = {152: "6", 156: "7", 160: "8", 164: "9", 167: "9.3", 168: "10"}
    assert named.calls["allele"].tolist() == table["bases"].map(expected).tolist()
    named.export(tmp_path / "bins.txt", "genemapper-bins")
    again = stratum.bin(table, names=tmp_path / "bins.txt")
    assert again.calls["allele"].tolist() == named.calls["allele"].tolist()
    assert again.as_text("genemapper-bins") == named.as_text("genemapper-bins")

    with pytest.raises(stratum.InputError, match="marker M: most sizes lie outside"):
        stratum.bin(table, names=kit.assign(Size=kit["Size"] + 1.7))
    people = table.drop_duplicates(["sample", "bases"]).groupby("sample")["bases"].agg(tuple)
    pair = people[people.map(lambda bases: set(bases) == {152, 164})].index[0]
    with pytest.raises(stratum.InputError, match="marker M: by the names"):
        stratum.bin(table, repeat=4, controls={pair: {"M": ("6", "7")}})
