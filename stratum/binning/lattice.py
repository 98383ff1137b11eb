"""One marker's sizes, and the lattice of lengths that they are binned onto."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

OFF_LATTICE = ("clear", "all", "none")
_TIGHT_SD = 0.08
_COMMON = 0.05


class Sizes(NamedTuple):
    """Sorted by injection, which is one sample in one run, and then by size.

    Each kind of group is numbered from 0."""

    values: Float[np.ndarray, " sizes"]
    injections: Int[np.ndarray, " sizes"]
    runs: Int[np.ndarray, " sizes"]
    samples: Int[np.ndarray, " sizes"]

    @property
    def starts(self) -> Int[np.ndarray, " injections"]:
        return np.flatnonzero(np.diff(self.injections, prepend=-1))

    def subset(self, kept: np.ndarray) -> "Sizes":
        """The `kept` sizes. Injections are numbered anew, and runs keep their numbers."""
        injections = np.unique(self.injections[kept], return_inverse=True)[1]
        return Sizes(self.values[kept], injections, self.runs[kept], self.samples[kept])

    def without_twins(self) -> "Sizes":
        """Without a size that is repeated in its injection, as a homozygote's may be."""
        return self.subset(
            (np.diff(self.injections, prepend=-1) != 0) | (np.diff(self.values, prepend=0) != 0)
        )


class Lattice(NamedTuple):
    """Where fragments of each whole length run. Lengths count up from `first`, in bases."""

    repeat: int
    first: int
    positions: Float[np.ndarray, " lengths"]
    counts: Float[np.ndarray, " lengths"]
    """How often each was seen."""
    phase: int
    """A length is on the lattice if it leaves this remainder on division by the repeat."""
    doubts: Float[np.ndarray, " lengths"]
    """The variance of each position."""
    peak_sd: float = 0.0
    injection_sd: float = 0.0
    """The standard deviation of the offset that one injection's sizes share."""
    run_sd: float = 0.0
    off_lattice: str = "none"
    """Which lengths off the lattice can be alleles: one of `OFF_LATTICE`."""

    @property
    def lengths(self) -> Int[np.ndarray, " lengths"]:
        return self.first + np.arange(len(self.positions))

    @property
    def classes(self) -> Int[np.ndarray, " lengths"]:
        """How many bases each length is beyond a point of the lattice."""
        return (self.lengths - self.phase) % self.repeat

    @property
    def spacing(self) -> float:
        """The size that one base adds."""
        return float(np.ptp(self.positions) / (len(self.positions) - 1))

    @property
    def allowed(self) -> Bool[np.ndarray, " lengths"]:
        """In a dinucleotide marker, a rare odd length may well be a misread peak. Odd lengths are
        `clear` only if one of them is common, or if the sizing is tight."""
        tight = np.hypot(self.peak_sd, self.injection_sd) <= _TIGHT_SD
        odd = self.counts[self.classes > 0].max(initial=0)
        clear = self.repeat > 2 or tight or odd >= max(5, _COMMON * self.counts.sum())
        wanted = {"none": False, "clear": clear, "all": True}[self.off_lattice]
        return (self.classes == 0) | wanted

    def place_of(self, sizes: np.ndarray) -> np.ndarray:
        """Each size's fractional index among the positions."""
        return np.interp(sizes, self.positions, np.arange(len(self.positions)))

    def covering(self, low: float, high: float) -> "Lattice":
        """The lattice, extended in a straight line to well beyond `low` and `high`."""
        gaps = np.array([self.positions[0] - low, high - self.positions[-1]])
        before, after = np.ceil(gaps / self.spacing + 2 * self.repeat + 2).clip(0).astype(int)
        beyond = np.r_[np.arange(-before, 0), 0 * self.positions, np.arange(1, after + 1)]
        return self._replace(
            first=self.first - int(before),
            positions=np.pad(self.positions, (before, after), "edge") + self.spacing * beyond,
            counts=np.pad(self.counts, (before, after)),
            doubts=np.pad(self.doubts, (before, after), "edge") + (0.01 * beyond) ** 2,
        )

    def anchored(self) -> "Lattice":
        """Renumbered, so that the commonest on-lattice allele's length is its rounded size."""
        commonest = int(np.argmax((self.counts + 1) * (self.classes == 0)))
        length = round(self.positions[commonest])
        return self._replace(first=length - commonest, phase=length % self.repeat)

    @classmethod
    def straight(cls, repeat: int, size: float, spacing: float, sizes: np.ndarray) -> "Lattice":
        """An evenly spaced lattice with a point at `size`, wide enough for all of `sizes`."""
        pair = cls(repeat, 0, size + spacing * np.arange(2), np.zeros(2), 0, np.zeros(2))
        whole = pair.covering(sizes.min(), sizes.max())
        return whole._replace(doubts=0 * whole.doubts)


class Calls(NamedTuple):
    places: Int[np.ndarray, " sizes"]
    """Each call's index among the lattice's lengths."""
    probabilities: Float[np.ndarray, " sizes"]
    strays: Float[np.ndarray, " sizes"]
    """The chance that the size belongs to no allele."""
    adjusted: Float[np.ndarray, " sizes"]
    """The size, less its run's shift."""
