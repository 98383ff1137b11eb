"""The molecular model, against its own simulator and a plain evaluation of its components."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from enumeration import enumerate_sum

import stratum
from stratum import InputError
from stratum.components.background import Site, background_at, backgrounds_at, log_background
from stratum.components.molecules import log_peak
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.kit import located
from stratum.models.molecular.amounts import dosings, estimate_amounts, signal_above_background
from stratum.models.molecular.off_ladder import name_off_ladder
from stratum.models.molecular.parameters import Dosing
from stratum.models.molecular.sites import Layout

KIT = "identifiler-plus"


@pytest.fixture(scope="module")
def model():
    return stratum.read_calibration(KIT).model


@pytest.fixture(scope="module")
def mixtures():
    options = {"contributors": [1, 2, 3], "samples": 2, "concentration": 10}
    return stratum.simulate(KIT, "nist1036", amplitude=2000, **options)


def count(profiles, calibration=KIT, **options):
    options = {"max_contributors": 3, "precision": 0.15} | options
    return stratum.noc(profiles, calibration, "nist1036", **options)


def site_below(parent):
    neighbours = np.r_[parent, np.zeros(6)]
    return Site(0, 0, 0.0, 0.0, 0.1, 0.0, 0.0, neighbours, np.zeros((4, 3)), 0.0, 0.5, 0.0, -1.0)


@pytest.mark.parametrize(("signal", "parent"), [(0, 0), (0, 900), (5, 0), (40, 900), (3000, 0)])
@pytest.mark.parametrize("threshold", [1, 50])
def test_peaks_are_normalised_with_the_poisson_moments(x64, model, signal, parent, threshold):
    fitted = jax.tree.map(jax.numpy.asarray, model.fitted)
    background = background_at(fitted.background, site_below(parent))
    shape, molecules, gain = fitted.alleles.at(Dosing(0, float(signal), 0, 0, 0, np.zeros(4)))
    heights = np.r_[0, threshold:30_000].astype(float)
    density = jax.vmap(lambda h: log_peak(shape, molecules, gain, background, h, threshold - 0.5))
    p = np.exp(density(heights))
    assert p.sum() == pytest.approx(1, abs=0.005)
    if threshold == 1:
        alone = np.exp(jax.vmap(lambda h: log_background(background, h, 0.5))(heights))
        # The power law leaves a trace of its mass below half an RFU.
        assert p[0] == pytest.approx(np.exp(-molecules) * alone[0], abs=1e-3)
        assert p @ heights == pytest.approx(float(molecules * gain) + alone @ heights, rel=0.03)


@pytest.mark.parametrize(("people", "threshold"), [(2, None), (2, 50), (5, None)])
def test_mixture_likelihood_equals_enumeration(x64, model, people, threshold):
    """Doses and gains are read off cubics. Here each peak's density is computed where it is."""
    common = {"8": 0.5, "9": 0.3, "11": 0.2} if people == 2 else {"8": 0.6, "9": 0.4}
    table = Frequencies({"TPOX": common, "TH01": common})
    simulation = stratum.simulate(
        KIT, table, contributors=people, amplitude=900, threshold=threshold
    )
    peaks = simulation.profiles[simulation.profiles.allele.isin([*common, "X", "Y"])]
    peaks = pd.concat([peaks, peaks[:1].assign(allele="OL", size=199.0, height=3.0)])
    evidence = model.configured(threshold=threshold).observe(peaks, table, {})
    rng = np.random.default_rng(people)
    shares, degradation = rng.dirichlet(np.ones(people)), rng.normal(0, 0.002, people)
    nuisance = np.array([0.6, -0.8])[: evidence.nuisance_count]

    @jax.jit
    @jax.vmap
    def log_peaks(dose, dosing, background, site):
        alleles = jax.tree.map(jax.numpy.asarray, model.fitted.alleles)
        shape, x, gain = alleles.at(
            dosing._replace(log_run_gain=model.fitted.gain_sd * nuisance[0])
        )
        return log_peak(shape, x * dose, gain, background, site.height, site.limit)

    # The inputs of each peak's density, worked out as a calibration does.
    fitted, positions, count = model.fitted, evidence.positions, len(common)
    protocol = evidence.models[0].protocol
    layout = Layout(
        protocol, {at.marker: (at.alleles, at.sizes, at.frequencies) for at in positions}
    )
    sites = layout.sites(layout.arrays(protocol.admit(peaks)), fitted.baseline)
    found = jax.device_get(backgrounds_at(fitted.background, sites))
    signal = signal_above_background(sites.height, found.artefact, found.noise)
    efficiencies = fitted.efficiencies * np.isin(list(protocol.kit), evidence.markers)
    amounts = estimate_amounts(
        layout.grid, signal[None], efficiencies, np.exp(fitted.alleles.log_gain)
    )
    dosing = dosings(layout.grid, amounts, 0, np.arange(len(signal)))
    inputs = jax.tree.map(lambda values: values[:count], (dosing, found, sites))
    doses = shares * np.exp(-degradation * (positions[0].sizes[:, None] - 200))
    doses *= (np.exp(evidence.response.values.loadings[:count] @ nuisance) / doses.sum(axis=1))[
        :, None
    ]
    expected = enumerate_sum(
        lambda copies: np.sum(log_peaks((doses * copies.T).sum(axis=1), *inputs)),
        positions[0].frequencies,
        [2] * people,
        theta=0.02,
    )
    parameters = stratum.MixtureParameters(shares[:, None], degradation[:, None], nuisance[:, None])
    likelihood = evidence.likelihood(stratum.Proposition(people, theta=0.02))
    assert likelihood.by_marker(parameters)[0, 0] == pytest.approx(expected, abs=5e-3)


@pytest.fixture(scope="module")
def singles():
    return stratum.simulate(KIT, "nist1036", samples=100, amplitude=(30, 4000), seed=3)


@pytest.fixture(scope="module")
def refitted(singles):
    return stratum.calibrate(singles.profiles, singles.genotypes, singles.donors)


def test_calibration_on_100_profiles_recovers_the_model(model, refitted, mixtures):
    ratios = refitted.parameters / model.parameters
    # Each sample's trend is fitted to its own peaks, which leaves the gains about a tenth low.
    assert 0.8 < ratios.gain.median() < 1
    ratios["gain"] /= ratios.gain.median()
    for name, typical, worst in [
        ("gain", 0.15, 0.4),
        ("efficiency", 0.07, 0.25),
        ("reverse_stutter", 0.1, 0.25),
        ("noise", 0.1, 0.25),
    ]:
        errors = np.log(ratios[name]).abs()
        assert errors.median() < typical, name
        assert errors.max() < worst, name
    assert count(mixtures.profiles, refitted).table.noc.tolist() == [1, 1, 2, 2, 3, 3]


def test_a_saved_calibration_is_the_same_model(refitted, tmp_path):
    refitted.save(tmp_path / "own.json")
    reopened = stratum.read_calibration(tmp_path / "own.json")
    jax.tree.map(np.testing.assert_array_equal, reopened.model.fitted, refitted.model.fitted)
    assert reopened.model.protocol == refitted.model.protocol
    text = (tmp_path / "own.json").read_text()
    for old, new, message in [
        ('"version": 1', '"version": 2', "upgrade"),
        ("log_gain", "x", "damaged"),
    ]:
        (tmp_path / "own.json").write_text(text.replace(old, new))
        with pytest.raises(InputError, match=message):
            stratum.read_calibration(tmp_path / "own.json")


def test_a_swapped_donor_is_refused(singles):
    donors = singles.donors.assign(donor=np.roll(singles.donors.donor, 1))
    with pytest.raises(InputError, match="not its donor's alleles"):
        stratum.calibrate(singles.profiles, singles.genotypes, donors)


def test_too_few_donors_are_refused(singles):
    with pytest.raises(InputError, match="at least 3 donors"):
        stratum.calibrate(singles.profiles, singles.genotypes, singles.donors[:2])


def test_a_cut_export_is_refused_until_its_threshold_is_given(mixtures):
    cut = mixtures.profiles.query("height >= 50")
    assert count(cut).table.status.str.contains("higher threshold").all()
    assert count(cut, threshold=50).table.noc.tolist() == [1, 1, 2, 2, 3, 3]
    # A single source may have too few peaks to show that low ones are missing.
    doubted = count(cut, threshold=20).notes.query("marker == 'all'")["sample"]
    assert {"sample3", "sample4", "sample5", "sample6"} <= set(doubted)


@pytest.mark.parametrize("columns", [[], ["size", "dye"]])
def test_another_kit_is_refused(mixtures, columns):
    other = stratum.simulate("globalfiler", "nist1036", amplitude=3000).profiles
    for peaks, calibration in [(other, KIT), (mixtures.profiles, "globalfiler")]:
        statuses = count(peaks.drop(columns=columns), calibration).table.status
        assert statuses.str.startswith("not the calibration's kit").all()


def test_profiles_without_sizes_are_counted(mixtures):
    counts = count(mixtures.profiles.drop(columns=["size", "dye"]))
    assert counts.table.noc.tolist() == [1, 1, 2, 2, 3, 3]


def test_one_tall_artefact_buys_no_contributor(mixtures):
    peaks = mixtures.profiles.query("sample == 'sample1'")
    spike = peaks.query("marker == 'FGA'")[:1].assign(allele="43.2", size=320.1, height=150.0)
    assert count(pd.concat([peaks, spike])).posterior.iloc[0][1] > 0.9


def test_a_true_allele_called_off_ladder_is_named(model, mixtures):
    peaks = mixtures.profiles.query("sample == 'sample3'")
    tall = peaks.query("marker == 'D21S11'").height.idxmax()
    uncalled = peaks.assign(allele=peaks.allele.mask(peaks.index == tall, "OL"))
    kit = model.protocol.kit
    assert name_off_ladder(located(uncalled, kit), kit).allele[tall] == peaks.allele[tall]
    counts = count(uncalled)
    pd.testing.assert_frame_equal(counts.table, count(peaks).table)
    assert counts.notes.note.tolist()[1:] == ["a tall off-ladder peak is taken as an allele"]

    pull_up = peaks.loc[[tall]].assign(marker="D13S317", allele="OL", height=lambda p: p.height / 6)
    assert not name_off_ladder(
        located(pd.concat([peaks, pull_up], ignore_index=True), kit), kit
    ).renamed.any()


def test_saturated_markers_are_left_out(x64, model, mixtures):
    peaks = mixtures.profiles.query("sample == 'sample1'")
    tallest, table = peaks.loc[peaks.height.idxmax()], stratum.read_frequencies("nist1036")

    def observe(saturation):
        protocol = replace(model.protocol, saturation=saturation)
        return replace(model, protocol=protocol).observe(peaks, table, {})

    assert observe(tallest.height).notes == [(tallest.marker, "unused: a saturated peak")]
    assert tallest.marker not in observe(tallest.height).markers
    with pytest.raises(InputError, match="most markers have a saturated peak"):
        observe(100)


def test_a_faint_minor_is_counted():
    """About 30 pg, under a major of fifty times as much, which saturates half the markers."""
    options = {"samples": 10, "proportions": [1, 50], "amplitude": 51 * 1050, "decay": 0}
    profiles = stratum.simulate("globalfiler", "nist1036", **options).profiles
    assert (count(profiles, "globalfiler").table.noc == 2).sum() >= 9


@pytest.mark.slow
def test_real_profiles_are_counted(shared):
    folder = shared / "data/provedit/identifiler-plus/10s"
    truth = pd.read_csv(folder / "truth.csv")[::12]
    counts = count(folder / "evaluation.csv.gz", samples=truth["sample"], max_contributors=5)
    summary = stratum.score(counts, truth).summary.value
    assert summary.accuracy > 0.7
    assert summary.above_1_percent > 0.97
