"""The evidence of a case: one profile, or several of the same people under their own models."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple, Unpack

import pandas as pd

from stratum.cases.calibration import CalibrationSource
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
from stratum.models.factored import FactoredEvidence
from stratum.models.joint.alleles import Naming
from stratum.models.joint.evidence import JointEvidence, Member
from stratum.runtime.lockstep import finish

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
    def of(
        cls, profile: Profile, frequencies: FrequencySource | None, floor: float | None
    ) -> "_Read":
        source = frequencies if profile.frequencies is None else profile.frequencies
        table = read_frequencies(source, floor)
        current().inputs.extend(profile.record.inputs)
        current().notes.extend(profile.record.notes)
        whole = read_profiles(profile.evidence)
        return cls(whole, replicates_of(whole, profile.samples), profile.model, table)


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
    profiles = [profile for profile in given if isinstance(profile, Profile)]
    if not profiles:
        profiles = [Profile(evidence, **of_one)]
    elif len(profiles) < len(given) or any(
        not _is_unset(option) for name, option in of_one.items() if name != "device"
    ):
        raise InputError("for joint evidence, each Profile has its own files, samples and model")
    if len(profiles) > MAX_PROFILES:
        raise InputError(f"the limit is {MAX_PROFILES} profiles, not {len(profiles)}")
    read = [_Read.of(profile, frequencies, min_frequency) for profile in profiles]
    if len(read) > 1:
        case = _joined(read, propositions, same_proportions)
    with working_on(*(profile.peaks for profile in read)):
        yield case if len(read) > 1 else finish(observe(*read[0][1:], propositions))


def _is_unset(option: object) -> bool:
    return option is None or (isinstance(option, tuple | list) and not option)


def observe_jointly(
    profiles: Sequence[Profile],
    frequencies: FrequencySource | None = None,
    typed: Mapping[str, Genotype] | None = None,
    *,
    contributors: int,
    same_proportions: bool = False,
) -> FactoredEvidence:
    """As a model's `observe`, for several profiles of up to so many `contributors`."""
    if not 2 <= len(profiles) <= MAX_PROFILES:
        raise InputError(f"joint evidence has 2 to {MAX_PROFILES} profiles, not {len(profiles)}")
    read = [_Read.of(profile, frequencies, None) for profile in profiles]
    shifted = 0 if same_proportions else Proposition(contributors).contributors
    return _joint_evidence(read, shifted, typed or {})


def _joined(read: list[_Read], propositions: Sequence[Proposition], same: bool) -> Case:
    people = everyone_in(propositions)
    joint = _joint_evidence(read, 0 if same else max(p.contributors for p in propositions), people)
    members, finest = joint.members, {m: joint.members[at] for m, at in joint.finest.items()}
    markers = {m: member.evidence.tables[0].markers.get(m, {}) for m, member in finest.items()}
    table = Frequencies(markers, read[0].table.minimum)
    namings = {marker: member.naming for marker, member in finest.items()}
    finely = {name: _finely_named(name, genotype, namings) for name, genotype in people.items()}
    renamed = [proposition.with_people(finely) for proposition in propositions]
    notes = all_notes(joint, table, renamed)
    each = [
        settings_of(profile.peaks, profile.model, evidence.tables[0], evidence)
        for profile, (_, evidence, _) in zip(read, members, strict=True)
    ]
    samples = [sample for settings in each for sample in settings["samples"]]
    shared = {"samples": samples, "profiles": each} | joint.settings
    return Case(joint, notes, shared, list(propositions), [profile[1:] for profile in read])


def _joint_evidence(
    read: list[_Read], shifted: int, people: Mapping[str, Genotype]
) -> JointEvidence:
    _refuse_one_run_twice(read)
    lengths = RepeatNumbers(_all_names(read, people))
    namings = [Naming(all(map(is_length, called(one.peaks)["allele"])), lengths) for one in read]
    tables, finest, renamed = {}, {}, {}
    for at in sorted(range(len(read)), key=lambda at: namings[at].by_length):
        (_, peaks, model, given), naming = read[at], namings[at]
        with working_on(peaks):
            table = renamed[at] = _renamed(given, naming, peaks)
            for marker in model.observe(peaks, table, {}).markers:
                if marker not in finest:
                    tables[marker], finest[marker] = table.markers.get(marker, {}), at
                elif not naming.by_length:
                    _refuse_other_names(marker, Frequencies(tables), table)
    finest_names = {marker: namings[at] for marker, at in finest.items()}
    finely = {name: _finely_named(name, given, finest_names) for name, given in people.items()}

    # A profile must have a place for every allele that an unknown can have, or that another shows.
    members = []
    for at, ((_, peaks, model, _), naming) in enumerate(zip(read, namings, strict=True)):
        with working_on(peaks):
            scored = set(renamed[at].markers) & set(finest)
            typed = {
                name: {m: tuple(naming(m, pair)) for m, pair in genotype.items() if m in scored}
                for name, genotype in finely.items()
            }
            wanted = {marker: naming(marker, list(tables[marker])) for marker in scored}
            evidence = observe_with_room(peaks, model, renamed[at], typed, wanted)
        members.append(Member(f"profile {at + 1}", evidence, naming))
    return JointEvidence(
        members,
        finest,
        shifted,
        models=tuple(profile.model for profile in read),
        tables=tuple(profile.table for profile in read),
        observe_again=lambda more: _joint_evidence(read, shifted, {**people, **more}),
    )


def _all_names(read: list[_Read], people: Mapping[str, Genotype]) -> Iterator[tuple[str, str]]:
    for profile in read:
        calls = called(profile.whole)[["marker", "allele"]]
        yield from calls.drop_duplicates().itertuples(index=False)
        yield from ((m, allele) for m, table in profile.table.markers.items() for allele in table)
    for genotype in people.values():
        yield from ((marker, allele) for marker, pair in genotype.items() for allele in pair)


def _renamed(table: Frequencies, naming: Naming, peaks: pd.DataFrame) -> Frequencies:
    """For a profile that names lengths, with the sequences of each length added up."""
    if not naming.by_length:
        return table
    notation = Notation(dict.fromkeys(peaks["marker"], DETAIL["length"]), naming.lengths)
    markers = notation.table(table).markers
    of_lengths = {m: shares for m, shares in markers.items() if all(map(is_length, shares))}
    return replace(table, markers=of_lengths)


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
    for profile in read:
        for sample, peaks in profile.peaks.groupby("sample"):
            key = peaks["height"].sort_values().to_numpy().tobytes()
            if key in seen:
                raise InputError(f"samples {seen[key]!r} and {sample!r} are one run, given twice")
            seen[key] = str(sample)
