"""Mixtures so small that every tuple of genotypes can be given to a model as known people."""

from functools import cache
from itertools import combinations_with_replacement, product

import assays
import numpy as np
import pandas as pd
import toy

import stratum
from stratum.genetics.frequencies import Frequencies
from stratum.runtime.compiling import jit_for_one_core

MODELS = ["molecular", "gaussian", "gamma", "negative-binomial", "euroformix"]
THETA = 0.05
LENGTHS = {"10": 0.3, "11": 0.25, "12": 0.43, "14": 0.02}
_bare_by_marker = jit_for_one_core(lambda likelihood, parameters: likelihood.by_marker(parameters))


def by_marker(likelihood, parameters):
    """Bare and padded, so that most cases share one compiled program."""
    padded = parameters.padded(8, max(8, len(parameters.nuisance)))
    return _bare_by_marker(likelihood.bare(), padded)[: likelihood.markers]


@cache
def options(name):
    """A model, and a table of four alleles at each of its markers."""
    if name == "molecular":
        calibration = stratum.read_calibration("identifiler-plus")
        markers = ["D8S1179", "D7S820", "CSF1PO", "D13S317", "D16S539"]
        model_options = {"calibration": calibration}
    elif name == "gaussian":
        model_options, markers = {"calibration": toy.calibration()}, list(toy.KIT)[:5]
    else:
        model_options, markers = assays.options(name, "lengths"), assays.MARKERS[:5]
    return model_options | {"frequencies": Frequencies(dict.fromkeys(markers, LENGTHS))}


def simulated(name, seed=0, **more):
    settings = {"proportions": [1, 2], "amplitude": 500, "cv": 0.4, "seed": seed}
    return stratum.simulate(**options(name) | settings | more)


def observed(name, peaks, typed=None):
    chosen = dict(options(name))
    table = chosen.pop("frequencies")
    return stratum.choose_model(**chosen).observe(stratum.read_profiles(peaks), table, typed or {})


def a_draw(evidence, shares=(0.35, 0.65)):
    rng, shares = np.random.default_rng(1), np.array(shares)[:, None]
    nuisance = 0.4 * rng.normal(size=(evidence.nuisance_count, 1))
    return stratum.MixtureParameters(shares, 0.002 * rng.normal(size=shares.shape), nuisance)


def signals(evidence, draw, genotypes):
    """Each marker's log-likelihood, when the contributors have these genotypes."""
    known = {str(at): genotype for at, genotype in enumerate(genotypes)}
    likelihood = evidence.likelihood(stratum.Proposition(len(known), known))
    return dict(zip(evidence.markers, by_marker(likelihood, draw)[:, 0].tolist(), strict=True))


def chance(alleles, frequencies, seen, theta=THETA):
    """Of drawing these alleles in this order, after those seen."""
    found, seen = 1.0, list(seen)
    for allele in alleles:
        weight = theta * seen.count(allele) + (1 - theta) * frequencies[allele]
        found, seen = found * weight / (1 + (len(seen) - 1) * theta), [*seen, allele]
    return found


def prior(pairs, frequencies, seen, theta=THETA):
    orders = product(*({pair, pair[::-1]} for pair in pairs))
    return sum(chance(sum(order, ()), frequencies, seen, theta) for order in orders)


def prior_with_relative(pairs, frequencies, seen, theirs, kappa):
    """The first of two people is related to someone with the genotype `theirs`."""
    (a, b), other = pairs
    found = kappa[0] * prior(pairs, frequencies, seen)
    found += kappa[2] * (sorted(theirs) == sorted((a, b))) * prior([other], frequencies, seen)
    for shared, drawn in {(a, b), (b, a)}:
        one = chance([drawn], frequencies, seen) * prior([other], frequencies, [*seen, drawn])
        found += kappa[1] * theirs.count(shared) / 2 * one
    return found


def enumerated(evidence, draw):
    """A row for each marker and pair of genotypes, with its signal; and each marker's alleles.

    A model's remainder is one more allele, with no name.
    """
    factored = evidence.factored(stratum.Proposition(1))
    tables = {
        marker_sum.marker: dict(
            zip(marker_sum.alleles, factored.frequencies(marker_sum), strict=True)
        )
        for marker_sum in factored.sums
    }
    genotypes = {m: list(combinations_with_replacement(sorted(t), 2)) for m, t in tables.items()}
    if "AMEL" in tables:
        genotypes["AMEL"] = [("X", "X"), ("X", "Y")]
    tuples = {marker: list(product(possible, repeat=2)) for marker, possible in genotypes.items()}
    rows = []
    for index in range(max(map(len, tuples.values()))):
        pairs = {
            marker: choices[min(index, len(choices) - 1)] for marker, choices in tuples.items()
        }
        found = signals(evidence, draw, [{m: both[k] for m, both in pairs.items()} for k in (0, 1)])
        rows += [(m, pairs[m], np.exp(found[m])) for m in tuples if index < len(tuples[m])]
    return pd.DataFrame(rows, columns=["marker", "pairs", "signal"]), tables


@cache
def case(name):
    """Evidence whose every marker has few alleles, a draw, its enumeration and a typed person."""
    peaks = simulated(name).profiles
    peaks = peaks[peaks["allele"].isin(["10", "11", "12", "X", "Y", ""])]
    evidence = observed(name, peaks)
    draw = a_draw(evidence)
    table, frequencies = enumerated(evidence, draw)
    typed = {
        m: (sorted(shares)[at % 2], sorted(shares)[-1])
        for at, (m, shares) in enumerate(frequencies.items())
    }
    del typed[evidence.markers[1]]
    return evidence, draw, table, frequencies, typed
