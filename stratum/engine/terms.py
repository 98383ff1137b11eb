"""The terms of one step of the genotype sum, as index tables.

A step multiplies one factor into a message. Each of its terms reads
``after[target] += before[source] * table[entry]``. The unknowns move independently, so the terms
of all of them are the Kronecker product of the few terms of each.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from math import comb, prod
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

PLOIDY = 2
NEVER_CARRIED = -1
"""Stands in a factor's flags for a neighbour that nobody can carry."""

EMPTY_STATE = 0
"""Holds probability zero at all times. Padding terms read from it."""
END_STATE = 1
"""The only state before a marker's first step, and after its last."""


class StepKind(NamedTuple):
    """What decides a step's terms. Alleles are numbered within the step, so kinds recur."""

    alleles: tuple[int, ...]
    flags: tuple[int, ...]
    held_before: tuple[int, ...]
    """Alleles whose copies in each unknown are part of the state."""
    held_after: tuple[int, ...]
    flagged_before: tuple[int, ...]
    """Alleles of which the state keeps only whether any unknown carries them."""
    flagged_after: tuple[int, ...]
    none_closed: bool
    """No allele has been summed out yet."""
    all_opened: bool
    """No allele is still to come, so every copy must have been placed."""
    last: bool
    carried: bool = False
    """Only terms in which some unknown carries one of `alleles` count."""

    @property
    def window(self) -> list[int]:
        return sorted({*self.held_before, *self.alleles})


Step = tuple[StepKind, tuple[int, ...]]
"""A kind of step, and how many copies each unknown draws."""


class Chunking(NamedTuple):
    """Long chunks spread the cost of the loop, and short ones waste little on small steps."""

    row_length: int
    """Terms with one target are added in rows of this length, so that few are scattered."""
    rows: int


class Terms(NamedTuple):
    """Rows of terms, in chunks of equal size. The terms of a row share their target."""

    sources: Int[np.ndarray, "chunks row_length rows"]
    entries: Int[np.ndarray, "chunks row_length rows"]
    targets: Int[np.ndarray, "chunks rows"]


@cache
def _patterns(places: int, copies: int) -> dict[tuple[int, ...], int]:
    """Number the ways to put at most `copies` copies on `places` alleles."""
    if places == 0:
        return {(): 0}
    ways = [(n, *rest) for n in range(copies + 1) for rest in _patterns(places - 1, copies - n)]
    return {way: index for index, way in enumerate(ways)}


@cache
def table_copies(unknowns: int, alleles: int) -> Int[np.ndarray, "entries unknowns alleles"]:
    """The copies that each entry of a factor's table stands for.

    >>> table_copies(unknowns=1, alleles=2)[:, 0].tolist()
    [[0, 0], [0, 1], [0, 2], [1, 0], [1, 1], [2, 0]]
    """
    ways = np.array(list(_patterns(alleles, PLOIDY)), dtype=int)
    return ways[table_ways(unknowns, alleles).T]


@lru_cache(maxsize=64)
def table_ways(unknowns: int, alleles: int) -> Int[np.ndarray, "unknowns entries"]:
    """Which entry of a table for one unknown each person has, in each entry of the whole table."""
    ways = np.indices([entry_count(1, alleles)] * unknowns, dtype=np.int32)
    return ways.reshape(unknowns, entry_count(unknowns, alleles))


@cache
def entry_count(unknowns: int, alleles: int) -> int:
    return comb(alleles + PLOIDY, PLOIDY) ** unknowns


def state_count(held: int, flagged: int, copies: tuple[int, ...]) -> int:
    """The length of a message, its empty state included."""
    return 1 + 2**flagged * prod(comb(held + 1 + drawn, drawn) for drawn in copies)


@lru_cache(maxsize=4096)
def message_length(kind: StepKind, copies: tuple[int, ...]) -> int:
    """Of the message that a step leaves."""
    if kind.last:
        return END_STATE + 1
    return state_count(len(kind.held_after), len(kind.flagged_after), copies)


def copies_placed(
    held: int, flagged: int, copies: tuple[int, ...]
) -> Int[np.ndarray, "unknowns states"]:
    """How many copies each unknown has placed, in each state of a message."""
    each = [list(map(sum, _patterns(held + 1, drawn))) for drawn in copies]
    placed = np.reshape(np.meshgrid(*each, indexing="ij"), (len(each), prod(map(len, each))))
    return np.pad(np.tile(placed, 2**flagged), ((0, 0), (END_STATE, 0)))


@lru_cache(maxsize=256)
def copies_by_entry(unknowns: int, alleles: int, place: int) -> Int[np.ndarray, "unknowns entries"]:
    """Each unknown's copies of one of a factor's alleles."""
    return table_copies(1, alleles)[:, 0, place].astype(np.int8)[table_ways(unknowns, alleles)]


@lru_cache(maxsize=4096)
def term_count(kind: StepKind, copies: tuple[int, ...]) -> int:
    """An upper bound on the terms of a step, found without listing them."""
    unheld = {*kind.flagged_before, *kind.flags} - {*kind.window, NEVER_CARRIED}
    places = len(kind.window) - kind.none_closed - kind.all_opened
    return state_count(places, len(unheld), copies) - 1


@lru_cache(maxsize=1024)
def step_terms(kind: StepKind, copies: tuple[int, ...], chunking: Chunking) -> Terms:
    return in_rows(listed_terms(kind, copies), chunking)


def listed_terms(kind: StepKind, copies: tuple[int, ...]) -> Int[np.ndarray, "3 terms"]:
    """The source, entry and target of each term, for unknowns who each draw this many copies."""
    indices = np.zeros((1, 3), dtype=np.int32)
    carried = np.zeros(1, dtype=np.int32)
    sizes = np.ones(3, dtype=np.int32)
    for drawn in copies:
        their_indices, their_carried, their_sizes = _terms_of_one(kind, drawn)
        indices = (indices[:, None] * their_sizes + their_indices).reshape(-1, 3)
        carried = (carried[:, None] | their_carried).ravel()
        sizes *= their_sizes

    # A flag outside the window takes both values. Inside, it must agree with the copies.
    for allele in {*kind.flagged_before, *kind.flags} - {*kind.window, NEVER_CARRIED}:
        indices = np.concatenate([indices, indices])
        carried = np.concatenate([carried, carried | (1 << allele)])
    for column, flags in enumerate([kind.flagged_before, kind.flags, kind.flagged_after]):
        for place, allele in enumerate(reversed(flags)):
            if allele != NEVER_CARRIED:
                indices[:, column] += (sizes[column] << place) * ((carried >> allele) & 1)

    if kind.last:
        indices[:, 2] = 0
    if kind.carried:
        indices = indices[carried & sum(1 << allele for allele in kind.alleles) > 0]
    return (indices + np.array([END_STATE, 0, END_STATE], np.int32)).T


@lru_cache(maxsize=4096)
def _terms_of_one(kind: StepKind, copies: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One unknown's (source, entry, target), the alleles carried in each, and the three ranges."""
    before = _patterns(len(kind.held_before) + 1, copies)
    table = _patterns(len(kind.alleles), PLOIDY)
    after = _patterns(len(kind.held_after) + 1, copies)
    indices, carried = [], []
    for closed, *counts in _patterns(len(kind.window) + 1, copies):
        placed = closed + sum(counts)
        if (kind.none_closed and closed) or (kind.all_opened and placed < copies):
            continue
        on = dict(zip(kind.window, counts, strict=True))
        kept = [on[allele] for allele in kind.held_after]
        indices.append(
            (
                before[closed, *(on[allele] for allele in kind.held_before)],
                table[tuple(on[allele] for allele in kind.alleles)],
                after[placed - sum(kept), *kept],
            )
        )
        carried.append(sum(1 << allele for allele in on if on[allele]))
    sizes = [len(before), len(table), len(after)]
    return np.array(indices, np.int32), np.array(carried, np.int32), np.array(sizes, np.int32)


def in_rows(listed: Sequence[np.ndarray] | np.ndarray, chunking: Chunking) -> Terms:
    (sources, entries, targets), (length, rows) = listed, chunking
    if length == 1:
        padded = np.full((3, -(-len(targets) // rows) * rows), EMPTY_STATE, dtype=np.int32)
        padded[:, : len(targets)] = sources, entries, targets
        sources, entries, targets = padded.reshape(3, -1, 1, rows)
        return Terms(sources, entries, targets[:, 0])
    order = np.argsort(targets, kind="stable")
    distinct, first, counts = np.unique(targets[order], return_index=True, return_counts=True)
    row_counts = -(-counts // length)
    first_slot = (np.cumsum(row_counts) - row_counts) * length
    slots = np.arange(len(order)) + np.repeat(first_slot - first, counts)
    chunks = -(-row_counts.sum() // rows)

    def laid_out(values: np.ndarray) -> np.ndarray:
        padded = np.full(chunks * rows * length, EMPTY_STATE, dtype=np.int32)
        padded[slots] = values[order]
        return padded.reshape(chunks, rows, length).swapaxes(1, 2).copy()

    row_targets = np.full(chunks * rows, EMPTY_STATE, dtype=np.int32)
    row_targets[: row_counts.sum()] = np.repeat(distinct, row_counts)
    return Terms(laid_out(sources), laid_out(entries), row_targets.reshape(chunks, rows))
