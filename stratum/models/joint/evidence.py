"""Several profiles of the same people, each under its own model, as one piece of evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from jax.tree_util import Partial
from jaxtyping import Int

from stratum.arrays import AnyArray, namespace, segment_sum
from stratum.engine.plan import bytes_needed
from stratum.errors import InputError
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Proposition
from stratum.inference.evidence import Nuisance
from stratum.models.factored import Alleles, Factored, FactoredEvidence, MarkerSum
from stratum.models.frequencies import Pooling, first_rows, plan_pooling, table_rows
from stratum.models.joint.alleles import Naming, shared_marker
from stratum.models.joint.sums import Layout, NuisanceRows, joint_sums
from stratum.models.likelihood import Response
from stratum.runtime.lockstep import Task
from stratum.runtime.padding import bucket_size


class Member(NamedTuple):
    label: str
    evidence: FactoredEvidence
    naming: Naming


class _Joining(NamedTuple):
    """How the profiles' responses make up the joint one."""

    responders: tuple[Partial, ...]
    renamed_rows: tuple[Int[AnyArray, " rows"], ...]
    """To which row of its profile's table each of the user's adds, counting from 1."""
    pooling: Pooling
    markers: Int[AnyArray, "profiles markers"]
    """Each joint marker's place among a profile's, counting from 1."""

    def respond(self, models: tuple[Any, ...], tables: tuple[AnyArray, ...]) -> Response:
        renamed = [
            segment_sum(rows, places, 1 + len(rows))[1:]
            for rows, places in zip(tables, self.renamed_rows, strict=True)
        ]
        each = zip(self.responders, models, renamed, strict=True)
        return self.joined([respond((model,), (rows,)) for respond, model, rows in each], renamed)

    def joined(self, responses: Sequence[Response], tables: Sequence[AnyArray]) -> Response:
        xp = namespace(responses, tables)
        values, frequencies, drop_in, constants = zip(*responses, strict=True)
        by_variant = self.pooling.of_variants(*tables, *frequencies)
        pooled = self.pooling.pooled(by_variant, len(by_variant))
        by_profile = zip(constants, self.markers, strict=True)
        log_constants = sum(xp.pad(part, (1, 0))[at] for part, at in by_profile)
        return Response(values, pooled, xp.concatenate(drop_in), log_constants)


@dataclass(frozen=True)
class JointEvidence(FactoredEvidence):
    """The profiles share the genotypes and nothing else, unless they are of one mixture."""

    members: Sequence[Member]
    finest: Mapping[str, int]
    """By marker, the profile that has the finest names for it."""
    shifted: int
    """How many people's shares may differ between the profiles: all, or none."""

    @cached_property
    def markers(self) -> list[str]:
        return list(dict.fromkeys(m for member in self.members for m in member.evidence.markers))

    @property
    def notes(self) -> list[tuple[str, str]]:
        each = ((member.label, member.evidence.notes) for member in self.members)
        return [(marker, f"{label}: {note}") for label, notes in each for marker, note in notes]

    @cached_property
    def nuisance(self) -> list[Nuisance]:
        """Each profile's, and then the shifts in the shares of each after the first."""
        named = [
            parameter._replace(name=f"{member.label}: {parameter.name}")
            for member in self.members
            for parameter in member.evidence.nuisance
        ]
        return named + [
            Nuisance(member.label, resolution=0.1, person=person)
            for member in self.members[1:]
            for person in range(self.shifted)
        ]

    @property
    def personal_degradation(self) -> bool:
        return any(member.evidence.personal_degradation for member in self.members)

    @property
    def settings(self) -> dict[str, Any]:
        return {"same_proportions": not self.shifted}

    @property
    def cells(self) -> float:
        return min(member.evidence.cells for member in self.members[: 1 if self.shifted else None])

    @property
    def log_likelihood_without_dna(self) -> float:
        return sum(member.evidence.log_likelihood_without_dna for member in self.members)

    def describe(self, nuisance: AnyArray) -> dict[str, AnyArray]:
        return {
            f"{member.label}: {name}": value
            for member, (start, stop, _) in zip(self.members, self._layout, strict=True)
            for name, value in member.evidence.describe(nuisance[start:stop]).items()
        }

    def in_natural_units(self, nuisance: AnyArray) -> dict[str, AnyArray]:
        shifts = nuisance[self._layout[-1].stop :]
        return self.describe(nuisance) | dict(zip(self._shift_names, shifts, strict=True))

    def standardised(self, values: Mapping[str, AnyArray], ones: AnyArray) -> AnyArray:
        rows = []
        for label, evidence, _ in self.members:
            prefix = f"{label}: "
            given = {n.removeprefix(prefix): v for n, v in values.items() if n.startswith(prefix)}
            rows += list(evidence.standardised(given, ones))
        rows += [values.get(name, 0 * ones) for name in self._shift_names]
        return namespace(ones).asarray(rows).reshape(len(rows), len(ones))

    @property
    def _shift_names(self) -> list[str]:
        return [f"{n.name}: shift {n.person + 1}" for n in self.nuisance if n.person is not None]

    def alleles(self, marker: str) -> list[str]:
        each = (member.evidence for member in self.members if marker in member.evidence.markers)
        return list(dict.fromkeys(a for evidence in each for a in evidence.alleles(marker)))

    def memory(self, proposition: Proposition) -> float:
        return bytes_needed([marker_sum.graph for marker_sum in self.factored(proposition).sums])

    def prepared(self) -> Task[None]:
        for member in self.members:
            yield from member.evidence.prepared()

    def unplaced(self, alleles: Alleles, pooled: bool = True) -> dict[str, list[str]]:
        lacking: dict[str, list[str]] = {}
        for _, evidence, naming in self.members:
            named = {m: naming(m, list(alleles[m])) for m in evidence.markers if m in alleles}
            lacking |= evidence.unplaced(named, evidence.pools_people)
        return lacking

    def factor(self, proposition: Proposition) -> Factored:
        if self.shifted not in (0, *range(proposition.contributors, self.shifted + 1)):
            raise InputError(f"this evidence was observed for up to {self.shifted} contributors")
        # With everyone as an unknown, a profile's tables cover whatever copies they are given.
        anyone = Proposition(proposition.contributors, theta=proposition.theta)
        each = [member.evidence.factor(anyone) for member in self.members]
        sources: dict[str, dict[int, MarkerSum]] = {marker: {} for marker in self.markers}
        for profile, factored in enumerate(each):
            for marker_sum in factored.sums:
                sources[marker_sum.marker][profile] = marker_sum

        namings = [member.naming for member in self.members]
        tables = [member.evidence.tables[0] for member in self.members]
        markers, pools, firsts = {}, [], [0]
        places = np.zeros((len(each), bucket_size(32, len(sources))), dtype=np.int32)
        for at, (name, sums) in enumerate(sources.items()):
            typed = [a for genotype in proposition.people.values() for a in genotype.get(name, ())]
            finest, first = self.finest[name], firsts[-1]
            markers[name], pool = shared_marker(sums, namings, finest, tables[finest], typed, first)
            pools.append(pool)
            firsts.append(first + len(markers[name].alleles))
            places[list(sums), at] = [1 + marker_sum.summand.marker for marker_sum in sums.values()]

        renamed = tuple(map(_renamed_rows, self.tables, tables, namings))
        pooling = plan_pooling(pools, tables[0].minimum)
        joining = _Joining(tuple(f.respond for f in each), renamed, pooling, places)
        rows = [np.asarray(table_rows(table)) for table in tables]
        response = joining.joined([f.response for f in each], rows)
        parts = joint_sums(markers, firsts, [f.tables for f in each], self._layout, proposition)
        return Factored(*parts, response, Partial(_Joining.respond, joining), proposition.theta)

    @cached_property
    def _layout(self) -> Layout:
        ends = np.cumsum([member.evidence.nuisance_count for member in self.members]).tolist()
        shifts = np.arange(ends[-1], self.nuisance_count).reshape(len(ends) - 1, -1).tolist()
        return tuple(map(NuisanceRows, [0, *ends], ends, map(tuple, [(), *shifts])))


def _renamed_rows(given: Frequencies, renamed: Frequencies, naming: Naming) -> np.ndarray:
    places, firsts = [], first_rows(renamed)
    for marker, shares in given.markers.items():
        names = renamed.markers.get(marker, ())
        rows = {name: at for at, name in enumerate(names, 1 + firsts.get(marker, 0))}
        same = not rows or list(rows) == list(shares)
        places += [rows.get(name, 0) for name in (shares if same else naming(marker, list(shares)))]
    return np.array(places, dtype=np.int32)
