"""The exports of sequencing software, invented and real."""

import csv
import re
from collections import Counter

import openpyxl
import pandas as pd
import pytest

import stratum
from stratum import InputError, read_genotypes, read_profiles
from stratum.genetics.loci import LOCI
from stratum.genetics.names import identity, marker_name
from stratum.genetics.sequences import reverse_complement

SIX, NINE = "AATG" * 6, "AATG" * 6 + "ATG" + "AATG" * 3
READS = {("TH01", "6:[AATG]6"): 500, ("TH01", "9.3:[AATG]6 ATG [AATG]3"): 400, ("AMEL", "X"): 90}
LEFT = LOCI["TH01"].left
X = "TTTATCCCAGATGTTTCTCAAGTGGTCC"


def flanked(bases, left=LEFT):
    return left + bases + LOCI["TH01"].right


CHANGED = flanked(SIX, "A" + LEFT[1:])
EXPORTS = {
    "FDSTools": f"""marker\tsequence\ttotal\tforward\treverse
TH01\t{flanked(SIX)}\t490\t245\t245\nTH01\tOther sequences\t40\t40\t0
TH01\t{flanked(NINE)}\t400\t400\t0\nTH01\t{CHANGED}\t10\t10\t0\nAmelogeninX\t{X}\t90\t90\t0\n""",
    "FDSTools, counted": f"""marker\tsequence\ttotal\nTH01\t{LEFT}(1)AATG(6)AGG(1)\t500
TH01\t{LEFT}(1)AATG(6)ATG(1)AATG(3)AGG(1)\t400\nAmelogeninX\t{X}(1)\t90\n""",
    "FDSTools, named": """marker\tsequence\ttotal\nTH01\tCE6_TGAA[6]\t480
TH01\tCE6_TGAA[6]_-4A>G\t10
TH01\tCE6_TGAA[6]_-9A>G\t10\nTH01\tCE9.3_TGAA[6]TGA[1]TGAA[3]\t400
AmelogeninX\tREF\t90\n""",
    "STRait Razor": f"""TH01:6\t68 bases\t{flanked(SIX)}\t200\t300
TH01:9.3\t83 bases\t{flanked(NINE)}\t0\t400\nTH01:0.0\t0 bases\tSumBelowThreshold\t7\t1
Amelogenin:0\t28 bases\t{X}\t90\t0\n""",
    "lusSTR": f"""Locus,Reads,Repeat Sequence,SampleID\nTH01,500,{SIX},case\nTH01,400,{NINE},case
Amelogenin,90,,case\n""",
    "strands": f"""Sample,Marker,Sequence,Strand,Reads\ncase,TH01,{SIX},+,250
case,TH01,{reverse_complement(SIX)},-,250\ncase,TH01,{NINE},+,400\ncase,AMEL,{X},+,90\n""",
}


def reads_of(peaks):
    peaks = peaks[peaks["height"] > 0]
    assert not peaks.duplicated(["sample", "marker", "allele"]).any()
    return peaks.set_index(["marker", "allele"])["height"].to_dict()


@pytest.mark.parametrize("layout", EXPORTS)
@pytest.mark.parametrize("change", [str, str.lower, lambda text: "A title\r\n\r\n" + text])
def test_each_layout_gives_the_same_reads(tmp_path, layout, change):
    (tmp_path / "case.txt").write_text(change(EXPORTS[layout]))
    peaks = read_profiles(tmp_path / "case.txt")
    assert reads_of(peaks) == READS
    assert set(peaks["sample"]) == {"case"}


def report(path, version, name="case"):
    """Version 1 has its summary of genotypes above the table, and version 2 beside it."""
    header = ["Locus", "Allele Name", "Typed Allele?", "Reads"]
    wider = "TG" if version == 2 else ""
    sheets = {
        "Autosomal STRs": [
            [*header, "Repeat Sequence"],
            ["TH01", 5, "No", 30, wider + "AATG" * 5],
            ["TH01", 6, "Yes", 500, wider + SIX],
            ["TH01", 9.3, "Yes", 400, wider + NINE],
            ["Amelogenin", "X", "Yes", 90, ""],
        ],
        "Figure": [["Typed Allele?", "Yes"], ["TH01", 900]],
        "SNPs": [header, ["rs1", "A", "Yes", 70], ["rs1", "G", "No", 0]],
    }
    book, summary = openpyxl.Workbook(), [["Locus", "Genotype"], *[["TH01", "6,9.3"]] * 7]
    for title, rows in sheets.items():
        beside = [
            [*left, "", *right]
            for left, right in zip([["Summary", ""], *summary], rows + [[]] * 9, strict=False)
        ]
        sheet = book.create_sheet(title)
        for row in [
            ["Report"],
            ["Sample", name],
            [],
            *(summary + rows if version == 1 else beside),
        ]:
            sheet.append(row)
    book.save(path)
    return path


@pytest.mark.parametrize("version", [1, 2])
def test_a_report_is_a_profile_and_a_reference(tmp_path, version):
    path = report(tmp_path / "report.xlsx", version)
    peaks = read_profiles(path)
    assert reads_of(peaks) == READS | {("TH01", "5:[AATG]5"): 30, ("RS1", "A"): 70}
    assert set(peaks["sample"]) == {"case"}
    genotype = {
        "TH01": tuple(name for _, name in list(READS)[:2]),
        "AMEL": ("X", "X"),
        "RS1": ("A", "A"),
    }
    report(tmp_path / "other.xlsx", 3 - version, "other")
    assert read_genotypes(tmp_path) == {"other": genotype, "case": genotype}


@pytest.mark.parametrize(
    ("layout", "old", "new", "message"),
    [
        (
            "STRait Razor",
            "\t200\t",
            "\t-200\t",
            "line 1: sample 'case', marker TH01: height '-200'",
        ),
        ("STRait Razor", "TH01:9.3", "TH01:09-Mar", "line 2.*'09-Mar'.*date"),
        ("FDSTools", "\t490\t", "\tmany\t", "line 2.*'many'"),
        ("FDSTools, named", "CE6_TGAA[6]\t", "CE6_TGAA[6\t", "line 2.*is not an allele"),
        ("STRait Razor", "6\t68 bases", "6\t68", "line 1: this is not a row"),
        ("STRait Razor", "\t200\t", "\t\t", "line 1.*has no height"),
        ("lusSTR", "SampleID\n", "SampleID,CE\nTH01,50,,case,7\n", "line 2.*'7' has no sequence"),
        ("lusSTR", "Reads", "Score", "column of Reads"),
    ],
)
def test_a_bad_export_is_refused_with_its_place(tmp_path, layout, old, new, message):
    (tmp_path / "case.txt").write_text(EXPORTS[layout].replace(old, new))
    with pytest.raises(InputError, match=rf"case\.txt.*{message}"):
        read_profiles(tmp_path / "case.txt")


def test_an_unread_base_is_off_ladder_and_leaves_a_reference_untyped():
    rows = [
        ("A", "TH01", SIX, 90),
        ("A", "TH01", NINE.replace("G", "N", 1), 80),
        ("A", "TPOX", SIX, 70),
    ]
    table = pd.DataFrame(rows, columns=["Sample", "Locus", "Sequence", "Reads"])
    assert read_profiles(table)["allele"].tolist() == ["6:[AATG]6", "OL", "6:[AATG]6"]
    assert list(read_genotypes(table)["A"]) == ["TPOX"]
    runs = table.assign(**{"Sample File": ["one", "two", "two"]})
    assert read_profiles(runs)["sample"].tolist() == ["one", "two", "two"]


def test_real_exports_take_coarser_names(shared):
    for file in "uas_v2_sample_report.xlsx", "straitrazor_A001.txt":
        peaks = read_profiles(shared / "data/mixtures/formats" / file)
        for names, tallest in [("length", "9.3"), ("lus+", "9.3_6")]:
            table = stratum.read(peaks, names=names).table
            assert table["height"].sum() == peaks["height"].sum()
            assert table.query("marker == 'TH01'").nlargest(1, "height")["allele"].item() == tallest


def rows_of(path):
    """Markers and reads, by other means than the product's."""
    if path.suffix == ".xlsx":
        rows = [row for sheet in openpyxl.load_workbook(path) for row in sheet.values]
        rows = [
            r
            for n, r in enumerate(rows)
            if "rs" not in str(r[4:5]) or r[4:] not in [o[4:] for o in rows[:n]]
        ]
        found = [
            (row, at) for row in rows for at in (2, 6) if row[at : at + 1] in (("Yes",), ("No",))
        ]
        return [(row[at - 2], int(row[at + 1])) for row, at in found]
    rows = list(
        csv.reader(path.read_text().splitlines(), delimiter="," if path.suffix == ".csv" else "\t")
    )
    if "razor" in path.name:
        return [(row[0].split(":")[0], int(row[3]) + int(row[4])) for row in rows]
    marker, reads = (
        next(rows[0].index(n) for n in titles if n in rows[0])
        for titles in (("marker", "Marker", "Locus"), ("total", "Reads"))
    )
    return [
        (re.sub("(?<=genin)[XY]", "", row[marker]), int(row[reads]))
        for row in rows[1:]
        if "Other sequences" not in row
    ]


def test_every_real_export_keeps_the_reads_of_every_marker(shared):
    folder = shared / "data/mixtures"
    files = [
        path
        for path in (folder / "formats").iterdir()
        if not re.search("LICENSE|mpsproto", path.name)
    ]
    assert len(files) == 11
    for path in [*files, folder / "paper_mixtures/mixtures_long.csv"]:
        expected = Counter()
        for marker, reads in rows_of(path):
            expected[marker_name(marker)] += reads
        result = stratum.read(path)
        assert result.table.groupby("marker")["height"].sum().to_dict() == dict(expected), path
        assert not result.notes["note"].str.contains("length is not|not this locus").any(), path


def test_one_control_has_the_same_alleles_in_every_export(shared):
    folder = shared / "data/mixtures/formats"
    (expected,) = read_genotypes(folder / "lusstr_mpsproto_reference.csv").values()
    expected = {marker: set(map(identity, alleles)) for marker, alleles in expected.items()}
    assert expected.keys() == LOCI.keys()
    for name in "uas_v1_sample_details_report.xlsx", "uas_v2_sample_report.xlsx":
        (genotype,) = read_genotypes(folder / name).values()
        assert {marker: set(map(identity, genotype[marker])) for marker in LOCI} == expected
    peaks = read_profiles(folder / "straitrazor_A001.txt")
    tall = peaks[peaks["height"] > 0.35 * peaks.groupby("marker")["height"].transform("max")]
    assert {m: set(map(identity, tall["allele"][tall["marker"] == m])) for m in LOCI} == expected


def test_the_three_notations_of_fdstools_agree(shared):
    raw, *others = (
        reads_of(
            read_profiles(
                shared / f"data/mixtures/formats/fdstools_OmniSTR_mixture_{notation}.txt"
            ).query("marker in @LOCI")
        )
        for notation in ("raw", "tssv", "allelename")
    )
    assert len(raw) > 150
    assert others == [raw, raw]


def test_a_report_reaches_an_lr_in_any_notation(shared):
    folder = shared / "data/mixtures"
    reports = [
        folder / f"formats/uas_{version}_report.xlsx"
        for version in ("v1_sample_details", "v2_sample")
    ]
    people = read_genotypes([reports[1], folder / "paper_mixtures/refs_long.csv"])
    case = {"evidence": read_profiles(reports[0]), "references": people, "contributors": 1}
    calibrated = {"calibration": folder / "paper_mixtures/calibration_paper_table1_T11.json"}
    sequences = folder / "mpsproto/ForenSeq_NIST1036cauc_FWbrack.csv"
    assert stratum.lr(poi="2800M-2", frequencies=sequences, **case, **calibrated).log10_lr > 30
    assert stratum.lr(poi="Ref3", frequencies=sequences, **case, **calibrated).log10_lr < -10
    with pytest.raises(InputError, match="a calibration holds for one kind"):
        stratum.lr(poi="2800M-2", frequencies="nist1036", **case, **calibrated)
    for table in sequences, folder / "euroformix/ForenSeq_freq.csv", "nist1036":
        assert (
            stratum.lr(poi="2800M-2", frequencies=table, model="euroformix", **case).log10_lr > 25
        )


def test_raw_sequences_give_the_lr_of_their_published_names(shared):
    folder = shared / "data/mixtures/paper_mixtures"
    case = {"poi": "Ref2", "contributors": 2, "samples": "2P_0.075ng_10-1"}
    for names, table, options in [
        ("lusplus", "lusplus", {"model": "euroformix"}),
        (
            "bracket",
            "bracket_approx",
            {"calibration": folder / "calibration_paper_table1_T30.json"},
        ),
    ]:
        options |= {
            "frequencies": folder / f"freq_AfAm_{table}.csv",
            "kit": folder.parent / "kits/ForenSeq.csv",
        }
        raw, named = (
            stratum.lr(
                folder / f"mixtures_{notation}.csv",
                folder / f"refs_{notation}.csv",
                **case,
                **options,
            )
            for notation in ("long", names)
        )
        assert raw.log10_lr == pytest.approx(named.log10_lr, abs=1e-6)


def test_other_real_tables_have_the_counts_that_pandas_finds(shared):
    data, checked = shared / "data", Counter()
    patterns = ("mixtures/euroformix/*", "mixtures/extra/*.csv", "mixtures/mpsproto/[FMst]*.csv")
    files = [
        path
        for pattern in (
            *patterns,
            "mixtures/*/*_[bl][ru]*.csv",
            "mixtures/formats/*mpsproto*",
            "binning/esx17*",
            "frequencies/*.csv",
        )
        for path in data.glob(pattern)
    ]
    for path in files:
        table = pd.read_csv(
            path, sep=None, engine="python", dtype=str, index_col=False, usecols=lambda _: True
        )
        heights = table.filter(regex="Height|Coverage").astype(float)
        if heights.shape[1]:
            peaks, kind = read_profiles(path), "profiles"
            assert (peaks["height"].sum(), (peaks["height"] > 0).sum()) == (
                heights.sum().sum(),
                (heights > 0).sum().sum(),
            ), path
        elif "Marker" in table:
            people, kind = read_genotypes(path), "genotypes"
            typed = table.filter(like="Allele").notna().any(axis=1).sum()
            assert sum(map(len, people.values())) == typed, path
        else:
            markers, kind = stratum.read_frequencies(path).markers, "frequencies"
            shares = table[table.iloc[:, 0] != "N"].iloc[:, 1:].astype(float)
            shares = shares.rename(columns=marker_name).loc[
                :, lambda frame: ~frame.columns.str.match("AM|DY|Y")
            ]
            assert {m: max(alleles.values()) for m, alleles in markers.items()} == pytest.approx(
                (shares.max() / shares.sum()).dropna().to_dict()
            ), path
        checked[kind] += 1
    assert min(checked.values()) >= 12
