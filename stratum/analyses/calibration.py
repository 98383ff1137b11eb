"""Calibrate a signal model from single-source profiles, and keep the result."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from stratum.analyses.display import Displayed
from stratum.engine.precision import double_precision
from stratum.errors import InputError
from stratum.genetics.genotypes import Genotype
from stratum.genetics.kit import Threshold, called
from stratum.genetics.names import identity, is_length
from stratum.io.built_in import locate
from stratum.io.calibrations import read_document, write_document
from stratum.io.genotypes import Genotypes, assign_donors, genotypes_from_doses, read_genotypes
from stratum.io.profiles import Profiles, read_profiles
from stratum.io.tables import Source
from stratum.models.depth.calibrated import GammaModel, NegativeBinomialModel
from stratum.models.gaussian.model import GaussianModel
from stratum.models.molecular.model import MolecularModel

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CalibratedModel = MolecularModel | GaussianModel | GammaModel
MODELS: dict[str, type[CalibratedModel]] = {
    model.name: model
    for model in (MolecularModel, GaussianModel, GammaModel, NegativeBinomialModel)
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
        from stratum.plots import plot_curves

        with double_precision():
            return plot_curves(self.model.curves(), self.kit.get("dye", {}))

    def save(self, path: str | Path) -> None:
        content = {"model": self.model.name, "provenance": self.provenance}
        write_document(content | self.model.to_json(), path)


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


def calibrate(
    profiles: Profiles,
    genotypes: Genotypes | None = None,
    donors: Source | None = None,
    *,
    model: str | None = None,
    threshold: Threshold = None,
    donor_pattern: str | None = None,
    **options: Any,
) -> Calibration:
    """Fit a signal model to single-source profiles of typed donors.

    Args:
        profiles: Exports, as paths or DataFrames. The capillary models need dyes and sizes.
        genotypes: The donors' genotypes, unless the profiles mark their alleles with a `Dose`.
        donors: A table with the columns `sample` and `donor`. Samples it leaves out are skipped.
        model: Unless given, `molecular` for repeat numbers and `gamma` for sequences and SNPs.
        threshold: The analytical threshold, or a mapping from markers, dyes and `default` to
            thresholds. Unless given, it is where the export was cut.
        donor_pattern: In place of `donors`, a regular expression whose group finds the donor in a
            sample's name. With neither, a sample has its donor's name.
        **options: The model's own. `saturation`, for `molecular` and `gaussian`, is the RFU at
            which the instrument saturates; markers with such a peak are left out, here and in
            every analysis. `gaussian` takes `filters`. `gamma` and `negative-binomial` take
            `stutter_types` and `fewest_stutters`.

    Raises:
        InputError: A file or setting cannot be used.
        FitError: The fit did not converge.
    """
    named = model_class(model) if model else None
    peaks = read_profiles(profiles)
    lengths = all(map(is_length, called(peaks)["allele"].unique()))
    chosen: type[CalibratedModel] = named or (MolecularModel if lengths else GammaModel)
    for name in [name for name in options if name not in chosen.calibration_options][:1]:
        raise InputError(f"the calibration of {chosen.name} has no option {name.replace('_', '-')}")
    if genotypes is None:
        if "dose" not in peaks or peaks["dose"].isna().any():
            raise InputError("give the donors' genotypes, or mark their alleles in a column Dose")
        genotypes = genotypes_from_doses(peaks)
        if donors is None and donor_pattern is None:
            donors = peaks[["sample", "donor"]].drop_duplicates()
    people, samples = read_genotypes(genotypes), list(peaks["sample"].unique())
    donor_of = assign_donors(samples, people, donors, donor_pattern)
    peaks = peaks[peaks["sample"].isin(list(donor_of))]
    by_sample = {sample: people[donor] for sample, donor in donor_of.items()}
    if len(set(donor_of.values())) < chosen.fewest_donors:
        raise InputError(
            f"calibration needs profiles of at least {chosen.fewest_donors} donors: with fewer it "
            "would fit only their alleles, and give their genotypes away"
        )
    _refuse_wrong_donors(peaks, by_sample)
    with double_precision():
        fitted = chosen.calibrate(peaks, by_sample, threshold, **options)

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


def model_class(name: str) -> type[CalibratedModel]:
    key = name.casefold().replace("_", "-")
    if key not in MODELS:
        raise InputError(
            f"there is no model {name!r} with a calibration; choose from {', '.join(MODELS)} "
            "(euroformix needs none)"
        )
    return MODELS[key]


def _refuse_wrong_donors(peaks: pd.DataFrame, genotypes: Mapping[str, Genotype]) -> None:
    """A profile given the wrong donor would be learnt as drop-out and giant noise."""
    peaks = called(peaks)
    tallest = peaks.loc[peaks.groupby(["sample", "marker"], sort=False)["height"].idxmax()]
    tallest = tallest[tallest["height"] >= 100]
    matches = pd.DataFrame(
        [
            (sample, identity(allele) in map(identity, genotypes[sample][marker]))
            for sample, marker, allele in tallest[["sample", "marker", "allele"]].to_numpy()
            if marker in genotypes[sample]
        ],
        columns=["sample", "own"],
    )
    shares = matches.groupby("sample")["own"].agg(["mean", "size"])
    wrong = shares.index[(shares["size"] >= 6) & (shares["mean"] < 0.65)]
    if len(wrong):
        raise InputError(
            f"the tallest peaks of sample {wrong[0]!r} are not its donor's alleles "
            f"({len(wrong)} such in all); correct the donors, or leave these samples out"
        )
