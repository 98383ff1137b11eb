"""The bracket name and the LUS+ name of a sequence, from the structure of its locus."""

import heapq
import re
from functools import cache
from itertools import groupby
from typing import NamedTuple

from stratum.genetics.loci import LOCI, Locus
from stratum.genetics.names import length_with, to_repeats
from stratum.genetics.sequences import Block, spelt

_STRAY = -1
_BLOCK, _CHANGED, _SKIPPED = 10, 24, 4
"""The cost in a parse of a block of the structure, one with a wrong base, and a missing one."""
_STRAY_UNIT, _STRAY_PART = 25, 30
"""The cost of a whole repeat unit, and of part of one, that has no place in the structure."""
_TANDEM = re.compile(r"(?=(([ACGT]{3,6}?)\2{2,}))")


class Named(NamedTuple):
    length: str
    bracket: str
    lus_plus: str


@cache
def named(marker: str, bases: str) -> Named | None:
    """The names of the forward strand of a locus's range, unless it is too short to have a length.

    >>> named("TH01", "AATG" * 6 + "ATG" + "AATG" * 3)
    Named(length='9.3', bracket='[AATG]6 ATG [AATG]3', lus_plus='9.3_6')
    """
    locus = LOCI[marker]
    if len(bases) <= locus.uncounted or not bases:
        return None
    length, steps = str(length_with(marker, len(bases) - locus.uncounted)), _parse(locus, bases)
    blocks = [
        (motif, sum(count for _, _, count in run))
        for motif, run in groupby(steps, lambda step: step[1])
    ]
    counts = [
        max((n for motif, n in blocks if motif == field), default=0)
        if isinstance(field, str)
        else max((n for place, _, n in steps if place == field), default=0)
        for field in locus.lus
    ]
    # These alleles lack 13 bases of the flank, so that the range begins two repeats late.
    if marker == "PENTAD" and to_repeats(length) in ((2, 2), (3, 2)):
        counts[0] += 2
    return Named(length, spelt(blocks), "_".join([length, *map(str, counts)]))


def _parse(locus: Locus, bases: str) -> tuple[tuple[int, str, int], ...]:
    """The cheapest way through the structure: each block's place in it, its motif and its count."""
    structure, done = locus.structure, set()
    # Among equals, the reading whose earlier blocks reach further wins.
    queue: list[tuple[int, tuple[int, ...], int, int, tuple]] = [(0, (), 0, _STRAY, ())]
    while True:
        cost, reach, at, place, steps = heapq.heappop(queue)
        if at > len(bases):
            return steps
        if (at, place) in done:
            continue
        done.add((at, place))
        moves, skipped = [], 0
        for later in range(max(place, 0), len(structure)):
            motif, usual = structure[later]
            if count := _count_repeats(bases, at, motif, len(motif) == locus.unit):
                moves.append((_BLOCK + skipped, later, (later, motif, count)))
            elif usual and len(motif) < locus.unit and _one_base_off(motif, bases[at:]):
                moves.append((_CHANGED + skipped, later, (later, bases[at : at + len(motif)], 1)))
            if usual > 0 and later > place:
                skipped += _SKIPPED
        for size in range(1, min(locus.unit, len(bases) - at) + 1):
            motif, whole = bases[at : at + size], size == locus.unit
            step = _STRAY, motif, _count_repeats(bases, at, motif, whole)
            price = _STRAY_UNIT + _BLOCK * (step[2] - 1) if whole else _STRAY_PART
            moves.append((price, place, step))
        for price, after, step in moves:
            end = at + len(step[1]) * step[2]
            heapq.heappush(queue, (cost + price, (*reach, -end), end, after, (*steps, step)))
        if at == len(bases):
            heapq.heappush(queue, (cost + skipped, reach, at + 1, place, steps))


def _one_base_off(motif: str, bases: str) -> bool:
    return len(bases) >= len(motif) and sum(map(str.__ne__, motif, bases)) == 1


def _count_repeats(bases: str, at: int, motif: str, repeats: bool) -> int:
    count = 0
    while bases.startswith(motif, at + count * len(motif)) and (repeats or not count):
        count += 1
    return count


def tandem_blocks(bases: str) -> list[Block]:
    """For a locus without a known structure: its longest repeat, and so on to either side.

    >>> spelt(tandem_blocks("GG" + "TCTA" * 9 + "C" + "GAA" * 3))
    'GG [TCTA]9 C [GAA]3'
    """
    runs = (match for match in _TANDEM.finditer(bases) if len(set(match[2])) > 1)
    run = max(runs, key=lambda match: len(match[1]), default=None)
    if run is None:
        return [(bases, 1)] if bases else []
    before, after = bases[: run.start()], bases[run.end(1) :]
    return [*tandem_blocks(before), (run[2], len(run[1]) // len(run[2])), *tandem_blocks(after)]
