"""Single-source profiles with their donors' genotypes, laid out for calibration."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Float, Int

from stratum.genetics.calls import called
from stratum.genetics.genotypes import Genotype
from stratum.genetics.kit import Kit
from stratum.genetics.names import AMELOGENIN, is_sex_linked, shifted, stutter_order


class MarkerGrid(NamedTuple):
    """One marker's peaks and true copies, in the profiles whose donor is typed there."""

    marker: str
    samples: Int[np.ndarray, " samples"]
    alleles: list[str]
    sizes: Float[np.ndarray, " alleles"]
    heights: Float[np.ndarray, "samples alleles"]
    copies: Int[np.ndarray, "samples alleles"]
    binned: Bool[np.ndarray, " alleles"]
    """Whether any profile has a peak called there. The rest are beside donors' alleles."""

    def moved(self, values: np.ndarray, repeats: int) -> np.ndarray:
        """At each allele, the value at the allele so many repeats up, or 0."""
        index = {allele: place for place, allele in enumerate(self.alleles)}
        places = [index.get(shifted(allele, repeats) or "", -1) for allele in self.alleles]
        return np.pad(values, ((0, 0), (0, 1)))[:, places]


def marker_grids(
    peaks: pd.DataFrame, genotypes: Mapping[str, Genotype], kit: Kit, bins: pd.DataFrame
) -> Iterator[MarkerGrid]:
    """A grid for each marker that can be calibrated. `genotypes` goes by sample.

    `peaks` has one peak at most for an allele, and `bins` holds every allele that was called.
    """
    rows = peaks["sample"].map({sample: row for row, sample in enumerate(genotypes)}).to_numpy()
    by_marker = peaks.groupby("marker").indices
    labels = called(bins).groupby("marker")["allele"].unique()
    for name, marker in kit.items():
        pairs = [genotype.get(name, ()) for genotype in genotypes.values()]
        samples = np.flatnonzero([len(pair) == 2 for pair in pairs])
        if is_sex_linked(name) or not len(samples):
            continue
        carried = set().union(*pairs)
        beside = {shifted(allele, step) or allele for allele in carried for step in (1, 0, -1)}
        known = {"X", "Y"} if name == AMELOGENIN else set(labels[name])
        alleles = sorted(known | beside, key=stutter_order)
        index = {allele: place for place, allele in enumerate(alleles)}

        heights = np.zeros((len(pairs), len(alleles)))
        at_marker = by_marker.get(name, [])
        columns = peaks["allele"].iloc[at_marker].map(index).to_numpy(int)
        heights[rows[at_marker], columns] = peaks["height"].iloc[at_marker]
        copies = np.zeros(heights.shape, dtype=int)
        for side in (0, 1):
            copies[samples, [index[pairs[sample][side]] for sample in samples]] += 1
        binned = np.isin(alleles, list(known))
        yield MarkerGrid(
            name, samples, alleles, marker.sizes(alleles), heights[samples], copies[samples], binned
        )
