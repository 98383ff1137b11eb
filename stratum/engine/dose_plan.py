"""The plan of a genotype sum whose every table is a function of one weighted dose.

The number of unknowns, the graphs and the tables' sizes are all data here, and sizes are rounded
up to a few classes. So one compiled program serves both propositions, and most other samples.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from math import log
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from stratum.engine.graph import MarkerGraph, step_kinds
from stratum.engine.plan import doubled, padded_to
from stratum.engine.sweep import Circuit
from stratum.engine.terms import (
    END_STATE,
    PLOIDY,
    Chunking,
    StepKind,
    Terms,
    entry_count,
    state_count,
    step_terms,
    table_copies,
    table_ways,
    term_count,
)
from stratum.errors import InputError

_SURELY_FITS = 1e9
BLOCK = 8
"""A table is padded to whole blocks of entries, which share the factor's own numbers."""
CHUNK = 1024


class DoseMarker(NamedTuple):
    graph: MarkerGraph
    people: tuple[int, ...]
    """Which contributor each of the graph's unknowns is."""
    kernels: tuple[int, ...]
    """Which function gives each factor's table."""
    chains: Sequence[tuple[float, frozenset[int]]] = ((1.0, frozenset()),)
    """The marker is a weighted sum of sums. In each, these factors are `carried`."""


class Slots(NamedTuple):
    """A slot is what one unknown adds to one factor's dose, with two, one or no copies in it."""

    people: Int[Array, " slots"]
    alleles: Int[Array, "2 slots"]
    """Where the weight of each copy is among those of all factors, or past them for no copy."""
    base: Int[Array, " slots"]
    """The factor whose known dose this slot carries too, or one past the last."""
    owners: Int[Array, " slots"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class DosePlan:
    circuit: Circuit
    slots: Slots
    entry_slots: Int[Array, "chunks unknowns entries"]
    unknowns: Int[Array, ""]
    log_prior: Float[Array, "chunks entries"]
    block_rows: Int[Array, "chunks blocks"]
    """The factor of each block. Factors are numbered through all the markers."""
    spans: Int[Array, " kernels+1"]
    """The chunks of one kernel lie together, between these."""
    owners: Int[Array, " rows"]
    log_constants: Float[Array, " markers"]


_Key = tuple[StepKind, tuple[int, ...]]


def plan_doses(markers: Sequence[DoseMarker], kernels: int, width: int) -> DosePlan:
    """Plan the sum. `width` is the room for a factor's weights: at least any factor's alleles."""
    bytes_needed(markers)
    chains, sizes, states = _measure(markers)
    unknowns = max(1, *(len(marker.people) for marker in markers))
    row_kernels = np.concatenate([marker.kernels for marker in markers])
    offsets, spans = np.zeros(len(sizes), dtype=int), [0]
    for kernel in range(kernels):
        own = np.where(row_kernels == kernel, sizes, 0)
        offsets += (row_kernels == kernel) * (spans[-1] * CHUNK + np.cumsum(own) - own)
        spans.append(spans[-1] - (-own.sum() // CHUNK))
    room = _size_class(max(spans[-1] * CHUNK, states // 4))
    marker_room, row_room = doubled(32, len(markers)), doubled(256, len(sizes))

    entry_slots = np.zeros((max(4, unknowns), room), dtype=np.int32)
    log_prior, block_rows = np.zeros(room), np.zeros(room // BLOCK, dtype=np.int32)
    # The first slot adds nothing, and so does the last weight.
    slots = [np.array([[0, -1, -1, -1, marker_room]])]
    owners, constants, row, slot = [], [], 0, 1
    for index, (graph, people, *_) in enumerate(markers):
        log_rising, constant = graph.log_prior()
        constants.append(constant)
        opened: set[int] = set()
        for factor in graph.factors:
            count, ways = len(factor.alleles), table_ways(len(people), len(factor.alleles))
            at = slice(offsets[row], offsets[row] + ways.shape[1])
            slots.append(_slots_of(people, count, row, width, index))
            starts = slot + entry_count(1, count) * np.arange(len(people))
            entry_slots[: max(1, len(people)), at] = ways + starts[:, None] if people else slot
            for place, allele in enumerate(factor.alleles):
                if allele not in opened:
                    totals, log_orderings = _copies_of(len(people), count, place)
                    log_prior[at] += log_rising[allele][totals] - log_orderings
            block_rows[at.start // BLOCK : (at.start + sizes[row]) // BLOCK] = row
            opened.update(factor.alleles)
            owners.append(index)
            row, slot = row + 1, slot + len(slots[-1])

    flat = np.concatenate(slots + slots[:1] * (doubled(row_room * 32, slot) - slot)).T
    flat[1:3][flat[1:3] < 0], flat[3][flat[3] < 0] = row_room * width, row_room
    plan = (
        _circuit(markers, chains, offsets, room, marker_room),
        Slots._make(part.astype(np.int32) for part in (flat[0], flat[1:3], flat[3], flat[4])),
        entry_slots.reshape(len(entry_slots), -1, CHUNK).swapaxes(0, 1),
        np.int32(unknowns),
        log_prior.reshape(-1, CHUNK),
        block_rows.reshape(-1, CHUNK // BLOCK),
        np.array(spans, dtype=np.int32),
        np.array(owners + [marker_room] * (row_room - row), dtype=np.int32),
        padded_to(np.array(constants), marker_room),
    )
    return DosePlan(*jax.device_put(plan))


def _measure(markers: Sequence[DoseMarker]) -> tuple[list[list[list[_Key]]], list[int], int]:
    """The steps of each marker's chains, the padded size of each table, and all the states."""
    chains = [[_chain(m.graph, carried) for _, carried in m.chains] for m in markers]
    entries = [entry_count(len(m.people), len(f.alleles)) for m in markers for f in m.graph.factors]
    states = sum(_message_length(*key) for own in chains for chain in own for key in chain)
    return chains, [-(-own // BLOCK) * BLOCK for own in entries], END_STATE + 1 + states


def _chain(graph: MarkerGraph, carried: frozenset[int]) -> list[_Key]:
    kinds = enumerate(step_kinds(graph.factors))
    return [(k._replace(carried=True) if i in carried else k, graph.copies) for i, k in kinds]


@lru_cache(maxsize=4096)
def _message_length(kind: StepKind, copies: tuple[int, ...]) -> int:
    return END_STATE + 1 if kind.last else state_count(len(kind.held_after), 0, copies)


def _size_class(entries: int) -> int:
    """Spare room costs a little in each evaluation, and a new class costs a compilation."""
    return next((room for room in (2**16, 2**18) if entries <= room), doubled(2**20, entries))


def _slots_of(
    people: tuple[int, ...], alleles: int, row: int, width: int, owner: int
) -> np.ndarray:
    """A factor's slots as rows of `Slots`' fields. With no unknowns, one carries the known dose."""
    pairs = _copy_places(alleles)[: None if people else 1]
    slots = np.full((max(1, len(people)), len(pairs), 5), -1)
    slots[:, :, 0] = np.array(people or [0])[:, None]
    slots[:, :, 1:3] = np.where(pairs < 0, -1, pairs + row * width)
    slots[0, :, 3], slots[:, :, 4] = row, owner
    return slots.reshape(-1, 5)


@cache
def _copy_places(alleles: int) -> Int[np.ndarray, "ways 2"]:
    """For each way that one unknown can have a factor's alleles, where the two copies are."""
    ways = table_copies(1, alleles)[:, 0]
    return np.array([[*np.repeat(range(alleles), way), -1, -1][:PLOIDY] for way in ways])


@lru_cache(maxsize=64)
def _copies_of(unknowns: int, alleles: int, place: int) -> tuple[np.ndarray, np.ndarray]:
    """In each entry, the total copies of one allele, and the log of the people's factorials."""
    copies = table_copies(1, alleles)[:, 0, place].astype(np.int8)[table_ways(unknowns, alleles)]
    return copies.sum(axis=0), log(2) * (copies == PLOIDY).sum(axis=0)


def _circuit(
    markers: Sequence[DoseMarker],
    chains: list[list[list[_Key]]],
    offsets: np.ndarray,
    room: int,
    marker_room: int,
) -> Circuit:
    chunking = Chunking(row_length=1, rows=128 if room < 2**18 else 256)
    keys = list(dict.fromkeys(key for own in chains for chain in own for key in chain))
    parts = [step_terms(*key, chunking) for key in keys]
    stops = np.cumsum([len(part.targets) for part in parts]).tolist()
    spans = dict(zip(keys, zip([0, *stops], stops, strict=False), strict=True))

    # A spare marker ends where every chain starts, at probability 1.
    ends = np.full((marker_room, doubled(8, max(map(len, chains)))), END_STATE, dtype=np.int32)
    weights = np.zeros(ends.shape)
    weights[:, 0] = 1
    steps, row, free = [], 0, END_STATE + 1
    for index, (marker, own) in enumerate(zip(markers, chains, strict=True)):
        # Chains that begin alike share those steps.
        messages: dict[tuple[int, _Key], int] = {}
        for place, chain in enumerate(own):
            before = 0
            for offset, key in zip(offsets[row:], chain, strict=False):
                if (before, key) not in messages:
                    steps.append((*spans[key], before, offset, free))
                    messages[before, key], free = free, free + _message_length(*key)
                before = messages[before, key]
            ends[index, place], weights[index, place] = before + END_STATE, marker.chains[place][0]
        row += len(marker.graph.factors)

    chunks = doubled(4 * room // chunking.rows, stops[-1])
    arrays = (
        Terms(*(padded_to(np.concatenate(part), chunks) for part in zip(*parts, strict=True))),
        padded_to(np.array(steps, dtype=np.int32), doubled(2048, len(steps))),
        np.int32(len(steps)),
        ends,
        weights,
    )
    return Circuit(*jax.device_put(arrays), states=doubled(2 * room, free))  # type: ignore[misc]


def bytes_needed(markers: Sequence[DoseMarker]) -> float:
    """About the peak memory of planning and differentiating the sum. Over the limit, it raises."""
    chains, sizes, states = _measure(markers)
    keys = {key for own in chains for chain in own for key in chain}
    terms, unknowns = sum(term_count(*key) for key in keys), max(len(m.people) for m in markers)
    room = _size_class(max(sum(sizes), states // 4))
    size = room * (56 + 12 * max(4, unknowns)) + 24 * doubled(2 * room, states)
    size += 12 * terms + 24 * doubled(4 * room, terms)
    if size > _SURELY_FITS and size > (limit := _most_bytes()):
        raise InputError(
            f"the genotype sum for {unknowns} unknowns with up to "
            f"{max(len(kind.window) for kind, _ in keys)} alleles linked by stutter needs about "
            f"{size / 1e9:,.0f} GB, and the limit is {limit / 1e9:.0f}; use fewer unknowns, "
            "fewer kinds of stutter or a higher threshold"
        )
    return size


def _most_bytes() -> float:
    import psutil  # Only large sums need it.

    # Beyond the second, indices would outgrow 32 bits.
    return min(0.6 * psutil.virtual_memory().total, 32e9)
