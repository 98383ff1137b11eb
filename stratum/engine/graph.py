"""A marker as the genotype sum sees it: alleles, and the factors that couple them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from math import comb
from operator import itemgetter, or_
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Int

from stratum.engine.terms import NEVER_CARRIED, Step, StepKind, entry_count


class Factor(NamedTuple):
    """What one table of log probabilities depends on.

    The table has ``2 ** len(flags)`` blocks, the first flag being the highest bit. Each block runs
    over ``table_copies(unknowns, len(alleles))``.
    """

    alleles: tuple[int, ...]
    """Alleles whose copies in each unknown matter."""
    flags: tuple[int, ...] = ()
    """Alleles of which it only matters whether any unknown carries them. These cost far less."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.alleles), len(self.flags)


class Chain(NamedTuple):
    """One of the sums whose weighted total is a marker's likelihood.

    With drop-in, that is ``S(all) - p * S(every peak has a source)``: two chains.
    """

    carried: frozenset[int] = frozenset()
    """Factors that leave out the genotypes in which no unknown carries any of their alleles."""
    powers: tuple[int, ...] = (0,)
    """The weight is `multiple` times each profile's drop-in probability, negated, to its power."""
    multiple: int = 1


@dataclass(frozen=True)
class MarkerGraph:
    """The unknowns' genotypes at one marker, and the factors to multiply, in order."""

    factors: tuple[Factor, ...]
    copies: tuple[int, ...]
    """How many allele copies each unknown draws here: 0, 1 or 2."""
    chains: tuple[Chain, ...] = (Chain(),)

    @cached_property
    def alleles(self) -> int:
        counted = {allele for factor in self.factors for allele in factor.alleles}
        if counted != set(range(len(counted))):
            raise ValueError("every allele must be among the alleles of some factor")
        return len(counted)

    @cached_property
    def steps(self) -> list[list[Step]]:
        """Each chain's steps, one for each factor."""
        kinds = list(enumerate(step_kinds(self.factors)))
        return [
            [(k._replace(carried=True) if at in carried else k, self.copies) for at, k in kinds]
            for carried, *_ in self.chains
        ]

    @cached_property
    def table_lengths(self) -> list[int]:
        return [entry_count(len(self.copies), len(f.alleles)) << len(f.flags) for f in self.factors]

    @cached_property
    def openings(self) -> list[list[int]]:
        """For each factor, the places of the alleles that no factor before it counts."""
        opened: set[int] = set()
        places = []
        for factor in self.factors:
            places.append([at for at, allele in enumerate(factor.alleles) if allele not in opened])
            opened.update(factor.alleles)
        return places


class Summand(NamedTuple):
    """A graph, and where its numbers are among those of the whole profile."""

    graph: MarkerGraph
    starts: Sequence[int]
    """Where each factor's table begins."""
    marker: int
    """The marker whose likelihood it adds to. With a relative, a marker has several summands."""
    first_allele: int
    typed: Int[np.ndarray, " alleles"]
    """Copies of each allele among typed people, which theta makes more likely to be seen again."""
    coancestral: bool = True
    """Whether theta applies."""
    chance: float = 1.0


@lru_cache(maxsize=4096)
def step_kinds(factors: tuple[Factor, ...]) -> list[StepKind]:
    """What the state must hold around each factor when they are multiplied in this order."""
    counted: dict[int, list[int]] = {}
    mentioned: dict[int, list[int]] = {}
    for step, factor in enumerate(factors):
        for allele in factor.alleles:
            counted.setdefault(allele, []).append(step)
        for allele in {*factor.alleles, *factor.flags} - {NEVER_CARRIED}:
            mentioned.setdefault(allele, []).append(step)

    held: list[set[int]] = [set() for _ in range(len(factors) + 1)]
    live: list[set[int]] = [set() for _ in range(len(factors) + 1)]
    for spans, states in [(counted, held), (mentioned, live)]:
        for allele, steps in spans.items():
            for state in states[steps[0] + 1 : steps[-1] + 1]:
                state.add(allele)
    first_closing = min(steps[-1] for steps in counted.values())
    last_opening = max(steps[0] for steps in counted.values())

    kinds = []
    for step, factor in enumerate(factors):
        involved = sorted({*factor.alleles, *factor.flags, *live[step]} - {NEVER_CARRIED})
        local = {allele: index for index, allele in enumerate(involved)}
        local[NEVER_CARRIED] = NEVER_CARRIED
        held_before, held_after = held[step : step + 2]
        flagged_before, flagged_after = live[step] - held_before, live[step + 1] - held_after
        in_state = map(sorted, (held_before, held_after, flagged_before, flagged_after))
        groups: list[Any] = [factor.alleles, factor.flags, *in_state]
        places = [tuple(local[allele] for allele in group) for group in groups]
        none_closed, all_opened = step <= first_closing, step >= last_opening
        fields: list[Any] = [*places, none_closed, all_opened, step == len(factors) - 1]
        kinds.append(StepKind(*fields))
    return kinds


def cheapest_order(factors: Sequence[Factor], unknowns: int) -> list[int]:
    """Order the factors of a stutter graph so that the sum has few terms, by beam search.

    >>> cheapest_order([Factor((0, 1)), Factor((2, 3)), Factor((3, 4)), Factor((1, 2))], 3)
    [0, 3, 1, 2]
    """
    scopes = tuple(
        sum(1 << allele for allele in {*f.alleles, *f.flags} - {NEVER_CARRIED}) for f in factors
    )
    return list(_searched_order(scopes, unknowns))


@lru_cache(maxsize=4096)
def _searched_order(scopes: tuple[int, ...], unknowns: int) -> tuple[int, ...]:
    """Sets of alleles, and of factors, are held as bits."""
    everything = reduce(or_, scopes)
    terms = [comb(places + 1, 2) ** unknowns for places in range(everything.bit_length() + 4)]
    # A wider search pays only where the sum is costly.
    beam = min(2 ** max(0, 2 * unknowns - 3), 128)
    # The factors done -> a rank, avoidable terms, their order, and the live and opened alleles.
    candidates: dict[int, tuple[int, int, tuple[int, ...], int, int]] = {0: (0, 0, (), 0, 0)}
    for _ in scopes:
        extended: dict[int, tuple[int, int, tuple[int, ...], int, int]] = {}
        for done, (_, excess, order, live, opened) in candidates.items():
            pending = [index for index in range(len(scopes)) if not done >> index & 1]
            needed_once = needed_twice = 0
            for index in pending:
                needed_twice |= needed_once & scopes[index]
                needed_once |= scopes[index]
            for index in pending:
                scope = scopes[index]
                window, now_opened = live | scope, opened | scope
                # A copy is in the window, on an allele that is closed, or on one still to come.
                places = window.bit_count() + (opened != live) + (now_opened != everything)
                cost = excess + terms[places] - terms[scope.bit_count() + 2]
                held = window & (needed_twice | ~scope)
                rank = cost + terms[held.bit_count() + 3]
                candidate, key = (rank, cost, (*order, index), held, now_opened), done | 1 << index
                if key not in extended or candidate < extended[key]:
                    extended[key] = candidate
        candidates = dict(sorted(extended.items(), key=itemgetter(1))[:beam])
    return min(candidates.values())[2]
