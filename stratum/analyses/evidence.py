"""One sample, or its replicates, made ready for the propositions that are to be weighed."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import pandas as pd
from threadpoolctl import threadpool_limits

from stratum.analyses.people import notes_on_people
from stratum.engine.precision import double_precision
from stratum.errors import InputError, StratumError
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Proposition
from stratum.io.profiles import Profiles, pick_samples, read_profiles
from stratum.models.base import Evidence, SignalModel

Names = str | Iterable[str]


class Case(NamedTuple):
    samples: list[str]
    evidence: Evidence
    notes: list[tuple[str, str]]


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


@contextmanager
def observed(
    profiles: Profiles,
    samples: Names,
    model: SignalModel,
    table: Frequencies,
    propositions: Sequence[Proposition],
) -> Iterator[Case]:
    """Within this block the precision is double, and an error names the file and the sample."""
    samples = listed(samples)
    runs = pick_samples(read_profiles(profiles), samples)
    if len(runs) < len(samples):
        raise InputError(f"one sample is named twice among {', '.join(samples)}")
    if len(runs) > 1 and not samples:
        shown = ", ".join(map(repr, list(runs)[:3])) + ", ..." * (len(runs) > 3)
        raise InputError(
            f"the evidence holds {len(runs)} samples ({shown}); name one, or several as replicates"
        )
    peaks = pd.concat(runs.values())
    people = {name: genotype for own in propositions for name, genotype in own.people.items()}
    try:
        # The matrices here are tiny, so BLAS threads would only spin.
        with double_precision(), threadpool_limits(1, "blas"):
            evidence = model.observe(peaks, table, people)
            notes = [
                n for own in propositions for n in notes_on_people(own, evidence.markers, table)
            ]
            yield Case(list(runs), evidence, list(dict.fromkeys(evidence.notes + notes)))
    except StratumError as error:
        place = f"{peaks['file'].iloc[0]}, sample {', '.join(map(repr, runs))}"
        raise type(error)(f"{place}: {error}") from None
