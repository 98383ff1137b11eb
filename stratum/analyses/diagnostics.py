"""Does the model fit this sample?"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pandas as pd

from stratum.analyses.calibration import CalibrationSource
from stratum.analyses.display import Displayed, with_inputs
from stratum.analyses.estimates import Estimate, maximised
from stratum.analyses.evidence import describe_settings, observe, replicates_of, working_on
from stratum.analyses.models import ModelOptions, choose_model, suited_to
from stratum.analyses.posterior import MixturePrior
from stratum.analyses.propositions import one_proposition
from stratum.analyses.transforms import FROM, kolmogorov_smirnov, peak_transforms
from stratum.errors import FitError, InputError
from stratum.genetics.genotypes import Names, Proposition
from stratum.io.frequencies import FrequencySource, read_frequencies
from stratum.io.genotypes import Genotypes
from stratum.io.output import write_csv
from stratum.io.profiles import Profiles, read_profiles
from stratum.models.base import SignalModel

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

    @property
    def p_value(self) -> float:
        """Of the Kolmogorov-Smirnov test that the transforms are uniform."""
        return float(self.models["p_value"].iloc[0])

    @property
    def better_model(self) -> str:
        """By likelihood. Rivals have as many parameters."""
        return str(self.models["log_likelihood"].idxmax())

    def _display(self) -> tuple[str, pd.DataFrame]:
        own, odd = self.settings, self.peaks[self.peaks["outlier"]]
        named = [f"{peak.marker} {peak.allele} ({peak.height:g})" for peak in odd.itertuples()]
        lines = [
            f"Fit of {self.estimate.proposition} to {', '.join(own['samples'])}",
            f"Maximised over parameters; {describe_settings(own)}",
            f"Kolmogorov-Smirnov p = {self.p_value:.2g} over {len(self.peaks)} peaks",
            f"Outliers: {', '.join(named[:8]) or 'none'}" + ", ..." * (len(named) > 8),
            *[f"The {self.better_model} model fits better"] * (len(self.models) > 1),
        ]
        return "\n".join(lines), self.models.round(4)

    def plot(self) -> "Figure":
        """The P-P plot, and observed against expected heights by contributor."""
        from stratum.plots.mixtures import plot_fit

        parts = self.peaks.filter(regex=f"^{FROM}").rename(columns=lambda n: n.removeprefix(FROM))
        return plot_fit(self.peaks, parts, self.p_value, self._display()[0].partition("\n")[0])

    def save(self, path: str | Path) -> None:
        write_csv(self.peaks, self.destination(path))


@with_inputs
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
    model, table = (
        suited_to("checking", choose_model(calibration, **options), options),
        read_frequencies(frequencies, min_frequency),
    )
    if seed < 0:
        raise InputError("the seed cannot be negative")
    proposition = one_proposition(references, contributors, known, typed, theta)
    runs, scores = replicates_of(read_profiles(evidence), samples), {}

    def check(model: SignalModel) -> tuple[Any, ...]:
        case = observe(runs, model, table, [proposition])
        (estimate,) = maximised(case.evidence, case.propositions, MixturePrior())
        peaks = peak_transforms(case.evidence, estimate.proposition, estimate.draw, seed)
        scores[model.name] = estimate.log_likelihood, *kolmogorov_smirnov(peaks["transform"])
        return case, estimate, peaks

    with working_on(runs):
        case, estimate, peaks = check(model)
        for rival in getattr(model, "rivals", ()):
            try:
                check(rival)
            except FitError as error:
                case.notes.append(("all", f"the {rival.name} model is not compared: {error}"))
    models = pd.DataFrame(scores, ["log_likelihood", "distance", "p_value"]).T.rename_axis("model")
    notes = pd.DataFrame(case.notes, columns=["marker", "note"])
    return Diagnostics(estimate, peaks, models, notes, case.settings | {"seed": seed})
