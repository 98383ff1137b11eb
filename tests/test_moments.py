"""Posterior moments of the unknowns' copies against a plain enumeration, on random graphs."""

import numpy as np
import pytest
from enumeration import genotype_tuples
from scipy.special import logsumexp

from stratum.engine.graph import Factor, MarkerGraph
from stratum.engine.lookup import mean_products
from stratum.engine.moments import MomentSum
from stratum.engine.terms import NEVER_CARRIED, table_copies

pytestmark = pytest.mark.usefixtures("x64")
DRAWS, ENTRIES = 2, 2**15


def random_graph(rng, unknowns):
    alleles = int(rng.integers(1, 5))
    factors = [Factor((), tuple(rng.integers(NEVER_CARRIED, alleles, 2).tolist()))]
    for allele in range(alleles):
        others = rng.permutation([a for a in range(alleles) if a != allele])[: rng.integers(3)]
        flags = rng.integers(NEVER_CARRIED, alleles, rng.integers(2))
        factors.append(Factor((allele, *others.tolist()), tuple(flags.tolist())))
    factors = [factors[at] for at in rng.permutation(len(factors))]
    needy = frozenset(at for at, own in enumerate(factors) if own.alleles and rng.random() < 0.5)
    return MarkerGraph(
        tuple(factors),
        rng.dirichlet(np.ones(alleles)),
        tuple(rng.choice(3, unknowns, p=[0.1, 0.2, 0.7]).tolist()),
        rng.choice([0.0, 0.2]),
        rng.integers(3, size=alleles),
        [(1.0, frozenset()), (-0.3, needy)][: rng.integers(1, 3)],
    )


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
    found = MomentSum(graphs, starts, [groups] * len(graphs), ENTRIES, by_entry=True)(tables)

    for graph, own_starts, moments in zip(graphs, starts, found, strict=True):
        ways = list(genotype_tuples(graph.frequencies, graph.copies, graph.theta, graph.typed))
        entries = np.array([[entry_of(f, copies) for f in graph.factors] for copies, _ in ways])
        logs = tables[entries + own_starts].sum(axis=1)
        for row, (copies, log_prior) in zip(logs, ways, strict=True):
            row += log_prior + np.log(
                sum(
                    weight * all(copies[:, graph.factors[at].alleles].any() for at in needy)
                    for weight, needy in graph.chains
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
        for column, own in zip(entries.T, moments.log_posteriors, strict=True):
            expected = (column == np.arange(len(own))[:, None]) @ posterior
            np.testing.assert_allclose(np.exp(own), expected, 1e-9, 1e-50)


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
