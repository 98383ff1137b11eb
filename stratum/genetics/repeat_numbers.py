"""The coarser names of a sequence: its LUS+ name, and the allele that it is on a capillary."""

from collections.abc import Iterable
from functools import cached_property
from statistics import mode

from stratum.errors import InputError
from stratum.genetics.brackets import Named, named
from stratum.genetics.loci import LOCI
from stratum.genetics.names import bases_in, identity, length_of, length_with
from stratum.genetics.ranges import covers_just_the_range, forward_strand, stops_short
from stratum.genetics.sequences import bases_of


def by_rule(marker: str, allele: str) -> Named | None:
    """The names of a sequence of either strand, taken to cover its locus's usual range."""
    if marker not in LOCI or not (bases := bases_of(allele)):
        return None
    return named(marker, forward_strand(LOCI[marker], bases))


class RepeatNumbers:
    """Learnt from names that give both, which show how many of a marker's bases are not counted.

    Without any, the locus's rule is used if the names as a whole are over the usual ranges.

    >>> RepeatNumbers([("TH01", "6:[AATG]6 CC")])("TH01", "[AATG]6 ATG [AATG]3 CC")
    '9.3'
    """

    def __init__(self, names: Iterable[tuple[str, str]]) -> None:
        self._given: dict[tuple[str, str], str] = {}
        self._sequences: dict[str, list[str]] = {}
        uncounted: dict[str, list[int]] = {}
        for marker, allele in dict.fromkeys(names):
            if bases := bases_of(allele):
                self._sequences.setdefault(marker, []).append(bases)
            if (length := length_of(allele)) and bases:
                self._given.setdefault((marker, identity(allele)), length)
                uncounted.setdefault(marker, []).append(len(bases) - bases_in(marker, length))
        self._uncounted = {marker: mode(counts) for marker, counts in uncounted.items()}

    @cached_property
    def _usual(self) -> set[str]:
        """Bare repeats, as NIST writes them, pass for the range but at markers that have a tail."""
        usual = {m for m, bases in self._sequences.items() if covers_just_the_range(m, bases)}
        tailed = {m for m in self._sequences if m in LOCI and LOCI[m].has_a_tail}
        whole = {m for m in usual if not LOCI[m].uncounted}
        return usual if tailed and 2 * len(tailed & usual) > len(tailed) else whole

    def by_rule(self, marker: str, allele: str) -> Named | None:
        given = marker in LOCI and self._uncounted.get(marker) == LOCI[marker].uncounted
        usual = given or (marker not in self._uncounted and marker in self._usual)
        return by_rule(marker, allele) if usual and not self._is_bare(marker, allele) else None

    def _is_bare(self, marker: str, allele: str) -> bool:
        """Whether the name is the repeats alone, without the tail that other files' names have."""
        usual = (
            marker in LOCI
            and self._uncounted.get(marker, LOCI[marker].uncounted) == LOCI[marker].uncounted
        )
        return usual and not length_of(allele) and stops_short(marker, bases_of(allele))

    def __call__(self, marker: str, allele: str) -> str:
        length = self._given.get((marker, identity(allele))) or length_of(allele)
        if length is None and marker in self._uncounted and not self._is_bare(marker, allele):
            length = length_with(marker, len(bases_of(allele)) - self._uncounted[marker])
        if length is None and (names := self.by_rule(marker, allele)):
            length = names.length
        if length is None:
            raise InputError(
                f"marker {marker}: setting a sequence beside lengths needs its repeat number, and "
                f"{allele!r} has none; put it in front, as in 10:[AATG]10"
            )
        return length
