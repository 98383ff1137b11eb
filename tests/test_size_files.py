"""Tables of sizes in, and genotypes out."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sized import simulated

import stratum
from stratum.binning.files import read_named_bins, read_repeats

FIXTURES = Path(__file__).parent / "fixtures"
ROWS = [
    ("a", "north", 150.1, 154.2, 201.3, 204.2),
    ("b", "south", 152.2, "", 0, 0),
    ("c", "north", 150.2, 150.2, 207.4, 201.2),
]
EXPECTED = [[150, 154, 201, 204], [150, 150, 201, 207], [152, 152, 0, 0]]


def binned(tmp_path, text, **options):
    (tmp_path / "sizes.csv").write_text(text)
    return stratum.bin(tmp_path / "sizes.csv", repeat={"Loc-1": 2, "B": 3}, **options)


def wide(header):
    return "\n".join([header, *(",".join(map(str, row)) for row in ROWS)])


LAYOUTS = [
    wide("Sample,Pop,Loc-1,,B,"),
    wide("ID,Population,Loc-1,Loc-1,B,B"),
    wide("Individual,pop,Loc-1_1,Loc-1_2,B_1,B_2"),
    wide("sample,pop,Loc-1a,Loc-1b,Ba,Bb"),
    wide("sample,pop,Loc-1,Loc-1.1,B,B.1"),
    "2,3,2\nA title\n" + wide("Sample,Pop,Loc-1,,B,").replace(",", ";").replace(".", ","),
    "Sample Name,Marker,Pop,Size 1,Size 2\n"
    + "\n".join(
        f"{s},{m},{p},{x},{y}"
        for s, p, *sizes in ROWS
        for m, x, y in [("Loc-1", *sizes[:2]), ("B", *sizes[2:])]
    ),
    "LOCUS\tsample\tpop\tFragment\n"
    + "\n".join(
        f"{m}\t{s}\t{p}\t{x or 'NA'}"
        for s, p, *sizes in ROWS
        for m, x in zip(["Loc-1", "loc-1", "B", "b"], sizes, strict=True)
    ),
]


@pytest.mark.parametrize("text", LAYOUTS)
def test_every_layout_gives_the_same_genotypes(tmp_path, text):
    table = binned(tmp_path, text).genotypes()
    assert table.to_numpy().tolist() == EXPECTED
    assert table.index.tolist() == [("north", "a"), ("north", "c"), ("south", "b")]
    assert table.columns.unique("marker").tolist() == ["Loc-1", "B"]


def test_calls_keep_the_order_and_the_other_columns_of_the_input():
    table = pd.concat([simulated(people=20), simulated(people=20, marker="N")]).sample(
        frac=1, random_state=0
    )
    table = table.assign(allele="x", note="007").reset_index(drop=True)
    table.loc[3, "size"] = np.nan
    calls = stratum.bin(table).calls
    assert list(calls)[:5] == ["sample", "marker", "size", "allele", "flag"]
    pd.testing.assert_frame_equal(
        calls[["sample", "marker", "size", "run", "note"]],
        table[["sample", "marker", "size", "run", "note"]],
        check_dtype=False,
    )
    assert calls.loc[3, ["allele", "flag", "given_allele"]].tolist() == ["", "missing", "x"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "sample,marker,size\na,B,1x0\n",
            "line 2: sample 'a', marker B: '1x0' is not a fragment size",
        ),
        ("sample,marker,size\na,B,-150\n", "not a fragment size"),
        ("sample,marker,Allele 1\na,B,9.3\n", "'9.3' is not a fragment size"),
        ("sample,marker,size,height\na,B,150,tall\n", "'tall' is not a height"),
        ("sample,marker,size\na,B,150\na,Loc-1,100\na,Loc-1,1000\n", "a span of 800"),
        ("sample,marker,size\na,B,150\n", "'Loc-1' has a repeat length, and is no marker"),
        ("sample,marker,size\na,B,0\n", "holds no sizes"),
        ("sample,year\na,1999\n", "neither Marker and Size"),
        ("", "is empty"),
    ],
)
def test_bad_input_is_named(tmp_path, text, message):
    with pytest.raises(stratum.InputError, match=message):
        binned(tmp_path, text)


@pytest.mark.parametrize("ploidy", [1, 2, 4])
@pytest.mark.parametrize("format", ["genepop", "genalex", "structure"])
def test_exports_read_back_unchanged(tmp_path, format, ploidy):
    tables = [
        simulated(range(start, start + 20, 2), 30, ploidy=ploidy, marker=name)
        for name, start in [("short", 90), ("=long", 300)]
    ]
    table = pd.concat(tables, ignore_index=True).drop(index=range(ploidy))
    table["sample"] = table["sample"].replace("s0-5", "@sum(1)")
    result = stratum.bin(table.assign(pop=table["sample"].str[-1] < "4"), repeat=2)
    if format == "genepop" and ploidy > 2:
        with pytest.raises(stratum.InputError, match="up to two alleles"):
            result.export(tmp_path / "out", format, ploidy)
        return
    result.export(tmp_path / "out", format, ploidy)
    assert "'@sum(1)" in (tmp_path / "out").read_text()
    expected, found = (
        result.genotypes(ploidy),
        stratum.read_population_file(tmp_path / "out", format),
    )
    assert (expected == 0).to_numpy().sum() == ploidy
    pd.testing.assert_frame_equal(found.droplevel(0), expected.droplevel(0))
    assert found.index.codes[0].tolist() in (
        expected.index.codes[0].tolist(),
        (1 - expected.index.codes[0]).tolist(),
    )


def test_each_format_is_as_its_program_expects(tmp_path):
    result = binned(tmp_path, LAYOUTS[0].replace("\nb,", "\nb 1,"))
    assert result.as_text("genepop").splitlines()[1:] == [
        *("Loc-1", "B", "Pop", "a , 150154 201204", "c , 150150 201207"),
        *("Pop", "b_1 , 152152 000000"),
    ]
    lines = result.as_text("genalex").splitlines()
    assert [lines[0], *lines[2::3]] == [
        "2,3,2,2,1",
        "Sample,Pop,Loc-1,,B,",
        "b 1,south,152,152,0,0",
    ]
    lines = result.as_text("structure").splitlines()
    assert lines[::3] == ["Loc-1\tB", "c\t1\t150\t201", "b_1\t2\t152\t-9"]


def test_doubtful_genotypes_are_never_made_up():
    rows = [("a", 1, 150.1), ("a", 1, 152.1), ("a", 2, 150.1), ("b", 1, 150.1), ("b", 2, 150.2)]
    rows += [("c", 1, size) for size in (150.1, 152.1, 154.1)]
    result = stratum.bin(
        pd.DataFrame(rows, columns=["sample", "run", "size"]).assign(marker="M"), repeat=2
    )
    with pytest.raises(stratum.InputError, match="'c' has 3 alleles at marker M"):
        result.genotypes()
    assert result.genotypes(4).to_numpy().tolist() == [[0] * 4, [150] * 4, [150, 152, 154, 0]]
    assert result.conflicts.to_numpy().tolist() == [["a", "M"]]


def test_real_files_are_read_whole(shared):
    folder = shared / "data" / "binning"
    for name, sizes, markers in [
        ("seagrass.tsv", 3458, 9),
        ("genemapper_sizes.tsv", 724, 5),
        ("sperm_whale_sw13.txt", 864, 1),
    ]:
        quality = stratum.bin(folder / name, method="least-squares").quality
        assert (quality["sizes"].sum(), len(quality)) == (sizes, markers)
    assert read_named_bins(folder / "genemapper_bins.txt")["MC29"][0] == ("177", 178.17, 0.73, 1.44)
    assert sum(map(len, read_named_bins(folder / "genemapper_bins.txt").values())) == 190
    repeats = read_repeats(folder / "genemapper_panels.txt")
    assert (len(repeats), repeats["MC29"], repeats["MC114"]) == (9, 4, 3)


def test_bins_of_the_first_format_open_and_damaged_ones_are_named(tmp_path):
    table = pd.DataFrame({"sample": list("abc"), "marker": "M", "size": [152.2, 167.2, 176.2]})
    assert stratum.bin(table, bins=FIXTURES / "bins-1.json").calls["allele"].tolist() == [
        "6",
        "9.3",
        "12",
    ]
    stored = json.loads((FIXTURES / "bins-1.json").read_text())
    for text, message in [
        (json.dumps(stored)[:200], "not JSON"),
        (json.dumps(stored | {"version": 2}), "upgrade stratum"),
        (json.dumps(stored | {"markers": {"M": {}}}), "damaged bins"),
    ]:
        (tmp_path / "bins.json").write_text(text)
        with pytest.raises(stratum.InputError, match=message):
            stratum.read_bins(tmp_path / "bins.json")


def test_the_command_writes_everything_without_jax(tmp_path):
    tables = [
        simulated(seed=n, marker=f"${n}^", spacing=1 - n / 100, people=40).assign(dye="B")
        for n in range(3)
    ]
    pd.concat(tables).to_csv(tmp_path / "sizes.csv", index=False)
    names = ["out", "quality", "summary", "shifts", "save-bins", "genepop", "genalex", "structure"]
    files = {name: name for name in [*names, "genemapper-bins", "genemapper-panels"]}
    files |= {"plot": "bins.png", "quality-plot": "quality.png"}
    options = [word for name, file in files.items() for word in (f"--{name}", file)]
    script = "import atexit, sys; atexit.register(lambda: print('jax' in sys.modules))"
    script += "; from stratum.cli import main; main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "bin", "sizes.csv", "--repeat", "2", *options],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout.split()[-1]) == (0, "False"), done.stderr
    assert all((tmp_path / file).stat().st_size for file in files.values())
    assert set(read_repeats(tmp_path / "genemapper-panels").values()) == {2}
    summary = pd.read_csv(tmp_path / "summary", index_col="repeat")
    assert summary.loc["all", ["markers", "good"]].tolist() == [3, 1]
