"""What is read is reported, kept on results, and survives being written and read again."""

import csv
import io

import assays
import numpy as np
import pandas as pd
import pytest
import toy
from hypothesis import given, settings
from hypothesis import strategies as st

import stratum
from stratum import InputError, read_frequencies, read_genotypes, read_profiles
from stratum.genetics.names import allele_order, from_repeats
from stratum.io import tables
from stratum.io.genotypes import genotype_table
from stratum.io.output import check_destination, write_csv
from stratum.io.profiles import to_genemapper

seeded = settings(derandomize=True, deadline=None, max_examples=25)
names = st.text("abZ19 =+-@,;\t|\"'é/", min_size=1, max_size=8).filter(
    lambda name: name == name.strip() and name[0] != "'" and name != "-"
)
markers = st.sampled_from(["TH01", "FGA", "PENTAD", "D21S11"])
alleles = st.builds(from_repeats, st.integers(1, 40), st.integers(0, 3))
styles = st.fixed_dictionaries(
    {
        "delimiter": st.sampled_from(",;\t|"),
        "lineterminator": st.sampled_from(["\n", "\r\n", "\r"]),
        "quoting": st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    }
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("reading") / "table.csv"


def restyled(path, style):
    """With a mark, a title, empty rows and spaces too."""
    header, *rows = csv.reader(io.StringIO(path.read_text(encoding="utf-8")))
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        rows = [line for row in rows for line in ([f"{cell} " for cell in row], [""] * len(row))]
        csv.writer(file, **style).writerows(
            [["Run of 2 May"], [], [title.upper() for title in header], *rows]
        )
    return path


@settings(seeded, max_examples=100)
@given(st.lists(st.lists(names | st.just(""), max_size=3), max_size=8), styles)
def test_the_table_parser_agrees_with_the_csv_module(path, rows, style):
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, **style).writerows([["one", "two", "three"], *rows])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "_ROWS_AT_A_TIME", 3)
        table = tables.read_table(path, lambda keys: keys == ["one", "two", "three"], "three")
    kept = {line: [*row, "", "", ""][:3] for line, row in enumerate(rows, start=2) if any(row)}
    assert dict(zip(table.lines, table.cells.tolist(), strict=True)) == kept


@seeded
@given(
    st.dictionaries(st.tuples(names, markers, alleles), st.integers(1, 40_000), min_size=1), styles
)
def test_profiles_survive_a_round_trip(path, heights, style):
    rows = [(*key, "B", 100 + 4 * float(key[2]), height) for key, height in sorted(heights.items())]
    peaks = pd.DataFrame(rows, columns=["sample", "marker", "allele", "dye", "size", "height"])
    for table in peaks, to_genemapper(peaks):
        write_csv(table, path)
        read = read_profiles(restyled(path, style))
        assert read.set_index(["sample", "marker", "allele"])["height"].to_dict() == heights
    stratum.read(read).save(path)
    pd.testing.assert_frame_equal(read_profiles(path), read)


@seeded
@given(
    st.dictionaries(
        names, st.dictionaries(markers, st.tuples(alleles, alleles), min_size=1), min_size=1
    ),
    styles,
)
def test_genotypes_survive_a_round_trip(path, people, style):
    people = {
        n: {m: tuple(sorted(p, key=allele_order)) for m, p in genotype.items()}
        for n, genotype in people.items()
    }
    for table in genotype_table(people), stratum.read(people, kind="genotypes").table:
        write_csv(table, path)
        assert read_genotypes(restyled(path, style)) == people


@seeded
@given(
    st.dictionaries(markers, st.dictionaries(alleles, st.integers(1, 500), min_size=1), min_size=1),
    styles,
)
def test_frequencies_survive_a_round_trip(path, counts, style):
    wide = pd.DataFrame(counts).rename_axis("Allele")
    long = stratum.read(wide, kind="frequencies").table
    for table in wide.reset_index(), (100 * wide / wide.sum()).reset_index(), long:
        write_csv(table, path)
        read = read_frequencies(restyled(path, style)).markers
        assert read == {
            m: pytest.approx({a: n / sum(alleles.values()) for a, n in alleles.items()})
            for m, alleles in counts.items()
        }


def test_frequencies_are_counted_from_enough_genotypes(path):
    people = {
        f"p{n}": {"TH01": ("6", "9.3" if n < 30 else "6"), "AMEL": ("X", "Y")} for n in range(60)
    }
    people["p0"]["FGA"] = ("20", "21")
    for table in genotype_table(people), stratum.read(people, kind="genotypes").table:
        write_csv(table, path)
        assert read_frequencies(path).markers == {"TH01": {"6": 0.75, "9.3": 0.25}}
    assert "FGA" in set(stratum.read(path, kind="frequencies").notes["marker"])
    with pytest.raises(InputError, match="of 10 people, and counting frequencies needs 50"):
        read_frequencies(genotype_table(dict(list(people.items())[:10])))
    with pytest.raises(InputError, match="holds profiles"):
        read_frequencies(
            pd.DataFrame({"Sample": ["a"], "Marker": "TH01", "Allele": 6, "Height": 9})
        )


def test_the_published_frequencies_are_counted_again(shared):
    folder = shared / "data/frequencies"
    counted, published = (
        read_frequencies(folder / name).markers
        for name in ("nist1036_genotypes.xlsx", "nist1036_all.csv")
    )
    assert counted == {
        marker: pytest.approx(shares, abs=1e-5) for marker, shares in published.items()
    }


def test_a_folder_is_read_whole_and_never_written_into(tmp_path):
    for name in "b", "a":
        (tmp_path / f"{name}.csv").write_text(f"Sample,Marker,Allele,Height\n{name},TH01,6,100\n")
    (tmp_path / "plate.pdf").touch()
    (tmp_path / "~$open.xlsx").touch()
    result = stratum.read(tmp_path)
    assert result.table["sample"].tolist() == ["a", "b"]
    assert result.notes["note"].str.contains("plate.pdf").tolist() == [True]
    with pytest.raises(InputError, match="are inputs"):
        check_destination(tmp_path / "out.csv", [tmp_path])
    with pytest.raises(InputError, match="also an input"):
        result.save(tmp_path / "a.csv")
    (tmp_path / "c.csv").touch()
    with pytest.raises(InputError, match=r"c\.csv is empty"):
        read_profiles(tmp_path)


def test_controls_that_recur_are_kept_apart():
    runs = [
        (name, m, 6, None, 100 + at, None)
        for at, name in enumerate(["pos", "x", "pos"])
        for m in "ABC"
    ]
    table = pd.DataFrame(
        runs, columns=["Sample", "Marker", "Allele 1", "Allele 2", "Height 1", "Height 2"]
    )
    result = stratum.read(table)
    assert result.summary["total"].to_dict() == {"pos (1)": 300, "x": 303, "pos (2)": 306}
    assert result.notes["sample"].tolist() == ["pos (1)", "pos (2)"]


def test_a_result_keeps_what_was_read_dropped_and_assumed(tmp_path):
    drawn = stratum.simulate(
        toy.calibration(), toy.frequencies(), contributors=1, samples=2, amplitude=2000
    )
    first, second = drawn.profiles["sample"].unique()
    tallest = drawn.profiles.sort_values("height").groupby(["sample", "marker"]).tail(1)
    extra = [
        tallest[tallest["marker"] == "M0"],
        tallest[tallest["marker"] == "M1"].assign(
            allele="OL", size=lambda rows: rows["size"] + 1, height=9
        ),
        tallest[tallest["marker"] == "M2"].assign(marker="DXS10135"),
    ]
    peaks = pd.concat([drawn.profiles, *extra]).sort_values(["sample", "marker"], kind="stable")
    peaks.to_csv(tmp_path / "case.csv", index=False)
    shares = pd.DataFrame(toy.frequencies().markers).rename_axis("Allele")
    shares.loc[tallest.query("sample == @first and marker == 'M3'")["allele"], "M3"] = np.nan
    (1.1 * shares / shares.sum()).to_csv(tmp_path / "freq.csv")
    result = stratum.noc(
        tmp_path / "case.csv",
        toy.calibration(),
        tmp_path / "freq.csv",
        max_contributors=1,
        samples=[first],
    )

    inputs = result.inputs.set_index("kind")
    assert inputs.loc["profiles", ["samples", "markers", "values"]].tolist() == [
        2,
        8,
        (peaks["height"] > 0).sum() - 2,
    ]
    assert inputs["sha256"].str.len().tolist() == [64, 64]
    notes = result.notes.groupby("marker")["note"].agg(" ".join)
    for marker, text in {
        "M0": "written twice",
        "all": "off-ladder",
        "DXS10135": "unused",
        "M3": "floor",
        "M4": "scaled",
    }.items():
        assert text in notes[marker]
    assert second not in set(result.notes["sample"])


def test_the_limits_are_kept(tmp_path, monkeypatch):
    crowded = pd.DataFrame({"Sample": "a", "Marker": "TH01", "Allele": range(1, 202), "Height": 50})
    with pytest.raises(InputError, match="over 200 peaks at marker TH01"):
        read_profiles(crowded)
    monkeypatch.setattr(tables, "MAX_BYTES", 2000)
    for name in "big.csv", "big.csv.gz":
        crowded.to_csv(tmp_path / name)
        with pytest.raises(InputError, match="over the limit"):
            read_profiles(tmp_path / name)


@pytest.mark.parametrize(
    "text",
    [
        "Sample ID,TH01,,FGA,\nA,6,9.3,21,22",
        "Sample ID,TH01,TH01.2,FGA,FGA'\nA,6,9.3,21,22",
        "Sample ID,TH01_A1,TH01_A2,FGA1,FGA2\nA,6,9.3,21,22",
        "Sample ID;TH01;FGA\nA;6 9,3;21,22",
        "Sample;Marker;Allele\nA;TH01;6\nA;TH01;9,3\nA;FGA;21\nA;FGA;22\nA;DYS391;INC\nA;QS1;Q",
    ],
)
def test_a_genotype_is_read_whole_however_it_is_headed(path, text):
    path.write_text(text)
    frame = pd.read_csv(path, sep=";" if ";" in text else ",")
    typed = {"A": {"TH01": "6,9.3", "FGA": [21, 22]}}
    for source in path, frame, frame.set_index(frame.columns[0], drop=False), typed:
        assert read_genotypes(source) == {"A": {"TH01": ("6", "9.3"), "FGA": ("21", "22")}}


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (
            read_profiles,
            'Sample,Marker,Allele,Height,Note\nA,FGA,6,90,"odd\nA,FGA,7,80,',
            "line 2: a quote",
        ),
        (read_genotypes, "Sample,Marker,Allele,\nA,FGA,21,22", "beyond the header"),
        (read_frequencies, "Locus,Allele,Kind,Count\nFGA,15,a,5\nFGA,15,b,5", "allele 15 twice"),
        (read_frequencies, "Allele,FGA,TH01\n6,0.5*,1\n7,0.5*,", "FGA: '0.5.' is not a frequency"),
    ],
)
def test_what_would_be_lost_is_refused(path, reader, text, message):
    path.write_text(text)
    with pytest.raises(InputError, match=message):
        reader(path)


def test_numbers_in_a_frame_are_numbers_and_further_sheets_are_noted(tmp_path):
    frame = pd.DataFrame(
        {"Sample": "A", "Marker": "TH01", "Allele": np.float32([9.3]), "Height": 123.456}
    )
    assert read_profiles(frame)[["allele", "height"]].to_numpy().tolist() == [["9.3", 123.456]]
    with pd.ExcelWriter(tmp_path / "book.xlsx") as book:
        for name in "first", "second":
            frame.assign(Allele=6).to_excel(book, sheet_name=name, index=False)
    assert "not 'second'" in stratum.read(tmp_path / "book.xlsx").notes["note"].item()


def test_a_reference_with_only_lengths_never_mismatches_a_sequence():
    options = assays.options("gamma", "sequences")
    drawn = stratum.simulate(contributors=1, amplitude=2000, **options)
    person = drawn.genotypes["person1"]
    people = {
        "whole": person,
        "coarse": {**person, "M0": tuple(a.partition(":")[0] for a in person["M0"])},
    }
    case = {"evidence": drawn.profiles, "references": people, "contributors": 1}
    with pytest.raises(InputError, match="a reference has lengths at M0"):
        stratum.lr(poi="coarse", **case, **options)
    table = stratum.search(drawn.profiles, people, contributors=1, **options).table
    assert table["status"].str[:11].tolist() == ["ok", "has coarser"]
    options = {"model": "euroformix", "frequencies": options["frequencies"], "threshold": 30}
    whole, coarse = (
        stratum.lr(poi=name, **case, **options).per_marker["log10_lr"] for name in people
    )
    assert 0 < coarse["M0"] < whole["M0"]
