"""The structure of the autosomal STRs of ForenSeq, on the forward strand of GRCh38.

A locus's range is the repeat region of a version 1 ForenSeq report, over which the published
frequency tables name sequences. The flanks are the consensus of the public example runs of lusSTR
and FDSTools.
"""

import re
from functools import cached_property
from typing import NamedTuple

from stratum.genetics.names import bases_a_repeat, bases_in
from stratum.genetics.sequences import Block


class _Rule(NamedTuple):
    length: str
    structure: str
    """An allele of that length. A block with the count 0 is one that other alleles have."""
    left: str
    right: str
    lus: tuple[str | int | None, ...] = ()
    """What LUS+ counts: the longest run of a motif, the block at a place in the structure, or None
    for a rare motif that is not known here. Unless given, it is the longest block's motif."""
    wider: tuple[int, int] = (0, 0)
    """The bases of each flank that a version 2 report adds."""


class Locus:
    def __init__(self, marker: str, rule: _Rule) -> None:
        self.marker, self.left, self.right, self.wider = marker, rule.left, rule.right, rule.wider
        self.unit = bases_a_repeat(marker)
        self.structure = _blocks(rule.structure)
        self.lus = rule.lus or (max(self.structure, key=lambda block: block[1])[0],)
        self.uncounted = len(self.usual) - bases_in(marker, rule.length)
        """The bases of the range that a repeat number leaves out."""
        self.has_a_tail = self.uncounted > 2 * self.unit

    @cached_property
    def usual(self) -> str:
        return _bases(self.structure)

    @cached_property
    def oddly_ended(self) -> list[str]:
        return [_bases(_blocks(structure)) for structure in _ODDLY_ENDED.get(self.marker, ())]


def _blocks(structure: str) -> list[Block]:
    return [(motif, int(count or 1)) for motif, count in re.findall(r"([ACGT]+)(\d*)", structure)]


def _bases(blocks: list[Block]) -> str:
    return "".join(motif * count for motif, count in blocks)


_ODDLY_ENDED = {
    "D12S391": ("AGAT GAT AGAT8 AGAC7 AGAT", "AGAT T AGAT9 AGAC6 AGAT", "AGAT12 AGAC9"),
    "D18S51": ("AGAA13 AGAG3",),
    "D19S433": ("CT CTCT TTCT TCCT CTCT CCTT12 CCTA CCTT TT CCTT",),
    "D21S11": ("TCTA5 TCTG6 TCTA3 TA TCTA3 TCA TCTA2 TCCA TA TCTA11 TA TCTA",),
    "D2S441": ("A TCTA9", "TCTA11 TTTA TCTA2"),
    "D7S820": ("A AAAC TATC AATC TGTC TATC10",),
    "PENTAD": ("GA AAAGA3",),
    "TH01": ("AATG6 ATG AATG3",),
    "VWA": ("TGGA2 TAGA3 TGGA TAGA3 CAGA4 TAGA CAGA TAGA",),
}
"""Alleles that differ from the usual near an end, where that could be taken for a flank."""


# fmt: off
_RULES = {
    "CSF1PO": _Rule("12", "ATCT12",
        "CTTCCT", "AATCTATCTATCTTCTATCTATGAAGGCAGTT", ("ATCT", None), (0, 1)),
    "D10S1248": _Rule("13", "GGAA13",
        "TTGAACAAATGAGTGAGT", "ATGAAGACAATACAACCAGAGTT"),
    "D12S391": _Rule("18", "AGAT11 AGAC6 AGAT",
        "AAAGAATCAACAGGATCAATGGATGCATAGGT", "GAGAGGGGATTTATTAGAGGAATTAGCTCAAG",
        ("AGAT", "AGAC", None), (1, 0)),
    "D13S317": _Rule("11", "TATC11 AATC2 ATCT3 TTCT GTCT GTC",
        "CATCTAACGCCTATCTGTATTTACAAATACAT", "TTTTTGGG", ("TATC", 2, 4)),
    "D16S539": _Rule("11", "GATA11",
        "TCCCTAGATCAATACAGACAGACAGACAGGTG", "TCATTGAAAGACAAACCAGAGATGGATGATAG", ("GATA", None)),
    "D17S1301": _Rule("12", "AGAT12",
        "ATGCATGTGTTTATTTATACATATGTGTG", "CCATCATAGGAATTTT"),
    "D18S51": _Rule("15", "AGAA15 AAAG AGAG AG",
        "GTCTC", "GAAAGAAAGAGAAAAAGAAAAGAAATAGTAGC", ("AGAA", 1)),
    "D19S433": _Rule("14", "CT CTCT TTCT TCCT CTCT CCTT12 CCTA CCTT CTTT TT0 CCTT",
        "AATAAAAATCTT", "CAACAGAATCTTATTCTGTTGCCCAGGCTGGA", ("CCTT", 8, None)),
    "D1S1656": _Rule("12", "CA CACA2 CCTA TCTA11 TCA0 TCTA0",
        "TAGGGAACCAAATATATATACATACAATTAAA", "CATCAC", ("TCTA", "CCTA", None), (1, 0)),
    "D20S482": _Rule("14", "AGAT14",
        "AGACACCGAACCAATAAG", "AGAGATTTATTATAGGAATTGATT"),
    "D21S11": _Rule("29", "TCTA4 TCTG6 TCTA3 TA TCTA3 TCA TCTA2 TCCA TA TCTA11 TA0 TCTA0",
        "ATATGTGAGTCAATTCCCCAAGTGAATTGCCT", "TCGTCTATCTATCCAGTCTATCT", (9, 0, "TCTG"), (0, 2)),
    "D22S1045": _Rule("16", "ATT13 ACT ATT2",
        "GGGGCTAGATTTTCCCCGATGATAGTAGTCTC", "GTTATAAAAATATTGCCAAT"),
    "D2S1338": _Rule("22", "GGAA2 GGAC GGAA12 GGCA7",
        "GAGTTATTCAGTAAGTTAAAGGATTGCAGGAG", "AGGCCAAGCCATTT", ("GGAA", "GGAC", "GGCA")),
    "D2S441": _Rule("11", "TCTA11",
        "GAGCCAGGAACTGTGGCTCATCTATGAAAACT", "TATCATAACACCACAGCCACTTA", ("TCTA", None)),
    "D3S1358": _Rule("16", "TCTA TCTG2 TCTA13",
        "ATACTCATGAAATCAACAGAGGCTTGCATGTA", "TGAGACAGGGTCTTGCTC", ("TCTA", "TCTG"), (2, 0)),
    "D4S2408": _Rule("10", "ATCT10",
        "TACATAACAGTTCAATAGAAAGCTATGC", "AATGGTTA", ("ATCT", None)),
    "D5S818": _Rule("11", "CTCT ATCT11",
        "TTTGTATCTTTATCTGTATCCTTATTTATAC", "TCAAAATATTACGTA"),
    "D6S1043": _Rule("12", "ATCT12 ATGT0 ATCT0",
        "AATTGTATGAGCCACTTCCCATAATAAATCCT", "GATCTATCAATCTATTGATC", ("ATCT", "ATGT"), (2, 0)),
    "D7S820": _Rule("10", "AAAC TATC AATC TGTC TATC10",
        "GTTTACTATAGACTATTTAGTGAGATAAAAAA", "GTTAGTTCGTTCTAAACTAT", ("TATC", "TGTC", None)),
    "D8S1179": _Rule("13", "TCTA TCTG TCTA11",
        "CATGTGTACATTCGTA", "TTCCC", ("TCTA", "TCTG", "TGTA"), (2, 0)),
    "D9S1122": _Rule("12", "TAGA TCGA0 TAGA11",
        "AGATAACTGTAGATAGG", "TATTAAT"),
    "FGA": _Rule("22", "GGAA2 GGAG AAAG14 AGAA AA0 AAAA GAAA3",
        "CCAGCAAAAAAGAAAGGAAGAAA", "CTAGCTTGTAAATATGC", ("AAAG", 6, None), (3, 0)),
    "PENTAD": _Rule("12", "AAAAG AAAGA12",
        "GACAGAGCAAGACACCATCTCAAGAAAGAAAA", "AAAAACGAAGGGGAAAAAAAGAGAATCATAAA"),
    "PENTAE": _Rule("12", "TCTTT12",
        "AGAAAACTCCTTACAATTT", "GAGACTGAGTCTTGCTCAGTCGCCCAGGCTGG", (), (3, 0)),
    "TH01": _Rule("7", "AATG7",
        "TGCAGGTCACAGGGAACACAGACTCCATGGTG", "AGGGAAATAAGG", (), (2, 0)),
    "TPOX": _Rule("8", "AATG8",
        "CTCACTG", "TTTGG", (), (2, 0)),
    "VWA": _Rule("17", "TGGA0 TAGA TGGA TAGA12 CAGA4 TAGA",
        "AATACATAGGATGGATGGA", "TCAATCCAAGT", ("TAGA", "CAGA", "TGGA"), (3, 1)),
}
# fmt: on
LOCI = {marker: Locus(marker, rule) for marker, rule in _RULES.items()}
