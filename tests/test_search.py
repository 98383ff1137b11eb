"""Searches and non-contributor tests, against enumeration and against single LRs."""

from itertools import combinations_with_replacement

import assays
import numpy as np
import pandas as pd
import pytest
import small_cases
import toy
from small_cases import MODELS, THETA, prior

import stratum
from stratum.cases import database_lrs as screening
from stratum.cases.carriers import carriers, drawn_moments
from stratum.genetics.database import Database
from stratum.runtime.lockstep import finish


@pytest.mark.usefixtures("x64")
@pytest.mark.parametrize("name", MODELS)
def test_both_tables_equal_enumeration(name):
    evidence, draw, table, frequencies, typed = small_cases.case(name)
    factored = evidence.factored(stratum.Proposition(2, {}, THETA, {"typed": typed}))
    found = (
        finish(carriers(factored, [0, 1], draw)),
        finish(drawn_moments(factored, [[0, 1]], draw)),
    )
    for carried, moments in zip(*found, strict=True):
        marker, alleles = carried.marker.marker, carried.marker.alleles
        rows, shares = table[table["marker"] == marker], frequencies[marker]

        def total(seen, place=None, pair=None, rows=rows, shares=shares, sexed=marker == "AMEL"):
            """With the contributor at `place` known to have this pair."""
            each = []
            for pairs, signal in zip(rows["pairs"], rows["signal"], strict=True):
                drawn = [p for at, p in enumerate(pairs) if at != place]
                if place is None or pairs[place] == pair:
                    each.append(
                        signal * (0.5 ** len(drawn) if sexed else prior(drawn, shares, seen))
                    )
            return sum(each)

        seen = typed.get(marker, ())
        hp, hd = (
            screening._as_contributor(factored, carried, 0),
            screening._as_typed(factored, carried.marker, moments),
        )
        for pair in set(combinations_with_replacement(sorted(alleles), 2)) - {("Y", "Y")}:
            a, b = map(alleles.index, pair)
            expected = [total(seen + pair, place, pair) for place in (0, 1, None)]
            ours = np.r_[hp[:, a, b, 0], hd[0, a, b]]
            np.testing.assert_allclose(ours, np.divide(expected, total(seen)), 1e-8, 1e-50)


def faint_case(name):
    options = assays.options(name, "sequences" if name == "gamma" else "lengths")
    if name == "gaussian":
        options = {"calibration": toy.calibration(), "frequencies": toy.frequencies()}
    case = stratum.simulate(**options, proportions=[1, 6], amplitude=600, cv=0.3, seed=2)
    others = stratum.simulate(**options, samples=6, seed=3).genotypes
    return case, case.genotypes | {f"other {n}": person for n, person in others.items()}, options


@pytest.mark.parametrize("name", ["gaussian", "gamma", "euroformix"])
def test_a_search_agrees_with_each_persons_own_integrated_lr(name):
    case, people, options = faint_case(name)
    table = stratum.search(case.profiles, people, contributors=2, **options).table
    assert table["log10_lr"].is_monotonic_decreasing
    assert set(table["reference"][:2]) == set(case.genotypes)
    for hit in table[:4].itertuples():
        alone = stratum.lr(
            case.profiles, people, poi=hit.reference, contributors=2, method="integrate", **options
        )
        assert hit.log10_lr == pytest.approx(alone.log10_lr, abs=0.3) or alone.log10_lr < -2


def test_an_integral_of_ones_own_agrees_with_the_table(monkeypatch):
    case, people, options = faint_case("gamma")
    people = {name: people[name] for name in case.genotypes}
    plain = stratum.search(case.profiles, people, contributors=2, refine=0, **options).table
    monkeypatch.setattr(screening, "_TOO_ROUGH", 0.02)
    refined = stratum.search(case.profiles, people, contributors=2, **options).table
    assert (refined["log10_lr"] != plain["log10_lr"]).any()
    np.testing.assert_allclose(refined["log10_lr"], plain["log10_lr"], atol=0.15)


def test_averaging_weighs_each_count_by_its_posterior():
    case, people, options = faint_case("gaussian")
    options |= {"theta": 0.0}
    posterior = stratum.noc(case.profiles, max_contributors=3, **options).posterior.iloc[0]

    def ratios(**count):
        table = stratum.search(case.profiles, people, **count, **options).table
        return 10 ** table.set_index("reference")["log10_lr"][list(case.genotypes)]

    expected = sum(posterior[n] * ratios(contributors=n) for n in (1, 2, 3))
    np.testing.assert_allclose(np.log10(ratios(max_contributors=3)), np.log10(expected), atol=0.15)


def test_bad_records_and_samples_do_not_stop_the_rest():
    case, people, options = faint_case("euroformix")
    people |= {
        "renamed": dict.fromkeys(assays.MARKERS, ("40", "41")),
        "elsewhere": {"TH01": ("6", "7")},
        "three": people["person2"] | {"M0": ("8", "9", "10")},
        "without": {m: pair for m, pair in people["person2"].items() if m != "M0"},
    }
    empty = case.profiles.assign(sample="blank", allele="", height=0).drop_duplicates()
    result = stratum.search(
        [case.profiles, empty], people, contributors=2, known="person1", **options
    )
    rows = result.table.set_index("reference")
    assert "person1" not in rows.index
    assert rows["log10_lr"]["three"] == rows["log10_lr"]["without"] > 5
    assert "no allele of the frequency table" in rows["status"]["renamed"]
    assert "typed at none" in rows["status"]["elsewhere"]
    assert rows["log10_lr"].isna().sum() == 3
    assert result.table.iloc[-1][["sample", "status"]].tolist() == ["blank", "empty profile"]
    assert "three alleles" in result.notes.set_index("marker")["note"]["M0"]
    assert result.plot().axes

    kept = stratum.search(case.profiles, people, contributors=2, above=100, **options).table
    assert kept.dropna()["reference"].tolist() == ["person2"]


def test_an_allele_that_the_table_lacks_has_a_place_where_all_others_have_peaks():
    options = assays.options("gamma", "snps")
    case = stratum.simulate(**options, proportions=[1, 3], amplitude=300, cv=0.3)
    people = {"odd": case.genotypes["person1"] | {"M0": ("A", "G"), "M1": ("C", "T")}}
    found = stratum.search(case.profiles, people, contributors=2, **options).table["log10_lr"][0]
    alone = stratum.lr(
        case.profiles, people, poi="odd", contributors=2, method="integrate", **options
    )
    assert found == pytest.approx(alone.log10_lr, abs=0.3)


def test_non_contributors_lrs_have_a_mean_of_one():
    options = assays.options("euroformix", "lengths") | {"theta": 0.0}
    case = stratum.simulate(**options, proportions=[1, 1], amplitude=110, cv=0.5, seed=1)
    result = stratum.non_contributors(
        case.profiles, case.genotypes, poi="person1", contributors=2, people=200_000, **options
    )
    assert (10 ** result.table["log10_lr"]).mean() == pytest.approx(1, abs=0.1)
    assert (result.exceeding["share"] <= result.exceeding["at_most"]).all()
    alone = stratum.search(case.profiles, case.genotypes, contributors=2, **options).table
    assert result.log10_lr == pytest.approx(alone.set_index("reference")["log10_lr"]["person1"])
    assert "person1" in repr(result)
    assert result.plot().axes


def test_a_database_holds_what_read_genotypes_reads():
    people = Database.simulated(toy.frequencies(), 200, np.random.default_rng(0)).people()
    rows = [(name, m, *pair) for name, genotype in people.items() for m, pair in genotype.items()]
    long = pd.DataFrame(rows, columns=["Sample Name", "Marker", "Allele 1", "Allele 2"])
    assert stratum.read_genotypes(long) == stratum.read_database(people).people() == people


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"contributors": 1, "known": "person1"}, "no place beside 1 known"),
        ({"contributors": 9}, "from 1 to 8"),
        ({"contributors": 2, "prior": [1, 1]}, "either"),
        ({"prior": [1, 1]}, "needs 5 weights"),
        ({"known": "nobody"}, "not among the references"),
        ({"refine": -1}, "negative"),
    ],
)
def test_unusable_settings_are_refused(options, message):
    case, people, model = faint_case("gamma")
    with pytest.raises(stratum.InputError, match=message):
        stratum.search(case.profiles, people, **options, **model)
