"""What a simulator is asked to produce."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.names import AMELOGENIN, shifted, stutter_order

REFERENCE_SIZE = 200.0
"""The fragment size, in bp, at which amplitudes and mixture proportions are stated."""
DEFAULT_CV = 0.15


class Mixture(NamedTuple):
    people: Sequence[Genotype]
    proportions: Float[np.ndarray, " contributors"]
    degradation: Float[np.ndarray, " contributors"]
    amplitude: float
    """A typical marker's total signal at the reference size, in RFU or reads."""
    decay: float
    """The slope of the log of that total, per bp: negative in a degraded sample."""
    frequencies: Frequencies
    """Noise can appear at the alleles of this table and beside them."""
    cv: float = DEFAULT_CV
    """Of a single source's heterozygous allele, in a model whose calibration does not fix it."""

    def markers(self, calibrated: Sequence[str]) -> list[str]:
        return [m for m in calibrated if all(m in genotype for genotype in self.people)]

    def positions(self, marker: str) -> list[str]:
        """Where peaks can appear, with parents before their reverse stutters."""
        if marker == AMELOGENIN:
            return ["Y", "X"]
        alleles = set(self.frequencies.markers.get(marker, ()))
        alleles.update(*(genotype[marker] for genotype in self.people))
        beside = {shifted(allele, step) or allele for allele in alleles for step in (1, 0, -1)}
        return sorted(beside, key=stutter_order)

    def amplitudes(self, sizes: np.ndarray | float) -> np.ndarray:
        return self.amplitude * np.exp(self.decay * (sizes - REFERENCE_SIZE))

    def doses(self, marker: str, alleles: list[str], sizes: np.ndarray) -> np.ndarray:
        shares = self.proportions * np.exp(-self.degradation * (sizes[:, None] - REFERENCE_SIZE))
        copies = [[genotype[marker].count(a) for genotype in self.people] for a in alleles]
        return (shares * copies).sum(axis=1) / shares.sum(axis=1)
