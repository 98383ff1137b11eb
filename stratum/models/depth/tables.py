"""A depth profile's positions as the tables of a genotype sum, under one proposition.

A table is a function of one dose: ``known + sum(shares[person] * weights[allele])`` over the copies
that an entry stands for. The number of unknowns and the tables' sizes are data, so one compiled
program serves both propositions, and most other samples.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from stratum.arrays import AnyArray, rows_of
from stratum.components.depth import Family
from stratum.engine.graph import Chain, Factor, MarkerGraph, Summand, cheapest_order
from stratum.engine.plan import Room, room_for_any_graphs
from stratum.engine.terms import PLOIDY, entry_count, table_copies, table_ways
from stratum.genetics.genotypes import MAX_CONTRIBUTORS, Proposition
from stratum.genetics.names import identity
from stratum.inference.evidence import MixtureParameters
from stratum.models.depth.observed import Depths, MarkerSignal, first_alleles, first_positions
from stratum.models.factored import REMAINDER, MarkerSum
from stratum.runtime import devices
from stratum.runtime.padding import bucket_size, map_chunks, padded_to

SEEN, MISSED = 1, 2
"""The two kinds of table. With replicates, a position can have both."""
_BLOCK = 8
"""A table is padded to whole blocks of entries, which share their position's numbers."""
_CHUNK = 1024


class PlannedMarker(NamedTuple):
    graph: MarkerGraph
    people: tuple[int, ...]
    """Which contributor each of the graph's unknowns is."""
    positions: list[int]
    kinds: list[int]
    """Of each factor."""
    known: Int[np.ndarray, "alleles contributors"]
    typed: Int[np.ndarray, " alleles"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DepthTables:
    slots: Int[AnyArray, "5 slots"]
    """A slot is what one unknown adds to a position's dose: the position, the person, the source of
    each copy, and the position again if the slot carries its known dose too."""
    known_copies: Int[AnyArray, "positions sources contributors"]
    entry_slots: Int[AnyArray, "chunks unknowns entries"]
    block_positions: Int[AnyArray, "chunks blocks"]
    kinds: Int[AnyArray, " chunks"]
    family: Family = field(metadata={"static": True})
    in_turn: bool = field(metadata={"static": True})

    def __call__(
        self, values: Depths, parameters: MixtureParameters
    ) -> Float[Array, "entries draws"]:
        padded = parameters.padded(MAX_CONTRIBUTORS, values.parameters.loadings.shape[1])
        shares, nuisance = padded.proportions.T, padded.nuisance.T
        if len(shares) == 1:
            return self._of_one_draw(values, shares[0], nuisance[0])[:, None]
        at_once = None if self.in_turn else len(shares)
        draws = shares, nuisance
        return lax.map(lambda draw: self._of_one_draw(values, *draw), draws, batch_size=at_once).T

    def trimmed(self) -> "DepthTables":
        """Without the spare room, as `Plan.trimmed`."""
        chunks = np.count_nonzero(self.kinds)
        return replace(
            self,
            slots=self.slots[:, : 1 + self.entry_slots.max()],
            entry_slots=self.entry_slots[:chunks],
            block_positions=self.block_positions[:chunks],
            kinds=self.kinds[:chunks],
        )

    def _of_one_draw(self, values: Depths, shares: Array, nuisance: Array) -> Array:
        sample, positions = values.parameters.at(nuisance), values.positions
        # Written out, these small products fuse with their neighbours.
        flows = positions.flows[..., 0] + sample.back * positions.flows[..., 1]
        flows += sample.forward * positions.flows[..., 2]
        weights = flows * jnp.exp(sample.log_slope * positions.sizes)
        weights *= rows_of(sample.efficiencies, positions.markers)[:, None]
        # The first position and the first source stand for none, whatever they hold.
        weights = jnp.pad(weights[1:, 1:], ((1, 0), (1, 0)))
        known = (weights * (self.known_copies @ shares)).sum(axis=1)
        position, person, first, second, carrying = self.slots
        width = weights.shape[1]
        copies = [rows_of(weights.ravel(), position * width + at) for at in (first, second)]
        parts = rows_of(shares, person) * (copies[0] + copies[1]) + rows_of(known, carrying)

        law = sample.mean, sample.dispersion, *sample.further
        summary = self.family.summarise(jnp.where(positions.seen, positions.heights, 0.0), *law)
        counts = positions.seen.sum(axis=1)

        def add_unknown(dose: Array, slots: Array) -> tuple[Array, None]:
            return dose + rows_of(parts, slots), None

        def inputs(chunk: tuple[Array, Array], *by_position: Any) -> tuple[Any, ...]:
            # Were this loop unrolled, XLA would work out a gradient's slopes for each unknown anew.
            dose = lax.scan(add_unknown, jnp.zeros(_CHUNK), chunk[0])[0].reshape(-1, _BLOCK)
            by_block = jax.tree.map(lambda column: rows_of(column, chunk[1])[:, None], by_position)
            return dose > 0, jnp.where(dose > 0, dose, 1.0), *by_block

        def seen(chunk: tuple[Array, Array]) -> Array:
            carried, dose, count, heights, noise = inputs(chunk, counts, summary, values.log_noise)
            return jnp.where(carried, self.family.log_seen(dose, 1.0 * count, heights), noise)

        def missed(chunk: tuple[Array, Array]) -> Array:
            carried, dose, count, threshold = inputs(chunk, positions.missed, positions.thresholds)
            log_drop_out = self.family.log_drop_out(dose, 1.0 * threshold, *law)
            return jnp.where(carried, count * log_drop_out, 0.0)

        chunks = self.entry_slots, self.block_positions
        return map_chunks([seen, missed], self.kinds, chunks, self.in_turn).ravel()


def plan_tables(
    signals: Sequence[MarkerSignal],
    planned: Sequence[PlannedMarker],
    shape: tuple[int, ...],
    family: Family,
) -> tuple[list[MarkerSum], DepthTables, Room]:
    """`shape` is that of the profile's positions and their sources."""
    starts, kinds = _table_starts(planned)
    room = room_for_any_graphs([marker.graph for marker in planned], len(kinds) * _CHUNK)
    entry_slots = np.zeros((max(4, *(len(m.people) for m in planned)), room.entries), np.int32)
    block_positions = np.zeros(room.entries // _BLOCK, dtype=np.int32)
    known_copies = np.zeros((*shape, MAX_CONTRIBUTORS), dtype=np.int8)
    # The first slot adds nothing.
    sums, slots, slot = [], [np.zeros((1, 5), dtype=np.int32)], 1
    rows, alleles = first_positions(signals), first_alleles(signals)
    for index, (signal, marker) in enumerate(zip(signals, planned, strict=True)):
        people, graph = marker.people, marker.graph
        here, starts = starts[: len(graph.factors)], starts[len(graph.factors) :]
        for factor, position, start in zip(graph.factors, marker.positions, here, strict=True):
            row, count = rows[index] + position, len(factor.alleles)
            ways = table_ways(len(people), count)
            slots.append(_slots(people, count) * (row, 1, 1, 1, row))
            firsts = slot + entry_count(1, count) * np.arange(len(people))
            stop = start + ways.shape[1]
            slots_read = ways + firsts[:, None] if people else slot
            entry_slots[: max(1, len(people)), start:stop] = slots_read
            block_positions[start // _BLOCK : -(-stop // _BLOCK)] = row
            known = marker.known[list(factor.alleles)]
            known_copies[row, 1 : 1 + count, : known.shape[1]] = known
            slot += len(slots[-1])
        names = [*signal.readings.alleles, REMAINDER][: len(marker.typed)]
        summand = Summand(graph, here, index, alleles[index], marker.typed)
        sums.append(MarkerSum(signal.readings.marker, names, summand, people, 1.0 * marker.known))

    slot_room = bucket_size((16 if room.entries <= 2**16 else 32) * shape[0], slot)
    tables = DepthTables(
        padded_to(np.concatenate(slots, dtype=np.int32), slot_room).T,
        known_copies,
        entry_slots.reshape(len(entry_slots), -1, _CHUNK).swapaxes(0, 1),
        block_positions.reshape(-1, _CHUNK // _BLOCK),
        padded_to(kinds, room.entries // _CHUNK),
        family,
        in_turn=not devices.is_accelerator(),
    )
    return sums, tables, room


def _table_starts(planned: Sequence[PlannedMarker]) -> tuple[list[int], np.ndarray]:
    """Where each factor's table begins, and the kind of each chunk. Like kinds lie together."""
    lengths = np.array([-(-n // _BLOCK) * _BLOCK for m in planned for n in m.graph.table_lengths])
    kinds = np.array([kind for marker in planned for kind in marker.kinds])
    starts, chunks = np.zeros(len(lengths), dtype=int), np.zeros(0, dtype=np.int32)
    for kind in SEEN, MISSED:
        of_kind = lengths[kinds == kind]
        starts[kinds == kind] = len(chunks) * _CHUNK + np.cumsum(of_kind) - of_kind
        chunks = np.r_[chunks, np.full(-(-of_kind.sum() // _CHUNK), kind, dtype=np.int32)]
    return starts.tolist(), chunks


@cache
def _slots(people: tuple[int, ...], sources: int) -> Int[np.ndarray, "slots 5"]:
    """Those of position 1. With no unknowns, one slot carries the known dose."""
    ways = table_copies(1, sources)[: None if people else 1, 0]
    pairs = [[*np.repeat(range(1, 1 + sources), way), 0, 0][:PLOIDY] for way in ways]
    return np.array(
        [(1, person, *pair, at == 0) for at, person in enumerate(people or [0]) for pair in pairs]
    )


def plan_marker(
    signal: MarkerSignal, has_remainder: bool, has_drop_in: bool, proposition: Proposition
) -> PlannedMarker:
    readings, places = signal.readings, signal.readings.places
    rest, positions = len(readings.alleles), signal.with_remainder

    def copies(alleles: Sequence[str]) -> np.ndarray:
        return np.bincount([places.get(identity(a), rest) for a in alleles], minlength=rest + 1)

    pairs = [genotype.get(readings.marker, ()) for genotype in proposition.known.values()]
    pairs += [()] * proposition.unknowns
    known = np.array(list(map(copies, pairs))).T
    typed = copies([a for g in proposition.people.values() for a in g.get(readings.marker, ())])
    # A known person who is untyped at a marker is one more unknown there.
    drawn = tuple(person for person, pair in enumerate(pairs) if not pair)
    alleles = rest + 1 if has_remainder or typed[rest] else rest

    scored = [
        (at, kind)
        for at, position in enumerate(positions if alleles > rest else positions[:-1])
        for kind, needed in [(SEEN, position.heights.any()), (MISSED, not position.heights.all())]
        if needed
    ]
    factors = [Factor(tuple(positions[at].sources)) for at, _ in scored]
    order = cheapest_order(factors, len(drawn))
    scored = [scored[at] for at in order]
    # The product over replicates of 1 - drop_in * [no peak lacks a source], multiplied out.
    chains = Counter({(frozenset[int](), 0): 1})
    for replicate in range(len(readings.samples) if has_drop_in else 0):
        needy = frozenset(
            step
            for step, (at, kind) in enumerate(scored)
            if kind == SEEN and positions[at].heights[replicate]
            if not known[list(positions[at].sources)].any()
        )
        for (carried, power), multiple in list(chains.items()):
            chains[carried | needy, power + 1] += multiple
    graph = MarkerGraph(
        tuple(factors[at] for at in order),
        (PLOIDY,) * len(drawn),
        tuple(Chain(carried, (power,), multiple) for (carried, power), multiple in chains.items()),
    )
    at, kinds = map(list, zip(*scored, strict=True))
    return PlannedMarker(graph, drawn, at, kinds, known[:alleles], typed[:alleles])
