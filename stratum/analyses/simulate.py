"""Profiles of made-up people, drawn from a signal model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

import numpy as np
import pandas as pd

from stratum.cases.calibration import CalibrationSource
from stratum.cases.model_choice import ModelOptions, choose_model
from stratum.errors import InputError
from stratum.genetics.genotypes import Genotype, Proposition
from stratum.inference.mixture_prior import MixturePrior
from stratum.io.frequencies import FrequencySource, read_frequencies
from stratum.io.genotypes import genotype_table
from stratum.io.output import claim_folder, write_csv
from stratum.io.profiles import pick_samples, to_genemapper
from stratum.models.mixture import DEFAULT_CV, Mixture
from stratum.reports.display import Displayed
from stratum.runtime.analysis import analysis, with_progress
from stratum.runtime.precision import double_precision

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_SAMPLES = 100_000
_REPLICATE_LETTERS = "abcdefghijkl"
FILES = ("profiles.csv", "genotypes.csv", "donors.csv", "truth.csv")

Range = float | tuple[float, float]


@dataclass(frozen=True, repr=False)
class Simulation(Displayed):
    profiles: pd.DataFrame
    """A row a peak, as `read_profiles` gives."""
    genotypes: dict[str, Genotype]
    truth: pd.DataFrame
    """`sample, contributors, donors, proportions, amplitude, decay`. Lists are joined by `;`."""

    @property
    def donors(self) -> pd.DataFrame:
        """The donor of each single-source sample, as `calibrate` takes it."""
        single = self.truth[self.truth["contributors"] == 1]
        return single[["sample", "donors"]].rename(columns={"donors": "donor"})

    def _display(self) -> tuple[str, pd.DataFrame]:
        table = self.truth.set_index("sample").round({"amplitude": 0, "decay": 4})
        return "Simulated profiles", table

    def plot(self, sample: str | None = None) -> "Figure":
        """One sample's peaks by dye: the first, unless another is named."""
        from stratum.reports.plots.profiles import plot_profile

        return plot_profile(next(iter(pick_samples(self.profiles, sample or ()).values())))

    def save(self, folder: str | Path) -> None:
        """Write the profiles as a GeneMapper table, with the genotypes, donors and truth."""
        profiles, genotypes = to_genemapper(self.profiles), genotype_table(self.genotypes)
        tables = profiles, genotypes, self.donors, self.truth
        for table, name in zip(tables, FILES, strict=True):
            write_csv(table, claim_folder(folder) / name)


@analysis
def simulate(
    calibration: CalibrationSource | None = None,
    frequencies: FrequencySource | None = None,
    *,
    contributors: int | Sequence[int] | None = None,
    samples: int = 1,
    proportions: Sequence[float] | None = None,
    amplitude: Range = (300.0, 5000.0),
    decay: Range = (-0.006, 0.0),
    theta: float = 0.01,
    cv: float = DEFAULT_CV,
    replicates: int = 1,
    concentration: float = MixturePrior.concentration,
    degradation_sd: float = MixturePrior.degradation_sd,
    seed: int = 0,
    progress: bool = True,
    **options: Unpack[ModelOptions],
) -> Simulation:
    """Draw people from `frequencies`, and their mixtures from a signal model.

    Args:
        calibration: From `calibrate`, the path of a saved one, or a built-in name.
        frequencies: An allele frequency table.
        contributors: The number of people in a sample, or several numbers. 1 unless given.
        samples: How many samples to draw for each number of contributors.
        proportions: Fixed shares or a ratio, such as (1, 4). Unless given, each sample's are drawn
            from a Dirichlet with this `concentration`.
        amplitude: A typical marker's total at 200 bp, or a range to draw from on a log scale.
        decay: The slope of the log amplitude per bp, or a range to draw from. The
            models that take a `kit` have no decay without one.
        theta: The coancestry of the people within a sample.
        cv: For `gamma`, `negative-binomial` and `euroformix`, the coefficient of variation of a
            single source's heterozygous allele.
        replicates: Runs of each sample. Several are named `sample1a`, `sample1b` and so on.
        concentration: See `proportions`.
        degradation_sd: The spread of decay rates between the people in a sample, per bp.
        seed: The same seed gives the same profiles.
        progress: Show a progress bar in a terminal or notebook.
        **options: The `model`, `threshold`, `kit` and the rest of `ModelOptions`.
    """
    model = choose_model(calibration, **options)
    table, prior = read_frequencies(frequencies), MixturePrior(concentration, degradation_sd)
    if contributors is None:
        contributors = 1 if proportions is None else len(proportions)
    numbers = [Proposition(int(n), theta=theta).contributors for n in np.atleast_1d(contributors)]
    if proportions is not None and (set(numbers) != {len(proportions)} or not min(proportions) > 0):
        raise InputError("give one positive proportion for each contributor")
    amplitudes, decays = (np.sort(np.resize(bounds, 2)) for bounds in (amplitude, decay))
    if not (amplitudes[0] > 0 and amplitudes[1] <= 1e6 and abs(decays).max() <= 0.05):
        raise InputError("the amplitude must be in (0, 1e6] RFU, and the decay within 0.05 per bp")
    if not (0 < cv <= 2 and 1 <= replicates <= len(_REPLICATE_LETTERS)):
        raise InputError(
            f"the cv must be in (0, 2], and replicates at most {len(_REPLICATE_LETTERS)}"
        )
    if not 1 <= samples * len(numbers) * replicates <= MAX_SAMPLES or seed < 0:
        raise InputError(f"simulate from 1 to {MAX_SAMPLES} samples, with a seed of 0 or more")
    markers = model.markers_to_simulate(table)
    if not set(markers) & set(table.markers):
        raise InputError("the frequency table has none of the calibration's markers")

    rng = np.random.default_rng(seed)
    counts = np.repeat(numbers, samples).tolist()
    genotypes: dict[str, Genotype] = {}
    profiles, truth = {}, []
    for index, count in enumerate(with_progress(counts, len(counts), "Simulating", progress)):
        shares = (
            rng.dirichlet([prior.concentration] * count) if proportions is None else proportions
        )
        mixture = Mixture(
            people=table.draw_people(count, markers, theta, rng),
            proportions=np.divide(shares, np.sum(shares)),
            degradation=rng.normal(0, prior.degradation_sd, count),
            amplitude=float(np.exp(rng.uniform(*np.log(amplitudes)))),
            decay=float(rng.uniform(*decays)) * model.degrades,
            frequencies=table,
            cv=cv,
        )
        name = f"sample{index + 1:0{len(str(len(counts)))}}"
        donors = [f"person{len(genotypes) + person + 1}" for person in range(count)]
        genotypes.update(zip(donors, mixture.people, strict=True))
        shown = ";".join(f"{share:.4g}" for share in mixture.proportions)
        letters = _REPLICATE_LETTERS[:replicates] if replicates > 1 else [""]
        for run in (name + letter for letter in letters):
            with double_precision():
                profiles[run] = model.simulate(mixture, rng)
            truth.append((run, count, ";".join(donors), shown, mixture.amplitude, mixture.decay))
    return Simulation(
        pd.concat(profiles, names=["sample"]).reset_index("sample").reset_index(drop=True),
        genotypes,
        pd.DataFrame(
            truth, columns=["sample", "contributors", "donors", "proportions", "amplitude", "decay"]
        ),
    )
