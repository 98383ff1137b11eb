"""The genotype sum against a plain enumeration, on random stutter graphs."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from enumeration import enumerate_sum

from stratum.engine.genotype_sum import genotype_sum, stored_tables
from stratum.engine.graph import Factor, MarkerGraph, cheapest_order, step_kinds
from stratum.engine.plan import plan_sum
from stratum.engine.terms import NEVER_CARRIED, table_copies
from stratum.errors import InputError

pytestmark = pytest.mark.usefixtures("x64")
DRAWS = 2


class Case:
    """Random markers whose signal depends on the dose of known and unknown people."""

    def __init__(self, seed, unknowns, window, flags=0, graph=False, markers=5):
        self.rng = rng = np.random.default_rng(seed)
        self.unknowns, self.shapes = unknowns, [(size, flags) for size in range(window + 1)]
        self.markers, self.signals = [], []
        for _ in range(markers):
            alleles = int(rng.integers(window, 6 if unknowns < 3 else 5))
            known = rng.multinomial(2, np.ones(alleles) / alleles)
            factors = [self._factor(a, alleles, window, flags, graph) for a in range(alleles)]
            factors.insert(rng.integers(alleles), Factor((), self._flags(alleles, flags)))
            if graph:
                factors = [factors[i] for i in cheapest_order(factors, unknowns)]
            self.markers.append(
                MarkerGraph(
                    factors=tuple(factors),
                    frequencies=rng.dirichlet(np.ones(alleles)),
                    copies=tuple(rng.choice(3, unknowns, p=[0.1, 0.2, 0.7]).tolist()),
                    theta=rng.choice([0.0, 0.01, 0.3]),
                    typed=known + rng.multinomial(2, np.ones(alleles) / alleles),
                )
            )
            self.signals.append(
                [
                    (rng.random(len(f.alleles)), known[list(f.alleles)], rng.random(2**flags) * 2)
                    for f in factors
                ]
            )
        self.plan = plan_sum(self.markers, dict.fromkeys(self.shapes, 32))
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

    def fast(self, amounts, sharpness=1.0):
        tables = {shape: [] for shape in self.shapes}
        for marker, signals in zip(self.markers, self.signals, strict=True):
            for factor, signal in zip(marker.factors, signals, strict=True):
                copies = table_copies(self.unknowns, len(factor.alleles))
                table = self._log_factor(signal, copies, amounts, sharpness)
                tables[factor.shape].append(table.reshape(-1, DRAWS))
        for (alleles, flags), own in tables.items():
            spare = jnp.zeros((2**flags * len(table_copies(self.unknowns, alleles)), DRAWS))
            own += [spare] * (32 - len(own))
        stored = tuple(stored_tables(jnp.stack(own)) for own in tables.values())
        return genotype_sum(self.plan, stored)[: len(self.markers)]

    def plain(self, amounts, sharpness=1.0):
        def marker_sum(marker, signals):
            def log_signal(counts):
                total = 0.0
                for factor, signal in zip(marker.factors, signals, strict=True):
                    setting = 0
                    for flag in factor.flags:
                        setting = 2 * setting + (flag != NEVER_CARRIED and counts[:, flag].any())
                    copies = counts[None][:, :, list(factor.alleles)]
                    total += self._log_factor(signal, copies, amounts, sharpness)[setting, 0]
                return total

            return enumerate_sum(
                log_signal, marker.frequencies, marker.copies, marker.theta, marker.typed
            )

        return np.array(list(map(marker_sum, self.markers, self.signals)))


def central_differences(function, point, step):
    changes = np.eye(point.size).reshape(-1, *point.shape) * step
    slopes = [(function(point + c) - function(point - c)) / (2 * step) for c in changes]
    return np.reshape(slopes, point.shape + np.shape(slopes[0]))


@pytest.mark.parametrize("window", [1, 2, 3, 4])
@pytest.mark.parametrize("unknowns", [0, 1, 2, 3])
def test_windows_equal_enumeration(unknowns, window):
    case = Case(10 * unknowns + window, unknowns, window)
    np.testing.assert_allclose(case.fast(case.amounts), case.plain(case.amounts), 0, 1e-9)


@pytest.mark.parametrize("seed", range(6))
def test_graphs_with_flags_equal_enumeration(seed):
    case = Case(seed, unknowns=2 + seed % 2, window=1 + seed % 3, flags=1 + seed % 2, graph=True)
    np.testing.assert_allclose(case.fast(case.amounts), case.plain(case.amounts), 0, 1e-9)


@pytest.mark.parametrize("sharpness", [1e2, 1e3, 1e4, 1e8])
def test_absurd_parameters_equal_enumeration_in_log_space(sharpness):
    case = Case(1, unknowns=2, window=2, flags=1)
    fast = case.fast(case.amounts, sharpness)
    assert np.isfinite(fast).all()
    np.testing.assert_allclose(fast, case.plain(case.amounts, sharpness), 1e-13, 1e-9)


@pytest.mark.parametrize(
    ("window", "flags", "sharpness"), [(1, 2, 1), (2, 0, 1), (3, 0, 1), (4, 0, 1), (2, 1, 3e3)]
)
def test_gradient_equals_finite_differences(window, flags, sharpness):
    case = Case(window, unknowns=2, window=window, flags=flags, markers=3)
    weights = case.rng.random((3, DRAWS))
    gradient = jax.grad(lambda a: (case.fast(a, sharpness) * weights).sum())(case.amounts)
    expected = central_differences(
        lambda a: (case.plain(a, sharpness) * weights).sum(), case.amounts, 1e-6
    )
    np.testing.assert_allclose(gradient, expected, rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("sharpness", [1.0, 3e3])
def test_hessian_forward_mode_and_vmap(sharpness):
    case = Case(2, unknowns=2, window=2, markers=2)

    def total(amounts):
        return case.fast(amounts, sharpness).sum()

    gradient = jax.jit(jax.grad(total))
    expected = central_differences(gradient, case.amounts, 1e-6)
    hessian = jax.jit(jax.hessian(total))(case.amounts)
    np.testing.assert_allclose(hessian, expected, rtol=1e-5, atol=1e-6 * sharpness)
    np.testing.assert_allclose(jax.jit(jax.jacfwd(total))(case.amounts), gradient(case.amounts))
    batch = np.stack([case.amounts, case.amounts / 2])
    np.testing.assert_allclose(jax.jit(jax.vmap(gradient))(batch), [gradient(a) for a in batch])


def chain(alleles, copies, **options):
    factors = tuple(Factor((allele,)) for allele in range(alleles))
    return MarkerGraph(factors, np.full(alleles, 1 / alleles), copies, **options)


@pytest.mark.parametrize(("alleles", "unknowns"), [(1, 2), (12, 6), (2000, 2)])
def test_the_prior_sums_to_one(alleles, unknowns):
    plan = plan_sum([chain(alleles, (2,) * unknowns, theta=0.03)], {(1, 0): 16})
    flat = jnp.zeros((len(plan.factors[0].owners), 3**unknowns, 1))
    assert genotype_sum(plan, (stored_tables(flat),))[0, 0] == pytest.approx(0, abs=1e-10)


def test_the_only_path_that_can_finish_looks_hopeless_at_first():
    plan = plan_sum([chain(3, (2,))], {(1, 0): 3})
    tables = jnp.array([[-5e3, 0, 0], [0, 0, 0], [-jnp.inf, -jnp.inf, 0]])[:, :, None]
    value, posterior = jax.value_and_grad(lambda t: genotype_sum(plan, (stored_tables(t),))[0, 0])(
        tables
    )
    assert value == pytest.approx(-5e3 + np.log(1 / 9), abs=1e-9)
    np.testing.assert_allclose(posterior[:, :, 0], [[1, 0, 0], [1, 0, 0], [0, 0, 1]], atol=1e-12)


def test_an_impossible_marker_is_minus_infinity_with_a_finite_gradient():
    plan = plan_sum([chain(3, (2,))], {(1, 0): 3})
    tables = jnp.tile(jnp.array([-jnp.inf, 0, 0])[None, :, None], (3, 1, 1))
    value, gradient = jax.value_and_grad(lambda t: genotype_sum(plan, (stored_tables(t),))[0, 0])(
        tables
    )
    assert value == -np.inf
    assert np.isfinite(gradient).all()


def test_ordering_finds_the_narrow_path_through_a_shuffled_chain():
    names = np.random.default_rng(0).permutation(14).tolist()
    factors = sorted(Factor(tuple(names[a : a + 3])) for a in range(14))
    ordered = tuple(factors[i] for i in cheapest_order(factors, unknowns=4))
    assert max(len(kind.window) for kind in step_kinds(tuple(factors))) > 3
    assert max(len(kind.window) for kind in step_kinds(ordered)) == 3


def test_a_sum_too_large_for_memory_is_refused():
    wide = replace(chain(8, (2,) * 6), factors=(Factor(tuple(range(8))),))
    with pytest.raises(InputError, match="6 unknowns with 8 alleles"):
        plan_sum([wide], {(8, 0): 1})


def test_single_precision_is_refused():
    plan = plan_sum([chain(2, (2,))], {(1, 0): 2})
    with jax.enable_x64(False), pytest.raises(RuntimeError, match="double precision"):
        genotype_sum(plan, (stored_tables(jnp.zeros((2, 3, 1))),))
