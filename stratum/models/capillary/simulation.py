"""What a capillary simulator is asked to produce, and the table that it returns."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.names import AMELOGENIN, shifted, stutter_order
from stratum.models.base import REFERENCE_SIZE
from stratum.models.capillary.protocol import LabProtocol


class Mixture(NamedTuple):
    people: Sequence[Genotype]
    proportions: Float[np.ndarray, " contributors"]
    degradation: Float[np.ndarray, " contributors"]
    amplitude: float
    """A typical marker's total signal at the reference size, in RFU."""
    decay: float
    """The slope of the log of that total, per bp: negative in a degraded sample."""
    frequencies: Frequencies
    """Noise can appear at the alleles of this table and beside them."""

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

    def amplitudes(self, sizes: np.ndarray) -> np.ndarray:
        return self.amplitude * np.exp(self.decay * (sizes - REFERENCE_SIZE))

    def doses(self, marker: str, alleles: list[str], sizes: np.ndarray) -> np.ndarray:
        shares = self.proportions * np.exp(-self.degradation * (sizes[:, None] - REFERENCE_SIZE))
        copies = [[genotype[marker].count(a) for genotype in self.people] for a in alleles]
        return (shares * copies).sum(axis=1) / shares.sum(axis=1)


def peak_table(
    protocol: LabProtocol, peaks: Mapping[str, tuple[list[str], np.ndarray, np.ndarray]]
) -> pd.DataFrame:
    """Each marker's alleles, sizes and heights as an export cut at the threshold holds them."""
    rows = []
    for marker, (alleles, sizes, heights) in peaks.items():
        dye, threshold = protocol.kit[marker].dye, protocol.thresholds[marker]
        kept = [at for at in np.argsort(sizes) if heights[at] >= threshold]
        rows += [(marker, dye, alleles[at], round(sizes[at], 2), heights[at]) for at in kept]
        rows += [] if kept else [(marker, dye, "", np.nan, 0.0)]
    return pd.DataFrame(rows, columns=["marker", "dye", "allele", "size", "height"])
