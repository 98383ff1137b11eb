"""Single-source profiles, each with its donor's genotype."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd

from stratum.errors import InputError
from stratum.genetics.calls import called
from stratum.genetics.genotypes import Genotype
from stratum.genetics.kit import Threshold
from stratum.genetics.names import identity
from stratum.io.donors import assign_donors, genotypes_from_doses
from stratum.io.genotypes import Genotypes, read_genotypes
from stratum.io.profiles import Profiles, read_profiles
from stratum.io.sheets import read_sample_sheet
from stratum.io.tables import Source
from stratum.models.capillary.model import learn_protocol
from stratum.models.capillary.protocol import DEFAULT_SATURATION
from stratum.models.gaussian.filters import Filters
from stratum.models.gaussian.records import sorted_peaks, with_templates


class Training(NamedTuple):
    peaks: pd.DataFrame
    genotypes: dict[str, Genotype]
    """By sample."""
    donors: dict[str, str]
    skipped: tuple[str, ...]
    """Samples that have no donor."""


def with_donors(
    peaks: pd.DataFrame, genotypes: Genotypes | None, donors: Source | None, pattern: str | None
) -> Training:
    if genotypes is None:
        if "dose" not in peaks or peaks["dose"].isna().any():
            raise InputError("give the donors' genotypes, or mark their alleles in a column Dose")
        genotypes = genotypes_from_doses(peaks)
        if donors is None and pattern is None:
            donors = peaks[["sample", "donor"]].drop_duplicates()
    people, samples = read_genotypes(genotypes), list(peaks["sample"].unique())
    donor_of = assign_donors(samples, people, donors, pattern)
    peaks = peaks[peaks["sample"].isin(list(donor_of))]
    by_sample = {sample: people[donor] for sample, donor in donor_of.items()}
    _refuse_wrong_donors(peaks, by_sample)
    return Training(peaks, by_sample, donor_of, tuple(s for s in samples if s not in donor_of))


def peak_records(
    profiles: Profiles,
    genotypes: Genotypes,
    donors: Source | None = None,
    *,
    sheet: Source | None = None,
    donor_pattern: str | None = None,
    threshold: Threshold = None,
    saturation: float = DEFAULT_SATURATION,
    filters: Filters = Filters(),  # noqa: B008 (it is frozen)
    pool_dyes: bool = False,
) -> pd.DataFrame:
    """Every position of single-source capillary profiles that can hold only one kind of peak.

    The columns are `sample, donor, marker, component, height` and the covariates of a `Candidate`.
    An absent peak has the height 0.

    Args:
        profiles, genotypes, donors, donor_pattern, threshold, saturation: As for `calibrate`.
        sheet: A table of `sample, template, degradation_index`, for the candidates that need them.
        filters: The artefact filters of the `gaussian` model.
        pool_dyes: Fit one amplitude curve to all of a sample's dyes, and not one to each.
    """
    quantities = None if sheet is None else read_sample_sheet(sheet)
    training = with_donors(read_profiles(profiles), genotypes, donors, donor_pattern)
    protocol, usable = learn_protocol(training.peaks, training.genotypes, threshold, saturation)
    records = sorted_peaks(training.peaks, usable, protocol, filters, pool_dyes)
    records.insert(1, "donor", records["sample"].map(training.donors).astype("category"))
    records = with_templates(records, quantities)
    records.attrs["skipped"] = len(training.skipped)
    return records


def _refuse_wrong_donors(peaks: pd.DataFrame, genotypes: Mapping[str, Genotype]) -> None:
    """Check each profile against its donor. A wrong one would be learnt as drop-out and noise."""
    peaks = called(peaks)
    tallest = peaks.loc[peaks.groupby(["sample", "marker"], sort=False)["height"].idxmax()]
    tallest = tallest[tallest["height"] >= 100]
    matches = pd.DataFrame(
        [
            (sample, identity(allele) in map(identity, genotypes[sample][marker]))
            for sample, marker, allele in tallest[["sample", "marker", "allele"]].to_numpy()
            if marker in genotypes[sample]
        ],
        columns=["sample", "carried"],
    )
    shares = matches.groupby("sample")["carried"].agg(["mean", "size"])
    wrong = shares.index[(shares["size"] >= 6) & (shares["mean"] < 0.65)]
    if len(wrong):
        raise InputError(
            f"the tallest peaks of sample {wrong[0]!r} are not its donor's alleles "
            f"({len(wrong)} such in all); correct the donors, or leave these samples out"
        )
