"""Small invented sequencing, capillary and SNP assays for the depth models."""

import numpy as np
import pandas as pd

from stratum import Calibration
from stratum.genetics.frequencies import Frequencies
from stratum.models.depth.calibrated import GammaModel
from stratum.models.depth.markers import MarkerCalibration

MARKERS = [f"M{index}" for index in range(12)]
ALLELES = {
    "sequences": [f"{a + b}:[TCTG]{a} [TCTA]{b}" for a in (3, 4) for b in range(8, 14)],
    "lengths": [*map(str, range(8, 18)), "11.2", "12.2"],
    "snps": ["A", "T"],
}
STUTTER = {
    "sequences": {"BW1": (-3.6, 0.12), "FW1": (-4.0,), "BW2": (-3.8,), "FWBW": (-4.2,)},
    "lengths": {"BW1": (-3.6, 0.1), "FW1": (-3.5,)},
    "snps": {},
}
EFFICIENCIES = np.linspace(0.5, 1.5, len(MARKERS))
KIT = pd.DataFrame(
    [(m, n, 60 + 22 * index + 4 * n) for index, m in enumerate(MARKERS) for n in range(6, 20)],
    columns=["Marker", "Allele", "Size"],
)


def frequencies(kind):
    rng, alleles = np.random.default_rng(0), ALLELES[kind]
    shares = rng.dirichlet(np.full(len(alleles), 8.0), len(MARKERS))
    tables = [dict(zip(alleles, row.tolist(), strict=True)) for row in shares]
    return Frequencies(dict(zip(MARKERS, tables, strict=True)))


def calibration(kind, threshold=11.0):
    markers = {
        marker: MarkerCalibration(threshold, float(efficiency), 0.8, 3.0, STUTTER[kind], 0.1)
        for marker, efficiency in zip(MARKERS, EFFICIENCIES, strict=True)
    }
    return Calibration(GammaModel(markers), {})


def options(model, kind):
    """What `simulate`, `lr` and `noc` take for this model on this kind of data."""
    common = {"model": model, "frequencies": frequencies(kind)}
    if model == "euroformix":
        return common | {"threshold": 50}
    return common | {"calibration": calibration(kind)}
