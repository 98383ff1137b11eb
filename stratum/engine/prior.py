"""The Balding-Nichols prior of the unknowns' genotypes, from the frequencies and theta.

With c[a, k] the copies of allele a in unknown k, it is a term for each allele and a constant:

    prod_a [ rising(w_a, sum_k c[a, k]) / prod_k c[a, k]! ]  *  2^U / rising(sum_a w_a, 2U)

where w_a = f_a (1 - theta) + theta * typed copies of a, and rising(w, n) = w (w + theta) ... has n
factors. An allele's term joins the table of one factor that counts its copies.
"""

from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int

from stratum.arrays import AnyArray, namespace, safe_log
from stratum.engine.graph import Factor, Summand
from stratum.engine.terms import PLOIDY, copies_by_entry
from stratum.runtime.padding import bucket_size

_STRIDE = 45
"""Eight unknowns have this many patterns."""


class Population(NamedTuple):
    """The numbers that the sum takes besides its tables."""

    frequencies: Float[AnyArray, " alleles"]
    theta: Float[AnyArray, ""]
    drop_in: Float[AnyArray, " profiles"]


class Prior(NamedTuple):
    """What the prior needs besides the frequencies and theta. Zeros pad every array."""

    terms: Int[AnyArray, "layers entries"]
    """Which of `log_terms` each table entry takes. Few tables need a second layer."""
    carriers: Int[AnyArray, "2 patterns"]
    """How many unknowns have one copy of an allele, and how many have two."""
    draws: Int[AnyArray, " draws"]
    """0, 1, ... for as many copies as can be drawn."""
    typed: Int[AnyArray, " alleles"]
    coancestral: Bool[AnyArray, " alleles"]
    divisors: Int[AnyArray, "markers chains draws"]
    """The constant is divided by 1 + theta times each of these."""
    multiples: Float[AnyArray, "markers chains"]
    powers: Int[AnyArray, "markers chains profiles"]

    def log_terms(self, frequencies: AnyArray, theta: AnyArray) -> Float[AnyArray, " terms"]:
        """Each allele's term for each pattern of `carriers`."""
        xp = namespace(self.typed, frequencies, theta)
        theta = (theta * self.coancestral)[:, None]
        steps = frequencies[:, None] * (1 - theta) + theta * (self.typed[:, None] + self.draws)
        log_rising = xp.pad(xp.cumsum(safe_log(steps), axis=1), ((0, 0), (1, 0)))
        once, twice = self.carriers
        by_allele = log_rising[:, once + PLOIDY * twice] - np.log(2) * twice
        # With a fixed stride, no index changes when a stack of samples pads the patterns.
        return xp.pad(by_allele, ((0, 0), (0, _STRIDE - len(once)))).ravel()

    def weights(self, theta: AnyArray, drop_in: AnyArray) -> Float[AnyArray, "markers chains"]:
        """What multiplies each chain's sum, the prior's constant included."""
        xp = namespace(self.typed, theta, drop_in)
        discounts = xp.where(self.powers > 0, (-drop_in) ** xp.maximum(self.powers, 1), 1.0)
        return self.multiples * discounts.prod(axis=2) / (1 + theta * self.divisors).prod(axis=2)


def plan_prior(summands: Sequence[Summand], entries: int, alleles: int) -> Prior:
    """For tables of so many `entries` in all, and frequencies of so many `alleles`."""
    # One size up to four unknowns lets them share a compiled program.
    unknowns = max(4, *(len(summand.graph.copies) for summand in summands))
    carriers, placed = _patterns(unknowns), [_placed_terms(s.graph.factors) for s in summands]
    layers = 1 + max(layer for places in placed for layer, _, _ in places)
    terms = np.zeros((layers, entries), dtype=np.int32)
    typed, coancestral = np.zeros(alleles, dtype=np.int32), np.zeros(alleles, dtype=bool)
    for summand, places in zip(summands, placed, strict=True):
        graph, starts, first = summand.graph, summand.starts, summand.first_allele
        its_alleles = slice(first, first + len(summand.typed))
        typed[its_alleles], coancestral[its_alleles] = summand.typed, summand.coancestral
        for allele, (layer, at, place) in enumerate(places, start=first):
            patterns = _entry_patterns(len(graph.copies), *graph.factors[at].shape, place)
            row = terms[layer, starts[at] : starts[at] + len(patterns)]
            np.add(patterns, allele * _STRIDE, out=row)

    spans, shape = chain_places(summands)
    draws = np.arange(PLOIDY * unknowns, dtype=np.int32)
    profiles = max(len(chain.powers) for summand in summands for chain in summand.graph.chains)
    divisors, powers = (np.zeros((*shape, n), dtype=np.int32) for n in (len(draws), profiles))
    multiples = np.zeros(shape)
    for summand, span in zip(summands, spans, strict=True):
        drawn, chains = summand.graph.copies, summand.graph.chains
        if summand.coancestral:
            divisors[span][:, : sum(drawn)] = summand.typed.sum() - 1 + draws[: sum(drawn)]
        constant = summand.chance * 2 ** drawn.count(PLOIDY)
        multiples[span] = [constant * chain.multiple for chain in chains]
        powers[span][:, : len(chains[0].powers)] = [chain.powers for chain in chains]
    return Prior(terms, carriers, draws, typed, coancestral, divisors, multiples, powers)


def chain_places(summands: Sequence[Summand]) -> tuple[list[tuple[int, slice]], tuple[int, int]]:
    """Where each summand's chains are in an array of [markers, chains], and its padded shape."""
    taken: dict[int, int] = {}
    places = []
    for summand in summands:
        start = taken.get(summand.marker, 0)
        taken[summand.marker] = start + len(summand.graph.chains)
        places.append((summand.marker, slice(start, taken[summand.marker])))
    return places, (bucket_size(32, 1 + max(taken)), bucket_size(8, max(taken.values())))


@cache
def _patterns(unknowns: int) -> Int[np.ndarray, "2 patterns"]:
    """In order of the number of carriers, so that more unknowns only add patterns at the end."""
    pairs = [(n - twice, twice) for n in range(unknowns + 1) for twice in range(n + 1)]
    return np.array(pairs, dtype=np.int32).T


@lru_cache(maxsize=64)
def _entry_patterns(unknowns: int, alleles: int, flags: int, place: int) -> np.ndarray:
    copies = copies_by_entry(unknowns, alleles, place)
    carriers, twice = (copies > 0).sum(axis=0), (copies == PLOIDY).sum(axis=0)
    return np.tile(carriers * (carriers + 1) // 2 + twice, 2**flags).astype(np.int32)


@lru_cache(maxsize=4096)
def _placed_terms(factors: tuple[Factor, ...]) -> list[tuple[int, int, int]]:
    """For each allele: a layer, a factor that counts it, and its place among the factor's."""
    options = [
        (place, at, allele)
        for at, factor in enumerate(factors)
        for place, allele in enumerate(factor.alleles)
    ]
    chosen: dict[int, tuple[int, int, int]] = {}
    layers = [0] * len(factors)
    # A model lists a position's allele first, so that each factor mostly takes one term.
    for place, at, allele in sorted(options):
        if allele not in chosen:
            chosen[allele], layers[at] = (layers[at], at, place), layers[at] + 1
    return [chosen[allele] for allele in range(len(chosen))]
