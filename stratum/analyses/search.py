"""Who, of all these people, is in each of these samples?"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from stratum.cases.calibration import CalibrationSource
from stratum.cases.model_choice import ModelOptions, choose_model, suited_to
from stratum.cases.searcher import COLUMNS, REFINE, Searcher, only
from stratum.errors import InputError
from stratum.genetics.database import Database
from stratum.genetics.genotypes import Names, Proposition, listed
from stratum.inference.counting import count_priors
from stratum.io.frequencies import FrequencySource, read_frequencies
from stratum.io.genotypes import Genotypes, pick_people, read_database
from stratum.io.output import write_csv
from stratum.io.profiles import Profiles, pick_samples, read_profiles
from stratum.reports.display import Displayed
from stratum.runtime.analysis import analysis
from stratum.runtime.batch import Batch, Outcome
from stratum.runtime.lockstep import Task

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_ROWS = 50_000_000


@dataclass(frozen=True, repr=False)
class Search(Displayed):
    """The integrated LR of each reference against each sample."""

    table: pd.DataFrame
    """`sample, reference, contributors, log10_lr, log10_error, status`, with each sample's highest
    first. A sample that could not be searched has one row, whose status says why."""
    notes: pd.DataFrame
    """Markers that went unused, or at which something was assumed: `sample, marker, note`."""
    settings: dict[str, Any]

    def _display(self) -> tuple[str, pd.DataFrame]:
        settings = self.settings
        count = "as given" if settings["contributors"] else "averaged over their posterior"
        heading = (
            f"Highest LRs of {settings['references']:,} references ({settings['model']} model, "
            f"integrated, theta {settings['theta']:g}, contributors {count})"
        )
        if settings["known"]:
            heading += f"\nKnown to be present: {', '.join(settings['known'])}"
        if settings["above"] is not None:
            heading += f"\nKept: log10 LRs above {settings['above']:g}, and each sample's highest"
        shown = self.table.groupby("sample", sort=False).head(settings["shown"])
        return heading, shown.set_index(["sample", "reference"]).round(2)

    def plot(self) -> "Figure":
        """Each sample's LRs, with the highest named."""
        from stratum.reports.plots.comparisons import plot_search

        return plot_search(self.table)

    def save(self, path: str | Path) -> None:
        write_csv(
            self.table.assign(method="integrated", theta=self.settings["theta"]),
            self.destination(path),
        )


@analysis
def search(
    profiles: Profiles,
    references: Genotypes,
    frequencies: FrequencySource | None = None,
    *,
    calibration: CalibrationSource | None = None,
    contributors: int | None = None,
    max_contributors: int = 5,
    prior: Sequence[float] | None = None,
    known: Names = (),
    typed: Names = (),
    samples: Names = (),
    theta: float = Proposition.theta,
    min_frequency: float | None = None,
    above: float | None = None,
    refine: int = REFINE,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
    scheduler: Any = None,
    checkpoint: str | Path | None = None,
    **options: Unpack[ModelOptions],
) -> Search:
    """The integrated LR of every reference against every sample, with `lr`'s propositions.

    A sample that cannot be searched gets the reason as its status, and the others go on.

    Args:
        profiles: Exports, as paths or DataFrames. Each sample is searched on its own.
        references: Genotypes. To search a large file more than once, pass `read_database` of it.
        frequencies: An allele frequency table.
        calibration: From `calibrate`, the path of a saved or typed one, or a built-in name.
        contributors: The number of people in every sample. Unless given, each sample's LRs are
            averaged over the posterior of that number, up to `max_contributors` and under `prior`.
        known, typed, theta, min_frequency: As for `lr`. Those who are named get no LR.
        samples: Search only the samples with these names.
        above: Keep only the rows with a log10 LR above this, and each sample's highest.
        refine: How many of a sample's references may get an integral of their own, if their LR
            could exceed 0.01 and its error is over 0.05 in log10.
        seed, workers, progress, scheduler, checkpoint: As for `noc`.
        **options: The `model`, `threshold`, `kit` and the rest of `ModelOptions`.
    """
    if contributors is not None and prior is not None:
        raise InputError("give either the number of contributors or a prior on it")
    model = choose_model(calibration, **options)
    model = suited_to("counting", model, options) if contributors is None else model
    database, (known, typed) = read_database(references), map(listed, (known, typed))
    named = list(pick_people(database, [*known, *typed]).items()) if known or typed else []
    if named:
        database = database.subset(~pd.Index(database.names).isin([name for name, _ in named]))
    table = read_frequencies(frequencies, min_frequency)
    searcher = Searcher(model, table, theta, dict(named[len(known) :]), refine, seed)
    most = max_contributors if contributors is None else contributors
    propositions = searcher.propositions(dict(named[: len(known)]), most)
    prior = prior if contributors is None else only(contributors)
    count_priors(prior, range(propositions[0].contributors, most + 1))

    by_sample = pick_samples(read_profiles(profiles), samples)
    if not len(database):
        raise InputError("the references hold nobody but those who are known or typed")
    if above is None and len(by_sample) * len(database) > MAX_ROWS:
        raise InputError(f"the limit is {MAX_ROWS:,} rows; keep only those above some log10 LR")

    job = partial(
        _search_one,
        searcher=searcher,
        references=database,
        propositions=propositions,
        prior=prior,
        above=above,
    )
    batch = Batch(workers, progress, scheduler, checkpoint, options.get("device"))
    done = batch.run("Searching", job, by_sample)
    tables = [pd.DataFrame(outcome.columns).assign(sample=name) for name, outcome in done.items()]
    notes = [(name, *note) for name, outcome in done.items() for note in outcome.notes]
    settings = {"model": model.name, "method": "integrated", "theta": theta, "seed": seed}
    settings |= {"contributors": contributors, "references": len(database), "shown": most + 1}
    settings |= {"above": above}
    settings |= {"known": list(propositions[0].known), "typed": list(searcher.typed)}
    return Search(
        pd.concat(tables, ignore_index=True)
        .reindex(columns=COLUMNS)
        .astype({"contributors": "Int64"}),
        pd.DataFrame(notes, columns=["sample", "marker", "note"]),
        settings | {"min_frequency": table.minimum, "threshold": options.get("threshold")},
    )


def _search_one(
    peaks: pd.DataFrame,
    *,
    searcher: Searcher,
    references: Database,
    propositions: Sequence[Proposition],
    prior: Sequence[float] | None,
    above: float | None,
) -> Task[Outcome]:
    rows, notes, *_ = yield from searcher(peaks, references, propositions, prior)
    rows = rows.sort_values("log10_lr", ascending=False, kind="stable", ignore_index=True)
    kept = ~(rows["log10_lr"] <= (-np.inf if above is None else above)) | (rows.index == 0)
    return Outcome.of(rows[kept], notes)
