"""Likelihoods, maxima and a calibration against values from running MPSproto and EuroForMix."""

import numpy as np
import pytest
from peer_cases import Case, by_our_names, reference

import stratum
from stratum.analyses.estimates import maximised
from stratum.analyses.posterior import MixturePrior
from stratum.engine.precision import jit_for_one_core

pytestmark = pytest.mark.usefixtures("x64")
by_marker = jit_for_one_core(lambda likelihood, parameters: likelihood.by_marker(parameters))


def unrelated_sides(shared, peer):
    """Each case of this peer, with the hypotheses that have no relative in them."""
    for stored in reference(shared)["cases"]:
        if stored["peer"] == peer:
            sides = [side for side in ("Hp", "Hd") if "related" not in stored[side]]
            yield Case(shared, stored["id"]), sides


@pytest.mark.parametrize(
    ("peer", "tolerance", "count"), [("MPSproto", 1e-8, 46), ("euroformix", 1e-5, 36)]
)
def test_every_marker_matches_at_the_fixed_parameters(shared, peer, tolerance, count):
    compared = 0
    for case, sides in unrelated_sides(shared, peer):
        evidence, name = case.evidence(), case.stored["id"]
        for side in sides:
            fixed = case.stored[side]["fixed"]
            parameters = case.parameters(evidence, fixed["params"]).padded(7, 5)
            found = by_marker(evidence.likelihood(case.proposition(side)), parameters)[:, 0]
            ours, theirs = (
                dict(zip(evidence.markers, found.tolist(), strict=True)),
                by_our_names(fixed["per_marker"]),
            )
            if name.startswith("mps_single") and side == "Hd":
                # The table spells these common alleles otherwise, and the peer takes them as new.
                assert ours.pop("D21S11") > theirs.pop("D21S11") + 4
            assert ours == pytest.approx(theirs, abs=tolerance, rel=0), (name, side)
            compared += 1
    assert compared == count


@pytest.mark.parametrize(("peer", "count"), [("MPSproto", 42), ("euroformix", 20)])
def test_no_maximum_is_below_the_peers(shared, peer, count):
    compared = {}
    for case, sides in unrelated_sides(shared, peer):
        sides = [side for side in sides if case.stored[side].get("mle")]
        estimates = maximised(case.evidence(), list(map(case.proposition, sides)), MixturePrior())
        for side, estimate in zip(sides, estimates, strict=True):
            compared[case.stored["id"], side] = estimate.log_likelihood
            assert estimate.log_likelihood > case.stored[side]["mle"]["loglik"] - 0.01, case.stored[
                "id"
            ]
    assert len(compared) == count
    assert peer != "MPSproto" or compared["mps_tut_NB_K3", "Hd"] > -682.26


def test_the_prior_on_efficiencies_reaches_the_peers_second_stage(shared):
    stored = reference(shared)["efficiency_prior_stage"]
    case = Case(shared, stored["case"])
    evidence = case.evidence(efficiency_prior="normal", efficiency_sd=0.1)
    (estimate,) = maximised(evidence, [case.proposition("Hp")], MixturePrior())
    constant = -len(evidence.markers) * np.log(0.1 * np.sqrt(2 * np.pi))
    penalised = estimate.log_likelihood + estimate.log_prior + constant
    assert penalised == pytest.approx(stored["penalised_loglik"], abs=0.001)
    assert estimate.log_likelihood == pytest.approx(stored["loglik"], abs=0.02)
    for marker, value in by_our_names(stored["params"]["Am"]).items():
        assert estimate.parameters["estimate"][f"efficiency {marker}"] == pytest.approx(
            value, abs=1e-3
        )


@pytest.mark.parametrize("fewest", [3, 5])
def test_the_tutorial_calibration_matches(shared, fewest):
    stored = reference(shared)["calibration"]
    path = shared / "data" / "mixtures" / stored["input"]
    ours = stratum.calibrate(path, fewest_stutters=fewest).model.markers
    theirs = stored[f"min_occurrences_{fewest}"]
    for field, expected, tolerance in [
        ("efficiency", stored["efficiency"]["E"], 1e-4),
        ("noise_p", theirs["noise_p"], 1e-12),
        ("noise_lambda", theirs["noise_lambda"], 1e-5),
    ]:
        found = {marker: getattr(own, field) for marker, own in ours.items()}
        assert found == pytest.approx(by_our_names(expected), rel=tolerance)
    for marker, own in ours.items():
        expected = by_our_names(theirs["stutter"]).get(marker) or {}
        assert set(own.stutter) == set(expected)
        # The peer never fits the paper's slopes for the two-block types.
        for kind in [k for k in expected if k not in ("FWBW", "BWFW") or len(own.stutter[k]) == 1]:
            assert own.stutter[kind] == pytest.approx(expected[kind]["coef"], abs=1e-4)


def test_tables_on_different_strands_give_one_lr(shared):
    folder = shared / "data" / "mixtures" / "mpsproto"
    result = stratum.lr(
        folder / "single_2800M-1.csv",
        folder / "single_2800M_ref.csv",
        folder / "ForenSeq_NIST1036cauc_FWbrack.csv",
        poi="2800M",
        contributors=1,
        calibration=folder / "calibration_tutorial_doc.json",
    )
    assert result.notes.empty
    assert 25 < result.log10_lr < 36
