"""Posteriors by NUTS, and the integrated LR."""

import assays
import numpy as np
import pandas as pd
import pytest
import toy
from scipy import stats
from scipy.special import expit, logsumexp

import stratum
from stratum import FitError, Posterior, Proposition, Sampling

SHORT = Sampling(warmup=150, draws=300)


def test_nuts_recovers_a_mixtures_parameters(tmp_path):
    options = assays.options("euroformix", "lengths") | {"kit": assays.KIT}
    case = stratum.simulate(**options, proportions=[1, 3], amplitude=4000, decay=-0.002, cv=0.12)
    posterior = stratum.mixture_posterior(case.profiles, Proposition(2), **options, sampling=SHORT)
    truth = {"proportion unknown 2": 0.25, "mean": 2000 * np.exp(0.15), "cv": 0.12}
    truth |= {"degradation_slope": np.exp(-0.2), "back_stutter": 0.08 / 1.09}
    summary = posterior.summary.loc[list(truth)]
    assert (abs(summary["mean"] - pd.Series(truth)) < 3 * summary["sd"]).all()
    assert (summary["sd"] < 0.2 * summary["mean"]).all() and summary["effective_draws"].min() > 150
    posterior.save(tmp_path / "draws.csv")
    assert len(pd.read_csv(tmp_path / "draws.csv")) == 600 and posterior.plot().axes


def test_nuts_recovers_a_calibrations_parameters():
    singles = stratum.simulate(
        toy.calibration(), toy.frequencies(), samples=400, amplitude=(40, 5000)
    )
    records = stratum.peak_records(
        singles.profiles, singles.genotypes, singles.donors, filters=toy.NO_FILTERS
    )
    # Stutter goes by its parent's height, which is measured and not estimated.
    summary = stratum.calibration_posterior(
        records[records["component"] == "reverse_stutter"],
        candidates=["SP1", "SDO1"],
        markers=["M1", "m2"],
        sampling=SHORT,
    ).summary
    truth = np.repeat([toy.TRUTH["reverse_stutter"]], 2, axis=0)
    truth[:, 3] -= 12**-0.5
    scores = (summary["mean"] - np.r_[truth[:, :4].ravel(), truth[:, 4:].ravel()]) / summary["sd"]
    assert scores.abs().max() < 3.2 and 0.5 < np.sqrt(np.mean(scores**2)) < 1.6
    assert summary["sd"]["SP1 reverse_stutter M1 a"] < 0.003


def test_chains_that_disagree_are_no_result():
    apart = np.random.default_rng(0).normal([[0], [3]], 1, (2, 100))
    with pytest.raises(FitError, match="did not settle"):
        Posterior.checked("a test", {"x": apart}, np.zeros((1, 2, 100), bool))


def test_the_integrated_lr_agrees_with_quadrature(x64):
    calibration, table = toy.calibration(), toy.frequencies()
    case = stratum.simulate(calibration, table, proportions=[1, 5], amplitude=500, seed=2)
    person = {"person1": case.genotypes["person1"]}
    evidence = calibration.model.observe(case.profiles, table, person)

    # Two people have one share and one difference in decay.
    logits, decays = (
        grid.ravel()
        for grid in np.meshgrid(np.linspace(-9, 9, 181), np.linspace(-0.015, 0.015, 41))
    )
    shares = np.array([expit(logits), expit(-logits)])
    log_weights = 1.5 * np.log(shares).sum(axis=0) + stats.norm.logpdf(decays, 0, 0.002 * 2**0.5)
    grid = stratum.MixtureParameters(
        shares, np.array([decays, -decays]) / 2, np.zeros((0, len(logits)))
    )
    exact = [
        logsumexp(evidence.likelihood(proposition)(grid) + log_weights) - logsumexp(log_weights)
        for proposition in (Proposition(2, person), Proposition(2, typed=person))
    ]
    for method in ("integrate", "nuts"):
        result = stratum.lr(
            case.profiles,
            person,
            table,
            poi="person1",
            contributors=2,
            calibration=calibration,
            method=method,
        )
        for side, value in zip((result.hp, result.hd), exact, strict=True):
            assert abs(side.log_likelihood - value) < 3.5 * side.error < 0.18
    assert result.to_json()["hd"]["diagnostics"]["largest_r_hat"] < 1.05
