"""One sample, or its replicates, made ready for the propositions that are to be weighed."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import pandas as pd
from threadpoolctl import threadpool_limits

from stratum.cases.notation import named_alike
from stratum.cases.people import notes_on_people
from stratum.errors import InputError, StratumError
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype, Names, Proposition, listed, some
from stratum.io.profiles import pick_samples
from stratum.models.base import Evidence, SignalModel
from stratum.models.factored import Factorable, factorable
from stratum.runtime.precision import double_precision


class Case(NamedTuple):
    evidence: Evidence
    notes: list[tuple[str, str]]
    settings: dict[str, Any]
    propositions: list[Proposition]
    """With people's alleles named as the evidence has them."""
    profiles: list[tuple[pd.DataFrame, SignalModel, Frequencies]]
    """The one, or those of joint evidence."""


def replicates_of(peaks: pd.DataFrame, samples: Names) -> pd.DataFrame:
    """The peaks of the named samples, or of the only one."""
    samples = listed(samples)
    runs = pick_samples(peaks, samples)
    if len(runs) < len(samples):
        raise InputError(f"one sample is named twice among {', '.join(samples)}")
    if len(runs) > 1 and not samples:
        raise InputError(
            f"the evidence holds {len(runs)} samples ({some(runs)}); name one, or several as "
            "replicates"
        )
    return pd.concat(runs.values())


@contextmanager
def working_on(*runs: pd.DataFrame) -> Iterator[None]:
    """Within this block the precision is double, and an error names the file and the sample."""
    try:
        # The matrices here are tiny, so BLAS threads would only spin.
        with double_precision(), threadpool_limits(1, "blas"):
            yield
    except StratumError as error:
        places = (
            f"{own['file'].iloc[0]}, sample {', '.join(map(repr, own['sample'].unique()))}"
            for own in runs
        )
        raise type(error)(f"{' and '.join(places)}: {error}") from None


def observe(
    peaks: pd.DataFrame, model: SignalModel, table: Frequencies, propositions: Sequence[Proposition]
) -> Case:
    peaks, table, propositions, _, notes = named_alike(peaks, model, table, propositions)
    evidence = model.observe(peaks, table, everyone_in(propositions))
    if any(own.relative for own in propositions):
        # A model that knows nothing of relatives would take them as unrelated.
        factorable(evidence)
    notes += all_notes(evidence, table, propositions)
    return Case(
        evidence,
        notes,
        settings_of(peaks, model, table, evidence),
        propositions,
        [(peaks, model, table)],
    )


def everyone_in(propositions: Sequence[Proposition]) -> dict[str, Genotype]:
    return {name: genotype for own in propositions for name, genotype in own.people.items()}


def all_notes(
    evidence: Evidence, table: Frequencies, propositions: Sequence[Proposition]
) -> list[tuple[str, str]]:
    notes = [note for own in propositions for note in notes_on_people(own, evidence.markers, table)]
    return list(dict.fromkeys(evidence.notes + notes))


def settings_of(
    peaks: pd.DataFrame, model: SignalModel, table: Frequencies, evidence: Evidence
) -> dict[str, Any]:
    named = {"samples": list(peaks["sample"].unique()), "model": model.name}
    return named | evidence.settings | {"min_frequency": table.minimum}


def observe_with_room(
    peaks: pd.DataFrame,
    model: SignalModel,
    table: Frequencies,
    typed: Mapping[str, Genotype],
    alleles: Mapping[str, Collection[str]],
) -> Factorable:
    """Evidence in which each of these alleles has a place, if only in its marker's remainder."""
    evidence, strays = factorable(model.observe(peaks, table, typed)), {}
    for own in evidence.factored(Proposition(1)).sums:
        wanted = sorted(alleles.get(own.marker, ()))
        if lacking := [a for a, at in zip(wanted, own.places(wanted), strict=True) if at < 0]:
            strays[own.marker] = tuple(lacking)
    # A model makes room for whatever a typed person has.
    return factorable(model.observe(peaks, table, {**typed, " ": strays})) if strays else evidence


def describe_settings(settings: Mapping[str, Any]) -> str:
    """The options that a reader of a result needs to see."""
    if "profiles" in settings:
        shares = "one set of proportions" if settings["same_proportions"] else "own proportions"
        return "; ".join([*map(describe_settings, settings["profiles"]), shares])
    low, high = min(settings["threshold"].values()), max(settings["threshold"].values())
    options = [
        f"{settings['model']} model",
        f"threshold {low:g}" + f" to {high:g}" * (high > low),
        f"degradation {'on' if settings['degradation'] else 'off'}",
        *([f"stutter {settings['stutter']}"] if "stutter" in settings else []),
    ]
    return ", ".join(options)
