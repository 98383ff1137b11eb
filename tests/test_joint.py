"""One LR from several profiles, against enumeration over the sequences' genotypes."""

from dataclasses import replace
from itertools import combinations_with_replacement, product

import assays
import jax
import numpy as np
import pandas as pd
import pytest
import small_cases
import toy
from scipy import stats
from small_cases import THETA, a_draw, by_marker, prior, prior_with_relative, signals

import stratum
from stratum.cases.profiles import case_of
from stratum.genetics.frequencies import Frequencies
from stratum.inference.evidence import SHIFT_SD
from stratum.models.mixture import Mixture
from stratum.runtime.compiling import jit_for_one_core

pytestmark = pytest.mark.usefixtures("x64")
A, B, C, D = "[TCTG]3 [TCTA]7", "[TCTG]3 [TCTA]8", "[TCTG]4 [TCTA]7", "[TCTG]3 [TCTA]11"
LENGTH = {A: "10", B: "11", C: "11", D: "14"}
SHARES = {A: 0.4, B: 0.35, C: 0.245, D: 0.005}
SEQUENCES = Frequencies({"M0": SHARES, "M1": SHARES})


def peaks(name, by_marker):
    rows = [(name, m, a, h) for m, heights in by_marker.items() for a, h in heights.items()]
    return pd.DataFrame(rows, columns=["sample", "marker", "allele", "height"])


def sequenced(heights, **options):
    named = {f"{LENGTH[allele]}:{allele}": height for allele, height in heights.items()}
    calibration = assays.calibration("sequences")
    return stratum.Profile(
        peaks("reads", {"M0": named, "M1": named}), calibration=calibration, threshold=11, **options
    )


@pytest.mark.parametrize("related", [False, True])
@pytest.mark.parametrize("name", ["gaussian", "euroformix"])
def test_a_capillary_and_a_sequenced_profile_equal_enumeration(name, related):
    options = {"calibration": toy.calibration()} if name == "gaussian" else {"model": name}
    heights = {"M0": {"10": 150, "11": 420}, "M1": {"10": 310, "11": 70}}
    heights |= {marker: {"": 0} for marker in toy.KIT if marker not in heights}
    profiles = [
        sequenced({A: 300, B: 95, C: 41}),
        stratum.Profile(peaks("trace", heights), threshold=30, **options),
    ]
    typed = {"M0": (B, D), "M1": (A, A)}
    relative = stratum.Relative("sibling", of="typed") if related else None
    proposition = stratum.Proposition(2, {}, THETA, {"typed": typed}, relative)
    with case_of(profiles, [proposition], SEQUENCES, None) as case:
        joint = case.evidence
    draw = a_draw(joint)
    found = by_marker(joint.likelihood(proposition), draw)[:, 0]

    reads, trace = (member.evidence for member in joint.members)
    shifted = draw.proportions * np.exp(SHIFT_SD * draw.nuisance[-2:])
    draws = (
        draw._replace(nuisance=draw.nuisance[: reads.nuisance_count]),
        draw._replace(
            proportions=shifted / shifted.sum(), nuisance=draw.nuisance[reads.nuisance_count : -2]
        ),
    )
    # Without a peak or a typed person, the rare length is in the capillary model's remainder.
    places = {
        marker_sum.marker: marker_sum for marker_sum in trace.factored(stratum.Proposition(1)).sums
    }

    def on_trace(pair):
        lengths = [LENGTH[allele] for allele in pair]
        genotype = {
            m: tuple(places[m].alleles[at] for at in places[m].places(lengths)) for m in typed
        }
        return genotype | {"AMEL": ("X", "Y")}

    totals = dict.fromkeys(typed, 0.0)
    for pairs in product(combinations_with_replacement(SHARES, 2), repeat=2):
        one = signals(reads, draws[0], [dict.fromkeys(typed, pair) for pair in pairs])
        two = signals(trace, draws[1], list(map(on_trace, pairs)))
        for marker, seen in typed.items():
            chance = prior(pairs, SHARES, seen)
            if related:
                chance = prior_with_relative(pairs, SHARES, seen, seen, relative.kappa)
            totals[marker] += chance * np.exp(one[marker] + two[marker])
    assert joint.markers[:2] == list(totals)
    np.testing.assert_allclose(found[:2], np.log(list(totals.values())), 0, 1e-9)


def test_alleles_that_one_profile_pools_drop_out_separately():
    """With a known person, and written straight from the definition."""
    shown = [{"10": 400}, {"10": 180, "11": 260, "12": 90}]
    table = Frequencies({"M0": small_cases.LENGTHS})
    options = {"model": "euroformix", "stutter": "none", "drop_in": 0.0, "threshold": 50}
    profiles = [
        stratum.Profile(peaks(str(n), {"M0": by_allele}), **options)
        for n, by_allele in enumerate(shown)
    ]
    proposition = stratum.Proposition(2, {"known": {"M0": ("11", "14")}}, THETA)
    with case_of(profiles, [proposition], table, None, same_proportions=True) as case:
        likelihood, draw = case.evidence.likelihood(proposition), a_draw(case.evidence)
    values, total = case.evidence.describe(draw.nuisance[:, 0]), 0.0
    for pair in combinations_with_replacement(small_cases.LENGTHS, 2):
        chance = prior([pair], small_cases.LENGTHS, ["11", "14"])
        for (number, heights), allele in product(enumerate(shown, 1), small_cases.LENGTHS):
            mean, cv = (values[f"profile {number}: {name}"] for name in ("mean", "cv"))
            dose = 0.35 * (allele in ("11", "14")) + 0.65 * pair.count(allele)
            law = stats.gamma(dose / cv**2, scale=mean * cv**2)
            seen = allele in heights
            chance *= (law.pdf(heights[allele]) if seen else law.cdf(50)) if dose else not seen
        total += chance
    assert by_marker(likelihood, draw)[0, 0] == pytest.approx(np.log(total), abs=1e-9)

    def of_nuisance(nuisance):
        return likelihood(draw._replace(nuisance=nuisance[:, None]))[0]

    both, steps = jit_for_one_core(jax.value_and_grad(of_nuisance)), 1e-6 * np.eye(4)
    point = draw.nuisance[:, 0]
    slopes = [(both(point + step)[0] - both(point - step)[0]) / 2e-6 for step in steps]
    np.testing.assert_allclose(both(point)[1], slopes, 1e-6, 1e-7)


@pytest.fixture(scope="module")
def two_stains():
    """The same two people, each the major in one stain. Only the first stain is sequenced."""
    options = assays.options("gamma", "sequences")
    first = stratum.simulate(**options, proportions=[1, 5], amplitude=300, cv=0.3, seed=1)
    people = [
        {m: tuple(a.split(":")[0] for a in pair) for m, pair in genotype.items()}
        for genotype in first.genotypes.values()
    ]
    mixture = Mixture(
        people, np.array([0.8, 0.2]), np.zeros(2), 500, 0, assays.frequencies("lengths"), 0.3
    )
    model = stratum.choose_model(model="euroformix", stutter="none", drop_in=0.0)
    second = model.simulate(mixture, np.random.default_rng(0)).assign(sample="second")
    profiles = [
        stratum.Profile(first.profiles, calibration=options["calibration"]),
        stratum.Profile(second, model="euroformix", stutter="none", threshold=50),
    ]
    return first, profiles, options


def test_a_profiles_calibration_is_among_the_inputs(tmp_path):
    toy.calibration().save(tmp_path / "lab.json")
    drawn = stratum.simulate(toy.calibration(), toy.frequencies(), contributors=1, amplitude=2000)
    profile = stratum.Profile(drawn.profiles, calibration=tmp_path / "lab.json")
    result = stratum.lr(
        [profile], drawn.genotypes, toy.frequencies(), poi="person1", contributors=1
    )
    with pytest.raises(stratum.InputError, match="also an input"):
        result.save(tmp_path / "lab.json")


def test_each_stain_has_its_own_proportions_and_adds_to_the_lr(two_stains):
    first, profiles, options = two_stains
    case = {"references": first.genotypes, "poi": "person1", "contributors": 2}
    alone = stratum.lr(first.profiles, **case, **options)
    joint = stratum.lr(profiles, frequencies=options["frequencies"], **case)
    assert joint.log10_lr > alone.log10_lr + 3
    for side, name in [(joint.hp, "person1"), (joint.hd, "unknown 2")]:
        shares = side.parameters["estimate"][
            [f"proportion {name}", f"profile 2: proportion {name}"]
        ]
        assert shares.tolist() == pytest.approx([1 / 6, 0.8], abs=0.1)
    assert "euroformix model" in repr(joint)
    assert [profile["model"] for profile in joint.to_json()["settings"]["profiles"]] == [
        "gamma",
        "euroformix",
    ]
    integrated = stratum.lr(
        profiles, frequencies=options["frequencies"], method="integrate", **case
    )
    assert integrated.log10_lr == pytest.approx(joint.log10_lr, abs=0.7)

    resolved = stratum.deconvolve(
        profiles, None, options["frequencies"], contributors=2, method="maximise"
    )
    top = resolved.top[resolved.top["contributor"] == "unknown 2"].to_numpy()
    truth = {
        m: sorted(a.split(":")[0] for a in pair) for m, pair in first.genotypes["person1"].items()
    }
    assert sum(sorted(a.split(":")[0] for a in row[2:4]) == truth[row[1]] for row in top) >= 8


def test_what_cannot_be_joined_is_refused(two_stains):
    first, profiles, options = two_stains
    table, case = options["frequencies"], {"poi": "person1", "contributors": 2}

    def refused(message, profiles=profiles, people=first.genotypes, table=table, **more):
        with pytest.raises(stratum.InputError, match=message):
            stratum.lr(profiles, people, table, **case, **more)

    refused("one run, given twice", profiles[:1] * 2)
    refused("its own files, samples and model", threshold=50)
    refused(
        "only a length at M2", people={"person1": first.genotypes["person1"] | {"M2": ("11", "12")}}
    )

    def bare(allele):
        return allele.rpartition(":")[2]

    unnamed = first.profiles.assign(allele=first.profiles["allele"].map(bare))
    markers = {
        m: {bare(a): share for a, share in shares.items()} for m, shares in table.markers.items()
    }
    refused(
        "needs its repeat number",
        [stratum.Profile(unnamed, calibration=options["calibration"]), profiles[1]],
        {"person1": {m: tuple(map(bare, pair)) for m, pair in first.genotypes["person1"].items()}},
        replace(table, markers=markers),
    )
