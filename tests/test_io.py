"""Files as people really save them give the clean file's result, or a message with the cause."""

import gzip
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stratum import InputError, read_frequencies, read_genotypes, read_profiles
from stratum.genetics.names import allele_name, from_repeats, to_repeats
from stratum.io.donors import assign_donors
from stratum.io.output import check_destination, claim_folder, replacing, write_csv
from stratum.io.profiles import to_genemapper

PROFILE = """\
Sample File,Marker,Dye,Allele 1,Size 1,Height 1,Allele 2,Size 2,Height 2,Allele 3,Size 3,Height 3
s1,TH01,G,6,168.56,1210,OL,170.2,4,9.3,183.9,719
s1,Penta D,B,10,400.1,88,,,,,,
s1,AMEL,R,X,104.93,366,Y,110.91,716,,,
s2,TH01,G,,,,,,,,,
"""
GENOTYPES = 'Study,Sample ID,TH01,Penta D,AM\nRD,1,"6,9.3",10,"X,Y"\nRD,2,"7,7",N/A,"X,X"\n'
FREQUENCIES = "Allele,TH01,Penta D\n6,0.25,\n9.3,0.75,0.5\n10,,0.5\n"


def separated(text, separator):
    table = pd.read_csv(io.StringIO(text), dtype=str, keep_default_na=False)
    return table.to_csv(sep=separator, index=False)


VARIANTS = {
    "semicolons": lambda text: separated(text, ";"),
    "tabs": lambda text: separated(text, "\t").replace("\n", "\t\t\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "title": lambda text: "Exported by the lab, 2 May\n\n" + text,
    "empty rows": lambda text: text.replace("\n", "\n,,\n\n"),
    "lower case": str.lower,
    "spaces": lambda text: text.replace(",", ", "),
    "other spellings": lambda text: text.replace("Penta D", "PENTA_D").replace(
        "Allele 1", "Allele.1"
    ),
}


@pytest.fixture
def saved(tmp_path):
    def save(text, name="table.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return save


def peaks_of(source):
    return read_profiles(source).drop(columns="file")


def test_a_profile_is_read_whole(saved):
    peaks = peaks_of(saved(PROFILE))
    assert peaks.marker.tolist() == ["TH01"] * 3 + ["PENTAD", "AMEL", "AMEL", "TH01"]
    assert peaks.allele.tolist() == ["6", "OL", "9.3", "10", "X", "Y", ""]
    assert peaks.height.tolist() == [1210, 4, 719, 88, 366, 716, 0]
    assert peaks["sample"].tolist() == ["s1"] * 6 + ["s2"]


def test_genotypes_and_frequencies_are_read_whole(saved):
    assert read_genotypes(saved(GENOTYPES)) == {
        "1": {"TH01": ("6", "9.3"), "PENTAD": ("10", "10"), "AMEL": ("X", "Y")},
        "2": {"TH01": ("7", "7"), "AMEL": ("X", "X")},
    }
    expected = {"TH01": {"6": 0.25, "9.3": 0.75}, "PENTAD": {"9.3": 0.5, "10": 0.5}}
    assert read_frequencies(saved(FREQUENCIES)).markers == expected


@pytest.mark.parametrize("change", VARIANTS.values(), ids=VARIANTS)
def test_variants_read_as_the_clean_file(saved, change):
    pd.testing.assert_frame_equal(peaks_of(saved(change(PROFILE))), peaks_of(saved(PROFILE)))
    assert read_genotypes(saved(change(GENOTYPES))) == read_genotypes(saved(GENOTYPES))
    assert read_frequencies(saved(change(FREQUENCIES))) == read_frequencies(saved(FREQUENCIES))


def test_other_containers_read_as_the_clean_file(saved, tmp_path):
    clean, frame = peaks_of(saved(PROFILE)), pd.read_csv(saved(PROFILE))
    frame.to_excel(tmp_path / "book.xlsx", index=False, startrow=2)
    commas = saved(separated(PROFILE, ";").replace(".", ","), "commas.csv")
    zipped = saved(gzip.compress(PROFILE.encode()), "a.csv.gz")
    backwards = frame.iloc[:, ::-1]
    for source in tmp_path / "book.xlsx", zipped, commas, backwards, clean, to_genemapper(clean):
        pd.testing.assert_frame_equal(peaks_of(source), clean)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("9.3,183.9", "09-Mar,183.9", "line 2: sample 's1', marker TH01: allele '09-Mar'.*date"),
        (",1210,", ",,", "marker TH01: allele '6' has no height"),
        (",1210,", ',"1,210",', "thousands separator"),
        (",1210,", ",-5,", "height '-5'"),
        (",1210,", ",tall,", "height 'tall'"),
        ("6,168.56", "X,168.56", "amelogenin"),
        (",719\n", ",719,12,190,40\n", "beyond the header"),
        ("Allele 3", "Call 3", "no column Allele 3"),
        ("Height", "Area", "no header"),
        ("s2,", ",", "no name"),
    ],
)
def test_a_bad_profile_is_refused_with_the_cause(saved, old, new, message):
    with pytest.raises(InputError, match=rf"table\.csv.*{message}"):
        read_profiles(saved(PROFILE.replace(old, new)))


def test_other_encodings_and_missing_files_are_named(saved, tmp_path):
    with pytest.raises(InputError, match="not UTF-8"):
        read_profiles(saved(PROFILE.encode("utf-16")))
    with pytest.raises(InputError, match=r"cannot read .*absent\.csv"):
        read_profiles(tmp_path / "absent.csv")


def test_two_runs_under_one_name_are_refused(saved):
    with pytest.raises(InputError, match="'s1' is in both"):
        read_profiles([saved(PROFILE), saved(PROFILE, "again.csv")])
    again = PROFILE.replace("1210", "1100").replace("88", "70").replace("366", "300")
    with pytest.raises(InputError, match="'s1' holds more than one run"):
        read_profiles(saved(PROFILE.replace("s2,", "s1,") + again))


def test_two_peoples_runs_under_one_name_are_refused(saved):
    def run(first):
        return "".join(f"s,M{m},{first},900,{first + 1},800,,\n" for m in range(4))

    header = "Sample Name,Marker,Allele 1,Height 1,Allele 2,Height 2,Allele 3,Height 3\n"
    rows = (run(8) + run(12)).splitlines(keepends=True)
    long = pd.concat([peaks_of(saved(header + run(first))) for first in (8, 12)])
    for source in header + "".join(rows), header + "".join(sorted(rows)), long:
        with pytest.raises(InputError, match="more than one run"):
            read_profiles(saved(source) if isinstance(source, str) else source)
    # Full rows that go on in the next are one run, and so are peaks in order of height.
    spread = (header + "".join(sorted(rows))).replace(",Allele 3,Height 3", "")
    assert len(read_profiles(saved(spread))) == 16
    assert len(read_profiles(long.sort_values(["height", "allele"]))) == 16


def test_an_export_that_lost_peaks_is_refused(saved):
    text = "Sample Name,Marker,Allele 1,Height 1,ADO\ns,QS1,Q,900,false\ns,FGA,20,800,false\n"
    assert read_profiles(saved(text)).allele.tolist() == ["OL", "20"]
    with pytest.raises(InputError, match="marker FGA: peaks are missing"):
        read_profiles(saved(text.replace("800,false", "800,true")))


def test_genotype_layouts_agree(saved):
    expected = {"a": {"TH01": ("6", "9.3"), "FGA": ("20", "20")}}
    for text in [
        "Sample Name,Marker,Allele 1,Allele 2\na,TH01,9.3,6.0\na,FGA,20,\n",
        "Donor,Marker,Allele\na,TH01,6\na,TH01,9.3\na,FGA,20\n",
        "ID,TH01,,FGA,\na,6,9.3,20,20\n",
        "ID;TH01_1;TH01_2;FGA_1;FGA_2\na;6;9,3;20;20\n",
        "ID,TH01 Allele 1,TH01 Allele 2,FGAa,FGAb,vWA(1),vWA(2)\na,6,9.3,20,20,0,0\n",
        "ID;TH01;FGA\na;6/9,3;20\n",
        "ID,TH01,FGA,vWA\na,6/9.3,20 20,OMR/17\n",
    ]:
        assert read_genotypes(saved(text)) == expected


def test_numbered_markers_are_not_pairs_of_columns(saved):
    people = read_genotypes(saved("ID,M1,M2,FGA,FGA.1\na,8/9,10,20,21\n"))
    assert people == {"a": {"M1": ("8", "9"), "M2": ("10", "10"), "FGA": ("20", "21")}}


def test_a_bad_genotype_is_refused(saved):
    with pytest.raises(InputError, match=r"'2', marker TH01: '7\.7' is not a genotype"):
        read_genotypes(saved(GENOTYPES.replace('"7,7"', "7.7")))
    for marker, cell in [("TH01", "6-Sep"), ("FGA", "X/Y"), ("AMEL", "1/2"), ("AMEL", "Y")]:
        with pytest.raises(InputError, match=f"marker {marker}: .* is not a genotype"):
            read_genotypes(saved(f"ID,TPOX,{marker}\na,8/9,{cell}\n"))
    with pytest.raises(InputError, match="two different genotypes"):
        read_genotypes(saved(GENOTYPES.replace("RD,2", "RD,1")))


def test_frequency_layouts_agree(saved):
    for text in [
        "Allele,TH01\n6,25\n9.3,75\nN,404\n",
        "Allele,TH01,Remarks\n6.0E+00,0.25,checked\n9.3,0.75,\n",
        "Allele,TH01\n6,25.0%\n9.3,75.0%\n",
        "Locus,Allele,Count\nTH01,6,3\nTH01,9.3,9\nTH01,10,0\n",
    ]:
        assert read_frequencies(saved(text)).markers == {"TH01": {"6": 0.25, "9.3": 0.75}}
    with pytest.raises(InputError, match=r"marker TH01 sum to 0\.6"):
        read_frequencies(saved(FREQUENCIES.replace("0.75", "0.35")))


def test_built_in_frequencies_go_by_name():
    assert read_frequencies("NIST1036_Caucasian").markers["TH01"]["9.3"] == pytest.approx(
        0.345, 0.01
    )
    with pytest.raises(InputError, match="nist1036-hispanic"):
        read_frequencies("nist")


def test_donors_come_from_a_table_a_pattern_or_the_name():
    table = pd.DataFrame({"Sample": ["RUN-a", "run-b"], "Donor": [1, 2]})
    assert assign_donors(["run-a", "ladder"], ["1", "2"], table, None) == {"run-a": "1"}
    assert assign_donors(["x_02_y"], ["1", "2"], None, r"_(\d+)_") == {"x_02_y": "2"}
    assert assign_donors(["2"], ["1", "2"], None, None) == {"2": "2"}
    with pytest.raises(InputError, match="donor '2' of sample 'run-b'"):
        assign_donors(["run-b"], ["1"], table, None)


@settings(derandomize=True, database=None)
@given(st.integers(0, 99), st.integers(0, 5))
def test_allele_names_survive_a_spreadsheet(repeats, extra):
    name = from_repeats(repeats, extra)
    assert to_repeats(name) == (repeats, extra)
    assert allele_name(f"{float(name):.2f}") == allele_name(name.replace(".", ",")) == name


def test_names_stay_text_in_a_spreadsheet(tmp_path):
    write_csv(pd.DataFrame({"sample": ["=1+1", "-a", "b"], "x": [-1.0, np.nan, 2]}), tmp_path / "o")
    assert (tmp_path / "o").read_text() == "sample,x\n'=1+1,-1.0\n'-a,\nb,2.0\n"


def test_a_failed_write_leaves_the_old_file(saved, tmp_path):
    path = saved("old")
    with pytest.raises(KeyboardInterrupt), replacing(path) as scratch:
        scratch.write_text("half")
        raise KeyboardInterrupt
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_inputs_and_other_files_are_never_overwritten(saved, tmp_path):
    (tmp_path / "link.csv").symlink_to(saved("real"))
    with pytest.raises(InputError, match="also an input"):
        check_destination(tmp_path / "link.csv", [saved("real")])
    with pytest.raises(InputError, match="already holds other files"):
        claim_folder(tmp_path)
    assert claim_folder(tmp_path / "new") == claim_folder(tmp_path / "new")
