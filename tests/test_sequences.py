"""Raw sequences get one name, whatever their strand, flanks and notation."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import stratum
from stratum.genetics.brackets import named, tandem_blocks
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.loci import LOCI
from stratum.genetics.names import allele_name, bases_in, identity, marker_name
from stratum.genetics.notation import Notation
from stratum.genetics.raw_sequences import name_sequences
from stratum.genetics.repeat_numbers import RepeatNumbers, by_rule
from stratum.genetics.sequences import bases_of, reverse_complement, spelt

seeded = settings(derandomize=True, deadline=None, max_examples=150)
markers = st.sampled_from(sorted(LOCI))
bases = st.text("ACGT", min_size=1, max_size=60)
blocks = st.lists(
    st.tuples(st.text("ACGT", min_size=1, max_size=6), st.integers(1, 30)), min_size=1, max_size=6
)


def allele(marker, change):
    """The usual allele, with its longest block changed by so many repeats."""
    structure = list(LOCI[marker].structure)
    at = max(range(len(structure)), key=lambda place: structure[place][1])
    structure[at] = structure[at][0], structure[at][1] + change
    return "".join(motif * count for motif, count in structure)


def names_of(sequences):
    found = name_sequences(dict.fromkeys(sequences, 1.0)).names
    return [found[key] for key in sequences]


@seeded
@given(blocks, st.sampled_from([" ", "  "]), st.booleans())
def test_every_spelling_of_a_sequence_is_one_allele(structure, space, lower):
    raw = "".join(motif * count for motif, count in structure)
    text = spelt(structure).replace(" ", space)
    name = allele_name(text.lower() if lower else text)
    assert bases_of(name) == raw
    assert allele_name(name) == name
    assert allele_name("".join(f"{motif}({count})" for motif, count in structure)) == raw
    assert identity(name) == identity(raw)
    assert (identity(reverse_complement(raw)) == identity(name)) or len(raw) < 8


@seeded
@given(st.text("ACGTN[]():_.,+->0123456789 ECXY", max_size=20))
def test_any_text_is_no_allele_or_has_a_name_that_stays(text):
    name = allele_name(text)
    assert name is None or allele_name(name) == name


@seeded
@given(
    markers, st.integers(-2, 6), st.integers(0, 200), st.integers(0, 2), st.text("ACGT", max_size=3)
)
def test_brackets_keep_every_base_of_a_sequence_with_errors(marker, change, at, lost, gained):
    bases = allele(marker, change)
    bases = bases[: at % len(bases)] + gained + bases[at % len(bases) + lost :]
    names = named(marker, bases)
    assert bases_of(names.bracket) == bases
    assert bases_in(marker, names.length) + LOCI[marker].uncounted == len(bases)
    assert by_rule(marker, reverse_complement(bases)) == names


@seeded
@given(bases, st.sampled_from(["TCTA", "GAA", "AAAGA"]), st.integers(3, 20), bases)
def test_an_unknown_locus_is_bracketed_by_its_repeats(left, motif, count, right):
    found = tandem_blocks(left + motif * count + right)
    assert bases_of(spelt(found)) == left + motif * count + right
    assert max(len(unit) * n for unit, n in found if n > 1) >= len(motif) * count


@seeded
@given(markers, st.integers(0, 32), st.integers(0, 32), st.integers(0, 40), st.booleans())
def test_flanks_and_strand_make_no_difference(marker, left, right, beyond, reverse):
    locus, far = LOCI[marker], "".join(np.random.default_rng(beyond).choice(list("ACGT"), beyond))
    before = (far + locus.left)[-left - beyond :] if left + beyond else ""
    ranges = [allele(marker, change) for change in (-2, 0, 1, 3)]
    reads = [before + bases + locus.right[:right] for bases in ranges]
    reads = list(map(reverse_complement, reads)) if reverse else reads
    expected = ["{}:{}".format(*named(marker, bases)) for bases in ranges]
    assert names_of([(marker, read) for read in reads]) == expected


def test_a_rare_allele_without_flanks_goes_by_the_range_of_the_other_markers():
    others = [(marker, allele(marker, 1)) for marker in LOCI if marker not in ("PENTAD", "D2S441")]
    rare = [("PENTAD", "GA" + "AAAGA" * 3), ("D2S441", "A" + "TCTA" * 9)]
    assert names_of(rare + others)[:2] == ["2.2:GA [AAAGA]3", "9.1:A [TCTA]9"]


@pytest.mark.parametrize("ends", [(0, 0), (10, 0), (0, 10), (3, 5), (25, 25)])
def test_a_homozygous_microvariant_keeps_its_length_with_any_flanks(ends):
    for marker, locus in LOCI.items():
        for bases in locus.oddly_ended:
            read = (
                locus.left[len(locus.left) - min(ends[0], len(locus.left)) :]
                + bases
                + locus.right[: ends[1]]
            )
            # These two repeat the end of their flank, so a short one cannot place them.
            if (marker, bases[:4]) not in [("D7S820", "AAAA"), ("VWA", "TGGA")] or ends[0] > 20:
                assert names_of([(marker, read)]) == ["{}:{}".format(*named(marker, bases))], marker


def test_an_odd_beginning_is_not_taken_for_another_report_version():
    others = [(marker, allele(marker, 1)) for marker in LOCI]
    odd = "AGAT" + "T" + "AGAT" * 10 + "AGAC" * 6 + "AGAT"
    assert names_of([("D12S391", odd), *others])[0] == "18.1:AGAT T [AGAT]10 [AGAC]6 AGAT"


def test_bare_repeats_need_their_lengths():
    bare = {
        "D13S317": ("TATC", 11),
        "D18S51": ("AGAA", 15),
        "D7S820": ("TATC", 10),
        "D5S818": ("ATCT", 11),
    }
    others = [(marker, allele(marker, 1)) for marker, locus in LOCI.items() if not locus.uncounted]
    with pytest.raises(stratum.InputError, match="lengths are in doubt"):
        names_of([(marker, motif * n) for marker, (motif, n) in bare.items()] + others)
    given = names_of([(marker, f"{n}:{motif * n}") for marker, (motif, n) in bare.items()] + others)
    assert [name.partition(":")[0] for name in given[:4]] == [str(n) for _, n in bare.values()]
    with pytest.raises(stratum.InputError, match="repeat number"):
        RepeatNumbers([("D18S51", given[1]), ("D18S51", "[AGAA]16")])("D18S51", "[AGAA]16")


def test_one_table_can_hold_two_kits():
    locus = LOCI["TH01"]
    reads = [
        "AATG" * 6,
        "AATG" * 7,
        "AATG" * 8,
        locus.left + "AATG" * 9 + locus.right,
        "TG" + "AATG" * 10,
    ]
    assert names_of([("TH01", read) for read in reads]) == [f"{n}:[AATG]{n}" for n in range(6, 11)]


def test_a_gap_in_a_flank_changes_the_length_as_on_a_capillary():
    locus, bases = LOCI["D7S820"], allele("D7S820", 0)
    reads = [locus.left + extra + bases + locus.right for extra in ("", "A")]
    assert [name.partition(":")[0] for name in names_of([("D7S820", r) for r in reads])] == [
        "10",
        "10.1",
    ]


@pytest.mark.parametrize(
    ("marker", "text", "expected"),
    [
        ("TH01", "CE9.3_TGAA[6]TGA[1]TGAA[3]_+3A>T", "9.3:[AATG]6 ATG [AATG]3"),
        ("D5S818", "CE11_TCTA[11]", "11:CTCT [ATCT]11"),
        ("D5S818", "CE11_TCTA[11]_-1C>A", "11:[ATCT]12"),
        ("D13S317", "CE10_TATC[11]AATC[2]ATCT[3]_+3CTGT>-", "10:[TATC]11 [AATC]2 [ATCT]3 TTCT GTC"),
        ("D7S820", "CE8_A[9]CTAT[1]CAATCTGT[1]CTAT[8]_-1T>-", "8:AAAC TATC AATC TGTC [TATC]8"),
        ("D7S820", "CE8.1_CTAT[8]_-25.1->A", "8.1:A AAAC TATC AATC TGTC [TATC]8"),
        ("SE33", "CE17_CTTT[17]CT[2]_-4C>T", "17:[CTTT]17 [CT]2"),
    ],
)
def test_strnaming_names(marker, text, expected):
    assert names_of([(marker, allele_name(text))]) == [expected]


def test_sequences_of_another_locus_are_not_cut():
    bases = "GGCC" + "CAG" * 12 + "TTGACC"
    naming = name_sequences({("TH01", bases): 1.0})
    assert bases_of(naming.names["TH01", bases]) == bases
    assert "not this locus" in naming.notes[0][1]


def test_bare_repeats_are_not_taken_for_the_usual_range():
    usual = [("D5S818", "[ATCT]12"), ("D13S317", named("D13S317", allele("D13S317", 0)).bracket)]
    assert RepeatNumbers(usual)(*usual[0]) == "11"
    with pytest.raises(stratum.InputError, match="repeat number"):
        RepeatNumbers([usual[0], ("D13S317", "[TATC]11")])(*usual[0])


def test_a_count_that_cannot_be_made_does_not_tell_alleles_apart():
    name = "10:[GATA]5 GACA [GATA]4"
    table = Frequencies({"D16S539": {"10_5_1": 0.1, "10_10_0": 0.9}})
    notation = Notation.shared({"D16S539": [name]}, table, {}, {})
    assert notation("D16S539", name) == notation("D16S539", "10_5_1")
    assert notation.table(table).markers["D16S539"][notation("D16S539", name)] == 0.1


@pytest.mark.parametrize(
    ("file", "columns"),
    [
        ("paper_mixtures/mixtures_long.csv", "Marker UASSequence CE Bracket LUSplus"),
        ("paper_mixtures/refs_long.csv", "Marker UASSequence CE Bracket LUSplus"),
        (
            "formats/lusstr_convert_output.txt",
            "Locus UAS_Output_Sequence CE_Allele Forward_Strand_Bracketed_Notation LUS_Plus",
        ),
    ],
)
def test_names_are_those_of_lusstr(shared, file, columns):
    table = pd.read_csv(shared / "data/mixtures" / file, sep=None, engine="python", dtype=str)
    marker, raw, length, bracket, lus = (
        table[columns.split()].dropna().drop_duplicates().to_numpy().T
    )
    marker = list(map(marker_name, marker))
    ours = names_of(list(zip(marker, raw, strict=True)))
    assert [name.partition(":")[0] for name in ours] == list(length)
    assert np.mean([name.partition(":")[2] for name in ours] == bracket) >= 0.98
    assert [by_rule(*pair).lus_plus for pair in zip(marker, ours, strict=True)] == list(lus)
