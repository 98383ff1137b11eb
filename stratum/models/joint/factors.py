"""One marker's factors from several profiles, over alleles that are as fine as any of theirs."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from stratum.engine.graph import Chain, Factor, MarkerGraph, cheapest_order
from stratum.engine.terms import PLOIDY, entry_count, table_copies, table_ways
from stratum.models.factored import REMAINDER, MarkerSum


class Part(NamedTuple):
    """One profile's sum, and which of its alleles each joint allele is."""

    profile: int
    source: MarkerSum
    places: Int[np.ndarray, " alleles"]


class Piece(NamedTuple):
    """A factor of the joint sum, and the table that it reads."""

    factor: Factor
    part: Part
    at: int
    places: Int[np.ndarray, " alleles"]
    """As the part's, but -1 for the rest of a remainder that this is one allele of."""


def joint_graph(
    parts: Sequence[Part], fixed: np.ndarray, profiles: int
) -> tuple[MarkerGraph, tuple[int, ...], list[Piece]]:
    """The graph, its unknowns and its factors, when the contributors have these `fixed` copies."""
    left = PLOIDY - fixed.sum(axis=0).astype(int)
    people = tuple(np.flatnonzero(left).tolist())
    pieces = [piece for part in parts for piece in _pieces(part)]
    if len(parts) > 1:
        pieces = [pieces[at] for at in cheapest_order([p.factor for p in pieces], len(people))]

    chains: Counter[tuple[frozenset[int], tuple[int, ...]]] = Counter()
    for choice in product(*(part.source.graph.chains for part in parts)):
        chosen = {part.profile: chain for part, chain in zip(parts, choice, strict=True)}
        carried = frozenset(
            index
            for index, piece in enumerate(pieces)
            if piece.at in chosen[piece.part.profile].carried
            if not fixed[list(piece.factor.alleles)].any()
        )
        powers = tuple(chosen.get(profile, Chain()).powers[0] for profile in range(profiles))
        chains[carried, powers] += prod(chain.multiple for chain in choice)
    graph = MarkerGraph(
        tuple(piece.factor for piece in pieces),
        tuple(left[list(people)].tolist()),
        tuple(Chain(*key, multiple) for key, multiple in chains.items()),
    )
    return graph, people, pieces


def _pieces(part: Part) -> list[Piece]:
    """Alleles that this profile pools, and another tells apart, each drop out separately.

    One factor over all of them would keep them all in the sum's state.
    """
    source, pieces = part.source, []
    pooled = np.array([source.alleles[place] == REMAINDER for place in part.places])
    rest = source.alleles.index(REMAINDER) if REMAINDER in source.alleles else None
    for at, factor in enumerate(source.graph.factors):
        each = [part.places]
        if rest in (*factor.alleles, *factor.flags):
            alone = np.eye(len(pooled), dtype=bool)[pooled]
            each = list(np.where(alone | ~pooled, part.places, -1))
        for places in each:
            alleles, flags = (_joint_alleles(group, places) for group in factor)
            pieces.append(Piece(Factor(alleles, flags), part, at, places))
    return pieces


def _joint_alleles(group: Sequence[int], places: np.ndarray) -> tuple[int, ...]:
    """The joint alleles that make up this group of a profile's alleles."""
    return tuple(a for at in group if at >= 0 for a in np.flatnonzero(places == at).tolist())


def entries_read(
    piece: Piece, fixed: Float[np.ndarray, "alleles contributors"], people: tuple[int, ...]
) -> Int[np.ndarray, " entries"]:
    """For each entry of a joint factor's table, which entry of its source's that is."""
    source, places = piece.part.source, piece.places
    factor = source.graph.factors[piece.at]
    # The copies that the source draws and the joint sum does not.
    given = ((places == np.arange(len(source.alleles))[:, None]) @ fixed - source.fixed).astype(int)

    ways, count = table_copies(1, len(piece.factor.alleles))[:, 0], len(factor.alleles)
    drawn = ways @ (places[list(piece.factor.alleles), None] == np.array(factor.alleles, int))
    source_ways = table_copies(1, count)[:, 0].tolist()
    numbers = {tuple(way): number for number, way in enumerate(source_ways)}
    by_person = table_ways(len(people), len(piece.factor.alleles))
    entries = np.zeros(by_person.shape[1], dtype=np.int32)
    for person in source.people:
        # An entry with more copies than a person has is never reached.
        their_copies = drawn + given[list(factor.alleles), person]
        their_ways = [numbers.get(tuple(way), 0) for way in their_copies.tolist()]
        way = by_person[people.index(person)] if person in people else 0
        entries = entries * len(numbers) + np.array(their_ways, np.int32)[way]

    flags = np.array(list(product([0, 1], repeat=len(piece.factor.flags))), dtype=bool)
    blocks = np.zeros(len(flags), dtype=np.int32)
    for place in factor.flags:
        of_place = flags[:, places[list(piece.factor.flags)] == place]
        blocks = 2 * blocks + (of_place.any(axis=1) | (place >= 0 and given[place].any()))
    each = entry_count(len(source.people), count)
    return (source.starts[piece.at] + each * blocks[:, None] + entries).ravel()
