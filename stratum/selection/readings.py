"""What Karkar et al. read off a calibration: drop-in, expected heights, and safe amplitudes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from stratum.cases.calibration import CalibrationSource, read_calibration
from stratum.cases.single_sources import peak_records
from stratum.components.gaussian import Reading, log_reading
from stratum.errors import InputError
from stratum.genetics.names import marker_name
from stratum.io.genotypes import Genotypes
from stratum.io.output import write_csv
from stratum.io.profiles import Profiles
from stratum.io.tables import Source
from stratum.models.gaussian.sources import FourSourceModel
from stratum.reports.display import Displayed
from stratum.runtime.analysis import analysis
from stratum.runtime.precision import double_precision

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_AMPLITUDES = np.geomspace(1, 1e5, 2001)


@dataclass(frozen=True, repr=False)
class Readings(Displayed):
    table: pd.DataFrame
    """By marker: the `drop_in` rate of a position and an allele's `expected_height`, both at the
    given amplitude; then the amplitude at each drop-out rate, and the height there."""
    amplitude: float
    model: FourSourceModel
    records: pd.DataFrame | None

    def _display(self) -> tuple[str, pd.DataFrame]:
        table = self.table.round(1).assign(drop_in=self.table["drop_in"].round(3))
        return f"Readings at an amplitude of {self.amplitude:g} RFU", table

    def plot(self, marker: str | None = None) -> "Figure":
        """One marker's curves over its data, if there are any: the first, unless one is named."""
        from stratum.reports.plots.calibrations import plot_readings

        marker = marker_name(marker) if marker else self.table.index[0]
        if marker not in self.table.index:
            raise InputError(f"the calibration has no marker {marker}")
        components = self.model.parameters.loc[marker].index
        curves = pd.concat({name: _curves(self.model, marker, name) for name in components})
        if self.records is None:
            return plot_readings(marker, curves, None)
        records = self.records[self.records["marker"] == marker]
        covariate = records["parent"].fillna(records["amplitude"])
        return plot_readings(marker, curves, records.assign(x=covariate))

    def save(self, path: str | Path) -> None:
        write_csv(self.table.reset_index(), self.destination(path))


def _curves(model: FourSourceModel, marker: str, component: str) -> pd.DataFrame:
    with double_precision():
        peak = model.source(marker, component, _AMPLITUDES)
        limit = np.full(len(_AMPLITUDES), model.protocol.thresholds[marker] - 0.5)
        absent = np.exp(log_reading(peak, Reading(0 * limit, limit, model.lowest(marker))))
    columns = {"x": _AMPLITUDES, "mean": peak.mean, "sd": peak.sd, "absent": absent}
    return pd.DataFrame({name: np.asarray(values) for name, values in columns.items()})


@analysis
def readings(
    calibration: CalibrationSource,
    profiles: Profiles | None = None,
    genotypes: Genotypes | None = None,
    donors: Source | None = None,
    *,
    amplitude: float = 1000.0,
    drop_out: Sequence[float] = (0.1, 0.05, 0.01),
    donor_pattern: str | None = None,
) -> Readings:
    """Read a `gaussian` or `selected` calibration, for an undegraded heterozygous single source.

    Args:
        calibration: From `calibrate`, or the path of a saved one.
        profiles, genotypes, donors, donor_pattern: Single-source profiles to plot the curves over.
        amplitude: A marker's total RFU, at which to give drop-in and the expected height.
        drop_out: The rates at which to give the amplitude. It is NaN for one that is never reached.
    """
    model = read_calibration(calibration).model
    if not isinstance(model, FourSourceModel):
        raise InputError(
            f"these readings are of gaussian and selected calibrations, not {model.name}"
        )
    rates = np.atleast_1d(drop_out)
    if not (((rates > 0) & (rates < 1)).all() and 1 <= amplitude <= _AMPLITUDES[-1]):
        raise InputError("a drop-out rate is between 0 and 1, and the amplitude from 1 to 100,000")
    if (profiles is None) != (genotypes is None):
        raise InputError("give profiles together with their donors' genotypes")

    rows = {}
    for marker in model.components:
        allele, noise = (_curves(model, marker, component) for component in ("allele", "noise"))
        row = {"drop_in": 1 - np.interp(amplitude, _AMPLITUDES, noise["absent"])}
        row["expected_height"] = np.interp(amplitude, _AMPLITUDES, allele["mean"])
        # The rate must stay below the given one from there up.
        worst_ahead = np.maximum.accumulate(allele["absent"].to_numpy()[::-1])
        for rate in rates:
            needed = np.interp(rate, worst_ahead, _AMPLITUDES[::-1], left=np.nan)
            row[f"amplitude_at_{rate:g}"] = needed
            row[f"height_at_{rate:g}"] = np.interp(needed, _AMPLITUDES, allele["mean"])
        rows[marker] = row
    records = None
    if profiles is not None and genotypes is not None:
        records = peak_records(
            profiles,
            genotypes,
            donors,
            donor_pattern=donor_pattern,
            threshold=model.protocol.thresholds,
            saturation=model.protocol.saturation,
            filters=model.filters,
            pool_dyes=model.pool_dyes,
        )
    table = pd.DataFrame.from_dict(rows, orient="index").rename_axis("marker")
    return Readings(table, amplitude, model, records)
