"""Does the model fit this sample?"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Unpack

import pandas as pd

from stratum.cases.calibration import CalibrationSource
from stratum.cases.case import Case, describe_settings, observe, replicates_of, working_on
from stratum.cases.model_choice import ModelOptions, choose_model, suited_to
from stratum.cases.propositions import one_proposition
from stratum.cases.transforms import FROM, kolmogorov_smirnov, peak_transforms
from stratum.errors import FitError, InputError
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Names, Proposition
from stratum.inference.estimates import Estimate, maximised
from stratum.inference.mixture_prior import MixturePrior
from stratum.io.frequencies import FrequencySource, read_frequencies
from stratum.io.genotypes import Genotypes
from stratum.io.output import write_csv
from stratum.io.profiles import Profiles, pick_samples, read_profiles
from stratum.models.base import SignalModel
from stratum.reports.display import Displayed
from stratum.runtime.analysis import analysis
from stratum.runtime.lockstep import finish

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, repr=False)
class Diagnostics(Displayed):
    estimate: Estimate
    peaks: pd.DataFrame
    """A row a peak: its `height`, the `expected` one and the part of that `from` each contributor,
    its `transform` between `low` and `high`, and whether it is an `outlier`."""
    models: pd.DataFrame
    """The `log_likelihood`, `distance` and `p_value` of the model, then of any rival to it."""
    notes: pd.DataFrame
    settings: dict[str, Any]
    profile: pd.DataFrame
    """All the sample's peaks, scored or not."""

    @property
    def p_value(self) -> float:
        """Of the Kolmogorov-Smirnov test that the transforms are uniform."""
        return float(self.models["p_value"].iloc[0])

    @property
    def better_model(self) -> str:
        """By likelihood. Rivals have as many parameters."""
        return str(self.models["log_likelihood"].idxmax())

    def _display(self) -> tuple[str, pd.DataFrame]:
        settings, odd = self.settings, self.peaks[self.peaks["outlier"]]
        named = [f"{peak.marker} {peak.allele} ({peak.height:g})" for peak in odd.itertuples()]
        lines = [
            f"Fit of {self.estimate.proposition} to {', '.join(settings['samples'])}",
            f"Maximised over parameters; {describe_settings(settings)}",
            f"Kolmogorov-Smirnov p = {self.p_value:.2g} over {len(self.peaks)} peaks",
            f"Outliers: {', '.join(named[:8]) or 'none'}{', ...' if len(named) > 8 else ''}",
        ]
        if len(self.models) > 1:
            lines.append(f"The {self.better_model} model fits better")
        return "\n".join(lines), self.models.round(4)

    def plot(self) -> "Figure":
        """The P-P plot, and observed against expected heights by contributor."""
        from stratum.reports.plots.mixtures import plot_fit

        return plot_fit(
            self.peaks, self._parts, self.p_value, self._display()[0].partition("\n")[0]
        )

    def plot_profile(self, sample: str | None = None) -> "Figure":
        """The electropherogram or reads, with each contributor's part. Of replicates, the first."""
        from stratum.reports.plots.profiles import plot_profile

        name, peaks = next(iter(pick_samples(self.profile, sample or ()).items()))
        parts = self._parts.set_index([self.peaks["marker"], self.peaks["allele"]])
        shares = self.estimate.proportions["estimate"]
        parts = parts.rename(
            columns={person: f"{person} ({share:.0%})" for person, share in shares.items()}
        )
        return plot_profile(peaks, parts[(self.peaks["sample"] == name).to_numpy()])

    @property
    def _parts(self) -> pd.DataFrame:
        return self.peaks.filter(regex=f"^{FROM}").rename(columns=lambda n: n.removeprefix(FROM))

    def save(self, path: str | Path) -> None:
        write_csv(self.peaks, self.destination(path))


class Subject(NamedTuple):
    """A sample, with all that it takes to check one proposition's fit to it later."""

    label: str
    peaks: pd.DataFrame
    model: SignalModel
    table: Frequencies
    proposition: Proposition

    def checked(self, seed: int = 0) -> Diagnostics:
        with working_on(self.peaks):
            case = finish(observe(self.peaks, self.model, self.table, [self.proposition]))
            (estimate,) = finish(maximised(case.evidence, case.propositions, MixturePrior()))
            peaks = finish(
                peak_transforms(case.evidence, estimate.proposition, estimate.draw, seed)
            )
        scores = [(estimate.log_likelihood, *kolmogorov_smirnov(peaks["transform"]))]
        index = pd.Index([self.model.name], name="model")
        models = pd.DataFrame(scores, index, ["log_likelihood", "distance", "p_value"])
        notes, settings = pd.DataFrame(case.notes, columns=["marker", "note"]), case.settings
        return Diagnostics(
            estimate, peaks, models, notes, settings | {"seed": seed}, case.profiles[0][0]
        )


def subjects_of(case: Case, *labels: str) -> list[Subject]:
    pairs = list(zip(labels, case.propositions, strict=True))
    return [
        Subject(label, *profile, proposition)
        for profile in case.profiles
        for label, proposition in pairs
    ]


@analysis
def diagnose(
    evidence: Profiles,
    references: Genotypes | None = None,
    frequencies: FrequencySource | None = None,
    *,
    contributors: int,
    known: Names = (),
    typed: Names = (),
    theta: float = Proposition.theta,
    samples: Names = (),
    calibration: CalibrationSource | None = None,
    min_frequency: float | None = None,
    seed: int = 0,
    **options: Unpack[ModelOptions],
) -> Diagnostics:
    """Check the fit of one proposition, at its maximum. The arguments are as for `lr`.

    To check an LR's Hp, name the person of interest as `known`; for its Hd, as `typed`. A `gamma`
    or `negative-binomial` model is also set against the other of the two.
    """
    model = suited_to("checking", choose_model(calibration, **options), options)
    table = read_frequencies(frequencies, min_frequency)
    if seed < 0:
        raise InputError("the seed cannot be negative")
    proposition = one_proposition(references, contributors, known, typed, theta)
    runs = replicates_of(read_profiles(evidence), samples)
    result = Subject("", runs, model, table, proposition).checked(seed)
    for rival in getattr(model, "rivals", ()):
        try:
            other = Subject("", runs, rival, table, proposition).checked(seed)
            result.models.loc[rival.name] = other.models.iloc[0]
        except FitError as error:
            reason = f"the {rival.name} model is not compared: {error}"
            result.notes.loc[len(result.notes)] = "all", reason
    return result
