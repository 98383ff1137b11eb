"""The genotype sum over tables that are read from other models' tables."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, Float, Int

from stratum.engine.circuit_plan import entry_room, plan_circuit
from stratum.engine.recursion import rows_of
from stratum.engine.sweep import Circuit, total
from stratum.genetics.genotypes import Proposition
from stratum.genetics.names import AMELOGENIN
from stratum.models.base import MixtureParameters
from stratum.models.factored import Factored, MarkerSum
from stratum.models.joint.factors import Part, entries_read, joint_graph
from stratum.runtime.padding import padded_to
from stratum.runtime.precision import require_double_precision


class JointMarker(NamedTuple):
    alleles: list[str]
    frequencies: Float[np.ndarray, " alleles"]
    parts: list[Part]
    places: Callable[[Sequence[str]], np.ndarray]
    """Where a person's alleles are among these."""

    @classmethod
    def of(cls, *sources: MarkerSum) -> "JointMarker":
        """From sums that have the same alleles."""
        first = sources[0]
        parts = [Part(source, np.arange(len(first.alleles))) for source in sources]
        return cls(first.alleles, first.graph.frequencies, parts, first.places)


def joint_factored(
    markers: Mapping[str, JointMarker], log_tables: Partial, proposition: Proposition
) -> Factored:
    """`log_tables` gives the tables of all the parts, in which they begin where they say."""
    sums, reads, entries = [], [], 0
    for name, marker in markers.items():
        people = proposition.people.values()
        typed = _copies(
            marker, [allele for genotype in people for allele in genotype.get(name, ())]
        )
        for fixed, chance in _fixed_copies(name, marker, proposition):
            graph, drawn, pieces = joint_graph(marker.parts, fixed, marker.frequencies, typed)
            *starts, entries = np.cumsum([entries, *graph.table_lengths], dtype=object)
            log_weight = np.log(chance) + sum(part.source.log_weight for part in marker.parts)
            sums.append(MarkerSum(name, marker.alleles, graph, starts, drawn, fixed, log_weight))
            reads += [(piece, fixed, drawn) for piece in pieces]
    room = entry_room([own.graph for own in sums], entries)
    index = np.concatenate([entries_read(*own) for own in reads]).astype(np.int32)
    return Factored(sums, Partial(_read, log_tables, jax.device_put(padded_to(index, room))), room)


def with_relative(unrelated: Factored, proposition: Proposition) -> Factored:
    """From the same proposition with an unrelated person in the relative's place."""
    markers = {own.marker: JointMarker.of(own) for own in unrelated.sums}
    return joint_factored(markers, unrelated.log_tables, proposition)


def _read(log_tables: Partial, index: Array, parameters: MixtureParameters) -> Array:
    return rows_of(log_tables(parameters), index)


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
    return [(fixed + np.outer(_copies(marker, own), column), p) for own, p in shared.items()]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class JointLikelihood:
    """`jit`, `vmap` and `grad` pass through it. Forward mode, and so `hessian`, may not."""

    markers: int = field(metadata={"static": True})
    log_tables: Partial
    circuit: Circuit
    log_prior: Float[Array, " entries"]
    owners: Int[Array, " entries"]
    sums: Int[Array, "markers descents"]
    log_weights: Float[Array, "markers descents"]

    @classmethod
    def of(cls, factored: Factored) -> "JointLikelihood":
        require_double_precision()
        markers = list(dict.fromkeys(own.marker for own in factored.sums))
        graphs = [own.graph for own in factored.sums]
        starts = np.concatenate([own.starts for own in factored.sums])
        circuit = plan_circuit(graphs, starts, factored.entries)
        log_prior = np.zeros(factored.entries)
        owners = np.full(factored.entries, len(circuit.ends), dtype=np.int32)
        sums = np.zeros((len(markers), 4), np.int32)
        log_weights = np.full((len(markers), 4), -np.inf)
        for index, own in enumerate(factored.sums):
            owners[own.starts[0] : own.starts[-1] + own.graph.table_lengths[-1]] = index
            row = markers.index(own.marker)
            at = row, np.isfinite(log_weights[row]).sum()
            sums[at] = index
            log_weights[at] = own.log_weight + own.graph.add_log_prior(log_prior, own.starts)
        arrays = jax.device_put((log_prior, owners, sums, log_weights))
        return cls(len(markers), factored.log_tables, circuit, *arrays)

    def __call__(self, parameters: MixtureParameters) -> Float[Array, " draws"]:
        return self.by_marker(parameters).sum(axis=0)

    def by_marker(self, parameters: MixtureParameters) -> Float[Array, "markers draws"]:
        require_double_precision()
        return self._by_marker(parameters)

    @jax.jit
    def _by_marker(self, parameters: MixtureParameters) -> Array:
        def one_draw(draw: MixtureParameters) -> Array:
            logs = self.log_tables(MixtureParameters(*(own[:, None] for own in draw)))[:, 0]
            found = total(self.circuit, logs + self.log_prior, self.owners)
            return jax.nn.logsumexp(found[self.sums] + self.log_weights, axis=1)

        return lax.map(one_draw, MixtureParameters(*(own.T for own in parameters))).T
