"""Where a locus's range lies in sequences of either strand, with more or less of the flanks.

The ends of a file's sequences are set by its primers or its software, so they are found once for a
marker, by comparing 16 bases at each end with the flanks. An insertion or deletion between an end
and the range then changes the length of the allele, as it does on a capillary.
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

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
_OTHER_LENGTH = 3.0
_OTHER_ENDS = 4.0
_NOT_THIS_LOCUS = 9.0
_SURE_FLANK = 10


class Sequenced(NamedTuple):
    bases: str
    length: str | None = None
    """The repeat number that its file gives."""
    weight: float = 1.0


class Placed(NamedTuple):
    forward: str
    ends: Ends


class _Fit:
    """How badly each pair of ends suits one sequence, on its better strand."""

    def __init__(self, locus: Locus, sequence: Sequenced) -> None:
        self.locus, self.weight = locus, sequence.weight
        strands = [
            (bases, _misfits(locus.left, locus.usual, bases), _misfits(*mirror, bases[::-1]))
            for mirror in [(locus.right[::-1], locus.usual[::-1])]
            for bases in (sequence.bases, reverse_complement(sequence.bases))
        ]
        self.forward, *misfits = min(strands, key=lambda s: s[1].min() + s[2].min())
        prior = _STOPS_SHORT * (_OFFSETS < 0) * (not sequence.length) + 1e-3 * abs(_OFFSETS)
        self.left, self.right = misfits + prior
        given = sequence.length and bases_in(locus.marker, sequence.length) + locus.uncounted
        self.spare = len(sequence.bases) - given if given else None

    def cost(self, ends: Ends) -> float:
        other = self.spare not in (None, sum(ends))
        return self.left[ends[0] + _INSIDE] + self.right[ends[1] + _INSIDE] + _OTHER_LENGTH * other

    def placed(self, shared: Ends) -> Placed:
        """With its marker's ends, unless it plainly has others, as in a table from two kits."""
        own = int(_OFFSETS[self.left.argmin()]), int(_OFFSETS[self.right.argmin()])
        others = [
            *_reported(self.locus),
            *[own] * (sum(map(abs, own)) + sum(own) >= 2 * _SURE_FLANK),
        ]
        best = min(others, key=self.cost)
        return Placed(
            self.forward, best if self.cost(best) + _OTHER_ENDS < self.cost(shared) else shared
        )


class _Marker:
    def __init__(self, locus: Locus, sequences: Sequence[Sequenced]) -> None:
        self.locus, self.fits = locus, [_Fit(locus, own) for own in sequences]

    @cached_property
    def costs(self) -> np.ndarray:
        """By both ends, on average over the sequences."""
        weights = np.array([own.weight for own in self.fits], dtype=float)
        weights /= weights.sum()
        left = weights @ [own.left for own in self.fits]
        right = weights @ [own.right for own in self.fits]
        agreeing = np.zeros(2 * len(_OFFSETS))
        for own, weight in zip(self.fits, weights, strict=True):
            if own.spare is not None and 0 <= own.spare + 2 * _INSIDE < len(agreeing):
                agreeing[own.spare + 2 * _INSIDE] += weight
        disagreeing = sliding_window_view(agreeing.sum() - agreeing, len(_OFFSETS))[:-1]
        return left[:, None] + right + _OTHER_LENGTH * disagreeing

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
    markers = [_Marker(LOCI[name], own) for name, own in sequences.items() if name in LOCI and own]
    votes = [
        sum(own.cost(_reported(own.locus)[version]) < own.cost(own.best) + 1 for own in markers)
        for version in (0, 1)
    ]
    version = int(np.argmax(votes)) if from_report and 4 * max(votes) >= 3 * len(markers) else None
    placed = {}
    for own in markers:
        ends = own.best if version is None else _reported(own.locus)[version]
        if own.cost(own.best) < _NOT_THIS_LOCUS:
            placed[own.locus.marker] = [fit.placed(ends) for fit in own.fits]
    return placed


def covers_just_the_range(marker: str, sequences: Sequence[str]) -> bool:
    if marker not in LOCI or not sequences:
        return False
    own = _Marker(LOCI[marker], list(map(Sequenced, sequences)))
    return own.cost((0, 0)) < min(own.cost(own.best) + 1, _NOT_THIS_LOCUS)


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
    start, stop = (len(own) + end for own, end in zip(usual, placed.ends, strict=True))
    return whole[start : max(len(whole) - stop, 0)]


def _reported(locus: Locus) -> tuple[Ends, Ends]:
    return (0, 0), locus.wider


def _misfits(flank: str, usual: str, bases: str) -> np.ndarray:
    """For each offset, the mismatches in the outermost bases that sequence and locus share."""
    known, own = (
        sliding_window_view(np.frombuffer(text.encode(), np.uint8), _WINDOW)
        for text in (
            (flank + usual).ljust(len(flank) + _INSIDE + _WINDOW, "N"),
            bases.ljust(_OFFSETS[-1] + _WINDOW, "-"),
        )
    )
    near = (known[: len(flank) + _INSIDE + 1] != own[0]).sum(axis=1)[::-1]
    far = (own[1 : len(_OFFSETS) - len(near) + 1] != known[0]).sum(axis=1)
    return np.concatenate([near, far])
