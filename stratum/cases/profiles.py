"""The evidence of a case: one profile, or several of the same people under their own models."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import pandas as pd

from stratum.analyses.calibrate import CalibrationSource
from stratum.cases.case import (
    Case,
    all_notes,
    everyone_in,
    observe,
    observe_with_room,
    replicates_of,
    settings_of,
    working_on,
)
from stratum.cases.model_choice import ModelOptions, choose_model
from stratum.errors import InputError
from stratum.genetics.calls import called
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype, Names, Proposition
from stratum.genetics.names import AMELOGENIN, is_length, is_snp
from stratum.genetics.notation import DETAIL, Notation
from stratum.genetics.repeat_numbers import RepeatNumbers
from stratum.io.frequencies import FrequencySource, read_frequencies
from stratum.io.profiles import Profiles, read_profiles
from stratum.io.record import current, recording
from stratum.models.base import SignalModel
from stratum.models.joint.alleles import Naming
from stratum.models.joint.evidence import JointEvidence, Member

MAX_PROFILES = 6


class Profile:
    """One of several profiles of the same people, with its own model. The arguments are `lr`'s.

    Without `frequencies` it takes the case's, with sequences added up by length if need be.
    """

    def __init__(
        self,
        evidence: Profiles,
        *,
        samples: Names = (),
        calibration: CalibrationSource | None = None,
        frequencies: FrequencySource | None = None,
        **options: Unpack[ModelOptions],
    ) -> None:
        self.evidence, self.samples, self.frequencies = evidence, samples, frequencies
        with recording() as self.record:
            self.model = choose_model(calibration, **options)


class _Read(NamedTuple):
    whole: pd.DataFrame
    """Every sample of its files."""
    peaks: pd.DataFrame
    model: SignalModel
    table: Frequencies

    @classmethod
    def of(cls, own: Profile, frequencies: FrequencySource | None, floor: float | None) -> "_Read":
        table = read_frequencies(frequencies if own.frequencies is None else own.frequencies, floor)
        current().inputs.extend(own.record.inputs)
        current().notes.extend(own.record.notes)
        whole = read_profiles(own.evidence)
        return cls(whole, replicates_of(whole, own.samples), own.model, table)


@contextmanager
def case_of(
    evidence: Profiles | Sequence[Profile],
    propositions: Sequence[Proposition],
    frequencies: FrequencySource | None,
    min_frequency: float | None,
    same_proportions: bool = False,
    **of_one: Any,
) -> Iterator[Case]:
    """`of_one` are the arguments of a `Profile`, for evidence that is not already made of them."""
    given = list(evidence) if isinstance(evidence, list | tuple) else [evidence]
    profiles = [own for own in given if isinstance(own, Profile)]
    if not profiles:
        profiles = [Profile(evidence, **of_one)]
    elif len(profiles) < len(given) or any(
        not _is_unset(own) for name, own in of_one.items() if name != "device"
    ):
        raise InputError("for joint evidence, each Profile has its own files, samples and model")
    if len(profiles) > MAX_PROFILES:
        raise InputError(f"the limit is {MAX_PROFILES} profiles, not {len(profiles)}")
    read = [_Read.of(own, frequencies, min_frequency) for own in profiles]
    if len(read) > 1:
        case = _joined(read, propositions, same_proportions)
    with working_on(*(own.peaks for own in read)):
        yield case if len(read) > 1 else observe(*read[0][1:], propositions)


def _is_unset(option: object) -> bool:
    return option is None or (isinstance(option, tuple | list) and not option)


def _joined(read: list[_Read], propositions: Sequence[Proposition], same: bool) -> Case:
    _refuse_one_run_twice(read)
    people = everyone_in(propositions)
    lengths = RepeatNumbers(_all_names(read, people))
    namings = [Naming(all(map(is_length, called(own.peaks)["allele"])), lengths) for own in read]
    tables, finest, renamed = {}, {}, {}
    for at in sorted(range(len(read)), key=lambda at: namings[at].by_length):
        own, naming = read[at], namings[at]
        with working_on(own.peaks):
            own_table = renamed[at] = _renamed(own.table, naming, own.peaks)
            for marker in own.model.observe(own.peaks, own_table, {}).markers:
                if marker not in finest:
                    tables[marker], finest[marker] = own_table.markers.get(marker, {}), naming
                elif not naming.by_length:
                    _refuse_other_names(marker, Frequencies(tables), own_table)
    table = Frequencies(tables, read[0].table.minimum)
    finely = {name: _finely_named(name, own, finest) for name, own in people.items()}

    # A profile must have a place for every allele that an unknown can have, or that another shows.
    alleles = {marker: set(own) for marker, own in tables.items()}
    members, settings = [], []
    for at, (own, naming) in enumerate(zip(read, namings, strict=True)):
        own_table = renamed[at]
        with working_on(own.peaks):
            scored = set(own_table.markers) & set(finest)
            typed = {
                name: {m: tuple(naming(m, pair)) for m, pair in genotype.items() if m in scored}
                for name, genotype in finely.items()
            }
            wanted = {marker: naming(marker, list(alleles[marker])) for marker in scored}
            evidence = observe_with_room(own.peaks, own.model, own_table, typed, wanted)
        members.append(Member(f"profile {at + 1}", evidence, naming))
        settings.append(settings_of(own.peaks, own.model, own_table, evidence))

    shifted = 0 if same else max(own.contributors for own in propositions)
    joint = JointEvidence(members, table, finest, shifted)
    notes = all_notes(joint, table, [own.with_people(finely) for own in propositions])
    samples = [sample for own in settings for sample in own["samples"]]
    shared = {"samples": samples, "profiles": settings} | joint.settings
    return Case(joint, notes, shared, list(propositions), [own[1:] for own in read])


def _all_names(read: list[_Read], people: dict[str, Genotype]) -> Iterator[tuple[str, str]]:
    for own in read:
        yield from called(own.whole)[["marker", "allele"]].drop_duplicates().itertuples(index=False)
        yield from ((m, allele) for m, table in own.table.markers.items() for allele in table)
    for genotype in people.values():
        yield from ((marker, allele) for marker, pair in genotype.items() for allele in pair)


def _renamed(table: Frequencies, naming: Naming, peaks: pd.DataFrame) -> Frequencies:
    """For a profile that names lengths, with the sequences of each length added up."""
    if not naming.by_length:
        return table
    notation = Notation(dict.fromkeys(peaks["marker"], DETAIL["length"]), naming.lengths)
    markers = notation.table(table).markers
    return replace(
        table, markers={m: own for m, own in markers.items() if all(map(is_length, own))}
    )


def _finely_named(name: str, genotype: Genotype, finest: dict[str, Naming]) -> Genotype:
    renamed = {m: tuple(finest[m](m, pair)) for m, pair in genotype.items() if m in finest}
    for marker, pair in renamed.items():
        if not finest[marker].by_length and marker != AMELOGENIN and any(map(is_length, pair)):
            raise InputError(
                f"{name!r} has only a length at {marker}, where a profile has sequences; give "
                "their sequences, or leave that marker empty"
            )
    return renamed


def _refuse_other_names(marker: str, table: Frequencies, other: Frequencies) -> None:
    if not table.by_identity(marker).keys() & other.by_identity(marker).keys():
        kind = "bases" if is_snp(marker) else "sequences"
        raise InputError(f"marker {marker}: two profiles name its {kind} in different ways")


def _refuse_one_run_twice(read: list[_Read]) -> None:
    """Its evidence would count twice."""
    seen: dict[bytes, str] = {}
    for own in read:
        for sample, peaks in own.peaks.groupby("sample"):
            key = peaks["height"].sort_values().to_numpy().tobytes()
            if key in seen:
                raise InputError(f"samples {seen[key]!r} and {sample!r} are one run, given twice")
            seen[key] = str(sample)
