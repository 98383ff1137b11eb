"""Posterior moments of the unknowns' copies against a plain enumeration, on random graphs."""

import numpy as np
import pytest
from enumeration import genotype_tuples
from scipy.special import logsumexp

from stratum.engine.graph import Chain, Factor, MarkerGraph, Summand
from stratum.engine.lookup import mean_products
from stratum.engine.moments import MomentSum
from stratum.engine.prior import Population
from stratum.engine.terms import NEVER_CARRIED, table_copies

pytestmark = pytest.mark.usefixtures("x64")
DRAWS, ENTRIES, THETA, DROP_IN = 2, 2**15, 0.2, 0.3


def random_graph(rng, unknowns):
    alleles = int(rng.integers(1, 5))
    factors = [Factor((), tuple(rng.integers(NEVER_CARRIED, alleles, 2).tolist()))]
    for allele in range(alleles):
        others = rng.permutation([a for a in range(alleles) if a != allele])[: rng.integers(3)]
        flags = rng.integers(NEVER_CARRIED, alleles, rng.integers(2))
        factors.append(Factor((allele, *others.tolist()), tuple(flags.tolist())))
    factors = [factors[at] for at in rng.permutation(len(factors))]
    needy = frozenset(
        at for at, factor in enumerate(factors) if factor.alleles and rng.random() < 0.5
    )
    copies = tuple(rng.choice(3, unknowns, p=[0.1, 0.2, 0.7]).tolist())
    return MarkerGraph(tuple(factors), copies, (Chain(), Chain(needy, (1,)))[: rng.integers(1, 3)])


def entry_of(factor, copies):
    ways = table_copies(len(copies), len(factor.alleles))
    block = 0
    for allele in factor.flags:
        block = 2 * block + (allele != NEVER_CARRIED and copies[:, allele].any())
    return block * len(ways) + (ways == copies[:, list(factor.alleles)]).all(axis=(1, 2)).argmax()


# At the larger spread, most sums underflow unless they are taken in logs.
@pytest.mark.parametrize("spread", [2, 900])
@pytest.mark.parametrize("unknowns", range(4))
def test_moments_and_posteriors_equal_enumeration(unknowns, spread):
    rng = np.random.default_rng(unknowns)
    graphs = [random_graph(rng, unknowns) for _ in range(6)]
    places = iter(np.cumsum([0, *(n for graph in graphs for n in graph.table_lengths)]))
    starts = [[next(places) for _ in graph.factors] for graph in graphs]
    groups = [*((person,) for person in range(unknowns)), tuple(range(unknowns)), ()]
    tables = spread * rng.normal(size=(ENTRIES, DRAWS))
    frequencies = [rng.dirichlet(np.ones(graph.alleles)) for graph in graphs]
    firsts = np.cumsum([0, *map(len, frequencies)])
    summands = [
        Summand(graph, starts[at], at, firsts[at], rng.integers(3, size=graph.alleles), at % 2 > 0)
        for at, graph in enumerate(graphs)
    ]
    population = Population(np.concatenate(frequencies), THETA, [DROP_IN])
    found = MomentSum(summands, [groups] * len(graphs), ENTRIES, population, by_entry=True)(tables)

    for (graph, table_starts, at, _, typed, coancestral, _), moments in zip(
        summands, found, strict=True
    ):
        ways = list(genotype_tuples(frequencies[at], graph.copies, THETA * coancestral, typed))
        entries = np.array([[entry_of(f, copies) for f in graph.factors] for copies, _ in ways])
        logs = tables[entries + table_starts].sum(axis=1)
        for row, (copies, log_prior) in zip(logs, ways, strict=True):
            row += log_prior + np.log(
                sum(
                    (-DROP_IN) ** power
                    * all(copies[:, graph.factors[at].alleles].any() for at in needy)
                    for needy, (power,), _ in graph.chains
                )
            )
        total = logsumexp(logs, axis=0)
        np.testing.assert_allclose(moments.log_likelihood, total, 1e-12, 1e-10)
        posterior = np.exp(logs - total)
        for group, singles, pairs in zip(groups, moments.copies, moments.pairs, strict=True):
            counts = np.array([copies[list(group)].sum(axis=0) for copies, _ in ways])
            products = counts[:, :, None] * (counts[:, None] - np.eye(counts.shape[1]))
            np.testing.assert_allclose(singles, counts.T @ posterior, 1e-9, 1e-50)
            np.testing.assert_allclose(pairs, products.T @ posterior, 1e-9, 1e-50)
        for column, log_posterior in zip(entries.T, moments.log_posteriors, strict=True):
            expected = (column == np.arange(len(log_posterior))[:, None]) @ posterior
            np.testing.assert_allclose(np.exp(log_posterior), expected, 1e-9, 1e-50)


@pytest.mark.parametrize("people", [3, 5000])
def test_look_ups_equal_the_plain_product(people):
    rng = np.random.default_rng(0)
    tables, rows = rng.normal(size=(50, 3, 32)), rng.integers(50, size=(11, people), dtype=np.int32)
    tables[0], weights = 0, rng.dirichlet(np.ones(32))
    terms = np.exp(tables[rows].sum(axis=0)).mean(axis=1) * weights
    values, errors = mean_products(tables, rows, weights)
    np.testing.assert_allclose(values, np.log(terms.sum(axis=1)), atol=1e-5)
    shares = terms / terms.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(errors, np.linalg.norm(shares - weights, axis=1), atol=1e-5)
