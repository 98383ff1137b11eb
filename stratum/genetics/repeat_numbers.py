"""The repeat number of a sequence: the allele that it would be on a capillary."""

from collections.abc import Iterable
from statistics import mode

from stratum.errors import InputError
from stratum.genetics.names import from_repeats, identity, length_of, to_repeats
from stratum.genetics.sequences import bases_of

_BASES_A_REPEAT = {"D22S1045": 3, "PENTAB": 5, "PENTAC": 5, "PENTAD": 5, "PENTAE": 5}


def bases_in(marker: str, length: str) -> int:
    repeats, extra = to_repeats(length)
    return repeats * _BASES_A_REPEAT.get(marker, 4) + extra


def length_with(marker: str, bases: int) -> str | None:
    return from_repeats(*divmod(bases, _BASES_A_REPEAT.get(marker, 4))) if bases >= 0 else None


class RepeatNumbers:
    """Learnt from names that give both, which show how many of a marker's bases are not counted.

    >>> RepeatNumbers([("TH01", "6:[AATG]6 CC")])("TH01", "[AATG]6 ATG [AATG]3 CC")
    '9.3'
    """

    def __init__(self, names: Iterable[tuple[str, str]]) -> None:
        self._given: dict[tuple[str, str], str] = {}
        uncounted: dict[str, list[int]] = {}
        for marker, allele in names:
            if (length := length_of(allele)) and (bases := bases_of(allele)):
                self._given.setdefault((marker, identity(allele)), length)
                uncounted.setdefault(marker, []).append(len(bases) - bases_in(marker, length))
        self._uncounted = {marker: mode(own) for marker, own in uncounted.items()}

    def __call__(self, marker: str, allele: str) -> str:
        length = self._given.get((marker, identity(allele))) or length_of(allele)
        if length is None and marker in self._uncounted:
            length = length_with(marker, len(bases_of(allele)) - self._uncounted[marker])
        if length is None:
            raise InputError(
                f"marker {marker}: joining a sequence to a capillary allele needs its repeat "
                f"number, and {allele!r} has none; put it in front, as in 10:[AATG]10"
            )
        return length
