"""Likelihood ratios from end to end, and the faults that other programs have had."""

import json
from dataclasses import replace

import assays
import numpy as np
import pandas as pd
import pytest
import toy

import stratum
from stratum import FitError, InputError, Proposition
from stratum.genetics.sequences import blocks_of, spelt
from stratum.inference import landscape

DEPTH = [("gamma", "sequences"), ("negative-binomial", "sequences"), ("euroformix", "lengths")]
GAMMA, EUROFORMIX = assays.options(*DEPTH[0]), assays.options(*DEPTH[2])


def mixture(options, **more):
    """person1 and person2 at 1:3, and a stranger."""
    drawn = stratum.simulate(**options, proportions=[1, 3], amplitude=3000, **more)
    (stranger,) = stratum.simulate(**options, seed=99).genotypes.values()
    return drawn.profiles, drawn.genotypes | {"stranger": stranger}


def ratio(profiles, people, options, **more):
    return stratum.lr(profiles, people, **{"poi": "person1", "contributors": 2} | options | more)


@pytest.fixture(scope="module")
def sequenced():
    profiles, people = mixture(GAMMA)
    return profiles, people, ratio(profiles, people, GAMMA)


@pytest.mark.parametrize(("model", "kind"), DEPTH)
def test_estimates_and_their_standard_errors_cover_the_truth(model, kind):
    options = assays.options(model, kind) | {"kit": assays.KIT}
    # Stutter is the same in the simulator and the likelihood only where it is above the threshold.
    truth = {"proportion person1": 0.25, "cv": 0.05, "degradation_slope": np.exp(-0.2)}
    truth["mean"] = 300_000 * np.exp(0.002 * 75)
    scores = []
    for seed in range(12):
        drawn = stratum.simulate(
            **options, proportions=[1, 3], amplitude=600_000, decay=-0.002, cv=0.05, seed=seed
        )
        fitted = ratio(drawn.profiles, drawn.genotypes, options, known="person2").hp.parameters
        scores.append((fitted["estimate"] - pd.Series(truth)) / fitted["standard_error"])
    scores = pd.DataFrame(scores)[list(truth)]
    assert (scores.mean().abs() < 1).all() and 0.7 < np.sqrt(np.mean(scores**2)) < 1.4


@pytest.mark.parametrize(
    "options",
    [
        *(assays.options(*assay) for assay in DEPTH),
        {"calibration": toy.calibration(), "frequencies": toy.frequencies()},
        {"calibration": "identifiler-plus", "frequencies": "nist1036"},
    ],
    ids=["gamma", "negative-binomial", "euroformix", "gaussian", "molecular"],
)
def test_every_model_tells_a_contributor_from_a_stranger_and_takes_replicates(options):
    profiles, people = mixture(options, replicates=2)
    true = ratio(profiles, people, options, samples="sample1a")
    assert (
        true.log10_lr > 3
        and ratio(profiles, people, options, samples="sample1a", poi="stranger").log10_lr < -1
    )
    assert true.per_marker["log10_lr"].sum() == pytest.approx(true.log10_lr)
    share, error = true.hp.proportions.loc["person1"]
    assert abs(share - 0.25) < 0.08 and 0 < error < 0.05
    both = ratio(profiles, people, options, samples=["sample1a", "sample1b"])
    assert both.log10_lr > true.log10_lr - 0.3
    assert both.hp.proportions["standard_error"]["person1"] < error


@pytest.mark.parametrize(
    "options", [EUROFORMIX, {"calibration": toy.calibration(), "frequencies": toy.frequencies()}]
)
def test_a_clear_single_source_gives_the_match_probability_with_theta_and_typed_people(options):
    drawn = stratum.simulate(**options, amplitude=8000, decay=0, cv=0.05, seed=3)
    person, theta = drawn.genotypes["person1"], 0.05
    people = {"person1": person, "twin": person}
    for typed in ([], ["twin"]):
        result = ratio(drawn.profiles, people, options, contributors=1, theta=theta, typed=typed)
        for marker, table in options["frequencies"].markers.items():
            seen, probability = list(person[marker]) * (1 + len(typed)), len(set(person[marker]))
            for allele in person[marker]:
                probability *= theta * seen.count(allele) + (1 - theta) * table[allele]
                probability /= 1 + (len(seen) - 1) * theta
                seen.append(allele)
            assert result.per_marker["log10_lr"][marker] == pytest.approx(
                -np.log10(probability), abs=0.01
            )
        assert ("twin" in repr(result)) == bool(typed)


def test_the_integrated_lr_agrees_across_seeds_and_is_near_the_maximised(sequenced):
    profiles, people, maximised = sequenced
    first, second = (ratio(profiles, people, GAMMA, method="integrate", seed=s) for s in (0, 1))
    assert 0 < first.log10_error < 0.05 and abs(first.log10_lr - second.log10_lr) < 0.15
    assert abs(first.log10_lr - maximised.log10_lr) < 1
    assert "Integrated" in repr(first) and first.to_json()["method"] == "integrated"


def test_any_two_propositions(sequenced):
    profiles, people, usual = sequenced
    one, two = ({name: people[name]} for name in ("person1", "person2"))
    same = stratum.lr(profiles, **GAMMA, hp=Proposition(2, one), hd=Proposition(2))
    assert same.log10_lr == pytest.approx(usual.log10_lr) and list(same.hd.proposition.typed) == [
        "person1"
    ]
    other = stratum.lr(profiles, **GAMMA, hp=Proposition(2, one | two), hd=Proposition(3, two))
    assert other.log10_lr > usual.log10_lr
    with pytest.raises(InputError, match="different thetas"):
        stratum.lr(profiles, **GAMMA, hp=Proposition(2, one, 0.0), hd=Proposition(2))


def test_the_stored_result_says_what_was_computed(sequenced, tmp_path):
    profiles, people, _ = sequenced
    result = ratio(profiles, people, GAMMA, typed="stranger", kit=assays.KIT, degradation=False)
    result.save(tmp_path / "lr.json")
    stored = json.loads((tmp_path / "lr.json").read_text())
    assert stored["log10_lr"] * np.log(10) == pytest.approx(
        stored["hp"]["log_likelihood"] - stored["hd"]["log_likelihood"]
    )
    assert (stored["hp"]["typed"], stored["hd"]["typed"]) == (["stranger"], ["person1", "stranger"])
    assert stored["settings"]["degradation"] is False and stored["theta"] == 0.01
    assert set(stored["hp"]["parameters"]) == {"proportions", "mean", "cv"}
    assert sum(stored["hd"]["per_marker"].values()) == pytest.approx(stored["hd"]["log_likelihood"])
    assert len(result.plot().axes) == 2


def test_a_contributor_at_zero_is_a_flagged_result_and_not_a_failure():
    drawn = stratum.simulate(**EUROFORMIX, amplitude=6000, drop_in=0, stutter="none")
    people = drawn.genotypes | {"stranger": mixture(EUROFORMIX)[1]["stranger"]}
    result = ratio(drawn.profiles, people, EUROFORMIX, poi="stranger", known="person1")
    assert {"proportion stranger", "back_stutter", "forward_stutter"} <= set(result.hp.at_bound)
    assert np.isnan(result.hp.proportions["standard_error"]["stranger"])
    assert abs(result.log10_lr) < 0.5 and result.notes["note"].str.contains("stranger").any()
    json.dumps(result.to_json(), allow_nan=False)


def test_poisson_reads_put_the_negative_binomial_at_its_limit():
    options = assays.options("negative-binomial", "snps")
    drawn = stratum.simulate(**options, amplitude=400, cv=0.001, seed=1)
    result = ratio(drawn.profiles, drawn.genotypes, options, contributors=1)
    mean, cv = result.hp.parameters["estimate"][["mean", "cv"]]
    assert cv == pytest.approx(mean**-0.5, rel=0.2) and -120 < result.hp.log_likelihood < -40


def other_strand(allele):
    blocks = [(m.translate(str.maketrans("ACGT", "TGCA"))[::-1], n) for m, n in blocks_of(allele)]
    return spelt(blocks[::-1])


def test_strand_spelling_and_split_counts_make_no_difference(sequenced):
    profiles, people, usual = sequenced
    flipped = {
        n: {m: tuple(map(other_strand, pair)) for m, pair in g.items()} for n, g in people.items()
    }
    respelt = profiles.assign(allele=profiles["allele"].str.replace(" ", "").str.lower())
    half = profiles["height"] // 2
    forward, reverse = (
        profiles.assign(height=half),
        profiles.assign(height=profiles["height"] - half),
    )
    by_column = pd.concat([forward.assign(Strand="+"), reverse.assign(Strand="-")])
    by_spelling = pd.concat([forward, reverse.assign(allele=reverse["allele"].map(other_strand))])
    for table, references in [
        (respelt, flipped),
        (by_column, people),
        (by_column.sort_index(kind="stable"), people),
        (by_spelling.sort_index(kind="stable"), people),
    ]:
        assert ratio(table, references, GAMMA).log10_lr == pytest.approx(usual.log10_lr, abs=1e-6)


def test_alleles_named_over_another_range_are_listed_at_one_marker_and_refused_at_several(
    sequenced,
):
    profiles, people, _ = sequenced

    def flanked(markers):
        table = GAMMA["frequencies"]
        changed = {m: {f"{a} GG": f for a, f in table.markers[m].items()} for m in markers}
        return GAMMA | {"frequencies": replace(table, markers=table.markers | changed)}

    assert set(ratio(profiles, people, flanked(["M3"])).notes["marker"]) == {"M3"}
    with pytest.raises(InputError, match=r"sample 'sample1'.*tall alleles of M3, M7"):
        ratio(profiles, people, flanked(["M3", "M7"]))
    wider = {m: tuple(f"{a} GG" for a in pair) for m, pair in people["person1"].items()}
    with pytest.raises(InputError, match="none of the alleles of 'person1'"):
        ratio(profiles, {"person1": wider}, GAMMA)


def test_a_missing_row_is_an_empty_row_if_the_marker_is_listed_and_unused_if_not():
    profiles, people = mixture(EUROFORMIX)
    missing = profiles[profiles["marker"] != "M5"]
    empty = pd.concat([missing, pd.DataFrame([{"sample": "sample1", "marker": "M5", "height": 0}])])
    with_kit = EUROFORMIX | {"kit": assays.KIT, "degradation": False}
    dropped = ratio(missing, people, with_kit)
    assert dropped.log10_lr == pytest.approx(ratio(empty, people, with_kit).log10_lr, abs=1e-4)
    assert ("M5", "no row: taken as dropped out") in dropped.notes.itertuples(index=False)
    unused = ratio(missing, people, EUROFORMIX)
    assert "M5" not in unused.per_marker.index and "M5" in set(unused.notes["marker"])


def test_thresholds_go_by_marker_name(sequenced):
    profiles, people, _ = sequenced
    given = {"m7": 90, "default": 20, "M 2": 40}
    first = ratio(profiles, people, GAMMA, threshold=given)
    second = ratio(profiles[::-1], people, GAMMA, threshold=dict(reversed(given.items())))
    assert [first.settings["threshold"][m] for m in ("M2", "M3", "M7")] == [40, 20, 90]
    assert first.log10_lr == pytest.approx(second.log10_lr, abs=1e-4)


def test_an_export_cut_above_the_calibration_is_refused_until_its_threshold_is_given():
    noisy = {
        m: replace(marker, noise_p=0.5) for m, marker in GAMMA["calibration"].model.markers.items()
    }
    options = GAMMA | {
        "calibration": replace(GAMMA["calibration"], model=type(GAMMA["calibration"].model)(noisy))
    }
    profiles, people = mixture(options, threshold=40)
    with pytest.raises(InputError, match="seems cut at a higher threshold"):
        ratio(profiles, people, options)
    assert ratio(profiles, people, options, threshold=40).log10_lr > 3
    cut = mixture(EUROFORMIX | {"threshold": 150})
    assert set(ratio(*cut, EUROFORMIX, threshold=None).settings["threshold"].values()) <= {
        150,
        155,
        160,
    }


def test_an_impossible_profile_names_its_marker_and_alleles():
    profiles, people = mixture(EUROFORMIX)
    with pytest.raises(InputError, match=r"sample 'sample1': marker M\d+: .* the alleles \d+"):
        ratio(profiles, people, EUROFORMIX, contributors=1, drop_in=0)


def test_a_likelihood_without_a_maximum_gives_no_lr():
    people = mixture(EUROFORMIX)[1]
    rows = [
        ("s", m, a, 1000 * pair.count(a))
        for m, pair in people["person1"].items()
        for a in set(pair)
    ]
    exact = pd.DataFrame(rows, columns=["sample", "marker", "allele", "height"])
    with pytest.raises(FitError, match="no LR"):
        ratio(exact, people, EUROFORMIX, contributors=1, stutter="none")


def test_a_lone_peak_at_the_threshold_fails_and_does_not_hang():
    people = mixture(EUROFORMIX)[1]
    lone = pd.DataFrame(
        [{"sample": "s", "marker": "M0", "allele": people["person1"]["M0"][0], "height": 50}]
    )
    with pytest.raises(FitError, match="no LR"):
        ratio(lone, people, EUROFORMIX, contributors=1)


def test_a_clean_strong_profile_is_not_taken_as_cut_at_its_lowest_peak():
    drawn = stratum.simulate(**EUROFORMIX, amplitude=6000, drop_in=0, stutter="none")
    result = ratio(drawn.profiles, drawn.genotypes, EUROFORMIX, contributors=1, threshold=None)
    assert "no threshold was given, so it is 50" in set(result.notes["note"])


def test_a_failed_replicate_is_refused():
    profiles, people = mixture(EUROFORMIX, replicates=2)
    failed = profiles.assign(height=profiles["height"].where(profiles["sample"] == "sample1a", 20))
    with pytest.raises(InputError, match="times the signal of 'sample1b'"):
        ratio(failed, people, EUROFORMIX, samples=["sample1a", "sample1b"])
    with pytest.raises(InputError, match="named twice"):
        ratio(profiles, people, EUROFORMIX, samples=["sample1a"] * 2)


def test_noise_pays_for_its_allele_in_counts_and_on_request(sequenced):
    profiles, people, usual = sequenced
    weighed = ratio(profiles, people, GAMMA, noise_by_frequency=True)
    assert weighed.hd.log_likelihood < usual.hd.log_likelihood + np.log(0.001) / 2
    counts = stratum.noc(profiles, **GAMMA, max_contributors=1)
    assert counts.settings["by_sample"]["sample1"]["noise_by_frequency"]


def test_a_sum_too_large_for_memory_is_refused_with_its_size(sequenced, monkeypatch):
    profiles, people, _ = sequenced
    monkeypatch.setattr(landscape.Landscape, "climbs", None)
    with pytest.raises(InputError, match=r"7 unknowns .* about [\d,]+ GB.*fewer unknowns"):
        ratio(profiles, people, GAMMA, contributors=7)


def test_another_sample_or_number_of_people_compiles_nothing(sequenced):
    before = landscape._climb.alone._cache_size()
    ratio(*mixture(GAMMA, seed=5), GAMMA, contributors=1)
    ratio(*mixture(EUROFORMIX, seed=6), EUROFORMIX, contributors=3, kit=assays.KIT, stutter="back")
    assert landscape._climb.alone._cache_size() == before


@pytest.mark.parametrize("prior", ["normal", "log-normal"])
def test_a_prior_on_efficiencies_follows_a_weak_marker(sequenced, prior):
    profiles, people, _ = sequenced
    weak = profiles.assign(height=profiles["height"] // np.where(profiles["marker"] == "M11", 2, 1))
    fixed = ratio(weak, people, GAMMA)
    free = ratio(weak, people, GAMMA, efficiency_prior=prior, efficiency_sd=0.3)
    assert free.hp.log_likelihood > fixed.hp.log_likelihood + 5 and free.hp.log_prior < 0
    assert 0.7 < free.hp.parameters["estimate"]["efficiency M11"] < 1.05


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"poi": "nobody"}, "not among the references"),
        ({"known": "person1"}, "named twice"),
        ({"known": "person2", "contributors": 1}, "from 2 to 8"),
        ({"drop_in": 0.1}, "gamma model has no option drop-in"),
        ({"degradation": True}, "needs fragment lengths"),
        ({"threshold": 5}, "knows nothing below 11"),
        ({"stutter": "forward"}, "none, back, both"),
        ({"model": "molecular"}, "calibration is of the gamma model"),
        ({"model": "euroformix"}, "takes no calibration"),
        ({"model": None, "calibration": None}, "give a calibration"),
        ({"min_frequency": 0}, "minimum frequency"),
    ],
)
def test_mistakes_are_named(sequenced, change, message):
    with pytest.raises(InputError, match=message):
        ratio(*sequenced[:2], GAMMA, **change)


def test_several_samples_and_three_alleles_are_refused():
    profiles, people = mixture(EUROFORMIX, replicates=2)
    with pytest.raises(InputError, match="holds 2 samples"):
        ratio(profiles, people, EUROFORMIX)
    people["person1"] = {**people["person1"], "M1": ("9", "10", "11")}
    with pytest.raises(InputError, match="3 alleles at M1"):
        ratio(profiles, people, EUROFORMIX, samples="sample1a")


@pytest.mark.parametrize(("model", "kind"), DEPTH)
def test_the_depth_models_count_contributors(model, kind):
    options = assays.options(model, kind)
    runs = [
        stratum.simulate(**options, proportions=shares, amplitude=4000, cv=0.1).profiles.assign(
            sample=str(n)
        )
        for n, shares in enumerate([[1], [1, 3]], start=1)
    ]
    counts = stratum.noc(pd.concat(runs), **options, max_contributors=3, precision=0.15)
    assert counts.table["noc"].tolist() == [1, 2]


def test_the_maximum_allele_count_filters_the_stutter_of_sequences():
    reads = {"[TCTG]3 [TCTA]12": 1000, "[TCTG]4 [TCTA]9": 900, "[TCTG]3 [TCTA]11": 140}
    reads["[TCTG]2 [TCTA]13"] = 45
    table = pd.DataFrame(
        {"sample": "s", "marker": "M", "allele": list(reads), "reads": reads.values()}
    )
    assert stratum.maximum_allele_count(table, 11).tolist() == [1]
    assert stratum.maximum_allele_count(table, 11, back_ratio=0.1).tolist() == [2]


@pytest.mark.parametrize("kind", ["sequences", "snps"])
def test_simulated_files_read_back(kind, tmp_path):
    drawn = stratum.simulate(**assays.options("gamma", kind), contributors=2)
    drawn.save(tmp_path)
    assert stratum.read_genotypes(tmp_path / "genotypes.csv") == drawn.genotypes
    columns = ["marker", "allele", "height"]
    read = stratum.read_profiles(tmp_path / "profiles.csv")
    assert read[columns].to_numpy().tolist() == drawn.profiles[columns].to_numpy().tolist()
    assert drawn.plot().axes
