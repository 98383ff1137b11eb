"""The density of a size on a lattice, and what a marker's sizes say of their alleles under it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from stratum.binning.lattice import Calls, Lattice, Sizes

CELL = 0.02
"""The density is tabulated in steps of this many bp."""
FREEDOM = 5
"""Degrees of freedom of the Student t for a size's error, and for an injection's offset."""
STRAY_SHARE = 0.001
_PEAK_OF_T = 8 / (3 * np.pi * np.sqrt(FREEDOM))
_OFFSETS = np.linspace(-4, 4, 17)
_OFFSET_PRIOR = (1 + _OFFSETS**2 / FREEDOM) ** -3 / ((1 + _OFFSETS**2 / FREEDOM) ** -3).sum()
_ON_LATTICE, _OFF_LATTICE = 4.0, 0.05
"""Alleles of each kind that count as seen before any data."""


def new_allele_weights(lattice: Lattice) -> Float[np.ndarray, " lengths"]:
    """The chance that a length is the next new allele. One odd length makes others likelier."""
    classes = lattice.classes
    alleles = np.bincount(classes, lattice.counts.clip(max=1) ** 2, lattice.repeat)
    alleles += np.where(np.arange(lattice.repeat), _OFF_LATTICE, _ON_LATTICE)
    weights = alleles[classes] * lattice.allowed
    return weights / weights.sum()


def allele_weights(lattice: Lattice) -> Float[np.ndarray, " lengths"]:
    """Each length's prior chance. Counts are less one, so that no size supports its own call."""
    novelty = 1 + lattice.counts.clip(max=1).sum() / 2
    weights = (lattice.counts - 1).clip(0) * lattice.allowed + novelty * new_allele_weights(lattice)
    return weights / weights.sum()


class DensityTable:
    """For each cell of size, the lengths nearby and the density that each gives it."""

    def __init__(self, lattice: Lattice, sd: float) -> None:
        self.low, positions = lattice.positions[0], lattice.positions
        self.sizes = np.arange(self.low, positions[-1], CELL)
        reach = max(1, lattice.repeat // 2)
        nearest = np.rint(lattice.place_of(self.sizes)).astype(int)
        nearest = nearest.clip(reach, len(positions) - reach - 1)
        self.places = nearest + np.arange(-reach, reach + 1)[:, None]
        self.errors = self.sizes - positions[self.places]
        self.variances = (sd**2 + lattice.doubts)[self.places]
        self.damping = 1 / (1 + self.errors**2 / (FREEDOM * self.variances))
        self.kernels = _PEAK_OF_T * self.damping * self.damping**2 / np.sqrt(self.variances)
        self.flat = 1 / np.ptp(positions)

    def cells(self, sizes: np.ndarray) -> np.ndarray:
        return ((sizes - self.low) / CELL + 0.5).astype(np.intp).clip(0, len(self.sizes) - 1)

    def density(self, weights: np.ndarray) -> Float[np.ndarray, " cells"]:
        return (weights[self.places] * self.kernels).sum(axis=0) + STRAY_SHARE * self.flat


class Totals(NamedTuple):
    """For each length: its expected sizes, and their robust weights, errors and squares."""

    counts: np.ndarray
    weights: np.ndarray
    errors: np.ndarray
    squares: np.ndarray


class AllelePosterior:
    """The posterior of each size's allele, summed over a grid of its injection's offset."""

    def __init__(self, lattice: Lattice, sizes: Sizes, adjusted: np.ndarray) -> None:
        self.lattice = lattice
        self.table = table = DensityTable(lattice, lattice.peak_sd)
        self.parts = allele_weights(lattice)[table.places] * table.kernels
        self.density = self.parts.sum(axis=0) + STRAY_SHARE * table.flat
        self.offsets = lattice.injection_sd * _OFFSETS
        self.cells = table.cells(adjusted - self.offsets[:, None])
        logs = np.add.reduceat(np.log(self.density)[self.cells], sizes.starts, axis=1)
        largest = logs.max(axis=0)
        joint = np.exp(logs - largest) * _OFFSET_PRIOR[:, None]
        self.log_likelihood = float((largest + np.log(joint.sum(axis=0))).sum())
        self.by_injection = joint / joint.sum(axis=0)
        self.by_size = self.by_injection[:, sizes.injections]

    @cached_property
    def totals(self) -> Totals:
        table = self.table
        mass = np.bincount(self.cells.ravel(), self.by_size.ravel(), len(table.sizes))
        counts = self.parts * (mass / self.density)
        weights = counts * table.damping * (1 + 1 / FREEDOM)
        each = counts, weights, weights * table.errors, weights * table.errors**2
        places, lengths = table.places.ravel(), len(self.lattice.positions)
        return Totals(*(np.bincount(places, values.ravel(), lengths) for values in each))

    @property
    def offset_variance(self) -> float:
        """The next estimate of the square of `injection_sd`."""
        squares = _OFFSETS**2 / (1 + _OFFSETS**2 / FREEDOM)
        posterior, prior = (squares @ self.by_injection).mean(), squares @ _OFFSET_PRIOR
        return float(self.lattice.injection_sd**2 * posterior / prior)

    @property
    def errors(self) -> Float[np.ndarray, " sizes"]:
        """How far each size is expected to be from its allele, its injection's offset included."""
        by_cell = (self.parts * self.table.errors).sum(axis=0) / self.density
        return (self.by_size * (by_cell[self.cells] + self.offsets[:, None])).sum(axis=0)

    def calls(self, injections: np.ndarray, adjusted: np.ndarray) -> Calls:
        """The likeliest allele of each `adjusted` size, given the injection that it is from."""
        table, cells = self.table, self.table.cells(adjusted - self.offsets[:, None])
        mass = self.by_injection[:, injections] / self.density[cells]
        # The lengths that any offset can reach lie in a window about the nearest.
        reach = len(table.places) // 2 + int(self.offsets[-1] / self.lattice.spacing) + 2
        first = table.places[len(table.places) // 2, table.cells(adjusted)] - reach
        starts = np.arange(len(adjusted)) * (2 * reach + 1) - first
        chances = sum(
            np.bincount(
                (starts + places[cells]).ravel(),
                (part[cells] * mass).ravel(),
                len(first) * (2 * reach + 1),
            )
            for places, part in zip(table.places, self.parts, strict=True)
        ).reshape(len(first), -1)  # type: ignore[union-attr]
        strays = (1 - chances.sum(axis=1)).clip(0)
        return Calls(first + chances.argmax(axis=1), chances.max(axis=1), strays, adjusted)
