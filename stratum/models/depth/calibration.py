"""Calibrate the gamma and negative binomial models: class each artefact, then fit each law."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from stratum.components.noise import NOISE_HEIGHTS, pareto_weights
from stratum.errors import FitError, InputError
from stratum.genetics.calls import merged_calls
from stratum.genetics.genotypes import Genotype
from stratum.genetics.kit import Threshold, thresholds_by_marker
from stratum.genetics.names import AMELOGENIN, identity, is_sex_linked
from stratum.genetics.sequences import blocks_of
from stratum.genetics.stutter import product_of, stutter_type
from stratum.inference.fit import Fit, maximise
from stratum.models.depth.efficiency_fit import fit_efficiencies
from stratum.models.depth.markers import MarkerCalibration
from stratum.models.depth.seen import default_threshold
from stratum.models.depth.stutter_fit import Stutter, fit_stutter

SEQUENCE_TYPES = ("BW1", "FW1", "DBW1", "DFW1", "TBW1", "BW2", "FWBW", "BWFW")
LENGTH_TYPES = ("BW1", "FW1", "DBW1", "2BP")

_FEWEST_READS = 10


class Artefacts(NamedTuple):
    """One marker's readings that are not their donor's alleles."""

    stutters: dict[str, list[Stutter]]
    noise: dict[str, list[float]]
    """Heights by sample, for every sample whose donor is typed here."""


def calibrate_markers(
    peaks: pd.DataFrame,
    genotypes: Mapping[str, Genotype],
    threshold: Threshold,
    *,
    stutter_types: Sequence[str] | None = None,
    fewest_stutters: int = 3,
) -> dict[str, MarkerCalibration]:
    """`genotypes` are by sample. A type seen under `fewest_stutters` times at a marker is noise."""
    if fewest_stutters < 2:
        raise InputError(f"a stutter regression needs 2 stutters or more, not {fewest_stutters}")
    types = (
        None if stutter_types is None else tuple(dict.fromkeys(map(stutter_type, stutter_types)))
    )
    dyes = dict(zip(peaks["marker"], peaks["dye"], strict=True))
    default = default_threshold(peaks, _FEWEST_READS)
    thresholds = thresholds_by_marker(threshold, dyes, dict.fromkeys(dyes, default))
    typed = set().union(*genotypes.values())

    totals, artefacts = {}, {}
    for marker, calls in merged_calls(peaks).items():
        by_sample: dict[str, dict[str, float]] = {sample: {} for sample in genotypes}
        for allele, heights in calls.items():
            for sample, height in heights.items():
                if height >= thresholds[marker]:
                    by_sample[sample][identity(allele)] = height
        autosomal = marker != AMELOGENIN and not is_sex_linked(marker)
        if marker in typed and autosomal and any(by_sample.values()):
            totals[marker] = [sum(seen.values()) for seen in by_sample.values()]
            artefacts[marker] = class_artefacts(
                marker, by_sample, genotypes, types, fewest_stutters
            )
    if not totals:
        raise InputError(
            "the donors are typed at no autosomal marker that has a peak above the threshold"
        )
    cuts = np.array([thresholds[marker] for marker in totals])
    if cuts.max() >= NOISE_HEIGHTS[-1] - 1:
        raise InputError(f"give a threshold below {NOISE_HEIGHTS[-1] - 1:g}, where noise ends")

    efficiencies, sds = fit_efficiencies(np.transpose(list(totals.values())), cuts)
    groups = {(m, kind): group for m in artefacts for kind, group in artefacts[m].stutters.items()}
    coefficients = dict(zip(groups, fit_stutter(list(groups.values())), strict=True))
    exponents = _fit_exponents([found.noise for found in artefacts.values()], cuts)
    return {
        marker: MarkerCalibration(
            threshold=float(cuts[index]),
            efficiency=float(efficiencies[index]),
            noise_p=_chance_of_no_noise([len(heights) for heights in found.noise.values()]),
            noise_lambda=float(exponents[index]),
            stutter={kind: coefficients[marker, kind] for kind in found.stutters},
            efficiency_sd=float(sds[index]),
        )
        for index, (marker, found) in enumerate(artefacts.items())
    }


def class_artefacts(
    marker: str,
    heights: Mapping[str, Mapping[str, float]],
    genotypes: Mapping[str, Genotype],
    types: tuple[str, ...] | None,
    fewest_stutters: int,
) -> Artefacts:
    """`heights` are by sample and `identity`. A stutter that could have two sources is left out."""
    found: dict[str, list[tuple[str, float, Stutter]]] = {}
    noise: dict[str, list[float]] = {}
    for sample, seen in heights.items():
        alleles = genotypes[sample].get(marker, ())
        if len(alleles) != 2:
            continue
        noise[sample], sources = [], _sources(marker, alleles, types)
        for key in sorted(seen.keys() - set(map(identity, alleles))):
            if key not in sources:
                noise[sample].append(seen[key])
            elif len(sources[key]) == 1 and (parent := seen.get(sources[key][0][1])):
                kind, _, block_lengths = sources[key][0]
                stutter = Stutter(seen[key] / (seen[key] + parent), block_lengths)
                found.setdefault(kind, []).append((sample, seen[key], stutter))
    for kind in [kind for kind, stutters in found.items() if len(stutters) < fewest_stutters]:
        for sample, height, _ in found.pop(kind):
            noise[sample].append(height)
    order = [
        kind for kind in types or dict.fromkeys(SEQUENCE_TYPES + LENGTH_TYPES) if kind in found
    ]
    return Artefacts({kind: [stutter for *_, stutter in found[kind]] for kind in order}, noise)


@lru_cache(maxsize=1024)
def _sources(
    marker: str, alleles: tuple[str, ...], types: tuple[str, ...] | None
) -> dict[str, list[tuple[str, str, tuple[int, ...]]]]:
    """Each product of a genotype: the type, parent and block lengths of every way to get it."""
    sources: dict[str, list[tuple[str, str, tuple[int, ...]]]] = {}
    for key, parent in {identity(allele): allele for allele in alleles}.items():
        usual = SEQUENCE_TYPES if blocks_of(parent) else LENGTH_TYPES
        for kind in usual if types is None else types:
            if product := product_of(marker, parent, kind):
                ways = sources.setdefault(identity(product.allele), [])
                ways.append((kind, key, product.block_lengths))
    return sources


def _chance_of_no_noise(counts: list[int]) -> float:
    # As in the paper, one more sample than the worst keeps unseen noise possible.
    return float(1 / (1 + np.mean([*counts, max(counts, default=0) + 1])))


def _fit_exponents(noise: list[dict[str, list[float]]], thresholds: np.ndarray) -> np.ndarray:
    mean_logs = []
    for by_sample, threshold in zip(noise, thresholds, strict=True):
        # The paper adds readings at and beside the threshold, so that a maximum always exists.
        heights = np.round([*chain.from_iterable(by_sample.values()), threshold])
        heights = heights[heights <= NOISE_HEIGHTS[-1]]
        heights = heights if np.ptp(heights) else np.append(heights, [threshold, threshold + 1])
        mean_logs.append(np.log(heights / threshold).mean())
    fit = _maximise_exponents(np.array(mean_logs), thresholds)
    if not np.all(fit.converged):
        raise FitError("the fit of the heights of noise did not converge")
    return np.asarray(fit.point)[:, 0] / mean_logs - 1


@jax.jit
@jax.vmap
def _maximise_exponents(mean_log: jax.Array, threshold: jax.Array) -> Fit:
    def mean_log_likelihood(scaled: jax.Array) -> jax.Array:
        return -scaled[0] - jnp.log(pareto_weights(threshold, scaled[0] / mean_log - 1).sum())

    return maximise(mean_log_likelihood, jnp.ones(1), tolerance=1e-8, memory=2)
