"""The genotype sum written the obvious way, to check the fast one against."""

from itertools import product
from math import log

import numpy as np
from scipy.special import logsumexp


def genotype_tuples(frequencies, copies, theta=0.0, typed=0.0):
    """Yield each way that the unknowns can draw: copies[unknown, allele], and its log prior."""
    alleles = len(frequencies)
    owners = [person for person, count in enumerate(copies) for _ in range(count)]
    found = {}
    for draws in product(range(alleles), repeat=len(owners)):
        seen = np.zeros(alleles) + typed
        counts = np.zeros((len(copies), alleles), dtype=int)
        probability = 1.0
        for person, allele in zip(owners, draws, strict=True):
            probability *= (theta * seen[allele] + (1 - theta) * frequencies[allele]) / (
                1 + (seen.sum() - 1) * theta
            )
            seen[allele] += 1
            counts[person, allele] += 1
        found.setdefault(counts.tobytes(), [counts, 0.0])[1] += probability
    for counts, probability in found.values():
        yield counts, log(probability)


def enumerate_sum(log_signal, frequencies, copies, theta=0.0, typed=0.0):
    """Sum `log_signal(copies[unknown, allele])` over all genotypes, in log space."""
    tuples = genotype_tuples(frequencies, copies, theta, typed)
    return logsumexp([prior + log_signal(counts) for counts, prior in tuples], axis=0)
