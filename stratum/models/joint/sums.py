"""Genotype sums over tables that are read from other models' tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from stratum.arrays import AnyArray, rows_among
from stratum.engine.graph import Summand
from stratum.engine.plan import Room, room_for_any_graphs
from stratum.genetics.genotypes import MAX_CONTRIBUTORS, Proposition
from stratum.genetics.names import AMELOGENIN
from stratum.inference.evidence import MixtureParameters, shares_in_profile
from stratum.models.factored import Factored, MarkerSum
from stratum.models.joint.factors import Part, entries_read, joint_graph
from stratum.models.likelihood import Tables
from stratum.runtime.padding import padded_to


class NuisanceRows(NamedTuple):
    """Where one profile's parameters are among the joint nuisance parameters."""

    start: int
    stop: int
    shifts: tuple[int, ...] = ()
    """The rows that shift each person's share in this profile."""


Layout = tuple[NuisanceRows, ...]


class JointMarker(NamedTuple):
    alleles: list[str]
    parts: list[Part]
    places: Callable[[Sequence[str]], np.ndarray]
    """Where a person's alleles are among these."""

    @classmethod
    def of(cls, sources: Mapping[int, MarkerSum]) -> "JointMarker":
        """From the sums, by profile, of profiles that have the same alleles."""
        first = next(iter(sources.values()))
        parts = [Part(*source, np.arange(len(first.alleles))) for source in sources.items()]
        return cls(first.alleles, parts, first.places)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class JointTables:
    """Each entry is one of some profile's tables."""

    of_profiles: tuple[Tables, ...]
    profiles: Int[AnyArray, " entries"]
    entries: Int[AnyArray, " entries"]
    layout: Layout = field(metadata={"static": True})

    def __call__(self, values: Any, parameters: MixtureParameters) -> Float[Array, "entries draws"]:
        rows = max(max([stop, *(shift + 1 for shift in shifts)]) for _, stop, shifts in self.layout)
        proportions, decays, nuisance = parameters.padded(MAX_CONTRIBUTORS, rows)
        tables = []
        for at, (start, stop, shifts) in enumerate(self.layout):
            shares = shares_in_profile(proportions, nuisance[np.array(shifts, dtype=int)])
            its_values = values[at] if len(self.layout) > 1 else values
            its_parameters = MixtureParameters(shares, decays, nuisance[start:stop])
            tables.append(self.of_profiles[at](its_values, its_parameters))
        return rows_among(tables, self.profiles, self.entries)


def joint_sums(
    markers: Mapping[str, JointMarker],
    first_alleles: Sequence[int],
    of_profiles: Sequence[Tables],
    layout: Layout,
    proposition: Proposition,
) -> tuple[list[MarkerSum], JointTables, Room]:
    sums, reads, entries = [], [], 0
    for index, (name, marker) in enumerate(markers.items()):
        people, first = proposition.people.values(), first_alleles[index]
        typed = _copies(marker, [a for genotype in people for a in genotype.get(name, ())])
        for fixed, chance in _fixed_copies(name, marker, proposition):
            graph, drawn, pieces = joint_graph(marker.parts, fixed, len(layout))
            *starts, entries = np.cumsum([entries, *graph.table_lengths], dtype=object)
            summand = Summand(graph, starts, index, first, typed, name != AMELOGENIN, chance)
            sums.append(MarkerSum(name, marker.alleles, summand, drawn, fixed))
            reads += [(piece, fixed, drawn) for piece in pieces]
    room = room_for_any_graphs([marker_sum.graph for marker_sum in sums], entries)
    read = [entries_read(*arguments) for arguments in reads]
    profiles = np.repeat([piece.part.profile for piece, _, _ in reads], list(map(len, read)))
    profiles = padded_to(profiles.astype(np.int8), room.entries)
    indices = padded_to(np.concatenate(read).astype(np.int32), room.entries)
    return sums, JointTables(tuple(of_profiles), profiles, indices, layout), room


def with_relative(unrelated: Factored, proposition: Proposition, nuisance: int) -> Factored:
    """Bring in any relative, given the sums with an unrelated person in their place."""
    if not proposition.relative:
        return unrelated
    markers = {marker_sum.marker: JointMarker.of({0: marker_sum}) for marker_sum in unrelated.sums}
    firsts = [marker_sum.summand.first_allele for marker_sum in unrelated.sums]
    layout = (NuisanceRows(0, nuisance),)
    sums, tables, room = joint_sums(markers, firsts, [unrelated.tables], layout, proposition)
    return unrelated._replace(sums=sums, tables=tables, room=room)


def _copies(marker: JointMarker, alleles: Sequence[str]) -> np.ndarray:
    return np.bincount(marker.places(alleles), minlength=len(marker.alleles))


def _fixed_copies(
    name: str, marker: JointMarker, proposition: Proposition
) -> list[tuple[np.ndarray, float]]:
    """The contributors' copies that are not drawn, and their chance, for each way of descent."""
    fixed = np.zeros((len(marker.alleles), proposition.contributors))
    if name == AMELOGENIN:
        fixed += _copies(marker, ["X"])[:, None]
    for person, genotype in enumerate(proposition.known.values()):
        if name in genotype:
            fixed[:, person] = _copies(marker, genotype[name])
    if proposition.relative is None or name == AMELOGENIN:
        return [(fixed, 1.0)]
    column = np.arange(proposition.contributors) == len(proposition.known)
    shared = proposition.relative.shared(proposition.people[proposition.relative.of].get(name, ()))
    return [(fixed + np.outer(_copies(marker, same), column), p) for same, p in shared.items()]
