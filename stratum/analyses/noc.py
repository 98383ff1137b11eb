"""How many people are in each sample?"""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from stratum.analyses.counts import ContributorCounts
from stratum.analyses.diagnose import Subject
from stratum.cases.calibration import CalibrationSource
from stratum.cases.case import observe
from stratum.cases.model_choice import ModelOptions, choose_model, suited_to
from stratum.cases.propositions import one_proposition
from stratum.errors import FitError, InputError
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Names, Proposition
from stratum.inference.counting import count_priors, log_posterior, weigh_counts
from stratum.inference.mixture_prior import MixturePrior
from stratum.io.frequencies import FrequencySource, read_frequencies
from stratum.io.genotypes import Genotypes
from stratum.io.profiles import Profiles, pick_samples, read_profiles
from stratum.models.base import EMPTY_PROFILE, SignalModel
from stratum.runtime.analysis import analysis
from stratum.runtime.batch import OK, Batch, Outcome, with_room
from stratum.runtime.lockstep import Task

_MOST_DRAWN = 6
_LOG_ODDS_OF_DNA = np.log(100)
"""A profile is only noise unless some number of people makes it this much more probable."""


@analysis
def noc(
    profiles: Profiles,
    calibration: CalibrationSource | None = None,
    frequencies: FrequencySource | None = None,
    *,
    max_contributors: int = 5,
    prior: Sequence[float] | None = None,
    references: Genotypes | None = None,
    known: Names = (),
    samples: Names = (),
    theta: float = Proposition.theta,
    typed: Names = (),
    min_frequency: float | None = None,
    concentration: float = MixturePrior.concentration,
    degradation_sd: float = MixturePrior.degradation_sd,
    least_cells: float = MixturePrior.least_cells,
    precision: float = 0.06,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
    scheduler: Any = None,
    checkpoint: str | Path | None = None,
    **options: Unpack[ModelOptions],
) -> ContributorCounts:
    """The posterior probability of each number of contributors, for every sample.

    A sample that cannot be counted gets the reason as its status, and the others go on.

    Args:
        profiles: Exports, as paths or DataFrames.
        calibration: From `calibrate`, the path of a saved one, or a built-in name.
        frequencies: An allele frequency table.
        max_contributors: The largest number to consider, known people included. At most 8.
        prior: A weight for each number from 1 to `max_contributors`. Equal unless given.
        references: Genotypes, among them those of the `known` people.
        known: The names of people who are certainly in every sample.
        samples: Count only the samples with these names.
        theta: The coancestry coefficient.
        typed: The names of people who are in none of them. Their alleles count towards theta.
        min_frequency: The floor on the frequency of an allele that has a peak; 0.001 unless given.
        concentration: Of the Dirichlet prior on mixture proportions.
        degradation_sd: The prior spread of decay rates between people, per bp.
        least_cells: The prior falls away for people who gave less DNA than this many cells hold.
            Only the molecular model can tell.
        precision: The standard error to reach in each log evidence that matters.
        seed: With the same seed, a sample gets the same result wherever it stands in the batch.
        workers: Samples to count at once. Unless given, enough to fill the cores or the GPU.
        progress: Show a progress bar in a terminal or notebook.
        scheduler: The address of a Dask scheduler, a client, or `local` for a process on each core.
        checkpoint: A file in which each sample is saved as it ends. The same call resumes from it.
        **options: The `model`, `threshold`, `kit` and the rest of `ModelOptions`.
    """
    model = suited_to("counting", choose_model(calibration, **options), options)
    largest = one_proposition(references, max_contributors, known, typed, theta)
    people, absent = largest.known, largest.typed
    counts = range(max(1, len(people)), max_contributors + 1)
    propositions = [Proposition(count, people, theta, absent) for count in counts]
    log_priors = count_priors(prior, counts)
    mixture_prior = MixturePrior(concentration, degradation_sd, least_cells)
    if not precision > 0 or seed < 0:
        raise InputError("the precision must be positive, and the seed not negative")
    table = read_frequencies(frequencies, min_frequency)
    by_sample = pick_samples(read_profiles(profiles), samples)

    job = partial(
        _count,
        model=model,
        frequencies=table,
        propositions=propositions,
        prior=log_priors,
        mixture_prior=mixture_prior,
        precision=precision,
        seed=seed,
    )
    batch = Batch(workers, progress, scheduler, checkpoint, options.get("device"))
    done = batch.run("Counting", job, by_sample)

    numbers = range(1, max_contributors + 1)
    rows = pd.DataFrame(
        [
            {name: column[0] for name, column in outcome.columns.items()}
            for outcome in done.values()
        ],
        pd.Index(list(done), name="sample"),
    )
    columns = [f"{name}_{count}" for name in ("p", "log_evidence") for count in numbers]
    results_table = rows.reindex(columns=["status", "noc", *columns, "mc_error"])
    notes = [(name, *note) for name, outcome in done.items() for note in outcome.notes]
    counted = [name for name, outcome in done.items() if not outcome.failure]
    return ContributorCounts(
        table=results_table.astype({"noc": "Int64"}).reset_index(),
        errors=rows.reindex(columns=[f"error_{n}" for n in numbers]).set_axis(numbers, axis=1),
        notes=pd.DataFrame(notes, columns=["sample", "marker", "note"]),
        settings={
            "model": model.name,
            "known": list(people),
            "theta": theta,
            "typed": list(absent),
            "threshold": options.get("threshold"),
            "by_sample": {name: done[name].settings for name in counted},
            "min_frequency": table.minimum,
            "prior": dict(zip(counts, np.exp(log_priors).tolist(), strict=True)),
            "concentration": concentration,
            "degradation_sd": degradation_sd,
            "least_cells": least_cells,
            "precision": precision,
            "seed": seed,
        },
        subjects=[
            Subject(
                "",
                by_sample[name],
                model,
                table,
                propositions[int(rows.at[name, "noc"]) - counts[0]],
            )
            for name in counted
            if len(done) <= _MOST_DRAWN
        ],
    )


def _count(
    peaks: pd.DataFrame,
    *,
    model: SignalModel,
    frequencies: Frequencies,
    propositions: list[Proposition],
    prior: np.ndarray,
    mixture_prior: MixturePrior,
    precision: float,
    seed: int,
) -> Task[Outcome]:
    case = yield from observe(peaks, model, frequencies, propositions)
    evidence, counts = case.evidence, [proposition.contributors for proposition in propositions]
    weighing = weigh_counts(evidence, case.propositions, prior, mixture_prior, precision, seed)
    integrals = yield from with_room(evidence.memory(case.propositions[-1]), weighing)
    values, errors = np.array([(integral.log_value, integral.error) for integral in integrals]).T
    if values.max() < evidence.log_likelihood_without_dna + _LOG_ODDS_OF_DNA:
        raise InputError(f"{EMPTY_PROFILE}: its peaks could all be noise")
    posterior = np.exp(log_posterior(integrals, prior))
    mc_error = errors[posterior > 0.01].max()
    if mc_error > max(0.5, precision):
        raise FitError("the integral over mixture proportions did not converge")
    row = {"status": OK, "noc": counts[posterior.argmax()], "mc_error": mc_error}
    row |= {f"p_{count}": 0.0 for count in range(1, counts[0])}
    for name, column in [("p", posterior), ("log_evidence", values), ("error", errors)]:
        row |= {f"{name}_{count}": value for count, value in zip(counts, column, strict=True)}
    return Outcome({name: [value] for name, value in row.items()}, case.notes, evidence.settings)
