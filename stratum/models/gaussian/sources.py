"""Models of the paper's shape: an allele, two stutters and noise, each present or not."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import jax
import numpy as np
import pandas as pd
from jax.tree_util import Partial
from jaxtyping import Array, Float

from stratum.arrays import AnyArray, namespace
from stratum.components.gaussian import LOWEST_LIMIT, Source
from stratum.genetics.calls import tallest_calls
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.names import shifted
from stratum.models.capillary.model import CapillaryModel
from stratum.models.capillary.positions import Positions, beside
from stratum.models.capillary.protocol import LabProtocol
from stratum.models.capillary.response import Admitted, Signal
from stratum.models.gaussian.amplitude import decayed_amplitudes
from stratum.models.gaussian.filters import Filters
from stratum.models.gaussian.records import COMPONENTS, Place
from stratum.models.gaussian.response import Details, Law, respond
from stratum.models.gaussian.simulation import simulate_peaks
from stratum.models.mixture import REFERENCE_SIZE, Mixture
from stratum.runtime.padding import padded_to


@dataclass(frozen=True)
class FourSourceModel(CapillaryModel):
    calibrated = ("fitted",)
    pool_below = 0.01
    flagged = True

    fitted: Mapping[str, Mapping[str, Float[AnyArray, " markers"]]]
    """By component and parameter, over the markers that have that component."""
    table: pd.DataFrame
    """As calibrated, with a row for each marker and component."""
    filters: Filters
    pool_dyes: bool = False

    @classmethod
    def of(cls, protocol: LabProtocol, table: pd.DataFrame, *settings: Any, **more: Any) -> Self:
        model = cls(protocol, {}, table, *settings, **more)
        fitted = {
            name: {column: rows[column].to_numpy(float) for column in model.law.columns(name)}
            for name, rows in table.groupby("component", sort=False)
        }
        if not all(np.isfinite(values).all() for values in jax.tree.leaves(fitted)):
            raise ValueError("a parameter is missing")
        return replace(model, fitted=fitted)

    @property
    def parameters(self) -> pd.DataFrame:
        """A row for each marker and component."""
        table, components = self.table.copy(), self.table.index.get_level_values("component")
        for component, columns in self.fitted.items():
            for column, values in columns.items():
                table.loc[components == component, column] = np.asarray(values)
        return table

    @property
    def markers(self) -> list[str]:
        return list(self.table.index.unique("marker"))

    def arrays(self) -> tuple[Float[AnyArray, "markers parameters"], ...]:
        """Each of the `COMPONENTS`' parameters at all the markers."""
        xp, arrays = namespace(self.fitted), []
        for component in COMPONENTS:
            # Amelogenin has no neighbours, so what stands in for its stutter is never used.
            rows = [marker for marker, name in self.table.index if name == component]
            places = np.array([rows.index(m) if m in rows else 0 for m in self.markers])
            columns = [self.fitted[component][name] for name in self.law.columns(component)]
            arrays.append(xp.stack(columns, axis=1)[places])
        return tuple(arrays)

    @cached_property
    def components(self) -> dict[str, tuple[np.ndarray, ...]]:
        """Each marker's parameters, in the order of `COMPONENTS`."""
        by_marker = zip(*map(np.asarray, self.arrays()), strict=True)
        return dict(zip(self.markers, by_marker, strict=True))

    @property
    def law(self) -> Law:
        raise NotImplementedError

    def draw(
        self, component: str, values: Any, place: Place, rng: np.random.Generator
    ) -> list[float]:
        """The height that a component adds, or nothing if it is absent."""
        raise NotImplementedError

    def lowest(self, marker: str) -> float:
        return LOWEST_LIMIT

    def source(self, marker: str, component: str, x: Any) -> Source:
        """A component's peak in an undegraded sample, by amplitude or by its parent's height."""
        values = self.components[marker][COMPONENTS.index(component)]
        return source_at(self.law, component, values, Place(x, x, REFERENCE_SIZE + 0 * x, x))

    def admit_run(  # type: ignore[override]
        self, peaks: pd.DataFrame, frequencies: Frequencies, amplitudes: pd.DataFrame | None = None
    ) -> Admitted:
        """`amplitudes`, with `A` and `B` by dye, replace the estimates if they are known."""
        kit, sample = self.protocol.kit, peaks["sample"].iloc[0]
        calls = tallest_calls(self.protocol.admit(peaks))
        markers, notes = self.protocol.scored_markers(peaks, self.markers, frequencies)
        artefacts = self.filters.artefacts(calls, kit)
        if amplitudes is None:
            by_sample = decayed_amplitudes(calls[~artefacts], kit, [sample], self.pool_dyes)
            amplitudes = by_sample.loc[sample]
        by_dye = dict(zip(amplitudes.index, amplitudes[["A", "B"]].to_numpy(), strict=True))

        heights: dict[str, dict[Any, float]] = {marker: {} for marker in kit}
        filtered: dict[str, dict[Any, float]] = {marker: {} for marker in kit}
        rows = calls[["marker", "allele", "height"]].to_numpy()
        for (marker, allele, height), artefact in zip(rows, artefacts, strict=True):
            (filtered if artefact else heights)[marker][allele] = height

        def rows_of(marker: str, alleles: list[str], sizes: np.ndarray) -> Iterator[list[Any]]:
            scored, place = marker in markers, self.markers.index(marker)
            shared = scored, place, *by_dye[kit[marker].dye], self.lowest(marker)
            for allele, size in zip(alleles, sizes, strict=True):
                up, down = (shifted(allele, step) if allele else None for step in (1, -1))
                # A filtered peak may hide a true one, but none taller than itself.
                limit = filtered[marker].get(allele, self.protocol.thresholds[marker] - 1) + 0.5
                nearby = [heights[marker].get(name, 0.0) for name in (allele, up, down)]
                yield [limit, *nearby, size, *shared]

        def read(positions: Sequence[Positions], room: int) -> Signal:
            at_alleles: list[list[Any]] = []
            further: list[list[Any]] = []
            for at in positions:
                at_alleles += rows_of(at.marker, at.alleles, at.sizes)
                further += rows_of(at.marker, beside(at), kit[at.marker].sizes(beside(at)))
            sides = [padded_to(np.array(side), room) for side in (at_alleles, further)]
            columns = np.stack(sides, axis=2).swapaxes(0, 1)
            limit, height, up, down, size, scored, marker, level, decay, lowest = columns
            details = Details(marker.astype(np.int32), up, down, size, level, decay, lowest)
            return Signal(height, limit, scored > 0, details)

        return Admitted(sample, markers, notes, {m: heights[m] for m in markers}, read)

    def responder(self) -> Partial:
        return Partial(respond, self.law, self.arrays())

    def simulate(self, mixture: Mixture, rng: np.random.Generator) -> pd.DataFrame:
        return simulate_peaks(self.components, self.draw, self.protocol, mixture, rng)

    def curves(self) -> pd.DataFrame:
        """Each component's mean height and drop-out against its covariate, by marker."""
        x = np.geomspace(5, 5000, 40)
        frames = []
        for marker, component in self.table.index:
            peak = self.source(marker, component, x)
            covariate = "parent height (RFU)" if "stutter" in component else "amplitude (RFU)"
            for quantity, y in [("mean height", peak.mean), ("absent", np.exp(peak.log_absent))]:
                panel = f"{component.replace('_', ' ')}: {quantity}"
                labels = {"panel": panel, "covariate": covariate, "marker": marker}
                frames.append({**labels, "x": x, "y": np.asarray(y)})
        return pd.concat(map(pd.DataFrame, frames), ignore_index=True)


@partial(jax.jit, static_argnums=(0, 1))
def source_at(law: Law, component: str, values: Array, place: Place) -> Source:
    return law(component, values, place)
