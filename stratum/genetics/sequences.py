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
    return None if ":" in text else spelt(blocks_of(text)) or None


def bases_of(allele: str) -> str:
    return "".join(motif * count for motif, count in blocks_of(allele))


def sequence_of(allele: str) -> str:
    """The bases, on whichever strand comes first in the alphabet."""
    bases = bases_of(allele)
    if len(bases) < _SHORTEST_STRANDED:
        return bases
    return min(bases, bases.translate(_COMPLEMENT)[::-1])


def is_unbracketed(allele: str) -> bool:
    """Whether this is the raw sequence of a repeat, from which stutter cannot be told."""
    return "[" not in allele and len(bases_of(allele)) > 3 * _SHORTEST_STRANDED
