"""Where a locus's range lies in sequences of either strand, with more or less of the flanks.

The ends of a file's sequences are set by its primers or its software, so they are found once for a
marker, by comparing 16 bases at each end with the flanks. An insertion or deletion between an end
and the range then changes the length of the allele, as it does on a capillary.
"""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from stratum.errors import InputError
from stratum.genetics.loci import LOCI, Locus
from stratum.genetics.names import bases_in
from stratum.genetics.sequences import reverse_complement

Ends = tuple[int, int]
"""The bases before and after the range. A negative number is of bases that are lacking."""

_WINDOW = 16
_INSIDE = 36
_OFFSETS = np.arange(-_INSIDE, 400)
# What follows is in mismatched bases.
_STOPS_SHORT = 1.5
"""Without a length to go by, a sequence is rather taken to have a variant than to lack bases."""
_ODD_END = 0.4
_PLAINLY = 1.0
_OTHER_LENGTH = 3.0
_OTHER_ENDS = 4.0
_NOT_THIS_LOCUS = 9.0
_LEAST_FLANK, _SURE_FLANK = 4, 10


class Sequenced(NamedTuple):
    bases: str
    length: str | None = None
    """The repeat number that its file gives."""
    weight: float = 1.0
    bare: bool = False
    """Whether it is known to be the repeats alone."""


class Placed(NamedTuple):
    forward: str
    ends: Ends


class _Fit:
    """How badly each pair of ends suits one sequence, on its better strand."""

    def __init__(self, locus: Locus, sequence: Sequenced) -> None:
        self.locus, self.weight = locus, sequence.weight
        strands = [
            (bases, _mismatches(locus.marker, 1, bases), _mismatches(locus.marker, -1, bases))
            for bases in (sequence.bases, reverse_complement(sequence.bases))
        ]
        self.forward, *misfits = min(strands, key=lambda s: s[1].min() + s[2].min())
        unguided = not (sequence.length or sequence.bare)
        prior = _STOPS_SHORT * (_OFFSETS < 0) * unguided + 1e-3 * abs(_OFFSETS)
        self.left, self.right = misfits + prior
        given = sequence.length and bases_in(locus.marker, sequence.length) + locus.uncounted
        self.spare = len(sequence.bases) - given if given else None

    def cost(self, ends: Ends) -> float:
        other = self.spare not in (None, sum(ends))
        return self.left[ends[0] + _INSIDE] + self.right[ends[1] + _INSIDE] + _OTHER_LENGTH * other

    def placed(self, shared: Ends) -> Placed:
        """With its marker's ends, unless it plainly has others, as in a table from two kits."""
        ends = int(_OFFSETS[self.left.argmin()]), int(_OFFSETS[self.right.argmin()])
        flanked = sum(max(end, 0) for end in ends) >= _SURE_FLANK
        reported = _reported(self.locus)
        best = min((*reported, ends) if flanked else reported, key=self.cost)
        cost = self.cost(best)
        plain = cost < _PLAINLY + 2 * flanked and cost + _OTHER_ENDS < self.cost(shared)
        return Placed(self.forward, best if plain else shared)


class _Marker:
    def __init__(self, locus: Locus, sequences: Sequence[Sequenced]) -> None:
        self.locus, self.fits = locus, [_Fit(locus, sequence) for sequence in sequences]

    @cached_property
    def costs(self) -> np.ndarray:
        """The mean cost over the sequences, indexed by the left end and the right end."""
        weights = np.array([fit.weight for fit in self.fits], dtype=float)
        weights /= weights.sum()
        left = weights @ [fit.left for fit in self.fits]
        right = weights @ [fit.right for fit in self.fits]
        agreeing = np.zeros(2 * len(_OFFSETS))
        for fit, weight in zip(self.fits, weights, strict=True):
            if fit.spare is not None and 0 <= fit.spare + 2 * _INSIDE < len(agreeing):
                agreeing[fit.spare + 2 * _INSIDE] += weight
        disagreeing = sliding_window_view(agreeing.sum() - agreeing, len(_OFFSETS))[:-1]
        return left[:, None] + right + _OTHER_LENGTH * disagreeing

    def covers(self, ends: Ends) -> bool:
        return self.cost(ends) < self.cost(self.best) + _PLAINLY

    def cost(self, ends: Ends) -> float:
        return float(self.costs[ends[0] + _INSIDE, ends[1] + _INSIDE])

    @cached_property
    def best(self) -> Ends:
        left, right = _OFFSETS[list(np.unravel_index(self.costs.argmin(), self.costs.shape))]
        return int(left), int(right)


def place(
    sequences: Mapping[str, Sequence[Sequenced]], from_report: bool = True
) -> dict[str, list[Placed]]:
    """One file's sequences, at those markers whose sequences are of the locus of that name.

    If most markers have the range of a ForenSeq report, all have. That keeps a rare allele, which
    begins oddly and has no flank to go by, from being taken for a common one that begins late.
    """
    markers = [_Marker(LOCI[m], found) for m, found in sequences.items() if m in LOCI and found]
    # Bare repeats look like a report's at all markers but those with a tail.
    groups = markers, [marker for marker in markers if marker.locus.has_a_tail]
    votes = [
        [sum(m.covers(_reported(m.locus)[version]) for m in group) for group in groups]
        for version in (0, 1)
    ]
    version = int(votes[1] > votes[0])
    agreed = from_report and all(
        3 * n >= 2 * len(group) for n, group in zip(votes[version], groups, strict=True)
    )
    placed = {}
    for marker in (marker for marker in markers if marker.cost(marker.best) < _NOT_THIS_LOCUS):
        name = marker.locus.marker
        ends = _reported(marker.locus)[version] if agreed else marker.best
        flankless = min(ends) < 0 and max(ends) < _LEAST_FLANK
        if flankless and from_report and all(fit.spare is None for fit in marker.fits):
            raise InputError(
                f"marker {name}: the sequences have no flanks and not the usual range, "
                "so their lengths are in doubt; give those in a column CE, or as in 12:GATAGATA..."
            )
        placed[name] = [fit.placed(ends) for fit in marker.fits]
    return placed


def stops_short(marker: str, bases: str) -> bool:
    """Whether this is plainly a sequence without the tail of its locus's range."""
    fit = _Fit(LOCI[marker], Sequenced(bases))
    ends = int(_OFFSETS[fit.left.argmin()]), int(_OFFSETS[fit.right.argmin()])
    return min(ends) < -LOCI[marker].unit and fit.cost(ends) + _PLAINLY < fit.cost((0, 0))


def covers_just_the_range(marker: str, sequences: Sequence[str]) -> bool:
    if marker not in LOCI or not sequences:
        return False
    fitted = _Marker(LOCI[marker], list(map(Sequenced, sequences)))
    return fitted.covers((0, 0)) and fitted.cost((0, 0)) < _NOT_THIS_LOCUS


def forward_strand(locus: Locus, bases: str) -> str:
    return _Fit(locus, Sequenced(bases)).forward


def with_flanks(locus: Locus, placed: Placed) -> tuple[str, str]:
    """The usual bases to either side of a sequence, as far as the flanks are known."""
    left, right = (len(locus.left) - placed.ends[0], len(locus.right) - placed.ends[1])
    after = (locus.usual + locus.right)[-right:] if right > 0 else ""
    return (locus.left + locus.usual)[: max(left, 0)], after


def cut(locus: Locus, placed: Placed, flanks: tuple[str, str] | None = None) -> str:
    """The range. What the sequence lacks of it is taken from `flanks`, or else the usual ones."""
    usual = with_flanks(locus, placed)
    whole = placed.forward.join(flanks or usual)
    start, stop = (len(flank) + end for flank, end in zip(usual, placed.ends, strict=True))
    return whole[start : max(len(whole) - stop, 0)]


def _reported(locus: Locus) -> tuple[Ends, Ends]:
    return (0, 0), locus.wider


def _mismatches(marker: str, direction: int, bases: str) -> np.ndarray:
    """For each offset at one end, the mismatches in the outermost bases that are known."""
    known, windows = _known_ends(marker, direction), _windows(bases[::direction], _OFFSETS[-1], "-")
    penalties = _ODD_END * (np.arange(len(known)) > 0)[:, None]
    near = ((known != windows[0]).sum(axis=2) + penalties).min(axis=0)[::-1]
    far = (windows[1 : len(_OFFSETS) - len(near) + 1] != known[0, 0]).sum(axis=1)
    return np.concatenate([near, far])


@cache
def _known_ends(marker: str, direction: int) -> np.ndarray:
    """Windows of the known bases by allele and offset, from the far end of the flank inwards."""
    locus = LOCI[marker]
    flank = (locus.left if direction > 0 else locus.right)[::direction]
    alleles = (locus.usual, *locus.oddly_ended)
    return np.array(
        [_windows(flank + allele[::direction], len(flank) + _INSIDE, "N") for allele in alleles]
    )


def _windows(text: str, last: int, filler: str) -> np.ndarray:
    padded = text.ljust(last + _WINDOW, filler)[: last + _WINDOW]
    return sliding_window_view(np.frombuffer(padded.encode(), np.uint8), _WINDOW)
