"""Draw a profile from a model of four sources."""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from stratum.genetics.names import shifted
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.capillary.simulation import peak_table
from stratum.models.gaussian.records import COMPONENTS, Place
from stratum.models.mixture import Mixture


def simulate_peaks(
    components: Mapping[str, tuple[np.ndarray, ...]],
    draw: Callable[[str, np.ndarray, Place, np.random.Generator], list[float]],
    protocol: LabProtocol,
    mixture: Mixture,
    rng: np.random.Generator,
) -> pd.DataFrame:
    peaks = {}
    for marker in mixture.markers(list(components)):
        alleles = mixture.positions(marker)
        sizes = protocol.kit[marker].sizes(alleles)
        amplitudes, level = mixture.amplitudes(sizes).tolist(), float(mixture.amplitudes(0.0))
        places = [
            Place(amplitude, level, size, 0.0)
            for amplitude, size in zip(amplitudes, sizes.tolist(), strict=True)
        ]
        values = dict(zip(COMPONENTS, components[marker], strict=True))
        heights = _heights(
            lambda component, place, values=values: draw(component, values[component], place, rng),  # type: ignore[misc]
            alleles,
            mixture.doses(marker, alleles, sizes),
            places,
            protocol.thresholds[marker],
        )
        peaks[marker] = alleles, sizes, heights
    return peak_table(protocol, peaks)


def _heights(
    draw: Callable[[str, Place], list[float]],
    alleles: list[str],
    doses: np.ndarray,
    places: list[Place],
    threshold: float,
) -> np.ndarray:
    def stutter(component: str, place: Place, parent: float | None) -> list[float]:
        return [] if parent is None else draw(component, place._replace(parent=parent))

    heights = np.zeros(len(alleles))
    parents: dict[str | None, float] = {}
    # Alleles come first, longest first, since stutter goes by its parent's recorded height.
    for at in np.argsort(doses == 0, kind="stable"):
        up, down = (parents.get(shifted(alleles[at], step)) for step in (1, -1))
        if doses[at]:
            parts, down = draw("allele", places[at].dosed(doses[at])), None
        else:
            parts = stutter("forward_stutter", places[at], down)
        parts += stutter("reverse_stutter", places[at], up)
        if not parts and up is None and down is None:
            parts = draw("noise", places[at])
        height = max(1, round(sum(parts))) if parts else 0
        heights[at] = height if height >= threshold else 0
        if doses[at]:
            parents[alleles[at]] = heights[at]
    return heights
