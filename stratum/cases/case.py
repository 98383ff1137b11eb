"""One sample, or its replicates, made ready for the propositions that are to be weighed."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from inspect import signature
from typing import Any, NamedTuple

import pandas as pd
from threadpoolctl import threadpool_limits

from stratum.cases.notation import named_alike
from stratum.cases.people import notes_on_people
from stratum.errors import InputError, StratumError
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype, Names, Proposition, listed, some
from stratum.inference.evidence import Evidence
from stratum.io.profiles import pick_samples
from stratum.models.base import SignalModel
from stratum.models.factored import Alleles, FactoredEvidence, alleles_of_people, factorable
from stratum.runtime.lockstep import Task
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
            f"{run['file'].iloc[0]}, sample {', '.join(map(repr, run['sample'].unique()))}"
            for run in runs
        )
        raise type(error)(f"{' and '.join(places)}: {error}") from None


def observe(
    peaks: pd.DataFrame, model: SignalModel, table: Frequencies, propositions: Sequence[Proposition]
) -> Task[Case]:
    peaks, table, propositions, _, notes = named_alike(peaks, model, table, propositions)
    evidence = model.observe(peaks, table, everyone_in(propositions))
    if isinstance(evidence, FactoredEvidence):
        yield from evidence.prepared()
    if any(proposition.relative for proposition in propositions):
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
    return {
        name: genotype
        for proposition in propositions
        for name, genotype in proposition.people.items()
    }


def all_notes(
    evidence: Evidence, table: Frequencies, propositions: Sequence[Proposition]
) -> list[tuple[str, str]]:
    notes = [
        note
        for proposition in propositions
        for note in notes_on_people(proposition, evidence.markers, table)
    ]
    return list(dict.fromkeys(evidence.notes + notes))


def settings_of(
    peaks: pd.DataFrame, model: SignalModel, table: Frequencies, evidence: Evidence
) -> dict[str, Any]:
    named = {"samples": list(peaks["sample"].unique()), "model": model.name}
    return named | evidence.settings | {"min_frequency": table.minimum}


def observe_with_room(
    peaks: pd.DataFrame,
    model: Any,
    table: Frequencies,
    typed: Mapping[str, Genotype],
    alleles: Alleles,
    apart: Alleles | None = None,
) -> FactoredEvidence:
    """Evidence in which each of these `alleles` has a place, if only in its marker's remainder.

    Those that are to be kept `apart` are treated as a typed person's.
    """
    if "extra_alleles" not in signature(model.observe).parameters:
        raise InputError("this question needs a model whose `observe` takes `extra_alleles`")
    evidence = factorable(model.observe(peaks, table, typed, extra_alleles=apart))
    if strays := evidence.unplaced(alleles):
        return model.observe(
            peaks, table, typed, extra_alleles=alleles_of_people([apart or {}, strays])
        )
    return evidence


def describe_settings(settings: Mapping[str, Any]) -> str:
    """The options that a reader of a result needs to see."""
    if "profiles" in settings:
        shares = "one set of proportions" if settings["same_proportions"] else "own proportions"
        return "; ".join([*map(describe_settings, settings["profiles"]), shares])
    low, high = min(settings["threshold"].values()), max(settings["threshold"].values())
    options = [
        f"{settings['model']} model",
        f"threshold {low:g} to {high:g}" if high > low else f"threshold {low:g}",
        f"degradation {'on' if settings['degradation'] else 'off'}",
        *([f"stutter {settings['stutter']}"] if "stutter" in settings else []),
    ]
    return ", ".join(options)
