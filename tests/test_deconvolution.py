"""Genotype probabilities and relatives, for every model, against enumeration and on simulations."""

import assays
import numpy as np
import pytest
import small_cases
from small_cases import MODELS, THETA, by_marker, prior, prior_with_relative

import stratum
from stratum.analyses.deconvolve import genotype_probabilities

pytestmark = pytest.mark.usefixtures("x64")
KAPPA = (0.2, 0.5, 0.3)


def weighed(name, related):
    """The proposition, and its enumeration with each row's prior times its signal."""
    _, _, table, frequencies, typed = small_cases.case(name)

    def prior_of(marker, pairs):
        if marker == "AMEL":
            return 0.25
        if related and marker in typed:
            return prior_with_relative(
                pairs, frequencies[marker], typed[marker], typed[marker], KAPPA
            )
        return prior(pairs, frequencies[marker], typed.get(marker, ()))

    relative = stratum.Relative(KAPPA, of="typed") if related else None
    joint = table["signal"] * list(map(prior_of, table["marker"], table["pairs"]))
    return stratum.Proposition(2, {}, THETA, {"typed": typed}, relative), table.assign(joint=joint)


@pytest.mark.parametrize("name", MODELS)
def test_a_relatives_likelihood_equals_enumeration(name):
    evidence, draw, *_ = small_cases.case(name)
    proposition, table = weighed(name, related=True)
    found = by_marker(evidence.likelihood(proposition), draw)[:, 0]
    expected = np.log(table.groupby("marker")["joint"].sum()[evidence.markers])
    np.testing.assert_allclose(found, expected, 0, 1e-9)


@pytest.mark.parametrize("related", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_genotype_probabilities_equal_enumeration(name, related):
    evidence, draw, *_ = small_cases.case(name)
    proposition, table = weighed(name, related)
    found = {
        (who, marker, tuple(sorted(allele.replace("other", "") for allele in pair))): p
        for who, marker, *pair, p in genotype_probabilities(
            evidence, proposition, draw, np.ones(1)
        ).to_numpy()
    }
    table["posterior"] = table["joint"] / table.groupby("marker")["joint"].transform("sum")
    expected = {
        (who, *key): p
        for at, who in enumerate(proposition.names)
        for key, p in table.groupby(["marker", table["pairs"].str[at]])["posterior"].sum().items()
        if p >= 1e-6
    }
    assert found == pytest.approx(expected, rel=1e-8)


@pytest.fixture(scope="module")
def mixture():
    options = assays.options("gamma", "sequences")
    return stratum.simulate(**options, proportions=[1, 4], amplitude=3000, cv=0.1), options


@pytest.mark.parametrize("method", ["integrate", "maximise"])
def test_a_clear_mixture_is_resolved_largest_first(mixture, method):
    case, options = mixture
    result = stratum.deconvolve(case.profiles, contributors=2, method=method, **options)
    assert result.proportions["estimate"].tolist() == pytest.approx([0.8, 0.2], abs=0.03)
    assert result.genotypes["contributor"].unique().tolist() == ["unknown 1", "unknown 2"]
    for who, person, least in [("unknown 1", "person2", 12), ("unknown 2", "person1", 9)]:
        top = result.top[result.top["contributor"] == who].set_index("marker")
        right = [
            tuple(top.loc[m, ["allele_1", "allele_2"]]) == case.genotypes[person][m]
            for m in top.index
        ]
        assert sum(right) >= least
    totals = result.genotypes.groupby(["contributor", "marker"])["probability"].sum()
    assert totals.to_numpy() == pytest.approx(1, abs=1e-4)
    assert result.alleles["probability"].max() == pytest.approx(1, abs=1e-4)
    assert "unknown 1 (80%)" in repr(result) or "unknown 1 (79%)" in repr(result)
    assert len(result.plot().axes) == 2


def test_a_known_minor_comes_second_with_their_own_genotype(mixture):
    case, options = mixture
    result = stratum.deconvolve(
        case.profiles, case.genotypes, contributors=2, known="PERSON1", **options
    )
    assert result.proportions.index.tolist() == ["unknown 1", "person1"]
    minor_rows = result.genotypes[result.genotypes["contributor"] == "person1"]
    assert {m: (a, b) for _, m, a, b, _ in minor_rows.to_numpy()} == case.genotypes["person1"]


def test_closer_relatives_give_lower_lrs_and_an_untyped_marker_is_noted(mixture):
    case, options = mixture
    people = {"person2": {m: pair for m, pair in case.genotypes["person2"].items() if m != "M3"}}

    def ratio(relative):
        return stratum.lr(
            case.profiles, people, poi="person2", contributors=2, relative=relative, **options
        )

    unrelated, cousin, sibling = map(ratio, [None, "Cousin", "sibling"])
    assert unrelated.log10_lr > cousin.log10_lr + 1 > sibling.log10_lr + 2 > 4
    as_stranger = ratio(stratum.Relative((1, 0, 0), of="person2"))
    assert as_stranger.log10_lr == pytest.approx(unrelated.log10_lr, abs=1e-3)
    assert ratio(stratum.Relative((0, 0, 1), of="person2")).log10_lr == pytest.approx(0, abs=1e-3)
    assert "Hd: sibling of person2 + 1 unknown" in repr(sibling)
    assert sibling.to_json()["hd"]["relative"] == {"of": "person2", "kappa": (0.25, 0.5, 0.25)}
    assert sibling.notes["note"].str.contains("relative counts as unrelated").sum() == 1


@pytest.mark.parametrize("relationship", ["twin sister", (0.5, 0.6, 0), (1, 0), (-1, 1, 1)])
def test_an_unknown_relationship_is_refused(relationship):
    with pytest.raises(stratum.InputError, match="one of sibling"):
        stratum.Relative(relationship, of="someone")


def test_a_relative_needs_a_typed_person_and_a_place():
    with pytest.raises(stratum.InputError, match="needs 'ann' as known or typed"):
        stratum.Proposition(2, relative=stratum.Relative("child", of="ann"))
    with pytest.raises(stratum.InputError, match="from 2 to"):
        stratum.Proposition(1, {"ann": {}}, relative=stratum.Relative("child", of="ann"))
