"""Likelihoods, maxima and a calibration against values from running MPSproto and EuroForMix."""

from copy import copy
from dataclasses import replace

import numpy as np
import pytest
from peer_cases import Case, by_our_names, reference
from scipy import stats
from small_cases import by_marker

import stratum
from stratum.analyses.deconvolve import genotype_probabilities
from stratum.cases.transforms import peak_transforms
from stratum.genetics.names import allele_name, identity, marker_name
from stratum.inference.estimates import maximised
from stratum.inference.mixture_prior import MixturePrior
from stratum.runtime.lockstep import finish

pytestmark = pytest.mark.usefixtures("x64")


def sides_of(shared, peer):
    """Each case of this peer, with its hypotheses but for one of two related unknowns."""
    for stored in reference(shared)["cases"]:
        if stored["peer"] == peer:
            sides = [side for side in ("Hp", "Hd") if stored[side].get("related", {"to": 1})["to"]]
            yield Case(shared, stored["id"]), sides


@pytest.mark.parametrize(
    ("peer", "tolerance", "count"), [("MPSproto", 1e-8, 46), ("euroformix", 1e-5, 37)]
)
def test_every_marker_matches_at_the_fixed_parameters(shared, peer, tolerance, count):
    compared = 0
    for case, sides in sides_of(shared, peer):
        evidence, name = case.evidence(), case.stored["id"]
        for side in sides:
            fixed = case.stored[side]["fixed"]
            shares, known = list(fixed["params"]["mx"]), len(case.stored[side]["known"])
            if case.stored[side].get("related"):
                # The peer's relative is its last unknown, and ours is the first.
                shares.insert(known, shares.pop())
            parameters = case.parameters(evidence, fixed["params"], shares)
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


@pytest.mark.parametrize(("peer", "count"), [("MPSproto", 42), ("euroformix", 21)])
@pytest.mark.slow
def test_no_maximum_is_below_the_peers(shared, peer, count):
    compared = {}
    for case, sides in sides_of(shared, peer):
        sides = [side for side in sides if case.stored[side].get("mle")]
        estimates = finish(
            maximised(case.evidence(), list(map(case.proposition, sides)), MixturePrior())
        )
        for side, estimate in zip(sides, estimates, strict=True):
            compared[case.stored["id"], side] = estimate.log_likelihood
            assert estimate.log_likelihood > case.stored[side]["mle"]["loglik"] - 0.01, case.stored[
                "id"
            ]
    assert len(compared) == count
    assert peer != "MPSproto" or compared["mps_tut_NB_K3", "Hd"] > -682.26


def test_the_lr_against_a_sibling_matches(shared):
    case = Case(shared, "efm_esx_K3_sibling")
    people = {"poi": "ref2", "known": "ref1", "contributors": 3, "relative": "sibling"}
    result = stratum.lr(case.peaks, case.people, case.frequencies, **people, **case.options)
    assert result.log10_lr == pytest.approx(case.stored["log10LR"], abs=0.002)
    assert result.hd.proportions["estimate"]["sibling of ref2"] == pytest.approx(0.342, abs=0.002)


def checked_sides(shared):
    """The hypotheses whose transforms and top genotypes are on record, at those parameters."""
    for stored in reference(shared)["cases"]:
        for side, kind in [(side, kind) for side in ("Hp", "Hd") for kind in ("fixed", "mle")]:
            if "pit" in (recorded := stored[side].get(kind) or {}):
                case = Case(shared, stored["id"])
                evidence = case.evidence()
                yield (
                    case,
                    evidence,
                    case.proposition(side),
                    case.parameters(evidence, recorded["params"]),
                    recorded,
                )


def key(name):
    return "other" if name in ("99", "other") else identity(allele_name(name))


def test_top_genotypes_match(shared):
    compared = 0
    for case, evidence, proposition, draw, stored in checked_sides(shared):
        table = genotype_probabilities(evidence, proposition, draw, np.ones(1))
        groups = table.groupby(["contributor", "marker"])
        # EuroForMix prunes its sum.
        tolerance = 1e-8 if case.calibration else 2e-3
        for marker, people in by_our_names(stored["top_genotype"]).items():
            for label, top in people.items():
                name = (
                    f"unknown {label[1]}"
                    if label[0] == "U"
                    else proposition.names[int(label[1]) - 1]
                )
                if name not in proposition.known:
                    rows, theirs = (
                        groups.get_group((name, marker)),
                        sorted(map(key, top["genotype"].split("/"))),
                    )
                    ours = {tuple(sorted(map(key, row[2:4]))): row[4] for row in rows.to_numpy()}
                    found = [ours[tuple(theirs)], max(ours.values())]
                    assert found == pytest.approx([top["p"]] * 2, abs=tolerance), (
                        case.stored["id"],
                        marker,
                    )
                    compared += 1
    assert compared > 500


def as_the_peer(evidence, case):
    """Both peers start a gamma's transform 1 below the threshold, and take no height as rounded.
    MPSproto ends at 1.5 times the tallest peak, and EuroForMix at a quantile for a dose of 2."""
    family = evidence.model.family

    def log_above(dose, cuts, *values):
        tallest = 1.5 * case.peaks["height"].max()
        if not case.calibration:
            tallest = stats.gamma.ppf(0.99999, 2 / values[1], scale=values[0] * values[1])
        height = cuts[2] - family.rounding
        start = cuts[0] - bool(family.rounding)
        end = tallest if family.rounding else np.floor(tallest) + 1
        cuts = np.array([start, height, height, end + 0 * height])
        tails = np.exp(family.log_above(dose, cuts, *values))
        return np.log(np.maximum(tails[:3] - tails[3], 1e-300))

    changed = copy(evidence.model)
    vars(changed)["family"] = family._replace(log_above=log_above)
    altered = replace(evidence, models=(changed,))
    vars(altered)["response"] = evidence.response
    return altered


def test_transforms_match_once_the_peers_defects_are_put_in(shared):
    compared = 0
    for case, evidence, proposition, draw, stored in checked_sides(shared):
        table = finish(peak_transforms(as_the_peer(evidence, case), proposition, draw, seed=0))
        # MPSproto counts the height itself as lower. EuroForMix's is in the middle of ours.
        ours = table["high"] if case.calibration else (table["low"] + table["high"]) / 2
        ours = dict(
            zip(zip(table["marker"], map(key, table["allele"]), strict=True), ours, strict=True)
        )
        theirs = {(marker_name(p["marker"]), key(p["allele"])): p["u"] for p in stored["pit"]}
        assert ours.keys() == theirs.keys()
        gaps = [abs(ours[peak] - theirs[peak]) for peak in theirs]
        # EuroForMix's are from as few as 14% of the genotypes, pruned for the observed heights.
        limits = (1e-7, 1e-7) if case.calibration else (0.002, 0.03)
        assert (np.quantile(gaps, [0.5, 1]) < limits).all(), case.stored["id"]
        compared += len(theirs)
    assert compared == 1360


def test_the_prior_on_efficiencies_reaches_the_peers_second_stage(shared):
    stored = reference(shared)["efficiency_prior_stage"]
    case = Case(shared, stored["case"])
    evidence = case.evidence(efficiency_prior="normal", efficiency_sd=0.1)
    (estimate,) = finish(maximised(evidence, [case.proposition("Hp")], MixturePrior()))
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
        found = {marker: getattr(fitted, field) for marker, fitted in ours.items()}
        assert found == pytest.approx(by_our_names(expected), rel=tolerance)
    for marker, fit in ours.items():
        expected = by_our_names(theirs["stutter"]).get(marker) or {}
        assert set(fit.stutter) == set(expected)
        # The peer never fits the paper's slopes for the two-block types.
        for kind in [k for k in expected if k not in ("FWBW", "BWFW") or len(fit.stutter[k]) == 1]:
            assert fit.stutter[kind] == pytest.approx(expected[kind]["coef"], abs=1e-4)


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
