"""Several profiles of the same people, each under its own model, as one piece of evidence."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Array

from stratum.engine.circuit_plan import bytes_needed
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import MAX_CONTRIBUTORS, Proposition
from stratum.models.base import MixtureParameters, Nuisance, shares_in_profile
from stratum.models.factored import Factorable, Factored, MarkerSum
from stratum.models.joint.alleles import Naming, shared_marker
from stratum.models.joint.likelihood import JointLikelihood, joint_factored


class Member(NamedTuple):
    label: str
    evidence: Factorable
    naming: Naming


@dataclass(frozen=True)
class JointEvidence:
    """The profiles share the genotypes and nothing else, unless they are of one mixture."""

    members: Sequence[Member]
    table: Frequencies
    """Each marker's frequencies, under the finest names that any profile has for it."""
    finest: Mapping[str, Naming]
    shifted: int
    """How many people's shares may differ between the profiles: all, or none."""

    @cached_property
    def markers(self) -> list[str]:
        return list(dict.fromkeys(m for own in self.members for m in own.evidence.markers))

    @property
    def notes(self) -> list[tuple[str, str]]:
        return [
            (m, f"{own.label}: {note}") for own in self.members for m, note in own.evidence.notes
        ]

    @cached_property
    def nuisance(self) -> list[Nuisance]:
        """Each profile's own, and then the shifts in the shares of each after the first."""
        named = [
            parameter._replace(name=f"{own.label}: {parameter.name}")
            for own in self.members
            for parameter in own.evidence.nuisance
        ]
        return named + [
            Nuisance(own.label, resolution=0.1, person=person)
            for own in self.members[1:]
            for person in range(self.shifted)
        ]

    @property
    def nuisance_count(self) -> int:
        return len(self.nuisance)

    @property
    def personal_degradation(self) -> bool:
        return any(own.evidence.personal_degradation for own in self.members)

    @property
    def settings(self) -> dict[str, Any]:
        return {"same_proportions": not self.shifted}

    @property
    def cells(self) -> float:
        return min(own.evidence.cells for own in self.members[: 1 if self.shifted else None])

    @property
    def log_likelihood_without_dna(self) -> float:
        return sum(own.evidence.log_likelihood_without_dna for own in self.members)

    def describe(self, nuisance: np.ndarray) -> dict[str, float]:
        return {
            f"{own.label}: {name}": value
            for own, (start, stop, _) in zip(self.members, self._layout, strict=True)
            for name, value in own.evidence.describe(nuisance[start:stop]).items()
        }

    def alleles(self, marker: str) -> list[str]:
        each = (own.evidence for own in self.members if marker in own.evidence.markers)
        return list(dict.fromkeys(allele for own in each for allele in own.alleles(marker)))

    def memory(self, proposition: Proposition) -> float:
        return bytes_needed([own.graph for own in self.factored(proposition).sums])

    def likelihood(self, proposition: Proposition) -> JointLikelihood:
        return JointLikelihood.of(self.factored(proposition))

    def factored(self, proposition: Proposition) -> Factored:
        # With everyone as an unknown, a profile's tables cover whatever copies they are given.
        anyone = Proposition(proposition.contributors, theta=proposition.theta)
        each = [own.evidence.factored(anyone) for own in self.members]
        sources: dict[str, list[tuple[MarkerSum, Naming]]] = {m: [] for m in self.markers}
        start = 0
        for member, factored in zip(self.members, each, strict=True):
            for own in factored.sums:
                moved = own._replace(starts=[start + at for at in own.starts])
                sources[own.marker].append((moved, member.naming))
            start += factored.entries

        markers = {}
        for name, own_sources in sources.items():
            typed = [a for genotype in proposition.people.values() for a in genotype.get(name, ())]
            markers[name] = shared_marker(own_sources, self.table, self.finest[name], typed)
        tables = _Tables([own.log_tables for own in each], self._layout, self.nuisance_count)
        return joint_factored(markers, Partial(_Tables.__call__, tables), proposition)

    @cached_property
    def _layout(self) -> tuple[tuple[int, int, tuple[int, ...]], ...]:
        """Where each profile's own parameters begin and end, and where its shifts are."""
        ends = np.cumsum([own.evidence.nuisance_count for own in self.members]).tolist()
        shifts = np.arange(ends[-1], self.nuisance_count).reshape(len(ends) - 1, -1).tolist()
        return tuple(zip([0, *ends], ends, map(tuple, [(), *shifts]), strict=False))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Tables:
    of_profiles: list[Partial]
    layout: tuple[tuple[int, int, tuple[int, ...]], ...] = field(metadata={"static": True})
    nuisance: int = field(metadata={"static": True})

    def __call__(self, parameters: MixtureParameters) -> Array:
        proportions, decays, nuisance = parameters.padded(MAX_CONTRIBUTORS, self.nuisance)
        tables = []
        for log_tables, (start, stop, shifts) in zip(self.of_profiles, self.layout, strict=True):
            shares = shares_in_profile(proportions, nuisance[np.array(shifts, dtype=int)])
            tables.append(log_tables(MixtureParameters(shares, decays, nuisance[start:stop])))
        return jnp.concatenate(tables)
