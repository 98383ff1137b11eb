"""What a calibration of the gamma and negative binomial models holds for one marker."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import jax
import numpy as np

from stratum.components.noise import NOISE_HEIGHTS, pareto_weights
from stratum.errors import InputError
from stratum.genetics.names import identity
from stratum.genetics.stutter import (
    STUTTER_TYPES,
    Product,
    product_of,
    stutter_proportion,
    stutter_type,
)
from stratum.models.base import Calibrated


@dataclass(frozen=True)
class MarkerCalibration(Calibrated):
    calibrated = ("efficiency", "noise_p", "noise_lambda", "stutter", "efficiency_sd")

    threshold: float
    efficiency: float
    noise_p: float
    """The number of noise alleles is geometric, and 0 with this probability."""
    noise_lambda: float
    """The exponent of the Pareto law of their heights."""
    stutter: Mapping[str, tuple[float, ...]]
    """By type: the logit of the proportion, and its slope in the length of each block."""
    efficiency_sd: float | None = None
    """Between samples."""

    def __post_init__(self) -> None:
        limits = {
            "threshold": (0, NOISE_HEIGHTS[-1] - 1),
            "efficiency": (0, 100),
            "noise_p": (0, 1),
            "noise_lambda": (-1, 1000),
            "efficiency_sd": (0, 100),
        }
        for name, (low, high) in limits.items():
            if (value := getattr(self, name)) is not None and not low < value <= high:
                raise InputError(f"{name} must be above {low} and at most {high:g}, not {value}")
        for kind, coefficients in self.stutter.items():
            most = 1 + max(1, sum(map(bool, STUTTER_TYPES[kind])))
            if not (0 < len(coefficients) <= most and np.isfinite(coefficients).all()):
                raise InputError(f"{kind} takes an intercept and up to {most - 1} slopes")
            if not -30 < coefficients[0] < 0:
                raise InputError(
                    f"the intercept of {kind} is a negative logit, not {coefficients[0]}; "
                    "stutter_coefficients turns ratios into these"
                )

    def products(self, marker: str, allele: str) -> list[tuple[str, float]]:
        """An allele's stutter products, and the proportion of its dose that each takes."""
        return [
            (product.allele, stutter_proportion(self.stutter[kind], product.block_lengths))
            for kind, product in products_of(marker, allele, self.stutter)
        ]

    def noise_above(self, height: float) -> float:
        """The mean number of noise alleles that reach this height."""
        weights = pareto_weights(self.threshold, self.noise_lambda)
        above = weights[height <= NOISE_HEIGHTS].sum()
        return float((1 / self.noise_p - 1) * above / weights.sum())

    def at_threshold(self, threshold: float) -> "MarkerCalibration":
        """The same laws above a higher threshold, where less noise is left."""
        if threshold == self.threshold:
            return self
        return replace(self, threshold=threshold, noise_p=1 / (1 + self.noise_above(threshold)))

    def to_json(self) -> dict[str, Any]:
        listed = vars(jax.tree.map(lambda values: np.asarray(values).tolist(), self))
        stored = {field.name: listed[field.name] for field in fields(self)}
        return stored | {"stutter": dict(listed["stutter"])}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "MarkerCalibration":
        numbers = {name: value for name, value in stored.items() if value is not None}
        types = numbers.pop("stutter", None) or {}
        stutter = {stutter_type(k): tuple(map(float, np.ravel(row))) for k, row in types.items()}
        values = {name: float(value) for name, value in numbers.items()}
        return cls(**values | {"threshold": float(np.ceil(values["threshold"]))}, stutter=stutter)


def products_of(marker: str, allele: str, kinds: Iterable[str]) -> Iterator[tuple[str, Product]]:
    """What an allele stutters into, for each of these types of stutter that it can have."""
    for kind in kinds:
        product = product_of(marker, allele, kind)
        if product and identity(product.allele) != identity(allele):
            yield kind, product
