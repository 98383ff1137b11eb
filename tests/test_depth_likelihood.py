"""The depth models against an enumeration that is written straight from their definitions."""

import assays
import jax
import numpy as np
import pandas as pd
import pytest
from enumeration import enumerate_sum
from scipy import special, stats
from small_cases import by_marker

import stratum
from stratum.genetics.frequencies import Frequencies
from stratum.runtime.compiling import jit_for_one_core

pytestmark = pytest.mark.usefixtures("x64")
MARKERS, THRESHOLD, REPLICATES = assays.MARKERS[:4], 50, 2


class Case:
    """Theta, replicates, stutter, degradation, partly typed people and new alleles, all at once."""

    def __init__(self, name, seed, cv=0.3, generative=False):
        self.generative = generative
        self.name, rng = name, np.random.default_rng(seed)
        # Some markers show every allele of the table, and so have no remainder.
        sizes = rng.integers(2, 6, len(MARKERS))
        self.table = {
            m: dict(zip(range(10, 10 + n), rng.dirichlet(np.ones(n) * 9), strict=True))
            for m, n in zip(MARKERS, sizes, strict=True)
        }
        self.heights = {}
        for marker, table in self.table.items():
            alleles = [*list(table)[: rng.integers(4)], *[9] * (rng.random() < 0.3)]
            self.heights[marker] = {a: rng.integers(20, 500, REPLICATES) for a in alleles}
        self.heights[MARKERS[0]] = {a: rng.integers(50, 900, 2) for a in list(self.table["M0"])[:3]}

        def person():
            typed = [m for m in MARKERS if rng.random() < 0.8]
            return {m: tuple(map(str, rng.choice(list(self.table[m]), 2))) for m in typed}

        known = {f"known{n}": person() for n in range(seed % 3)}
        self.proposition = stratum.Proposition(
            len(known) + 1 + seed % 2, known, rng.choice([0, 0.03, 0.3]), {"typed": person()}
        )
        self.shares = rng.dirichlet(np.ones(self.proposition.contributors))
        self.values = {"mean": 400.0, "cv": cv, "degradation_slope": 0.8}
        if name == "euroformix":
            self.values |= {"back_stutter": 0.1, "forward_stutter": 0.03}

        rows = [(str(run), marker, "", 0) for run in range(REPLICATES) for marker in MARKERS]
        rows += [("0", "AMEL", "X", 700)]
        for marker, by_allele in self.heights.items():
            rows += [(str(r), marker, a, h) for a in by_allele for r, h in enumerate(by_allele[a])]
        peaks = pd.DataFrame(
            sorted(rows, key=str), columns=["sample", "marker", "allele", "height"]
        )
        options = {"model": name, "kit": assays.KIT}
        if name != "euroformix":
            options["calibration"] = assays.calibration("lengths", THRESHOLD)
            options["generative"] = generative
        table = Frequencies({m: {str(a): f for a, f in t.items()} for m, t in self.table.items()})
        model = stratum.choose_model(**options, threshold=THRESHOLD)
        self.evidence = model.observe(stratum.read_profiles(peaks), table, {})
        self.likelihood = self.evidence.likelihood(self.proposition)
        self.parameters = self.evidence.parameters(self.shares, **self.values)

    def plain(self, marker):
        index, people = MARKERS.index(marker), self.proposition
        heights = {a: h * (h >= THRESHOLD) for a, h in self.heights[marker].items()}
        seen = [allele for allele in heights if heights[allele].any()]
        table = self.table[marker] | {a: max(self.table[marker].get(a, 0), 0.001) for a in seen}
        shares = [table[a] for a in seen] + [sum(f for a, f in table.items() if a not in seen)]
        shares = np.array(shares) / sum(shares)
        sizes = 60 + 22 * index + 4 * np.array([*seen, 19])

        def copies(genotype):
            alleles = list(map(int, genotype.get(marker, ())))
            return [*map(alleles.count, seen), sum(a not in seen for a in alleles)]

        known = np.array([copies(g) for g in [*people.known.values(), *[{}] * people.unknowns]])
        typed = np.sum([copies(genotype) for genotype in people.people.values()], axis=0)

        def log_signal(drawn):
            before = self.shares @ (known + drawn) * 0.8 ** ((sizes - 125) / 100)
            doses = dict(zip([*seen, "rest"], before, strict=True))
            for allele, dose in zip(seen, before, strict=False):
                for product, part in self.stutter(allele, seen).items():
                    doses[allele] -= part * dose
                    doses[product] = doses.get(product, 0) + part * dose
            efficiency = 1 if self.name == "euroformix" else assays.EFFICIENCIES[index]
            total = 0.0
            for run in range(REPLICATES):
                in_run = {a: heights[a][run] if a in seen else 0 for a in doses}
                total += sum(
                    self.log_peak(in_run[a], efficiency * d) for a, d in doses.items() if d
                )
                strays = {a: in_run[a] for a in seen if in_run[a] and not doses[a]}
                total += self.log_strays(strays, dict(zip(seen, shares, strict=False)))
                listed = [shares[seen.index(a)] for a in strays if a in self.table[marker]]
                total += self.generative * np.log(listed).sum()
            return total

        possible = slice(None if shares[-1] else -1)
        return enumerate_sum(
            lambda drawn: log_signal(np.pad(drawn, [(0, 0), (0, int(not shares[-1]))])),
            shares[possible],
            [2 - fixed.sum() for fixed in known],
            people.theta,
            typed[possible],
        )

    def stutter(self, allele, seen):
        if self.name == "euroformix":
            return {allele - 1: 0.1, allele + 1: 0.03}
        parts = {allele - 1: special.expit(-3.6 + 0.1 * allele), allele + 1: special.expit(-3.5)}
        return {p: part for p, part in parts.items() if p in seen or self.generative}

    def log_peak(self, height, dose):
        mean, cv = self.values["mean"], self.values["cv"]
        if self.name == "negative-binomial":
            size = mean / (mean * cv**2 - 1)
            counts = [height] if height else range(THRESHOLD)
            return special.logsumexp(stats.nbinom.logpmf(counts, size, size / (size + mean * dose)))
        shape, scale = dose / cv**2, mean * cv**2
        if height:
            return stats.gamma.logpdf(height, shape, scale=scale)
        x = THRESHOLD / scale
        if x > shape:
            return np.log(special.gammainc(shape, x))
        leading = shape * np.log(x) - x - special.gammaln(shape + 1)
        return leading + np.log(special.hyp1f1(1, shape + 1, x))

    def log_strays(self, strays, frequencies):
        if self.name == "euroformix":
            each = [
                np.log(0.05 * frequencies[a] * 0.01) - 0.01 * (h - 50) for a, h in strays.items()
            ]
            return sum(each) if each else np.log(0.95)
        total = (np.arange(THRESHOLD, 1001) ** -4.0).sum()
        return np.log(0.8) + sum(np.log(0.2 * float(h) ** -4 / total) for h in strays.values())


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("name", ["gamma", "negative-binomial", "euroformix"])
def test_every_feature_together_equals_enumeration(name, seed):
    case = Case(name, seed, generative=name != "euroformix" and seed > 3)
    assert case.evidence.markers == MARKERS
    found = by_marker(case.likelihood, case.parameters)[:, 0]
    np.testing.assert_allclose(found, list(map(case.plain, MARKERS)), 0, 1e-9)


@pytest.mark.parametrize("name", ["gamma", "euroformix"])
def test_absurd_parameters_equal_enumeration_in_log_space(name):
    case = Case(name, seed=1, cv=0.01)
    found = by_marker(case.likelihood, case.parameters)[:, 0]
    assert found.min() < -1000
    np.testing.assert_allclose(found, list(map(case.plain, MARKERS)), 1e-10)


def test_gradient_hessian_and_vmap():
    case = Case("euroformix", seed=1)
    start = np.r_[case.parameters.proportions[:, 0], case.parameters.nuisance[:, 0]]

    def total(point):
        shares = point[:3, None]
        return case.likelihood(stratum.MixtureParameters(shares, 0 * shares, point[3:, None]))[0]

    both = jit_for_one_core(jax.vmap(jax.value_and_grad(total)))
    steps = 1e-6 * np.eye(len(start))
    # The second point has a cv so small that the sum must be rescaled.
    for point in (start, start - 4.2 * np.eye(len(start))[4]):
        (above, slopes_above), (below, slopes_below) = both(point + steps), both(point - steps)
        slope = (slopes_above[0] + slopes_below[0]) / 2
        np.testing.assert_allclose(slope, (above - below) / 2e-6, 1e-5, 1e-5)
    hessian = jit_for_one_core(jax.hessian(total))(point)
    np.testing.assert_allclose(hessian, (slopes_above - slopes_below) / 2e-6, 1e-4, 1e-2)
