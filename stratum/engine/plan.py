"""The plan of a genotype sum: its terms and their order, as padded arrays of integers.

All messages lie end to end in one array, and all tables in another. The number of unknowns and the
graphs are data, and sizes are rounded up, so one compiled program serves many samples.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Int

from stratum.arrays import AnyArray
from stratum.engine.graph import MarkerGraph, Summand
from stratum.engine.prior import Prior, chain_places, plan_prior
from stratum.engine.run import InTurn, InWaves
from stratum.engine.terms import (
    END_STATE,
    Chunking,
    Step,
    Terms,
    message_length,
    step_terms,
    term_count,
)
from stratum.errors import InputError
from stratum.runtime import devices
from stratum.runtime.padding import bucket_size, padded_to

Key = TypeVar("Key", bound=Hashable)

_SURELY_FITS = 1e9
_WAVES = 48
"""Enough for the longest marker of a usual kit."""


class Room(NamedTuple):
    """The sizes to which a plan's arrays are padded. One that is too small is doubled."""

    entries: int
    states: int
    steps: int
    chunks: int
    chunking: Chunking


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """Everything that the sum needs, apart from the tables, the frequencies and theta."""

    schedule: InTurn | InWaves
    prior: Prior
    ends: Int[AnyArray, "markers chains"]
    """Where each chain's total lies among the messages."""
    markers: Int[AnyArray, " entries"]
    """The marker of each table entry."""
    entries: Int[AnyArray, ""]
    """How many are in use."""
    states: int = field(metadata={"static": True})

    @property
    def in_turn(self) -> bool:
        return isinstance(self.schedule, InTurn)

    def trimmed(self) -> "Plan":
        """Without the spare room, which in a stack would be copied for every sample."""
        chunks = 1 + np.flatnonzero(self.schedule.terms.targets.any(axis=1)).max()
        terms = Terms(*(part[:chunks] for part in self.schedule.terms))
        return replace(
            self,
            schedule=self.schedule._replace(terms=terms),
            prior=self.prior._replace(terms=self.prior.terms[:, : self.entries]),
            markers=self.markers[: self.entries],
            states=int(self.ends.max()) + 1,
        )


class _Program(NamedTuple):
    """One graph's steps. Its messages are numbered from 1, and 0 is the start of every chain."""

    kinds: list[Step]
    steps: Int[np.ndarray, "4 steps"]
    """The kind of each, its source, its factor and its target."""
    ends: Int[np.ndarray, " chains"]
    states: int


def plan_sum(summands: Sequence[Summand], alleles: int, room: Room) -> Plan:
    """Plan for the current device, with frequencies of so many `alleles`."""
    programs = [_program(summand.graph) for summand in summands]
    kinds = dict.fromkeys(kind for program in programs for kind in program.kinds)
    terms, spans = end_to_end({k: step_terms(*k, room.chunking) for k in kinds}, room.chunks)

    places, shape = chain_places(summands)
    ends, markers = np.zeros(shape, dtype=np.int32), np.zeros(room.entries, dtype=np.int32)
    lanes, free, used = [], END_STATE, 0
    for summand, program, at in zip(summands, programs, places, strict=True):
        kind, source, factor, target = program.steps
        offsets = np.where(source, source + free, 0), np.take(summand.starts, factor), target + free
        lanes.append(np.column_stack([np.array([spans[k] for k in program.kinds])[kind], *offsets]))
        ends[at] = program.ends + free + END_STATE
        free += program.states
        for start, length in zip(summand.starts, summand.graph.table_lengths, strict=True):
            markers[start : start + length] = summand.marker
            used = max(used, start + length)

    schedule: InTurn | InWaves
    if devices.is_accelerator():
        schedule = InWaves(terms, _waves(lanes, room.entries / used))
    else:
        steps = np.concatenate(lanes, dtype=np.int32)
        count = np.array(len(steps), dtype=np.int32)
        schedule = InTurn(terms, padded_to(steps, bucket_size(room.steps, len(steps))), count)
    prior, states = plan_prior(summands, room.entries, alleles), bucket_size(room.states, free + 1)
    return Plan(schedule, prior, ends, markers, np.array(used, dtype=np.int32), states)


@lru_cache(maxsize=4096)
def _program(graph: MarkerGraph) -> _Program:
    kinds: dict[Step, int] = {}
    # Chains that begin alike share those steps.
    messages: dict[tuple[int, Step], int] = {}
    steps, ends, free = [], [], 1
    for chain in graph.steps:
        source = 0
        for factor, step in enumerate(chain):
            if (source, step) not in messages:
                steps.append((kinds.setdefault(step, len(kinds)), source, factor, free))
                messages[source, step], free = free, free + message_length(*step)
            source = messages[source, step]
        ends.append(source)
    return _Program(list(kinds), np.array(steps).T, np.array(ends), free - 1)


def _waves(lanes: list[np.ndarray], spare: float) -> Int[np.ndarray, "waves 4 width"]:
    """Fill each wave with the next step of each lane, those with the most steps left first."""
    chunks = sum(int((lane[:, 1] - lane[:, 0]).sum()) for lane in lanes)
    # The width goes by the room and not by the sample, so that samples share a program.
    width = bucket_size(8, int(chunks * spare / _WAVES))
    waiting, waves = [lane.tolist()[::-1] for lane in lanes], []
    while waiting := sorted(filter(None, waiting), key=len, reverse=True):
        wave, filled = np.zeros((4, width), dtype=np.int32), 0
        for lane in waiting:
            first, stop, *offsets = lane[-1]
            taken = min(stop - first, width - filled)
            wave[0, filled : filled + taken] = np.arange(first, first + taken)
            wave[1:, filled : filled + taken] = np.array(offsets)[:, None]
            lane[-1][0], filled = first + taken, filled + taken
            if first + taken == stop:
                lane.pop()
            if filled == width:
                break
        waves.append(wave)
    return padded_to(np.array(waves), -(-len(waves) // _WAVES) * _WAVES)


def end_to_end(parts: Mapping[Key, Terms], room: int) -> tuple[Terms, dict[Key, tuple[int, int]]]:
    """Several lists of terms as one, after a first chunk of padding, and the chunks of each."""
    bounds = np.cumsum([1, *(len(part.targets) for part in parts.values())]).tolist()
    joined = []
    for column in zip(*parts.values(), strict=True):
        joined.append(np.zeros((bucket_size(room, bounds[-1]), *column[0].shape[1:]), np.int32))
        np.concatenate(column, out=joined[-1][1 : bounds[-1]])
    return Terms(*joined), dict(zip(parts, pairwise(bounds), strict=True))


def room_for_any_graphs(graphs: Sequence[MarkerGraph], entries: int) -> Room:
    """One of a few classes of size. Raise `InputError` if the sum would not fit in memory."""
    room = _measure(graphs, entries)[0]
    chunking = Chunking(row_length=1, rows=128)
    return Room(room, 2 * room, 2048, 4 * room // chunking.rows, chunking)


def bytes_needed(graphs: Sequence[MarkerGraph]) -> float:
    """About the peak memory of planning and differentiating the sum. Over the limit, it raises."""
    return _measure(graphs, sum(sum(graph.table_lengths) for graph in graphs))[1]


def _measure(graphs: Sequence[MarkerGraph], entries: int) -> tuple[int, float]:
    programs = list(map(_program, graphs))
    kinds = {kind for program in programs for kind in program.kinds}
    states, terms = sum(p.states for p in programs), sum(term_count(*kind) for kind in kinds)
    unknowns, needed = max(len(graph.copies) for graph in graphs), max(entries, states // 4)
    room = bucket_size(2**16 if needed <= 2**18 else 2**20, needed)
    size = room * (56 + 12 * max(4, unknowns)) + 24 * bucket_size(2 * room, states)
    size += 12 * terms + 24 * bucket_size(4 * room, terms)
    # Beyond 32 GB, indices would outgrow 32 bits.
    if size > _SURELY_FITS and size > (limit := min(0.6 * devices.device_bytes(), 32e9)):
        raise InputError(
            f"the genotype sum for {unknowns} unknowns with up to "
            f"{max(len(kind.window) for kind, _ in kinds)} alleles linked by stutter needs about "
            f"{size / 1e9:,.0f} GB, and the limit is {limit / 1e9:.0f}; use fewer unknowns, "
            "fewer kinds of stutter or a higher threshold"
        )
    return room, size
