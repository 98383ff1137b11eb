"""A small invented kit and population, and a Gaussian model of it with known parameters."""

import numpy as np
import pandas as pd

from stratum import Calibration
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.kit import Marker
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.gaussian.calibration import PARAMETERS
from stratum.models.gaussian.filters import NO_FILTERS
from stratum.models.gaussian.model import GaussianModel

TRUTH = {
    "allele": [0.47, 4.0, 0.09, 9.0, 0.8, 0.02],
    "reverse_stutter": [0.06, 6.0, 0.013, 2.0, 0.85, 0.005],
    "forward_stutter": [0.006, 7.0, 0.003, 2.0, 0.88, 0.0005],
    "noise": [0.0005, 7.0, 0.0003, 2.0, 0.88, 0.0],
}
KIT = {
    f"M{index}": Marker("BG"[index % 2], 4, 60.0 + 45 * index, 4.0, 110.0 + 45 * index)
    for index in range(6)
} | {"AMEL": Marker("G", 6, 90.0, 6.0, 95.0)}


def frequencies(alleles=("8", "9", "10", "11", "11.3", "12", "13", "14", "15", "17")):
    rng = np.random.default_rng(0)
    shares = {m: rng.dirichlet(np.full(len(alleles), 6.0)) for m in KIT if m != "AMEL"}
    return Frequencies({m: dict(zip(alleles, row, strict=True)) for m, row in shares.items()})


def calibration(threshold=1.0):
    rows = {
        (marker, component): values
        for marker in KIT
        for component, values in TRUTH.items()
        if marker != "AMEL" or "stutter" not in component
    }
    index = pd.MultiIndex.from_tuples(rows, names=["marker", "component"])
    protocol = LabProtocol(KIT, dict.fromkeys(KIT, threshold), lowest_peak=1000.0)
    model = GaussianModel.of(protocol, pd.DataFrame(rows.values(), index, PARAMETERS), NO_FILTERS)
    return Calibration(model, {"profiles": 0, "donors": 0})


def true_amplitudes(simulation):
    """`A` and `B` by sample and dye."""
    truth = simulation.truth.set_index("sample")
    curve = pd.DataFrame({"A": truth.amplitude * np.exp(-200 * truth.decay), "B": truth.decay})
    return pd.concat({"B": curve, "G": curve}, names=["dye"]).swaplevel()
