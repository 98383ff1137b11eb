"""How often would someone who is not in this sample get an LR as high?"""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import pandas as pd

from stratum.cases.calibration import CalibrationSource
from stratum.cases.case import replicates_of, working_on
from stratum.cases.model_choice import ModelOptions, choose_model, suited_to
from stratum.cases.propositions import one_proposition
from stratum.cases.searcher import REFINE, Searcher, only
from stratum.errors import InputError
from stratum.genetics.database import Database
from stratum.genetics.genotypes import Names, Proposition, listed
from stratum.io.frequencies import FrequencySource, read_frequencies
from stratum.io.genotypes import Genotypes
from stratum.io.output import write_csv
from stratum.io.profiles import Profiles, read_profiles
from stratum.reports.display import Displayed
from stratum.runtime.analysis import analysis
from stratum.runtime.lockstep import finish

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_PEOPLE = 10_000_000


@dataclass(frozen=True, repr=False)
class NonContributors(Displayed):
    table: pd.DataFrame
    """`reference, log10_lr, log10_error` of the simulated people, from the highest down."""
    log10_lr: float | None
    """The person of interest's, if one was named."""
    notes: pd.DataFrame
    settings: dict[str, Any]

    @property
    def exceeding(self) -> pd.DataFrame:
        """How many `people` exceed each LR. In theory, their `share` is `at_most` one over it."""
        thresholds = np.array(
            [0.0, 1, 2, 3, 4, *([] if self.log10_lr is None else [self.log10_lr])]
        )
        counts = np.array([(self.table["log10_lr"] > level).sum() for level in thresholds])
        table = {"people": counts, "share": counts / len(self.table)}
        index = pd.Index(thresholds.round(2), name="log10_lr")
        return pd.DataFrame(table | {"at_most": 10.0 ** -thresholds.clip(0)}, index)

    def _display(self) -> tuple[str, pd.DataFrame]:
        settings, values = self.settings, self.table["log10_lr"]
        count = "averaged over counts, most probably " if settings["averaged"] else ""
        count += f"{settings['contributors']} contributors"
        lines = [
            f"{len(values):,} simulated non-contributors against {', '.join(settings['samples'])}",
            f"{settings['model']} model, integrated, theta {settings['theta']:g}; {count}",
            f"log10 LR: median {values.median():.2f}, 99% below {values.quantile(0.99):.2f}, "
            f"highest {values.max():.2f}",
        ]
        lines += [] if self.log10_lr is None else [f"{settings['poi']}: {self.log10_lr:.2f}"]
        return "\n".join(lines), self.exceeding

    def plot(self) -> "Figure":
        """The Tippett plot."""
        from stratum.reports.plots.comparisons import plot_tippett

        marked = {} if self.log10_lr is None else {self.settings["poi"]: self.log10_lr}
        return plot_tippett(self.table["log10_lr"], marked, self._display()[0].partition("\n")[0])

    def save(self, path: str | Path) -> None:
        write_csv(
            self.table.assign(method="integrated", theta=self.settings["theta"]),
            self.destination(path),
        )


@analysis
def non_contributors(
    evidence: Profiles,
    references: Genotypes | None = None,
    frequencies: FrequencySource | None = None,
    *,
    people: int = 10_000,
    poi: str | None = None,
    contributors: int | None = None,
    max_contributors: int = 5,
    known: Names = (),
    typed: Names = (),
    theta: float = Proposition.theta,
    samples: Names = (),
    calibration: CalibrationSource | None = None,
    min_frequency: float | None = None,
    refine: int = REFINE,
    seed: int = 0,
    **options: Unpack[ModelOptions],
) -> NonContributors:
    """The integrated LRs of `people` drawn from the frequencies, each in the place of `poi`.

    The evidence is one sample or its replicates, as for `lr`. The rest is as for `search`.
    """
    if not 1 <= people <= MAX_PEOPLE:
        raise InputError(f"simulate from 1 to {MAX_PEOPLE:,} people, not {people}")
    model = choose_model(calibration, **options)
    model = suited_to("counting", model, options) if contributors is None else model
    most, suspects = max_contributors if contributors is None else contributors, listed(poi or ())
    named = one_proposition(references, most, known, [*suspects, *listed(typed)], theta)
    absent, table = list(named.typed.items()), read_frequencies(frequencies, min_frequency)
    searcher = Searcher(model, table, theta, dict(absent[len(suspects) :]), refine, seed)
    propositions = searcher.propositions(named.known, most)

    database = Database.simulated(table, people, np.random.default_rng(seed))
    database = database.with_person(*absent[0]) if suspects else database
    runs = replicates_of(read_profiles(evidence), samples)
    with working_on(runs):
        prior = None if contributors is None else only(contributors)
        rows, notes, _, screened, _ = finish(searcher(runs, database, propositions, prior))
        if suspects and rows["log10_lr"].isna().iloc[-1]:
            raise InputError(f"{poi!r} {rows['status'].iloc[-1]}")
    simulated = rows[:people][["reference", "log10_lr", "log10_error"]]
    settings = {"samples": list(runs["sample"].unique()), "model": model.name, "theta": theta}
    settings |= {"poi": poi, "known": list(named.known), "averaged": contributors is None}
    return NonContributors(
        simulated.sort_values("log10_lr", ascending=False, ignore_index=True),
        float(rows["log10_lr"].iloc[-1]) if suspects else None,
        pd.DataFrame(notes, columns=["marker", "note"]),
        settings | {"contributors": screened.proposition.contributors, "seed": seed},
    )
