"""The genotype sum against a plain enumeration, on random stutter graphs."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from enumeration import enumerate_sum
from jax.tree_util import Partial

from stratum.engine.genotype_sum import genotype_sum
from stratum.engine.graph import Factor, MarkerGraph, Summand, cheapest_order, step_kinds
from stratum.engine.plan import Room, bytes_needed, plan_sum
from stratum.engine.streaming import streamed_sum
from stratum.engine.terms import NEVER_CARRIED, Chunking, table_copies
from stratum.errors import InputError
from stratum.runtime import devices

pytestmark = pytest.mark.usefixtures("x64")
DRAWS, ALLELES, NO_DROP_IN = 2, 32, np.zeros(1)
ROOM = Room(entries=2**17, states=2**17, steps=64, chunks=2**13, chunking=Chunking(4, 16))
LONGEST = 2**13
"""Of any table or message in these tests."""
whole = jax.jit(genotype_sum)


@jax.jit
def streamed(plan, tables, *population):
    table_at = Partial(
        lambda values, at, finish: finish(jax.lax.dynamic_slice_in_dim(values, at, LONGEST)), tables
    )
    return streamed_sum(
        LONGEST, plan, table_at, Partial(lambda values: values, tables), *population
    )


@pytest.fixture(params=["in turn", "in waves", "streamed"])
def total(request, monkeypatch):
    """The sum on each way to run it, for plans that are made after this."""
    monkeypatch.setattr(devices, "is_accelerator", lambda: request.param == "in waves")
    return streamed if request.param == "streamed" else whole


class Case:
    """Random markers whose signal depends on the dose of known and unknown people."""

    def __init__(self, total, seed, unknowns, window, flags=0, graph=False, markers=5):
        self.rng = rng = np.random.default_rng(seed)
        self.total, self.unknowns, self.theta = total, unknowns, rng.choice([0.01, 0.3])
        self.summands, self.signals, self.frequencies = [], [], np.zeros(ALLELES)
        entries, first = 0, 0
        for index in range(markers):
            alleles = int(rng.integers(window, 6 if unknowns < 3 else 5))
            known = rng.multinomial(2, np.ones(alleles) / alleles)
            factors = [self._factor(a, alleles, window, flags, graph) for a in range(alleles)]
            factors.insert(rng.integers(alleles), Factor((), self._flags(alleles, flags)))
            if graph:
                factors = [factors[i] for i in cheapest_order(factors, unknowns)]
            copies = tuple(rng.choice(3, unknowns, p=[0.1, 0.2, 0.7]).tolist())
            marker = MarkerGraph(tuple(factors), copies)
            *starts, entries = np.cumsum([entries, *marker.table_lengths])
            typed = known + rng.multinomial(2, np.ones(alleles) / alleles)
            self.summands.append(Summand(marker, starts, index, first, typed, index != 1))
            self.frequencies[first : first + alleles] = rng.dirichlet(np.full(alleles, 2.0))
            first += alleles
            self.signals.append(
                [
                    (rng.random(len(f.alleles)), known[list(f.alleles)], rng.random(2**flags) * 2)
                    for f in factors
                ]
            )
        self.plan = plan_sum(self.summands, ALLELES, ROOM)
        self.amounts = rng.random((unknowns + 1, DRAWS))

    def _flags(self, alleles, flags):
        return tuple(self.rng.integers(NEVER_CARRIED, alleles, flags).tolist())

    def _factor(self, allele, alleles, window, flags, graph):
        if graph:
            others = self.rng.permutation([a for a in range(alleles) if a != allele])
            scope = (allele, *others[: self.rng.integers(window)].tolist())
        else:
            scope = tuple(range(allele, min(allele + window, alleles)))
        return Factor(scope, self._flags(alleles, flags))

    @staticmethod
    def _log_factor(signal, copies, amounts, sharpness):
        """[flag settings, entries, draws], for copies[entries, unknowns, alleles]."""
        weights, known, heights = signal
        dose = (copies @ weights) @ amounts[1:] + (known @ weights) * amounts[0]
        return -sharpness * (dose - heights[:, None, None]) ** 2

    def fast(self, amounts, sharpness=1.0, theta=None):
        tables = [
            self._log_factor(
                signal, table_copies(self.unknowns, len(f.alleles)), amounts, sharpness
            ).reshape(-1, DRAWS)
            for summand, signals in zip(self.summands, self.signals, strict=True)
            for f, signal in zip(summand.graph.factors, signals, strict=True)
        ]
        tables.append(np.zeros((ROOM.entries - sum(map(len, tables)), DRAWS)))
        joined = amounts.__array_namespace__().concatenate(tables)
        population = (
            self.frequencies,
            np.float64(self.theta) if theta is None else theta,
            NO_DROP_IN,
        )
        return self.total(self.plan, joined, *population)[: len(self.summands)]

    def plain(self, amounts, sharpness=1.0, theta=None):
        def marker_sum(summand, signals):
            marker, _, _, first, typed, coancestral, _ = summand

            def log_signal(counts):
                total = 0.0
                for factor, signal in zip(marker.factors, signals, strict=True):
                    setting = 0
                    for flag in factor.flags:
                        setting = 2 * setting + (flag != NEVER_CARRIED and counts[:, flag].any())
                    copies = counts[None][:, :, list(factor.alleles)]
                    total += self._log_factor(signal, copies, amounts, sharpness)[setting, 0]
                return total

            frequencies = self.frequencies[first : first + marker.alleles]
            coancestry = (self.theta if theta is None else theta) * coancestral
            return enumerate_sum(log_signal, frequencies, marker.copies, coancestry, typed)

        return np.array(list(map(marker_sum, self.summands, self.signals)))


def central_differences(function, point, step):
    changes = np.eye(point.size).reshape(-1, *point.shape) * step
    slopes = [(function(point + c) - function(point - c)) / (2 * step) for c in changes]
    return np.reshape(slopes, point.shape + np.shape(slopes[0]))


@pytest.mark.parametrize("window", [1, 2, 3, 4])
@pytest.mark.parametrize("unknowns", [0, 1, 2, 3])
def test_windows_equal_enumeration(total, unknowns, window):
    case = Case(total, 10 * unknowns + window, unknowns, window)
    np.testing.assert_allclose(case.fast(case.amounts), case.plain(case.amounts), 0, 1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_graphs_with_flags_equal_enumeration(total, seed):
    case = Case(
        total, seed, unknowns=2 + seed % 2, window=1 + seed % 3, flags=1 + seed % 2, graph=True
    )
    np.testing.assert_allclose(case.fast(case.amounts), case.plain(case.amounts), 0, 1e-9)


@pytest.mark.parametrize("sharpness", [1e2, 1e3, 1e4, 1e8])
def test_absurd_parameters_equal_enumeration_in_log_space(total, sharpness):
    case = Case(total, 1, unknowns=2, window=2, flags=1)
    fast = case.fast(case.amounts, sharpness)
    assert np.isfinite(fast).all()
    np.testing.assert_allclose(fast, case.plain(case.amounts, sharpness), 1e-13, 1e-9)


@pytest.mark.parametrize(
    ("window", "flags", "sharpness"), [(1, 2, 1), (2, 0, 1), (3, 0, 1), (4, 0, 1), (2, 1, 3e3)]
)
def test_gradient_equals_finite_differences(total, window, flags, sharpness):
    case = Case(total, window, unknowns=2, window=window, flags=flags, markers=3)
    weights = case.rng.random((3, DRAWS))
    weighted = jax.jit(
        jax.grad(lambda a, theta: (case.fast(a, sharpness, theta) * weights).sum(), (0, 1))
    )
    gradient, by_theta = weighted(case.amounts, case.theta)
    expected = central_differences(
        lambda a: (case.plain(a, sharpness) * weights).sum(), case.amounts, 1e-6
    )
    np.testing.assert_allclose(gradient, expected, rtol=1e-6, atol=1e-7)
    expected = central_differences(
        lambda theta: (case.plain(case.amounts, sharpness, theta) * weights).sum(), case.theta, 1e-6
    )
    np.testing.assert_allclose(by_theta, expected, rtol=1e-6)


@pytest.mark.parametrize("sharpness", [1.0, 3e3])
def test_hessian_forward_mode_and_vmap(total, sharpness):
    case = Case(total, 2, unknowns=2, window=2, markers=2)

    def summed(amounts):
        return case.fast(amounts, sharpness).sum()

    gradient = jax.jit(jax.grad(summed))
    expected = central_differences(gradient, case.amounts, 1e-6)
    hessian = jax.jit(jax.hessian(summed))(case.amounts)
    np.testing.assert_allclose(hessian, expected, rtol=1e-5, atol=1e-6 * sharpness)
    np.testing.assert_allclose(jax.jit(jax.jacfwd(summed))(case.amounts), gradient(case.amounts))
    batch = np.stack([case.amounts, case.amounts / 2])
    np.testing.assert_allclose(jax.jit(jax.vmap(gradient))(batch), [gradient(a) for a in batch])


def chain_sum(total, tables, unknowns, theta=0.0):
    """Of one marker of equally common alleles, from tables[allele, entry]."""
    alleles, length = tables.shape
    graph = MarkerGraph(tuple(Factor((allele,)) for allele in range(alleles)), (2,) * unknowns)
    summand = Summand(graph, range(0, tables.size, length), 0, 0, np.zeros(alleles, int))
    flat = jnp.pad(tables.ravel(), (0, ROOM.entries - tables.size))[:, None].repeat(DRAWS, 1)
    population = np.full(alleles, 1 / alleles), np.float64(theta), NO_DROP_IN
    return total(plan_sum([summand], alleles, ROOM), flat, *population)[0, 0]


@pytest.mark.parametrize(("alleles", "unknowns"), [(1, 2), (12, 6), (2000, 2)])
def test_the_prior_sums_to_one(total, alleles, unknowns):
    flat = jnp.zeros((alleles, 3**unknowns))
    assert chain_sum(total, flat, unknowns, theta=0.03) == pytest.approx(0, abs=1e-10)


def test_the_only_path_that_can_finish_looks_hopeless_at_first(total):
    tables = jnp.array([[-5e3, 0, 0], [0, 0, 0], [-jnp.inf, -jnp.inf, 0]])
    value, posterior = jax.value_and_grad(chain_sum, 1)(total, tables, 1)
    assert [value, chain_sum(total, tables, 1)] == pytest.approx(
        [-5e3 + np.log(1 / 9)] * 2, abs=1e-9
    )
    np.testing.assert_allclose(posterior, [[1, 0, 0], [1, 0, 0], [0, 0, 1]], atol=1e-12)


def test_a_large_entry_does_not_hide_an_underflow(total):
    tables = jnp.array([[-800.0, -jnp.inf, -500], [300, -jnp.inf, -jnp.inf], [-300, -jnp.inf, 600]])
    assert chain_sum(total, tables, 1) == pytest.approx(100 + np.log(1 / 9), abs=1e-9)


def test_an_impossible_marker_is_minus_infinity_with_a_finite_gradient(total):
    tables = jnp.tile(jnp.array([-jnp.inf, 0, 0]), (3, 1))
    value, gradient = jax.value_and_grad(chain_sum, 1)(total, tables, 1)
    assert value == chain_sum(total, tables, 1) == -np.inf
    assert np.isfinite(gradient).all()


def test_ordering_finds_the_narrow_path_through_a_shuffled_chain():
    names = np.random.default_rng(0).permutation(14).tolist()
    factors = sorted(Factor(tuple(names[a : a + 3])) for a in range(14))
    ordered = tuple(factors[i] for i in cheapest_order(factors, unknowns=4))
    assert max(len(kind.window) for kind in step_kinds(tuple(factors))) > 3
    assert max(len(kind.window) for kind in step_kinds(ordered)) == 3


def test_a_sum_too_large_for_memory_is_refused():
    with pytest.raises(InputError, match="6 unknowns with up to 8 alleles"):
        bytes_needed([MarkerGraph((Factor(tuple(range(8))),), (2,) * 6)])


def test_single_precision_is_refused():
    with jax.enable_x64(False), pytest.raises(RuntimeError, match="double precision"):
        chain_sum(genotype_sum, jnp.zeros((2, 3)), 1)
