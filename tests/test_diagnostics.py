"""The transforms against their definition, and on simulated profiles."""

from itertools import pairwise

import assays
import numpy as np
import pandas as pd
import pytest
import small_cases
from scipy import stats
from small_cases import by_marker

import stratum
from stratum.cases.model_choice import suited_to
from stratum.cases.transforms import kolmogorov_smirnov, peak_transforms
from stratum.inference.estimates import maximised
from stratum.inference.mixture_prior import MixturePrior
from stratum.runtime.lockstep import finish

pytestmark = pytest.mark.usefixtures("x64")
GENERATIVE = ["gamma", "negative-binomial", "euroformix"]


@pytest.mark.parametrize("name", GENERATIVE)
def test_a_transform_is_the_share_of_the_likelihood_at_lower_heights(name, monkeypatch):
    """With replicates, theta and a known person, by trying every height for one peak."""
    monkeypatch.setattr("stratum.models.depth.seen._MOST_UNEQUAL", np.inf)
    options = {"model": name, "threshold": 11}
    options |= {} if name == "euroformix" else {"calibration": assays.calibration("lengths")}
    model, table = stratum.choose_model(**options), small_cases.options(name)["frequencies"]
    rows = [("a", "10", 14), ("a", "11", 40), ("b", "10", 25), ("b", "11", 31), ("b", "12", 12)]
    peaks = pd.DataFrame(rows, columns=["sample", "allele", "height"]).assign(marker="M5")
    table = type(table)({"M5": table.markers["M0"]})
    peaks = stratum.read_profiles(peaks)
    proposition = stratum.Proposition(2, {"known": {"M5": ("11", "14")}}, 0.1)
    values = {"mean": 40.0, "cv": 0.35}
    values |= {"back_stutter": 0.1, "forward_stutter": 0.03} if name == "euroformix" else {}

    def at(height):
        evidence = model.observe(peaks.assign(height=[height, *peaks["height"][1:]]), table, {})
        return evidence, evidence.parameters([0.7, 0.3], **values)

    def likelihood(height):
        evidence, draw = at(height)
        return np.exp(by_marker(evidence.likelihood(proposition), draw)[0, 0])

    evidence, draw = at(14.0)
    found = finish(peak_transforms(evidence, proposition, draw, seed=0)).iloc[0]
    assert found[["sample", "allele"]].tolist() == ["a", "10"]
    if name == "negative-binomial":
        masses = np.array([likelihood(float(height)) for height in range(11, 220)])
        expected = masses[:3].sum(), masses[:4].sum()
    else:
        # The noise of `gamma` has whole heights, so that is nearly all that this leaves out.
        nodes, weights = np.polynomial.legendre.leggauss(12)
        cuts = [11, 13.5, 14.5, 25, 50, 100, 200, 600, 1500]
        masses = np.array(
            [
                weights
                @ [likelihood(low + (high - low) * (1 + x) / 2) for x in nodes]
                * (high - low)
                for low, high in pairwise(cuts)
            ]
        )
        expected = masses[0], masses[:2].sum()
    tolerance = 5e-3 if name == "gamma" else 1e-5
    assert found[["low", "high"]].tolist() == pytest.approx(expected / masses.sum(), abs=tolerance)


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("name", GENERATIVE)
def test_transforms_of_simulated_peaks_are_uniform(name, fitted):
    options = assays.options(name, "lengths" if name == "euroformix" else "sequences")
    drawn = stratum.simulate(**options, proportions=[1, 3], amplitude=1500, cv=0.25, samples=25)
    table, tables = options.pop("frequencies"), []
    values = {"mean": 750.0, "cv": 0.25}
    values |= (
        {"back_stutter": 0.08 / 1.09, "forward_stutter": 0.01 / 1.09}
        if name == "euroformix"
        else {}
    )
    for seed, (_, peaks) in enumerate(stratum.read_profiles(drawn.profiles).groupby("sample")):
        evidence = suited_to("checking", stratum.choose_model(**options), {}).observe(
            peaks, table, {}
        )
        draw = evidence.parameters([0.75, 0.25], **values)
        if fitted:
            draw = finish(maximised(evidence, [stratum.Proposition(2)], MixturePrior()))[0].draw
        tables.append(finish(peak_transforms(evidence, stratum.Proposition(2), draw, seed)))
    peaks = pd.concat(tables)
    assert len(peaks) > 1000
    assert kolmogorov_smirnov(peaks["transform"])[1] > 0.01
    assert peaks["outlier"].sum() <= 2
    tall = peaks[peaks["expected"] > 300]
    assert np.corrcoef(tall["expected"], tall["height"])[0, 1] > 0.8
    assert peaks["from unknown 1"].sum() / peaks["expected"].sum() == pytest.approx(0.75, abs=0.02)


@pytest.mark.parametrize("name", ["molecular", "gaussian"])
def test_capillary_transforms_are_near_uniform_in_each_replicate(name):
    drawn = small_cases.simulated(name, samples=8, replicates=2, amplitude=2500, degradation_sd=0)
    tables = []
    for _, peaks in drawn.profiles.groupby(drawn.profiles["sample"].str[:-1]):
        evidence = small_cases.observed(name, peaks)
        shares = np.array([[1 / 3], [2 / 3]])
        draw = stratum.MixtureParameters(shares, 0 * shares, np.zeros((evidence.nuisance_count, 1)))
        tables.append(
            finish(peak_transforms(evidence, stratum.Proposition(2), draw, seed=len(tables)))
        )
    peaks = pd.concat(tables)
    assert peaks["sample"].nunique() == 16
    assert kolmogorov_smirnov(peaks["transform"])[0] < 0.1
    assert peaks["expected"].sum() == pytest.approx(peaks["height"].sum(), rel=0.1)


def test_the_test_is_scipys():
    values = pd.Series(np.random.default_rng(0).random(40) ** 1.3)
    assert kolmogorov_smirnov(values) == pytest.approx(tuple(stats.kstest(values, "uniform")))


@pytest.mark.parametrize("truly", ["gamma", "negative-binomial"])
def test_the_true_law_fits_better_and_a_planted_peak_stands_out(truly):
    options = assays.options(truly, "sequences")
    case = stratum.simulate(**options, proportions=[1, 4], amplitude=4000, cv=0.1, seed=1)
    people = {"references": case.genotypes, "known": list(case.genotypes), "contributors": 2}
    result = stratum.diagnose(case.profiles, **people, **options | {"model": "gamma"})
    assert result.better_model == truly
    assert result.models["p_value"][truly] > 0.01
    assert result.peaks["expected"].sum() == pytest.approx(result.peaks["height"].sum(), rel=0.02)

    peaks = case.profiles.copy()
    tallest = peaks["height"].idxmax()
    peaks.loc[tallest, "height"] *= 3
    result = stratum.diagnose(peaks, **people, **options)
    assert result.peaks[result.peaks["outlier"]]["height"].tolist() == [peaks["height"][tallest]]
    assert f"Outliers: {peaks['marker'][tallest]}" in repr(result)
    assert len(result.plot().axes) == 3
