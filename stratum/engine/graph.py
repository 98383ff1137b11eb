"""A marker as the genotype sum sees it: a prior over alleles, and factors that couple them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, reduce
from math import comb, factorial, log
from operator import itemgetter, or_
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stratum.engine.terms import NEVER_CARRIED, PLOIDY, Step, StepKind, copies_by_entry, entry_count


class Factor(NamedTuple):
    """What one table of log probabilities depends on.

    The table has ``2 ** len(flags)`` blocks, the first flag being the highest bit. Each block runs
    over ``table_copies(unknowns, len(alleles))``.
    """

    alleles: tuple[int, ...]
    """Alleles whose copies in each unknown matter."""
    flags: tuple[int, ...] = ()
    """Alleles of which it only matters whether any unknown carries them. These cost far less."""
    carried: bool = False
    """Leave out the genotypes in which no unknown carries any of `alleles`."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.alleles), len(self.flags)


@dataclass(frozen=True)
class MarkerGraph:
    """The unknowns' genotypes at one marker, and the factors to multiply, in order."""

    factors: tuple[Factor, ...]
    frequencies: Float[np.ndarray, " alleles"]
    copies: tuple[int, ...]
    """How many allele copies each unknown draws here: 0, 1 or 2."""
    theta: float = 0.0
    typed: Float[np.ndarray, " alleles"] | float = 0.0
    """Copies of each allele among typed people, which theta makes more likely to be seen again."""
    chains: Sequence[tuple[float, frozenset[int]]] = ((1.0, frozenset()),)
    """The marker is a weighted sum of sums. In each, these factors are `carried`."""

    def __post_init__(self) -> None:
        scored = {allele for factor in self.factors for allele in factor.alleles}
        if scored != set(range(len(self.frequencies))):
            raise ValueError("every allele must be among the alleles of some factor")

    @cached_property
    def steps(self) -> list[list[Step]]:
        """Of each chain."""
        kinds = list(enumerate(step_kinds(self.factors)))
        return [
            [(k._replace(carried=True) if at in carried else k, self.copies) for at, k in kinds]
            for _, carried in self.chains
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

    def add_log_prior(self, tables: np.ndarray, starts: Sequence[int] | np.ndarray) -> float:
        """Add each allele's prior to the first table that counts it, and return the constant."""
        log_rising, constant = self.log_prior()
        for factor, places, start, length in zip(
            self.factors, self.openings, starts, self.table_lengths, strict=False
        ):
            blocks = tables[start : start + length].reshape(2 ** len(factor.flags), -1)
            for place in places:
                totals, log_orderings = _totals(len(self.copies), len(factor.alleles), place)
                blocks += log_rising[factor.alleles[place]][totals] - log_orderings
        return constant

    def log_prior(self) -> tuple[Float[np.ndarray, "alleles totals"], float]:
        """The Balding-Nichols prior: a term for each allele by its total copies, and a constant.

        Each allele's term is still to be divided by the factorial of every unknown's copies of it.
        """
        weights = self.frequencies * (1 - self.theta) + self.typed * self.theta
        increments = self.theta * np.arange(PLOIDY * len(self.copies))
        with np.errstate(divide="ignore"):
            rising = np.cumsum(np.log(weights[:, None] + increments), axis=1)
        orderings = sum(log(factorial(own)) for own in self.copies)
        total = np.log(weights.sum() + increments[: sum(self.copies)]).sum()
        return np.concatenate([np.zeros((len(weights), 1)), rising], axis=1), orderings - total


@lru_cache(maxsize=64)
def _totals(unknowns: int, alleles: int, place: int) -> tuple[np.ndarray, np.ndarray]:
    """In each entry, the total copies of one allele, and the log of the people's factorials."""
    copies = copies_by_entry(unknowns, alleles, place)
    return copies.sum(axis=0), log(2) * (copies == PLOIDY).sum(axis=0)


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
        alleles, flags, held_before, held_after, flagged_before, flagged_after = (
            tuple(local[allele] for allele in group)
            for group in (
                factor.alleles,
                factor.flags,
                sorted(held[step]),
                sorted(held[step + 1]),
                sorted(live[step] - held[step]),
                sorted(live[step + 1] - held[step + 1]),
            )
        )
        kinds.append(
            StepKind(
                alleles,
                flags,
                held_before,
                held_after,
                flagged_before,
                flagged_after,
                none_closed=step <= first_closing,
                all_opened=step >= last_opening,
                last=step == len(factors) - 1,
                carried=factor.carried,
            )
        )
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
    # The factors done -> a rank, terms beyond their own windows', order, live and opened alleles.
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
