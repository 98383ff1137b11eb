"""Calibrate a signal model from single-source profiles."""

import hashlib
from collections.abc import Sequence
from importlib.metadata import version
from typing import TypedDict, Unpack

import pandas as pd

from stratum.cases.calibration import CalibratedModel, Calibration, model_class
from stratum.cases.single_sources import with_donors
from stratum.components.catalogue import Candidates
from stratum.errors import InputError
from stratum.genetics.calls import called
from stratum.genetics.kit import Threshold
from stratum.genetics.names import is_length
from stratum.io.genotypes import Genotypes
from stratum.io.profiles import Profiles, read_profiles
from stratum.io.tables import Source
from stratum.models.depth.calibrated import GammaModel
from stratum.models.gaussian.filters import Filters
from stratum.models.molecular.model import MolecularModel
from stratum.runtime.analysis import analysis
from stratum.runtime.precision import double_precision


class CalibrationOptions(TypedDict, total=False):
    saturation: float
    filters: Filters
    amplitudes: pd.DataFrame
    candidates: Candidates
    pool_dyes: bool
    stutter_types: Sequence[str]
    fewest_stutters: int


@analysis
def calibrate(
    profiles: Profiles,
    genotypes: Genotypes | None = None,
    donors: Source | None = None,
    *,
    model: str | None = None,
    threshold: Threshold = None,
    donor_pattern: str | None = None,
    device: str | None = None,
    **options: Unpack[CalibrationOptions],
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
        device: `cpu`, `gpu` or one such as `gpu:1`.
        **options: The model's own. `saturation`, for `molecular` and `gaussian`, is the RFU at
            which the instrument saturates; markers with such a peak are left out, here and in
            every analysis. `gaussian` takes `filters`. `selected` takes those, `candidates` and
            `pool_dyes`. `gamma` and `negative-binomial` take `stutter_types` and `fewest_stutters`.

    Raises:
        InputError: A file or setting cannot be used.
        FitError: The fit did not converge.
    """
    model = model or ("selected" if {"candidates", "pool_dyes"} & set(options) else None)
    named = model_class(model) if model else None
    peaks = read_profiles(profiles)
    lengths = all(map(is_length, called(peaks)["allele"].unique()))
    chosen: type[CalibratedModel] = named or (MolecularModel if lengths else GammaModel)
    for name in options:
        if name not in chosen.calibration_options:
            raise InputError(
                f"the calibration of {chosen.name} has no option {name.replace('_', '-')}"
            )
    peaks, by_sample, donor_of, skipped = with_donors(peaks, genotypes, donors, donor_pattern)
    if len(set(donor_of.values())) < chosen.fewest_donors:
        raise InputError(
            f"calibration needs profiles of at least {chosen.fewest_donors} donors: with fewer it "
            "would fit only their alleles, and give their genotypes away"
        )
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
    return Calibration(fitted, provenance, skipped)
