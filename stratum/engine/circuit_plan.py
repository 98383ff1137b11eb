"""Markers' chains of steps as one `Circuit`, and whether that fits in memory."""

from collections.abc import Sequence

import jax
import numpy as np

from stratum.engine.graph import MarkerGraph
from stratum.engine.plan import end_to_end
from stratum.engine.sweep import Circuit
from stratum.engine.terms import END_STATE, Chunking, Step, message_length, step_terms, term_count
from stratum.errors import InputError
from stratum.runtime.devices import device_bytes
from stratum.runtime.padding import doubled, padded_to

_SURELY_FITS = 1e9


def entry_room(graphs: Sequence[MarkerGraph], entries: int) -> int:
    """The padded length of the tables. Raise `InputError` if the sum would not fit in memory.

    Spare room costs a little in each evaluation, and a new class of size costs a compilation.
    """
    return _measure(graphs, entries)[0]


def bytes_needed(graphs: Sequence[MarkerGraph]) -> float:
    """About the peak memory of planning and differentiating the sum. Over the limit, it raises."""
    return _measure(graphs, sum(sum(graph.table_lengths) for graph in graphs))[1]


def _measure(graphs: Sequence[MarkerGraph], entries: int) -> tuple[int, float]:
    steps = [step for graph in graphs for chain in graph.steps for step in chain]
    states = END_STATE + 1 + sum(message_length(*step) for step in steps)
    terms, unknowns = sum(term_count(*s) for s in set(steps)), max(len(g.copies) for g in graphs)
    needed = max(entries, states // 4)
    room = next((own for own in (2**16, 2**18) if needed <= own), doubled(2**20, needed))
    size = room * (56 + 12 * max(4, unknowns)) + 24 * doubled(2 * room, states)
    size += 12 * terms + 24 * doubled(4 * room, terms)
    if size > _SURELY_FITS and size > (limit := _most_bytes()):
        raise InputError(
            f"the genotype sum for {unknowns} unknowns with up to "
            f"{max(len(kind.window) for kind, _ in steps)} alleles linked by stutter needs about "
            f"{size / 1e9:,.0f} GB, and the limit is {limit / 1e9:.0f}; use fewer unknowns, "
            "fewer kinds of stutter or a higher threshold"
        )
    return room, size


def _most_bytes() -> float:
    # Beyond the second, indices would outgrow 32 bits.
    return min(0.6 * device_bytes(), 32e9)


def plan_circuit(graphs: Sequence[MarkerGraph], starts: np.ndarray, room: int) -> Circuit:
    """`starts` say where each factor's table begins, through all the markers."""
    chunking = Chunking(row_length=1, rows=128 if room < 2**18 else 256)
    kinds = dict.fromkeys(step for graph in graphs for chain in graph.steps for step in chain)
    terms, spans = end_to_end(
        {step: step_terms(*step, chunking) for step in kinds}, 4 * room // chunking.rows
    )

    # A spare marker ends where every chain starts, at probability 1.
    shape = doubled(32, len(graphs)), doubled(8, max(len(graph.chains) for graph in graphs))
    ends, weights = np.full(shape, END_STATE, dtype=np.int32), np.zeros(shape)
    weights[:, 0] = 1
    steps, row, free = [], 0, END_STATE + 1
    for index, graph in enumerate(graphs):
        # Chains that begin alike share those steps.
        messages: dict[tuple[int, Step], int] = {}
        for place, chain in enumerate(graph.steps):
            before = 0
            for start, step in zip(starts[row:], chain, strict=False):
                if (before, step) not in messages:
                    steps.append((*spans[step], before, start, free))
                    messages[before, step], free = free, free + message_length(*step)
                before = messages[before, step]
            ends[index, place], weights[index, place] = before + END_STATE, graph.chains[place][0]
        row += len(graph.factors)

    padded = padded_to(np.array(steps, dtype=np.int32), doubled(2048, len(steps)))
    arrays = jax.device_put((terms, padded, np.int32(len(steps)), ends, weights))
    return Circuit(*arrays, states=doubled(2 * room, free))  # type: ignore[misc]
