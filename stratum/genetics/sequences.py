"""Sequences in bracket notation, such as `[AATG]6 ATG [AATG]3`, and the bases of SNPs."""

import re
from collections.abc import Iterable
from functools import cache

Block = tuple[str, int]
"""A motif and how often it repeats."""

_BLOCK = re.compile(r"\s*(?:\[([ACGT]++)\](\d{1,3}+)|([ACGT]++))")
_COMPLEMENT = str.maketrans("ACGT", "TGCA")
_SHORTEST_STRANDED = 8
"""Shorter names are SNPs or their haplotypes, among which A and T are two alleles."""
_LONGEST = 2000
_COUNTED = re.compile(r"([ACGT]++)\((\d{1,3})\)")
STRNAMING = re.compile(
    r"CE(?P<length>\d{1,3}(?:\.[1-5])?)_(?P<repeats>(?:[ACGT]++\[\d{1,3}\])++)"
    r"(?P<variants>(?:_[+-]\d+(?:\.1)?(?:[ACGT]+|-)>(?:[ACGT]+|-))*)"
)
"""As in `CE9.3_TGAA[6]TGA[1]TGAA[3]_+3A>T`."""


@cache
def blocks_of(allele: str) -> tuple[Block, ...]:
    """A sequence's blocks, or none if the name is of another kind.

    >>> blocks_of("9.3:[AATG]6 ATG [AATG]3")
    (('AATG', 6), ('ATG', 1), ('AATG', 3))
    """
    text = allele.rpartition(":")[2].strip()
    if len(text) > _LONGEST or _BLOCK.sub("", text):
        return ()
    found = _BLOCK.findall(text)
    return tuple((motif, int(count)) if motif else (bare, 1) for motif, count, bare in found)


def spelt(blocks: Iterable[Block]) -> str:
    return " ".join(f"[{motif}]{n}" if n > 1 else motif for motif, n in blocks if n > 0)


def sequence_name(text: str) -> str | None:
    """The usual spacing of a sequence's name, or None if the text is not one."""
    if "(" in text and len(text) <= _LONGEST:
        # FDSTools' `AATG(6)ATG(1)` holds the flanks too, so it is no more than a raw sequence.
        text = _COUNTED.sub(lambda block: block[1] * int(block[2]), text)
    return None if ":" in text else spelt(blocks_of(text)) or None


def strnaming_blocks(repeats: str) -> list[Block]:
    return [(motif, int(count)) for motif, count in re.findall(r"([ACGT]+)\[(\d+)\]", repeats)]


def bases_of(allele: str) -> str:
    return "".join(motif * count for motif, count in blocks_of(allele))


def sequence_of(allele: str) -> str:
    """The bases, on whichever strand comes first in the alphabet."""
    bases = bases_of(allele)
    if len(bases) < _SHORTEST_STRANDED:
        return bases
    return min(bases, reverse_complement(bases))


def reverse_complement(bases: str) -> str:
    return bases.translate(_COMPLEMENT)[::-1]


def is_raw(allele: str) -> bool:
    """Whether this is a sequence that is not divided into blocks, and longer than a SNP's."""
    blocks = blocks_of(allele)
    return len(blocks) == 1 and blocks[0][1] == 1 and len(blocks[0][0]) >= _SHORTEST_STRANDED
