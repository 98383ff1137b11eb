"""Is this person in the sample? The likelihood ratio of two propositions."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from stratum.analyses.diagnose import Subject, subjects_of
from stratum.cases.calibration import CalibrationSource
from stratum.cases.case import describe_settings
from stratum.cases.model_choice import ModelOptions
from stratum.cases.profiles import Profile, case_of
from stratum.cases.propositions import usual_propositions, with_the_same_people
from stratum.errors import InputError
from stratum.genetics.genotypes import Names, Proposition
from stratum.genetics.relatives import Relative
from stratum.inference.averaging import integrated
from stratum.inference.estimates import PROPORTION, Estimate, maximised
from stratum.inference.mixture_prior import MixturePrior
from stratum.inference.nuts import Sampling
from stratum.inference.posterior import Posterior
from stratum.io.frequencies import FrequencySource
from stratum.io.genotypes import Genotypes
from stratum.io.output import write_json
from stratum.io.profiles import Profiles
from stratum.reports.display import Displayed
from stratum.runtime.analysis import analysis
from stratum.runtime.lockstep import finish

if TYPE_CHECKING:
    from matplotlib.figure import Figure

METHODS = {"maximise": "maximised", "integrate": "integrated", "nuts": "integrated"}


@dataclass(frozen=True, repr=False)
class LikelihoodRatio(Displayed):
    """How much more probable the evidence is under Hp than under Hd."""

    hp: Estimate
    hd: Estimate
    notes: pd.DataFrame
    """Markers that went unused, and whatever was assumed or stands out: `marker, note`."""
    settings: dict[str, Any]
    subjects: Sequence[Subject] = ()
    """For a report: each profile under Hp and under Hd."""

    @property
    def log10_lr(self) -> float:
        return (self.hp.log_likelihood - self.hd.log_likelihood) / float(np.log(10))

    @property
    def log10_error(self) -> float:
        """The Monte Carlo standard error of `log10_lr`, which is 0 if it was maximised."""
        return float(np.hypot(self.hp.error, self.hd.error) / np.log(10))

    @property
    def per_marker(self) -> pd.DataFrame:
        """Each marker's log-likelihood under `hp` and `hd`, and its `log10_lr`."""
        table = pd.DataFrame({"hp": self.hp.per_marker, "hd": self.hd.per_marker})
        return table.assign(log10_lr=(table["hp"] - table["hd"]) / np.log(10))

    @property
    def parameters(self) -> pd.DataFrame:
        """Each proposition's fitted parameters, with their standard errors."""
        both = {"Hp": self.hp.parameters, "Hd": self.hd.parameters}
        return pd.concat(both, names=["proposition"])

    def _display(self) -> tuple[str, pd.DataFrame]:
        settings = self.settings
        error = f" +/- {self.log10_error:.2f}" if self.log10_error else ""
        method, theta = METHODS[settings["method"]].title(), self.hd.proposition.theta
        lines = [
            f"log10 LR = {self.log10_lr:.2f}{error} for {', '.join(settings['samples'])}",
            f"Hp: {self.hp.proposition}",
            f"Hd: {self.hd.proposition}",
            f"{method} over parameters, theta {theta:g}; " + describe_settings(settings),
        ]
        return "\n".join(lines), self.parameters.round(4)

    def plot(self) -> "Figure":
        """The LR of each marker, and the mixture proportions under each proposition."""
        from stratum.reports.plots.results import plot_likelihood_ratio

        shares = {"Hp": self.hp.proportions, "Hd": self.hd.proportions}
        title = self._display()[0].partition("\n")[0]
        return plot_likelihood_ratio(self.per_marker["log10_lr"], pd.concat(shares), title)

    def to_json(self) -> dict[str, Any]:
        return {
            "log10_lr": self.log10_lr,
            "log10_error": self.log10_error,
            "method": METHODS[self.settings["method"]],
            "theta": self.hd.proposition.theta,
            "hp": _as_json(self.hp),
            "hd": _as_json(self.hd),
            "log10_lr_per_marker": self.per_marker["log10_lr"].to_dict(),
            "notes": self.notes.to_dict("records"),
            "inputs": json.loads(self.inputs.to_json(orient="records")),
            "settings": self.settings,
            "stratum": version("stratum-dna"),
        }

    def save(self, path: str | Path) -> None:
        write_json(self.to_json(), self.destination(path))


def _as_json(estimate: Estimate) -> dict[str, Any]:
    def column(name: str) -> dict[str, Any]:
        values = (
            estimate.parameters[name].astype(object).where(estimate.parameters[name].notna(), None)
        )
        shares = values.index.str.startswith(PROPORTION)
        proportions = values[shares].set_axis(estimate.proportions.index)
        return {"proportions": proportions.to_dict(), **values[~shares].to_dict()}

    proposition = estimate.proposition
    return {
        "contributors": proposition.contributors,
        "known": list(proposition.known),
        "typed": list(proposition.typed),
        "relative": proposition.relative
        and {"of": proposition.relative.of, "kappa": proposition.relative.kappa},
        "log_likelihood": estimate.log_likelihood,
        "log_prior": estimate.log_prior,
        "parameters": column("estimate"),
        "standard_errors": column("standard_error"),
        "at_bound": estimate.at_bound,
        **({"diagnostics": _diagnostics(estimate.posterior)} if estimate.posterior else {}),
        "per_marker": estimate.per_marker.to_dict(),
    }


def _diagnostics(posterior: Posterior) -> dict[str, float]:
    return {
        "least_effective_draws": posterior.summary["effective_draws"].min(),
        "largest_r_hat": posterior.summary["r_hat"].max(),
        "divergences": posterior.divergences,
    }


@analysis
def lr(
    evidence: Profiles | Sequence[Profile],
    references: Genotypes | None = None,
    frequencies: FrequencySource | None = None,
    *,
    poi: str | None = None,
    contributors: int | None = None,
    known: Names = (),
    typed: Names = (),
    theta: float | None = None,
    relative: str | Relative | None = None,
    hp: Proposition | None = None,
    hd: Proposition | None = None,
    samples: Names = (),
    calibration: CalibrationSource | None = None,
    min_frequency: float | None = None,
    same_proportions: bool = False,
    method: str = "maximise",
    seed: int = 0,
    **options: Unpack[ModelOptions],
) -> LikelihoodRatio:
    """The likelihood ratio of Hp, that a person is in a sample, to Hd, that they are not.

    Args:
        evidence: Paths or DataFrames or, for joint evidence, a list of `Profile`s.
        references: Genotypes, among them those of everyone who is named.
        frequencies: An allele frequency table.
        poi: The person of interest. Hd has an unknown in their place, and keeps them as typed.
        contributors: The number of people in the sample, known ones included. At most 8.
        known: People who are in the sample under both propositions.
        typed: People who are in it under neither. Their alleles count towards theta.
        theta: The coancestry coefficient: 0.01 unless given.
        relative: Under Hd, the unknown in their place is their `sibling`, `parent`, `cousin` or
            other relative. A `Relative` can be another typed person's.
        hp, hd: Any two propositions, in place of the references and the six arguments above.
        samples: Which sample to take, if there are several. More than one are replicates.
        calibration: From `calibrate`, the path of a saved or typed one, or a built-in name.
        min_frequency: The floor on the frequency of an allele that has a peak; 0.001 unless given.
        same_proportions: Joint evidence is of one extract, so has one set of mixture proportions.
        method: `maximise` over the parameters, as the papers do, or `integrate` over their prior.
            `nuts` integrates from NUTS draws, which it keeps as each side's `posterior`.
        seed: For integrating. A maximum takes no random draws.
        **options: The `model`, `threshold`, `kit` and the rest of `ModelOptions`.

    Raises:
        InputError: A file or setting cannot be used.
        FitError: A fit failed, so there is no LR.
    """
    if method not in METHODS or seed < 0:
        raise InputError(f"the method is one of {', '.join(METHODS)}, and the seed is not negative")
    by_name = references, poi, contributors, theta, relative
    if hp is None and hd is None:
        if poi is None or contributors is None:
            raise InputError("name the person of interest (poi), and the number of contributors")
        if isinstance(relative, str):
            relative = Relative(relative, of=str(poi))
        theta = Proposition.theta if theta is None else theta
        hp, hd = usual_propositions(references, poi, contributors, known, typed, theta, relative)
    elif (
        hp is None
        or hd is None
        or any(argument is not None for argument in by_name)
        or known
        or typed
    ):
        raise InputError("give either hp and hd, or references with a poi and the contributors")
    else:
        hp, hd = with_the_same_people(hp, hd)

    of_one = {"samples": samples, "calibration": calibration, **options}
    with case_of(
        evidence, [hp, hd], frequencies, min_frequency, same_proportions, **of_one
    ) as case:
        if method == "maximise":
            estimates = finish(maximised(case.evidence, case.propositions, MixturePrior()))
        else:
            sampling = Sampling(seed=seed) if method == "nuts" else None
            estimates = finish(
                integrated(case.evidence, case.propositions, MixturePrior(), seed, sampling)
            )
    notes = case.notes
    for name, estimate in zip(("Hp", "Hd"), estimates, strict=True):
        notes += [
            ("all", f"under {name}, {parameter} is at or near its bound")
            for parameter in estimate.at_bound
        ]
    settings = case.settings | {"method": method} | ({"seed": seed} if method != "maximise" else {})
    notes_table = pd.DataFrame(notes, columns=["marker", "note"])
    return LikelihoodRatio(
        estimates[0], estimates[1], notes_table, settings, subjects_of(case, "Hp", "Hd")
    )
