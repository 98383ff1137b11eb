"""A fitted signal model, as it is kept and opened again."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from stratum.errors import InputError
from stratum.io.built_in import locate
from stratum.io.calibrations import read_document, write_document
from stratum.io.tables import Source
from stratum.models.depth.calibrated import GammaModel, NegativeBinomialModel
from stratum.models.gaussian.model import GaussianModel
from stratum.models.gaussian.selected import SelectedModel
from stratum.models.molecular.model import MolecularModel
from stratum.reports.display import Displayed
from stratum.runtime.precision import double_precision

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CalibratedModel = MolecularModel | GaussianModel | SelectedModel | GammaModel
MODELS: dict[str, type[CalibratedModel]] = {
    model.name: model
    for model in (MolecularModel, GaussianModel, SelectedModel, GammaModel, NegativeBinomialModel)
}


@dataclass(frozen=True, repr=False)
class Calibration(Displayed):
    """A fitted signal model, and what it was fitted to. It holds no genotype or sample name."""

    model: CalibratedModel
    provenance: dict[str, Any]
    skipped: tuple[str, ...] = ()
    """Samples that had no donor. They are not stored."""

    @property
    def parameters(self) -> pd.DataFrame:
        return self.model.parameters

    @property
    def kit(self) -> pd.DataFrame:
        """Each marker's threshold, and what else the model knows of it."""
        return self.model.kit_table()

    def _display(self) -> tuple[str, pd.DataFrame]:
        counts = "on {profiles} profiles of {donors} donors"
        source = (
            counts.format(**self.provenance) if "profiles" in self.provenance else "from a table"
        )
        return f"Calibration of the {self.model.name} model {source}", self.kit.round(2)

    def plot(self) -> "Figure":
        """The fitted curves, a line for each marker."""
        from stratum.reports.plots.calibrations import plot_curves

        with double_precision():
            return plot_curves(self.model.curves(), self.kit.get("dye", {}))

    def save(self, path: str | Path) -> None:
        content = {"model": self.model.name, "provenance": self.provenance}
        write_document(content | self.model.to_json(), self.destination(path))


CalibrationSource = Calibration | Source


def read_calibration(source: CalibrationSource) -> Calibration:
    """Open a saved calibration, a table typed from a publication, or a built-in one by name."""
    if isinstance(source, Calibration):
        return source
    frame = isinstance(source, pd.DataFrame)
    name = "the calibration table" if frame else source
    stored = read_document(source if frame else locate(source, "calibrations"))
    try:
        return Calibration(model_class(stored["model"]).from_json(stored), stored["provenance"])
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{name} is a damaged calibration: {error!r}") from None


def model_class(name: str) -> type[CalibratedModel]:
    key = name.casefold().replace("_", "-")
    if key not in MODELS:
        raise InputError(
            f"there is no model {name!r} with a calibration; choose from {', '.join(MODELS)} "
            "(euroformix needs none)"
        )
    return MODELS[key]
