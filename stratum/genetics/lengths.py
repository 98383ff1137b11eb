"""The fragment lengths of a kit's alleles, for models that learn none from a calibration."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from stratum.errors import InputError
from stratum.genetics.names import is_length, length_of, to_repeats


@dataclass(frozen=True)
class FragmentLengths:
    name: str
    sizes: Mapping[str, Mapping[str, float]]
    """In bp, by marker and allele."""
    dyes: Mapping[str, str]

    def largest(self, marker: str) -> float:
        return max(self._listed(marker).values())

    def size(self, marker: str, allele: str) -> float:
        """A listed size, or else the one that the marker's two shortest whole alleles imply.

        >>> FragmentLengths("toy", {"TH01": {"6": 100, "7": 104}}, {}).size("TH01", "9.3_6")
        115.0
        """
        listed, length = self._listed(marker), length_of(allele)
        if (length or allele) in listed:
            return listed[length or allele]
        whole = sorted((int(a), size) for a, size in listed.items() if a.isdigit())
        if not whole and not any(map(is_length, listed)):
            return float(np.mean(list(listed.values())))
        if length is None:
            raise InputError(
                f"marker {marker}: degradation needs the repeat number of {allele!r}; put it in "
                "front, as in 10:[AATG]10, or turn degradation off"
            )
        if len(whole) < 2:
            raise InputError(f"{self.name} needs two whole alleles at {marker} to place {allele}")
        (first, start), (second, end) = whole[:2]
        repeats, extra = to_repeats(length)
        return float(start + round((end - start) / (second - first)) * (repeats - first) + extra)

    def _listed(self, marker: str) -> Mapping[str, float]:
        if marker not in self.sizes:
            raise InputError(f"the kit {self.name} has no marker {marker}")
        return self.sizes[marker]
