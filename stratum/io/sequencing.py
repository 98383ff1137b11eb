"""The exports of sequencing software: ForenSeq UAS, FDSTools, STRait Razor and lusSTR.

Each is rewritten as a long table of alleles, which the readers of profiles and genotypes then check
like any other.
"""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from stratum.errors import InputError
from stratum.genetics.names import (
    AMELOGENIN,
    OFF_LADDER,
    allele_name,
    is_length,
    is_snp,
    marker_name,
)
from stratum.genetics.sequences import STRNAMING, bases_of, is_raw, reverse_complement
from stratum.io.cells import Table, column_key, each, has_any, is_blank, number
from stratum.io.columns import DONOR_KEYS, MARKER_KEYS, PERSON_KEYS, SAMPLE_KEYS
from stratum.io.record import note
from stratum.io.tables import FRAME

TYPED = "typedallele"
WRITTEN = "aswritten"
"""The column that tells apart two rows whose alleles get one name."""

_SEQUENCE_KEYS = (
    *("sequence", "repeatsequence", "uassequence", "uasoutputsequence", "uasregionsequence"),
    *("forwardstrandsequence", "alleleseq", "allelesequence", "rawsequence"),
)
_LENGTH_KEYS = ("allelename", "ceallele", "ce", "allele")
_READS_KEYS = ("reads", "total", "coverage", "readcount", "totalreads", "count", "depth", "height")
_STRAND_KEYS = ("forward", "reverse")
_POOLED = ("othersequences", "sumbelowthreshold", "nodata")
_Y_INSERTION = "AAAGTG"


def is_sequencing_header(keys: list[str]) -> bool:
    return _is_razor(keys) or (
        has_any(keys, MARKER_KEYS) and has_any(keys, [*_SEQUENCE_KEYS, TYPED])
    )


def is_sequencing(table: Table) -> bool:
    """Whether to name alleles by their sequences: not if the table has bracket or LUS names too."""
    if not is_sequencing_header(table.keys):
        return False
    alleles = table.column("allele")
    names = set() if alleles is None else set(each(allele_name, alleles)) - {None}
    return not any("[" in name or "_" in name for name in names)


def is_report(table: Table) -> bool:
    """Whether the header of a ForenSeq report lies among the table's rows."""
    return len(table) < 10_000 and TYPED in map(column_key, table.texts)


def as_alleles(first: Table, further_sheets: Iterator[Table]) -> list[Table]:
    """The export as tables of sample, marker, allele and, if it has reads, height."""
    if TYPED in first.keys:
        tables, seen = [], set[str]()
        for sheet in (_to_long(table, "ForenSeq UAS report") for table in (first, *further_sheets)):
            # Two SNPs are on the sheets of both ancestry and phenotype.
            again = np.isin(markers := sheet.required("marker"), list(seen))
            note("on two sheets, and read from the first", each(marker_name, markers[again]))
            tables.append(sheet.where(~again))
            seen.update(markers)
        return tables
    if _is_razor(first.keys):
        return [_to_long(_with_razor_header(first), "STRait Razor")]
    return [_to_long(first, "FDSTools" if "total" in first.keys else "sequences")]


def _is_razor(keys: list[str]) -> bool:
    """Whether this is a STRait Razor row: `TH01:9.3`, `79 bases`, a sequence, and reads."""
    return len(keys) >= 4 and bool(re.fullmatch(r"\d+bases", keys[1]))


def _with_razor_header(table: Table) -> Table:
    for line, row in enumerate(table.titles, start=1):
        if any(is_raw(cell.strip().upper()) for cell in row):
            raise InputError(f"{table.name}, line {line}: this is not a row of STRait Razor's")
    table = table.under(
        ["label", "bases", "sequence", *_STRAND_KEYS, *table.header[5:]][: len(table.header)]
    )
    labels = [label.partition(":") for label in table.required("label")]
    markers, _, lengths = np.array(labels, object).T
    columns = {key: table.required(key) for key in table.keys[2:5]}
    return table.rewritten({"marker": markers, "ce": lengths, **columns})


def _to_long(table: Table, layout: str) -> Table:
    blank = np.full(len(table), "", dtype=object)
    sequences, lengths = (
        blank if column is None else column
        for column in (table.column(*_SEQUENCE_KEYS), table.column(*_LENGTH_KEYS))
    )
    given, reads = table.required(*MARKER_KEYS), _reads(table)
    cells = [_allele(*row) for row in zip(given, lengths, sequences, strict=True)]
    markers, alleles, losses = np.array(cells, dtype=object).reshape(-1, 3).T
    columns = {"sample": _samples(table), "marker": markers, "allele": alleles, WRITTEN: sequences}
    # A length among sequences would match none of them.
    bare = each(lambda allele: allele[:1].isdigit() and ":" not in allele, alleles).astype(bool)
    bare &= each(is_blank, sequences).astype(bool) & np.isin(markers, markers[sequences != ""])
    for row in np.flatnonzero(bare & (True if reads is None else reads != "0"))[:1]:
        raise table.error(row, f"marker {markers[row]}: allele {alleles[row]!r} has no sequence")
    if reads is not None:
        columns["height"] = np.where((losses == "") | (alleles != ""), reads, "")
    for loss in sorted(set(losses) - {""}):
        note(loss, each(marker_name, markers[losses == loss]), columns["sample"][losses == loss])
    # Only a calibration table's donor matters beside the sample's name.
    donor = DONOR_KEYS if "dose" in table.keys else ()
    strand = "strand", "direction", "orientation"
    for key in (TYPED, "samplefile", "samplefilename", "dose", *strand, *donor):
        if (column := table.column(key)) is not None:
            columns[key] = column
    # A report's summary of genotypes stands beside the table, and can be the longer.
    columns["sample"] = np.where(given + sequences + lengths == "", "", columns["sample"])
    return table.rewritten(columns, layout)


def _samples(table: Table) -> np.ndarray:
    """Each row's sample: from a column, or else a report's title, or else the file's name."""
    if (names := table.column(*SAMPLE_KEYS, *PERSON_KEYS)) is not None:
        return names
    titled = [
        row[1].strip() for row in table.titles if row[1:] and column_key(row[0]) in SAMPLE_KEYS
    ]
    of_file = "sample" if table.name == FRAME else Path(table.name.removesuffix(".gz")).stem
    return np.full(len(table), next(filter(None, titled), of_file), dtype=object)


def _reads(table: Table) -> np.ndarray | None:
    if (total := table.column(*_READS_KEYS)) is not None:
        return total
    strands = [table.required(key) for key in _STRAND_KEYS if key in table.keys]
    return np.array(list(map(_sum_reads, *strands)), dtype=object) if strands else None


def _sum_reads(*texts: str) -> str:
    """The sum of the strands' reads. Text that is no count is returned, to be refused later."""
    odd = [text for text in texts if not (number(text) >= 0 and number(text).is_integer())]
    return odd[0] if odd else str(int(sum(map(number, texts))))


def _allele(marker: str, length: str, sequence: str) -> tuple[str, str, str]:
    """A row's marker, its allele, and why it has none."""
    name, sequence = marker_name(marker), "" if is_blank(sequence) else sequence.upper()
    # FDSTools has a marker for each of amelogenin's alleles.
    sex = name[-1:] if name[-1:] in ("X", "Y") and marker_name(name[:-1]) == AMELOGENIN else ""
    marker = AMELOGENIN if sex else marker
    if column_key(sequence) in _POOLED:
        return marker, "", "reads that the export pools as other sequences are left out"
    if sex or name == AMELOGENIN:
        return marker, sex or _sex_of(length, sequence), ""
    if re.fullmatch("[ACGT]*N[ACGTN]*", sequence):
        return marker, OFF_LADDER, "a sequence with an unread base is taken as off-ladder"
    if is_snp(name) and sequence and not allele_name(sequence):
        return marker, "", "a variant that is named by its position is left out"
    return marker, (sequence or length) if is_snp(name) else allele_of(length, sequence), ""


def allele_of(length: str, sequence: str) -> str:
    """One name from a row's two columns. What is no allele is passed on, to be refused."""
    if (
        STRNAMING.fullmatch(sequence.upper())
        or ":" in sequence
        or is_blank(length)
        or number(length) <= 0
    ):
        return sequence
    repeats = allele_name(length)
    if is_blank(sequence) or not repeats:
        return length
    return f"{repeats}:{sequence}" if is_length(repeats) else sequence


def _sex_of(label: str, sequence: str) -> str:
    """X or Y, from the label or else from the six bases that Y has and X lacks."""
    if named := {"X": "X", "0": "X", "Y": "Y", "1": "Y"}.get(label.upper()):
        return named
    bases = bases_of(allele_name(sequence) or "")
    if not bases and (sequence or label):
        return sequence or label
    return "XY"[_Y_INSERTION in bases or _Y_INSERTION in reverse_complement(bases)]
