"""One sample against a database, as searches, validations and non-contributor tests need it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from stratum.cases.case import all_notes, observe_with_room
from stratum.cases.database_lrs import Screened, screen
from stratum.cases.notation import named_alike
from stratum.cases.people import incomparable
from stratum.errors import InputError
from stratum.genetics.database import Database
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype, Proposition
from stratum.inference.counting import count_priors
from stratum.models.base import SignalModel
from stratum.models.factored import FactoredEvidence
from stratum.runtime.batch import OK, with_room
from stratum.runtime.lockstep import Task

REFINE = 30
COLUMNS = ["sample", "reference", "contributors", "log10_lr", "log10_error", "status"]


class Finding(NamedTuple):
    table: pd.DataFrame
    """`reference, contributors, log10_lr, log10_error, status`, in the database's order."""
    notes: list[tuple[str, str]]
    evidence: FactoredEvidence
    screened: Screened
    database: Database
    """With alleles named as the evidence has them."""


@dataclass(frozen=True)
class Searcher:
    """What stays the same from one sample to the next."""

    model: SignalModel
    table: Frequencies
    theta: float
    typed: Mapping[str, Genotype]
    refine: int
    seed: int

    def __post_init__(self) -> None:
        if self.refine < 0 or self.seed < 0:
            raise InputError("refine and the seed cannot be negative")

    def propositions(self, known: Mapping[str, Genotype], most: int) -> list[Proposition]:
        """Each possible Hd, which has an unknown for the reference to take the place of."""
        if most <= len(known):
            raise InputError(f"{most} contributors leave no place beside {len(known)} known")
        counts = range(len(known) + 1, Proposition(most).contributors + 1)
        return [Proposition(count, known, self.theta, self.typed) for count in counts]

    def __call__(
        self,
        peaks: pd.DataFrame,
        database: Database,
        propositions: Sequence[Proposition],
        prior: Sequence[float] | None,
    ) -> Task[Finding]:
        peaks, table, propositions, notation, notes = named_alike(
            peaks, self.model, self.table, propositions, database.alleles()
        )
        database = database.renamed(notation) if notation.details else database
        first, last = propositions[0], propositions[-1]
        log_priors = count_priors(prior, range(first.contributors, last.contributors + 1))
        alleles = database.alleles()
        evidence = observe_with_room(
            peaks, self.model, table, first.people, alleles, _listed(alleles, table)
        )
        yield from evidence.prepared()
        notes += all_notes(evidence, table, [first])
        statuses, more_notes = incomparable(database, evidence.markers, table)
        sound = statuses == OK
        if not sound.any():
            raise InputError(f"no reference can be compared, as the first {statuses[0]}")
        comparable = database if sound.all() else database.subset(sound)
        screening = screen(evidence, propositions, log_priors, comparable, self.refine, self.seed)
        found = yield from with_room(evidence.memory(last), screening)
        values = np.full((2, len(database)), np.nan)
        values[:, sound] = np.divide([found.log_lr, found.error], np.log(10))
        columns = database.names, found.proposition.contributors, *values, statuses
        rows = pd.DataFrame(dict(zip(COLUMNS[1:], columns, strict=True)))
        return Finding(rows, notes + more_notes, evidence, found, database)


def _listed(alleles: Mapping[str, set[str]], table: Frequencies) -> Genotype:
    """These are scored where they run, and not in a pool of rare ones."""
    return {
        m: tuple(a for a in names if table.markers[m].get(a, 0) >= table.minimum)
        for m, names in alleles.items()
        if m in table.markers
    }


def only(count: int) -> list[float]:
    """The prior that gives one number of contributors."""
    return [0.0] * (count - 1) + [1.0]
