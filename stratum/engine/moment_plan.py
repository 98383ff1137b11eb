"""The posterior moments of the unknowns' allele copies, as a program of multiply-adds.

A genotype is a pair of alleles, so the expected products of one person's copies are the posterior
of their genotype. Take the sum forwards and backwards. From the step that opens allele a, carry a
second message on, weighted by the copies of a. At the step that opens b, it meets the backward
message weighted by the copies of b. It is needed only in the states that have some copies placed
and some still to place, which for one person is a third of them.

Tables, results and messages lie in one array, and every operation is
``array[target] += array[source] * array[entry]`` over a list of terms.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from stratum.engine.graph import MarkerGraph, Summand
from stratum.engine.plan import end_to_end
from stratum.engine.terms import (
    END_STATE,
    Chunking,
    Step,
    Terms,
    copies_by_entry,
    copies_placed,
    in_rows,
    listed_terms,
    message_length,
)
from stratum.runtime.padding import bucket_size

Group = tuple[int, ...]
"""Unknowns whose copies are counted together."""
CLEARED = 32
"""Rows are set to 0 in blocks of this many."""
ONE = 0
"""Where the message lies that starts a chain from either end. The tables follow."""
TABLES = END_STATE + 1


class Results(NamedTuple):
    """Where one chain's results lie. None of them is yet divided by the total."""

    total: int
    moments: Int[np.ndarray, "groups 1+alleles alleles"]
    """The copies of each allele, and then the ordered pairs of two copies."""
    cavities: list[int]
    """For each factor, if they are kept: the sum of the rest, for each entry of its table."""


class Program(NamedTuple):
    terms: Terms
    operations: Int[np.ndarray, "operations 6"]
    """The first chunk of terms and the one after the last; where the sources, entries and targets
    begin; and how many blocks of targets to clear first."""
    spans: list[slice]
    """Each marker's operations."""
    results: list[list[Results]]
    """By marker and chain."""
    kept: slice
    """The rows that hold results."""
    rows: int


def plan_moments(
    summands: Sequence[Summand],
    groups: Sequence[Sequence[Group]],
    entries: int,
    cavities: bool,
) -> Program:
    """The tables have so many `entries` in all."""
    graphs, kept = [summand.graph for summand in summands], 0
    for graph, wanted in zip(graphs, groups, strict=True):
        size = CLEARED + len(wanted) * (1 + graph.alleles) * graph.alleles
        kept += len(graph.chains) * (size + cavities * sum(map(_room, graph.table_lengths)))
    unknowns = max(len(graph.copies) for graph in graphs)
    writer = _Writer(
        Chunking(4, 8 if unknowns < 3 else 16 if unknowns < 5 else 32), TABLES + entries, kept
    )
    spans, results = [], []
    for (graph, starts, *_), wanted in zip(summands, groups, strict=True):
        first, tables = len(writer.operations), [TABLES + int(start) for start in starts]
        results.append(
            [writer.chain(graph, steps, tables, wanted, cavities) for steps in graph.steps]
        )
        spans.append(slice(first, len(writer.operations)))

    terms, chunks = end_to_end(writer.terms, 1024)
    operations = np.array(writer.operations, dtype=np.int32)
    bounds = np.array(list(chunks.values()), dtype=np.int32)[operations[:, 0]]
    operations = np.column_stack([bounds, operations[:, 1:]])
    rows = bucket_size(2**13, writer.most)
    return Program(terms, operations, spans, results, slice(TABLES + entries, writer.scratch), rows)


def _room(rows: int) -> int:
    """For these rows and an empty state, in whole blocks."""
    return (rows + CLEARED) // CLEARED * CLEARED


class _Writer:
    def __init__(self, chunking: Chunking, start: int, kept: int) -> None:
        self.chunking, self.next_result = chunking, start
        self.scratch = self.free = self.most = start + kept
        self.terms: dict[Hashable, Terms] = {}
        self.operations: list[tuple[int, ...]] = []
        self._numbers: dict[Hashable, int] = {}

    def terms_of(self, *recipe: Any) -> int:
        """The number of the terms that a function lists from these arguments."""
        if recipe not in self._numbers:
            self._numbers[recipe], self.terms[recipe] = (
                len(self.terms),
                _rows(recipe, self.chunking),
            )
        return self._numbers[recipe]

    def result(self, rows: int) -> int:
        self.next_result += rows
        return self.next_result - rows

    def message(self, length: int) -> int:
        self.free += _room(length)
        self.most = max(self.most, self.free)
        return self.free - _room(length)

    def add(self, terms: int, source: int, entry: int, target: int, clear: int = 0) -> int:
        """Add to `target`, after clearing a message of that length there."""
        self.operations.append((terms, source, entry, target, -(-clear // CLEARED)))
        return target

    def fresh(self, terms: int, source: int, entry: int, length: int) -> int:
        return self.add(terms, source, entry, self.message(length), length)

    def chain(
        self,
        graph: MarkerGraph,
        steps: list[Step],
        tables: list[int],
        groups: Sequence[Group],
        keep_cavities: bool,
    ) -> Results:
        self.free, alleles = self.scratch, graph.alleles
        forward, backward, lengths = [ONE], [ONE], [message_length(*step) for step in steps]
        total = self.result(CLEARED)
        for step, table, length in zip(steps, tables, lengths, strict=True):
            terms = self.terms_of(_permuted, step, (0, 1, 2))
            target = total if step[0].last else self.message(length)
            forward.append(self.add(terms, forward[-1], table, target, length))
        for step, table, length in zip(steps[:0:-1], tables[:0:-1], lengths[-2::-1], strict=False):
            terms = self.terms_of(_permuted, step, (2, 1, 0))
            backward.append(self.fresh(terms, backward[-1], table, length))
        backward.reverse()

        shape = len(groups), 1 + alleles, alleles
        size = int(np.prod(shape))
        moments, cavities = self.result(size) + np.arange(size).reshape(shape), []
        for at, (step, places) in enumerate(zip(steps, graph.openings, strict=True)):
            if not (keep_cavities or (places and groups)):
                continue
            length, counted = graph.table_lengths[at], graph.factors[at].alleles
            cavity = self.result(_room(length)) if keep_cavities else self.message(1 + length)
            self.add(self.terms_of(_cavity, step), forward[at], backward[at], cavity, 1 + length)
            cavities += [cavity + END_STATE] * keep_cavities
            pairs = [(None, place) for place in places], combinations_with_replacement(places, 2)
            for first, second in [*pairs[0], *pairs[1]]:
                row = 0 if first is None else 1 + counted[first]
                for group, rows in zip(groups, moments, strict=True):
                    shape_of = len(graph.copies), *graph.factors[at].shape
                    terms = self.terms_of(_within, *shape_of, group, first, second)
                    self.add(terms, cavity, tables[at], rows[row, counted[second]])
        for group, rows in zip(groups, moments, strict=True):
            self._across(graph, steps, tables, group, (forward, backward), rows[1:].tolist())
        return Results(total + END_STATE, moments, cavities)

    def _across(
        self,
        graph: MarkerGraph,
        steps: list[Step],
        tables: list[int],
        group: Group,
        messages: tuple[list[int], list[int]],
        pairs: list[list[int]],
    ) -> None:
        """The pairs of alleles that open in different steps."""
        opened = [
            [(place, factor.alleles[place]) for place in places]
            for factor, places in zip(graph.factors, graph.openings, strict=True)
        ]
        last, begin = max(at for at, new in enumerate(opened) if new), self.free
        lengths = [1 + int(_midway(step, group)[1].max()) for step in steps[:last]]
        if max(lengths, default=1) == 1:
            return
        # What each step does to a weighted message: meet those from behind, and pass it on.
        onward = []
        for at in range(1, last + 1):
            ends = [
                (
                    self.fresh(
                        self.terms_of(_closing, steps[at], group, place),
                        messages[1][at],
                        tables[at],
                        lengths[at - 1],
                    ),
                    allele,
                )
                for place, allele in opened[at]
            ]
            passing = self.terms_of(_passing, steps[at], group) if at < last else None
            onward.append((self.terms_of(_dot, lengths[at - 1]), ends, passing))

        here, there = self.message(max(lengths)), self.message(max(lengths))
        for first, new in enumerate(opened[:last]):
            for place, allele in new:
                terms = self.terms_of(_opening, steps[first], group, place)
                self.add(terms, messages[0][first], tables[first], here, lengths[first])
                for at, (dot, ends, passing) in enumerate(onward[first:], start=first + 1):
                    for end, other in ends:
                        self.add(dot, here, end, pairs[allele][other])
                    if passing is not None:
                        here, there = self.add(passing, here, tables[at], there, lengths[at]), here
        self.free = begin


Listed = Sequence[np.ndarray] | np.ndarray
"""The source, entry and target of each term."""


@lru_cache(maxsize=8192)
def _rows(recipe: tuple[Callable[..., Listed], ...], chunking: Chunking) -> Terms:
    return in_rows(recipe[0](*recipe[1:]), chunking)


@lru_cache(maxsize=16)
def _listed(step: Step) -> np.ndarray:
    return listed_terms(*step)


def _permuted(step: Step, order: tuple[int, ...]) -> Listed:
    return _listed(step)[list(order)]


def _cavity(step: Step) -> Listed:
    sources, entries, targets = _listed(step)
    return sources, targets, entries + END_STATE


def _copies(unknowns: int, alleles: int, flags: int, group: Group, place: int) -> np.ndarray:
    """The group's copies of one of a factor's alleles, in each entry."""
    return np.tile(copies_by_entry(unknowns, alleles, place)[list(group)].sum(axis=0), 2**flags)


def _within(
    unknowns: int, alleles: int, flags: int, group: Group, first: int | None, second: int
) -> Listed:
    """A term that counts several times is listed as often."""
    counts = _copies(unknowns, alleles, flags, group, second)
    if first is not None:
        counts = counts * (_copies(unknowns, alleles, flags, group, first) - (first == second))
    entries = np.repeat(np.arange(len(counts)), counts)
    return entries + END_STATE, entries, 0 * entries


@lru_cache(maxsize=1024)
def _midway(step: Step, group: Group) -> list[np.ndarray]:
    """Before and after a step, number the states in which the group has placed some copies but
    not all. The others get 0."""
    (kind, copies), numbers = step, []
    for held, flagged in [
        (kind.held_before, kind.flagged_before),
        (kind.held_after, kind.flagged_after),
    ]:
        placed = copies_placed(len(held), len(flagged), copies)[list(group)].sum(axis=0)
        midway = (placed > 0) & (placed < sum(copies[person] for person in group))
        numbers.append(np.cumsum(midway, dtype=np.int32) * midway)
    return numbers


def _passing(step: Step, group: Group) -> Listed:
    (sources, entries, targets), (before, after) = _listed(step), _midway(step, group)
    terms = np.array([before[sources], entries, after[targets]])
    return terms[:, (terms[0] > 0) & (terms[2] > 0)]


def _opening(step: Step, group: Group, place: int) -> Listed:
    sources, entries, targets = _listed(step)
    return _weighted(step, group, place, sources, entries, _midway(step, group)[1][targets])


def _closing(step: Step, group: Group, place: int) -> Listed:
    sources, entries, targets = _listed(step)
    return _weighted(step, group, place, targets, entries, _midway(step, group)[0][sources])


def _weighted(step: Step, group: Group, place: int, *terms: np.ndarray) -> Listed:
    kind, copies = step
    counts = _copies(len(copies), len(kind.alleles), len(kind.flags), group, place)
    return np.repeat(terms, counts[terms[1]] * (terms[2] > 0), axis=1)


def _dot(length: int) -> Listed:
    states = np.arange(END_STATE, length)
    return states, states, 0 * states
