"""Draw a profile from the Gaussian model."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from stratum.genetics.names import shifted
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.capillary.simulation import peak_table
from stratum.models.mixture import Mixture


def simulate_peaks(
    components: Mapping[str, np.ndarray],
    protocol: LabProtocol,
    mixture: Mixture,
    rng: np.random.Generator,
) -> pd.DataFrame:
    peaks = {}
    for marker in mixture.markers(list(components)):
        alleles = mixture.positions(marker)
        sizes = protocol.kit[marker].sizes(alleles)
        heights = _heights(
            components[marker],
            alleles,
            mixture.doses(marker, alleles, sizes),
            mixture.amplitudes(sizes),
            protocol.thresholds[marker],
            rng,
        )
        peaks[marker] = alleles, sizes, heights
    return peak_table(protocol, peaks)


def _heights(
    components: np.ndarray,
    alleles: list[str],
    doses: np.ndarray,
    amplitudes: np.ndarray,
    threshold: float,
    rng: np.random.Generator,
) -> np.ndarray:
    def draw(component: list[float], covariate: float | None) -> list[float]:
        """The height that a component adds, or nothing if it is absent or has no parent."""
        a, b, c, d, drop_out, decay = component
        if covariate is None or rng.random() < drop_out * np.exp(-decay * covariate):
            return []
        return [rng.normal(a * covariate + b, c * covariate + d)]

    true_peak, reverse, forward, noise = components.tolist()
    heights = np.zeros(len(alleles))
    parents: dict[str | None, float] = {}
    # Alleles come first, longest first, since stutter goes by its parent's recorded height.
    for at in np.argsort(doses == 0, kind="stable"):
        up, down = (parents.get(shifted(alleles[at], step)) for step in (1, -1))
        if doses[at]:
            parts, down = draw(true_peak, doses[at] * amplitudes[at]), None
        else:
            parts = draw(forward, down)
        parts += draw(reverse, up)
        if not parts and up is None and down is None:
            parts = draw(noise, amplitudes[at])
        height = max(1, round(sum(parts))) if parts else 0
        heights[at] = height if height >= threshold else 0
        if doses[at]:
            parents[alleles[at]] = heights[at]
    return heights
