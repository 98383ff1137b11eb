"""Calibrate a signal model from single-source profiles, and keep the result."""

import hashlib
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from stratum.analyses.display import Displayed
from stratum.engine.precision import double_precision
from stratum.errors import InputError
from stratum.genetics.kit import Threshold
from stratum.genetics.names import AMELOGENIN
from stratum.io.built_in import locate
from stratum.io.calibrations import read_document, write_document
from stratum.io.genotypes import Genotypes, assign_donors, read_genotypes
from stratum.io.profiles import Profiles, read_profiles
from stratum.io.tables import Source
from stratum.models.capillary.protocol import DEFAULT_SATURATION, LabProtocol
from stratum.models.capillary.training import refuse_wrong_donors
from stratum.models.gaussian.model import GaussianModel
from stratum.models.molecular.model import MolecularModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_MIN_DONORS = 3

CalibratedModel = MolecularModel | GaussianModel
MODELS: dict[str, type[CalibratedModel]] = {"molecular": MolecularModel, "gaussian": GaussianModel}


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
        """Each marker's dye, repeat length, sizes and threshold, and whether it was calibrated."""
        protocol = self.model.protocol
        table = pd.DataFrame(protocol.kit.values(), pd.Index(list(protocol.kit), name="marker"))
        calibrated = table.index.isin(self.parameters.index.get_level_values("marker"))
        return table.assign(threshold=pd.Series(protocol.thresholds), calibrated=calibrated)

    def _display(self) -> tuple[str, pd.DataFrame]:
        counts = "{profiles} profiles of {donors} donors".format(**self.provenance)
        return f"Calibration of the {self.model.name} model on {counts}", self.kit.round(2)

    def plot(self) -> "Figure":
        """The fitted curves, a line for each marker."""
        from stratum.plots import plot_curves

        with double_precision():
            return plot_curves(self.model.curves(), self.kit["dye"])

    def save(self, path: str | Path) -> None:
        content = {"model": self.model.name, "provenance": self.provenance}
        write_document(content | self.model.protocol.to_json() | self.model.to_json(), path)


CalibrationSource = Calibration | str | Path


def read_calibration(source: CalibrationSource) -> Calibration:
    """Open a saved calibration, or a built-in one: `globalfiler` or `identifiler-plus`."""
    if isinstance(source, Calibration):
        return source
    stored = read_document(locate(source, "calibrations"))
    try:
        model = _model_class(stored["model"]).from_json(stored, LabProtocol.from_json(stored))
        return Calibration(model, stored["provenance"])
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise InputError(f"{source} is a damaged calibration: {error!r}") from None


def calibrate(
    profiles: Profiles,
    genotypes: Genotypes,
    donors: Source | None = None,
    *,
    model: str = "molecular",
    threshold: Threshold = None,
    saturation: float = DEFAULT_SATURATION,
    donor_pattern: str | None = None,
    **options: Any,
) -> Calibration:
    """Fit a signal model to single-source profiles of typed donors.

    Args:
        profiles: GeneMapper exports with dyes and sizes, as paths or DataFrames.
        genotypes: The donors' genotypes.
        donors: A table with the columns `sample` and `donor`. Samples it leaves out are skipped.
        model: The name of the signal model.
        threshold: The analytical threshold in RFU, or a mapping from markers, dyes and `default`
            to thresholds. Unless given, it is where each dye of the export was cut.
        saturation: The RFU at which the instrument saturates. Markers with such a peak are left
            out, here and in every analysis with this calibration.
        donor_pattern: In place of `donors`, a regular expression whose group finds the donor in a
            sample's name. With neither, a sample has its donor's name.
        **options: The model's own, such as `filters` for `gaussian`.

    Raises:
        InputError: A file or setting cannot be used.
        FitError: The fit did not converge.
    """
    model_class = _model_class(model)
    if not 1000 <= saturation < float("inf"):
        raise InputError(f"the saturation is a height of 1000 RFU or more, not {saturation}")
    peaks, people = read_profiles(profiles), read_genotypes(genotypes)
    samples = list(peaks["sample"].unique())
    donor_of = assign_donors(samples, people, donors, donor_pattern)
    peaks = peaks[peaks["sample"].isin(list(donor_of))]
    by_sample = {sample: people[donor] for sample, donor in donor_of.items()}
    if len(set(donor_of.values())) < _MIN_DONORS:
        raise InputError(
            f"calibration needs profiles of at least {_MIN_DONORS} donors: with fewer it would fit "
            "only their alleles, and give their genotypes away"
        )
    refuse_wrong_donors(peaks, by_sample)
    protocol = LabProtocol.learn(peaks, threshold, saturation)
    if not (set(protocol.kit) - {AMELOGENIN}) & set().union(*by_sample.values()):
        raise InputError("the donors are typed at none of the profiles' markers")
    for sample, marker in protocol.saturated(peaks)[["sample", "marker"]].to_numpy():
        by_sample[sample] = {m: pair for m, pair in by_sample[sample].items() if m != marker}
    with double_precision():
        fitted = model_class.calibrate(peaks, by_sample, protocol, **options)

    digest = hashlib.sha256(
        pd.util.hash_pandas_object(peaks.drop(columns="file"), False).to_numpy()
    )
    digest.update(repr([sorted(genotype.items()) for genotype in by_sample.values()]).encode())
    provenance = {
        "stratum": version("stratum-dna"),
        "profiles": len(donor_of),
        "donors": len(set(donor_of.values())),
        "data_sha256": digest.hexdigest(),
    }
    return Calibration(fitted, provenance, tuple(s for s in samples if s not in donor_of))


def _model_class(name: str) -> type[CalibratedModel]:
    if name.casefold() not in MODELS:
        raise InputError(f"there is no model {name!r}; choose from {', '.join(MODELS)}")
    return MODELS[name.casefold()]
