"""What each type of stutter makes of an allele, however the allele is named."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from stratum.errors import InputError
from stratum.genetics.names import bases_in, is_length, length_of, length_with, shifted, to_repeats
from stratum.genetics.sequences import blocks_of, spelt

BACK, FORWARD, TWO_BASES = "BW1", "FW1", "2BP"
STUTTER_TYPES: dict[str, tuple[int, ...]] = {
    BACK: (-1,),
    FORWARD: (1,),
    "DBW1": (-2,),
    "DFW1": (2,),
    "TBW1": (-3,),
    "BW2": (0, -1),
    "FW2": (0, 1),
    "FWBW": (1, -1),
    "BWFW": (-1, 1),
    TWO_BASES: (),
}
"""The repeats that each adds to the longest block, and to the second longest."""

_BEYOND_LONGEST_BLOCK = {"D1S1656": 4, "SE33": 7, "D21S11": 2}
"""An allele with a partial repeat is interrupted, and stutters like one this much shorter."""


class Product(NamedTuple):
    allele: str
    block_lengths: tuple[int, ...]
    """The lengths of the parent's blocks that changed, longest first: the paper's BLMM."""


def stutter_type(text: str) -> str:
    """The name of a type. Capillary calibrations leave off the 1."""
    name = text.strip().upper()
    for known in (name, f"{name}1"):
        if known in STUTTER_TYPES:
            return known
    raise InputError(f"{text!r} is no type of stutter; they are {', '.join(STUTTER_TYPES)}")


def shortens(kind: str) -> bool:
    return kind == TWO_BASES or sum(STUTTER_TYPES[kind]) < 0


@cache
def product_of(marker: str, parent: str, kind: str) -> Product | None:
    """The stutter of this type, or None if the parent cannot have one.

    >>> product_of("VWA", "[TCTG]3 [TCTA]12", "FWBW")
    Product(allele='[TCTG]2 [TCTA]13', block_lengths=(12, 3))
    >>> product_of("TH01", "9.3_6", "BW1").allele, product_of("SE33", "17", "2BP").allele
    ('8.3_5', '16.2')
    """
    changes = STUTTER_TYPES[kind]
    if blocks_of(parent):
        return _of_sequence(marker, parent, changes)
    if parent in ("X", "Y") or len(changes) > 1:
        return None
    if is_length(parent):
        allele = shifted(parent, changes[0]) if changes else _with_bases(marker, parent, -2)
        return Product(allele, (_longest_block(marker, parent),)) if allele else None
    length, longest, *rest = parent.split("_")
    if not changes or not (allele := shifted(length, changes[0])) or int(longest) < -changes[0]:
        return None
    return Product("_".join([allele, str(int(longest) + changes[0]), *rest]), (int(longest),))


def _of_sequence(marker: str, parent: str, changes: tuple[int, ...]) -> Product | None:
    blocks = list(blocks_of(parent))
    ranked = sorted(range(len(blocks)), key=lambda place: -blocks[place][1])
    if not 0 < len(changes) <= len(blocks) or blocks[ranked[0]][1] < 2:
        return None
    lengths, bases = [], 0
    for place, change in zip(ranked, changes, strict=False):
        motif, count = blocks[place]
        if count + change < 0:
            return None
        blocks[place], bases = (motif, count + change), bases + change * len(motif)
        if change:
            lengths.append(count)
    length = length_of(parent)
    prefix = length and _with_bases(marker, length, bases)
    allele = spelt(blocks)
    return Product(f"{prefix}:{allele}" if prefix else allele, tuple(lengths)) if allele else None


def _with_bases(marker: str, length: str, bases: int) -> str | None:
    return length_with(marker, bases_in(marker, length) + bases)


def _longest_block(marker: str, allele: str) -> int:
    """MPSproto's estimate from a length alone."""
    repeats, extra = to_repeats(allele)
    if marker == "D2S441" and repeats >= 14:
        return repeats - 4
    return repeats - _BEYOND_LONGEST_BLOCK.get(marker, 0) if extra else repeats


def stutter_proportion(coefficients: Sequence[float], block_lengths: Sequence[float]) -> float:
    """The share of a parent's reads that go to the product: logistic in the blocks' lengths."""
    slopes = zip(coefficients[1:], block_lengths, strict=False)
    return float(1 / (1 + np.exp(-coefficients[0] - sum(b * length for b, length in slopes))))


def stutter_coefficients(
    ratios: float | Sequence[float], block_lengths: Sequence[float] | None = None
) -> list[float]:
    """Turn published stutter ratios into the coefficients that a calibration table takes.

    A ratio r of stutter to parent is the proportion r / (1 + r) of their sum. One ratio gives that
    proportion exactly. Ratios at several `block_lengths` give the best line through their logits.

    >>> round(stutter_proportion(stutter_coefficients(0.25), []), 6)
    0.2
    """
    values = np.atleast_1d(np.asarray(ratios, dtype=float))
    if not (values.size and ((values > 0) & (values < 1)).all()):
        raise InputError("a stutter ratio is above 0 and below 1, such as 0.08 for 8%")
    if block_lengths is not None and len(block_lengths) != len(values):
        raise InputError("give one block length for each ratio")
    if block_lengths is None or len(set(block_lengths)) == 1:
        return [float(np.log(values).mean())]
    return np.polyfit(block_lengths, np.log(values), 1)[::-1].tolist()
