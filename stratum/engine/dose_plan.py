"""The plan of a genotype sum whose every table is a function of one weighted dose.

The number of unknowns, the graphs and the tables' sizes are all data here, and sizes are rounded
up to a few classes. So one compiled program serves both propositions, and most other samples.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from stratum.engine.circuit_plan import entry_room, plan_circuit
from stratum.engine.graph import MarkerGraph
from stratum.engine.sweep import Circuit
from stratum.engine.terms import PLOIDY, entry_count, table_copies, table_ways
from stratum.runtime.padding import doubled, padded_to

BLOCK = 8
"""A table is padded to whole blocks of entries, which share the factor's own numbers."""
CHUNK = 1024


class DoseMarker(NamedTuple):
    graph: MarkerGraph
    people: tuple[int, ...]
    """Which contributor each of the graph's unknowns is."""
    kernels: tuple[int, ...]
    """Which function gives each factor's table."""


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


def table_starts(markers: Sequence[DoseMarker], kernels: int) -> tuple[np.ndarray, list[int]]:
    """Where each factor's table begins, and the chunks at which each kernel's begin and end."""
    sizes = [-(-own // BLOCK) * BLOCK for marker in markers for own in marker.graph.table_lengths]
    row_kernels = np.concatenate([marker.kernels for marker in markers])
    starts, spans = np.zeros(len(sizes), dtype=int), [0]
    for kernel in range(kernels):
        own = np.where(row_kernels == kernel, sizes, 0)
        starts += (row_kernels == kernel) * (spans[-1] * CHUNK + np.cumsum(own) - own)
        spans.append(spans[-1] - int(-own.sum() // CHUNK))
    return starts, spans


def plan_doses(markers: Sequence[DoseMarker], kernels: int, width: int) -> DosePlan:
    """Plan the sum. `width` is the room for a factor's weights: at least any factor's alleles."""
    graphs, (offsets, spans) = [marker.graph for marker in markers], table_starts(markers, kernels)
    room = entry_room(graphs, spans[-1] * CHUNK)
    unknowns = max(1, *(len(m.people) for m in markers))
    marker_room, row_room = doubled(32, len(markers)), doubled(256, len(offsets))

    entry_slots = np.zeros((max(4, unknowns), room), dtype=np.int32)
    log_prior, block_rows = np.zeros(room), np.zeros(room // BLOCK, dtype=np.int32)
    # The first slot adds nothing, and so does the last weight.
    slots = [np.array([[0, -1, -1, -1, marker_room]])]
    owners, constants, row, slot = [], [], 0, 1
    for index, (graph, people, *_) in enumerate(markers):
        constants.append(graph.add_log_prior(log_prior, offsets[row:]))
        for factor in graph.factors:
            count, ways = len(factor.alleles), table_ways(len(people), len(factor.alleles))
            at = slice(offsets[row], offsets[row] + ways.shape[1])
            slots.append(_slots_of(people, count, row, width, index))
            starts = slot + entry_count(1, count) * np.arange(len(people))
            entry_slots[: max(1, len(people)), at] = ways + starts[:, None] if people else slot
            block_rows[at.start // BLOCK : -(-at.stop // BLOCK)] = row
            owners.append(index)
            row, slot = row + 1, slot + len(slots[-1])

    flat = np.concatenate(slots + slots[:1] * (doubled(row_room * 32, slot) - slot)).T
    flat[1:3][flat[1:3] < 0], flat[3][flat[3] < 0] = row_room * width, row_room
    plan = (
        plan_circuit(graphs, offsets, room),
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
