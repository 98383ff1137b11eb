"""Profiles drawn from a depth model."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from stratum.components.depth import Family
from stratum.genetics.lengths import FragmentLengths
from stratum.genetics.names import allele_order, identity, is_length, length_of, shifted
from stratum.genetics.sequences import blocks_of, spelt
from stratum.models.depth.parameters import SLOPE_ORIGIN
from stratum.models.mixture import Mixture

_TRIES = 20


class MarkerDraw(NamedTuple):
    threshold: float
    efficiency: float
    stutter: Callable[[str], list[tuple[str, float]]]
    """An allele's products, and the proportion of its dose that each takes."""
    noise: Callable[[set[str]], dict[str, float]]
    """Alleles and heights, given the `identity` of every position that has a dose."""


def simulate_markers(
    family: Family,
    markers: Mapping[str, MarkerDraw],
    kit: FragmentLengths | None,
    mixture: Mixture,
    rng: np.random.Generator,
) -> pd.DataFrame:
    """Every stutter product is drawn, whether or not it reaches the threshold."""
    mean = float(mixture.amplitudes(SLOPE_ORIGIN)) / 2
    dispersion = max(mixture.cv**2 - family.squared_cv(mean, 0.0), 1e-9)
    rows = []
    for marker, draw in markers.items():
        doses: dict[str, float] = {}
        names: dict[str, str] = {}
        for genotype, share in zip(mixture.people, mixture.proportions, strict=True):
            for allele in genotype[marker]:
                dose = share * draw.efficiency
                if kit and mixture.decay:
                    dose *= mixture.amplitudes(kit.size(marker, allele)) / (2 * mean)
                products = draw.stutter(allele)
                for name, part in [(allele, 1 - sum(part for _, part in products)), *products]:
                    name = names.setdefault(identity(name), name)
                    doses[name] = doses.get(name, 0.0) + dose * part
        drawn = family.draw(np.array(list(doses.values())), mean, dispersion, rng)
        heights = dict(zip(doses, drawn, strict=True)) | draw.noise(set(names))
        seen = sorted((a for a in heights if heights[a] >= draw.threshold), key=allele_order)
        dye = kit.dyes.get(marker, "") if kit else ""
        for allele in seen:
            size = kit.size(marker, allele) if kit and length_of(allele) else np.nan
            rows.append((marker, dye, allele, size, float(round(heights[allele]))))
        if not seen:
            rows.append((marker, dye, "", np.nan, 0.0))
    return pd.DataFrame(rows, columns=["marker", "dye", "allele", "size", "height"])


def misread(alleles: list[str], taken: set[str], rng: np.random.Generator) -> str | None:
    """A name for noise: one of `alleles` with a wrong base or, without bases, another length."""
    for _ in range(_TRIES):
        allele = alleles[rng.integers(len(alleles))]
        if blocks := list(blocks_of(allele)):
            place = int(rng.integers(len(blocks)))
            motif, count = blocks[place]
            before, at = int(rng.integers(count)), int(rng.integers(len(motif)))
            wrong = motif[:at] + "ACGT"[rng.integers(4)] + motif[at + 1 :]
            blocks[place : place + 1] = [(motif, before), (wrong, 1), (motif, count - before - 1)]
            name: str | None = allele[: allele.find(":") + 1] + spelt(blocks)
        else:
            length = length_of(allele) or allele
            moved = shifted(length, int(rng.integers(-6, 7))) if is_length(length) else None
            name = moved and moved + allele.removeprefix(length)
        if name and identity(name) not in taken:
            return name
    return None
