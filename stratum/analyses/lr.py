"""Is this person in the sample? The likelihood ratio of two propositions."""

from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from stratum.analyses.calibration import CalibrationSource
from stratum.analyses.display import Displayed
from stratum.analyses.draws import Posterior
from stratum.analyses.estimates import PROPORTION, Estimate, maximised
from stratum.analyses.evidence import Names, listed, observed
from stratum.analyses.integration import integrated
from stratum.analyses.models import ModelOptions, choose_model
from stratum.analyses.posterior import MixturePrior
from stratum.engine.nuts import Sampling
from stratum.errors import InputError
from stratum.genetics.genotypes import Proposition
from stratum.io.frequencies import FrequencySource, read_frequencies
from stratum.io.genotypes import Genotypes, pick_people, respelt
from stratum.io.output import write_json
from stratum.io.profiles import Profiles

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
        own = self.settings
        error = f" +/- {self.log10_error:.2f}" if self.log10_error else ""
        low, high = min(own["threshold"].values()), max(own["threshold"].values())
        options = [
            f"{own['model']} model",
            f"theta {self.hd.proposition.theta:g}",
            f"threshold {low:g}" + f" to {high:g}" * (high > low),
            f"degradation {'on' if own['degradation'] else 'off'}",
            *([f"stutter {own['stutter']}"] if "stutter" in own else []),
        ]
        lines = [
            f"log10 LR = {self.log10_lr:.2f}{error} for {', '.join(own['samples'])}",
            f"Hp: {self.hp.proposition}",
            f"Hd: {self.hd.proposition}",
            f"{METHODS[own['method']].title()} over parameters; {', '.join(options)}",
        ]
        return "\n".join(lines), self.parameters.round(4)

    def plot(self) -> "Figure":
        """The LR of each marker, and the mixture proportions under each proposition."""
        from stratum.plots.results import plot_likelihood_ratio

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
            "settings": self.settings,
            "stratum": version("stratum-dna"),
        }

    def save(self, path: str | Path) -> None:
        write_json(self.to_json(), path)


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


def lr(
    evidence: Profiles,
    references: Genotypes | None = None,
    frequencies: FrequencySource | None = None,
    *,
    poi: str | None = None,
    contributors: int | None = None,
    known: Names = (),
    typed: Names = (),
    theta: float | None = None,
    hp: Proposition | None = None,
    hd: Proposition | None = None,
    samples: Names = (),
    calibration: CalibrationSource | None = None,
    min_frequency: float | None = None,
    method: str = "maximise",
    seed: int = 0,
    **options: Unpack[ModelOptions],
) -> LikelihoodRatio:
    """The likelihood ratio of Hp, that a person is in a sample, to Hd, that they are not.

    Args:
        evidence: Profiles, as paths or DataFrames.
        references: Genotypes, among them those of everyone who is named.
        frequencies: An allele frequency table.
        poi: The person of interest. Hd has an unknown in their place, and keeps them as typed.
        contributors: The number of people in the sample, known ones included. At most 7.
        known: People who are in the sample under both propositions.
        typed: People who are in it under neither. Their alleles count towards theta.
        theta: The coancestry coefficient: 0.01 unless given.
        hp, hd: Any two propositions, in place of the references and the five arguments above.
        samples: Which sample to take, if there are several. More than one are replicates.
        calibration: From `calibrate`, the path of a saved or typed one, or a built-in name.
        min_frequency: The floor on the frequency of an allele that has a peak; 0.001 unless given.
        method: `maximise` over the parameters, as the papers do, or `integrate` over their prior.
            `nuts` integrates from NUTS draws, which it keeps as each side's `posterior`.
        seed: For integrating. A maximum takes no random draws.
        **options: The `model`, `threshold`, `kit` and the rest of `ModelOptions`.

    Raises:
        InputError: A file or setting cannot be used.
        FitError: A fit failed, so there is no LR.
    """
    model = choose_model(calibration, **options)
    if method not in METHODS or seed < 0:
        raise InputError(f"the method is one of {', '.join(METHODS)}, and the seed is not negative")
    if hp is None and hd is None:
        hp, hd = _usual_propositions(references, poi, contributors, known, typed, theta)
    elif (
        hp is None
        or hd is None
        or any(v is not None for v in (references, poi, contributors, theta))
        or known
        or typed
    ):
        raise InputError("give either hp and hd, or references with a poi and the contributors")
    hp, hd = _with_the_same_people(hp, hd)
    table = read_frequencies(frequencies, min_frequency)
    with observed(evidence, samples, model, table, [hp, hd]) as case:
        if method == "maximise":
            estimates = maximised(case.evidence, [hp, hd], MixturePrior())
        else:
            sampling = Sampling(seed=seed) if method == "nuts" else None
            estimates = integrated(case.evidence, [hp, hd], MixturePrior(), seed, sampling)
    notes = case.notes
    for name, estimate in zip(("Hp", "Hd"), estimates, strict=True):
        notes += [
            ("all", f"under {name}, {own} is at or near its bound") for own in estimate.at_bound
        ]
    settings: dict[str, Any] = {"samples": case.samples, "model": model.name, "method": method}
    settings |= case.evidence.settings | {"min_frequency": table.minimum}
    settings |= {"seed": seed} if method != "maximise" else {}
    notes_table = pd.DataFrame(notes, columns=["marker", "note"])
    return LikelihoodRatio(estimates[0], estimates[1], notes_table, settings)


def _usual_propositions(
    references: Genotypes | None,
    poi: str | None,
    contributors: int | None,
    known: Names,
    typed: Names,
    theta: float | None,
) -> tuple[Proposition, Proposition]:
    if poi is None or contributors is None:
        raise InputError("name the person of interest (poi), and the number of contributors")
    known, typed = listed(known), listed(typed)
    people = list(pick_people(references, [*known, poi, *typed]).items())
    present, theta = len(known), Proposition.theta if theta is None else theta
    hp, hd = (
        Proposition(contributors, dict(people[:count]), theta, dict(people[count:]))
        for count in (present + 1, present)
    )
    return hp, hd


def _with_the_same_people(hp: Proposition, hd: Proposition) -> tuple[Proposition, Proposition]:
    """Whoever one proposition names is typed under the other too, or the two would condition on
    different things."""
    if hp.theta != hd.theta:
        raise InputError(f"the propositions have different thetas, {hp.theta} and {hd.theta}")
    people = hd.people | hp.people
    for name in [name for name in hd.people if hd.people[name] != people[name]][:1]:
        raise InputError(f"{name!r} has different genotypes in the two propositions")
    people = respelt(people)
    return hp.with_people(people), hd.with_people(people)
