"""Names for lengths, from a few whose names are known."""

from collections.abc import Mapping, Sequence
from statistics import mode
from typing import NamedTuple

import numpy as np

from stratum.binning.lattice import Lattice
from stratum.errors import InputError
from stratum.genetics.names import OFF_LADDER, from_repeats, is_length, to_repeats


class NamedBin(NamedTuple):
    name: str
    size: float
    left: float = 0.5
    right: float = 0.5


class AlleleNames(NamedTuple):
    """Without `known` names, an allele's name is its length."""

    known: Mapping[int, str] = {}
    bases: int = 1
    """The bases in a step of 1 in a name: the repeat length, or 1 for names that are sizes."""

    def of(self, length: int) -> str:
        """
        >>> [AlleleNames({180: "9"}, bases=4).of(length) for length in (176, 183, 100)]
        ['8', '9.3', 'OL']
        """
        if length in self.known or not self.known:
            return self.known.get(length, str(length))
        numbered = [other for other, name in self.known.items() if _is_number(name)]
        if not numbered:
            return OFF_LADDER
        nearest = min(numbered, key=lambda other: abs(other - length))
        total = _bases_of(self.known[nearest], self.bases) + length - nearest
        name = from_repeats(*divmod(total, self.bases))
        return name if total > 0 and name not in self.known.values() else OFF_LADDER


def _is_number(name: str) -> bool:
    return is_length(name) and name[0].isdigit()


def _bases_of(name: str, bases: int) -> int:
    repeats, extra = to_repeats(name)
    return repeats * bases + extra


def bases_a_step(named: Sequence[tuple[str, float]]) -> int | None:
    """How many bases a step of 1 in these names adds to their sizes, if they show it."""
    rows = [(*to_repeats(name), size) for name, size in named if _is_number(name)]
    repeats, extra, sizes = np.reshape(rows, (-1, 3)).T
    if len(rows) and np.median(repeats / sizes) > 0.7:
        return 1
    apart = repeats[:, None] > repeats
    if not apart.any():
        return None
    whole = sizes - extra
    return round(np.median((whole[:, None] - whole)[apart] / (repeats[:, None] - repeats)[apart]))


def from_calls(named: Sequence[tuple[str, int]], bases: int) -> AlleleNames:
    """Names from the lengths at which ladders' or controls' alleles were called."""
    votes: dict[int, list[str]] = {}
    for name, length in named:
        votes.setdefault(length, []).append(name)
    numbered = [(name, length) for name, length in named if _is_number(name)]
    offsets = np.array([length - _bases_of(name, bases) for name, length in numbered])
    lengths = np.array([length for _, length in numbered])
    # Across a wide gap, our count of bases may be out by one.
    slack = 0.03 * abs(lengths - np.median(lengths)) if numbered else 0
    agree = abs(offsets - mode(offsets.tolist() or [0])) <= slack
    if numbered and agree.mean() < 2 / 3:
        raise InputError("the ladders or controls disagree with their sizes or with each other")
    for (name, length), sound in zip(numbered, agree, strict=True):
        if not sound:
            votes[length].remove(name)
    return AlleleNames({length: mode(names) for length, names in votes.items() if names}, bases)


def from_bins(bins: Sequence[NamedBin], lattice: Lattice, bases: int) -> AlleleNames:
    """Each bin names the commonest allele that lies in it."""
    known, inside = {}, np.zeros(len(lattice.counts), dtype=bool)
    for name, size, left, right in bins:
        in_bin = (lattice.positions >= size - left) & (lattice.positions <= size + right)
        if (counts := in_bin * lattice.counts).max() > 0.5:
            known[int(lattice.lengths[counts.argmax()])], inside = name, inside | in_bin
    if lattice.counts[inside].sum() < lattice.counts.sum() / 3:
        raise InputError("most sizes lie outside the named bins, which may be another instrument's")
    return AlleleNames(known, bases)
