"""The table that a capillary simulator returns."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stratum.models.capillary.protocol import LabProtocol


def peak_table(
    protocol: LabProtocol, peaks: Mapping[str, tuple[list[str], np.ndarray, np.ndarray]]
) -> pd.DataFrame:
    """Each marker's alleles, sizes and heights as an export cut at the threshold holds them."""
    rows = []
    for marker, (alleles, sizes, heights) in peaks.items():
        dye, threshold = protocol.kit[marker].dye, protocol.thresholds[marker]
        kept = [at for at in np.argsort(sizes) if heights[at] >= threshold]
        rows += [(marker, dye, alleles[at], round(sizes[at], 2), heights[at]) for at in kept]
        if not kept:
            rows.append((marker, dye, "", np.nan, 0.0))
    return pd.DataFrame(rows, columns=["marker", "dye", "allele", "size", "height"])
