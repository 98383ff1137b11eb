"""A researcher's own law of peak heights, as a whole signal model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol, runtime_checkable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratum.components.depth import Family
from stratum.errors import InputError
from stratum.models.depth.euroformix import EuroformixModel
from stratum.models.depth.parameters import NAMES, LogNormal
from stratum.runtime.precision import double_precision


@runtime_checkable
class PeakModel(Protocol):
    """How an allele's height depends on its `expected` height, which is always positive.

    Pass one as the `model` of any analysis. The expected height follows from the contributors'
    shares, degradation and stutter, and peaks without a source are drop-in, all as in `euroformix`.
    The methods are JAX functions of arrays, and get each of `parameters` by name. To simulate, add
    ``draw(expected, rng, **parameters)`` in NumPy.
    """

    @property
    def name(self) -> str: ...

    @property
    def parameters(self) -> Mapping[str, LogNormal]:
        """Positive numbers that are fitted to each sample, with their priors."""

    def log_density(self, height: Array, expected: Array, /, **parameters: Array) -> Array: ...

    def log_drop_out(self, threshold: Array, expected: Array, /, **parameters: Array) -> Array:
        """The log probability of a height below the threshold."""


@dataclass(frozen=True)
class CustomModel(EuroformixModel):
    law: PeakModel | None = None

    @classmethod
    def of(cls, law: PeakModel) -> "CustomModel":
        for name, prior in law.parameters.items():
            if name in NAMES or not (isinstance(prior, LogNormal) and min(prior[:2]) > 0):
                raise InputError(
                    f"{law.name}: {name} needs a LogNormal with a positive median and spread, "
                    f"and a name other than {', '.join(NAMES)}"
                )
        _check_total(law)
        return cls(law=law)

    @property
    def name(self) -> str:  # type: ignore[override]
        assert self.law is not None
        return self.law.name

    @property
    def family(self) -> Family:  # type: ignore[override]
        return _family(_ByIdentity(self.law))

    @property
    def further_priors(self) -> Mapping[str, LogNormal]:  # type: ignore[override]
        assert self.law is not None
        return self.law.parameters


def _check_total(law: PeakModel) -> None:
    """A law that does not add up would give a wrong LR that looks like any other."""
    threshold, heights = 50.0, np.arange(50.0, 100_000)

    @jax.jit
    def total(expected: Array) -> Array:
        medians = {name: jnp.asarray(prior.median) for name, prior in law.parameters.items()}
        below = law.log_drop_out(jnp.asarray(threshold), expected, **medians)
        return (
            jnp.exp(below)
            + jnp.exp(law.log_density(jnp.asarray(heights), expected, **medians)).sum()
        )

    for expected in (40.0, 400.0):
        try:
            with double_precision():
                found = float(total(expected))
        except TypeError as error:
            raise InputError(
                f"{law.name}: give an instance whose methods use jax.numpy, and take a height, the "
                f"expected height and the parameters ({str(error).splitlines()[0]})"
            ) from None
        if not abs(found - 1) < 0.05:
            raise InputError(
                f"{law.name}: at an expected height of {expected:g}, the probabilities of drop-out "
                f"and of all heights add up to {found:.3g}; both methods return logs"
            )


class _ByIdentity:
    """One object is compiled once, whether or not it can be hashed."""

    def __init__(self, law: Any) -> None:
        self.law = law

    def __hash__(self) -> int:
        return id(self.law)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _ByIdentity) and other.law is self.law


@cache
def _family(held: _ByIdentity) -> Family:
    law = held.law

    def named(values: Any) -> dict[str, Any]:
        return dict(zip(law.parameters, values, strict=True))

    def summarise(heights: Array, mean: Array, _: Array, *further: Array) -> Any:
        return list(heights.T), [jnp.full(len(heights), value) for value in (mean, *further)]

    def log_seen(dose: Array, count: Array, summary: Any) -> Array:
        replicates, (mean, *further) = summary
        # An unseen replicate is given a height that is safe to score, and is then left out.
        each = [
            law.log_density(jnp.where(y > 0, y, mean), dose * mean, **named(further))
            for y in replicates
        ]
        return sum(jnp.where(y > 0, value, 0.0) for y, value in zip(replicates, each, strict=True))  # type: ignore[return-value]

    def log_drop_out(
        dose: Array, threshold: Array, mean: Array, _: Array, *further: Array
    ) -> Array:
        return law.log_drop_out(threshold, dose * mean, **named(further))

    def draw(dose: np.ndarray, mean: float, _: float, rng: np.random.Generator) -> np.ndarray:
        if not hasattr(law, "draw"):
            raise InputError(f"{law.name} has no method draw, so it cannot be simulated")
        return law.draw(
            dose * mean, rng, **named(prior.median for prior in law.parameters.values())
        )

    def log_above(dose: np.ndarray, height: np.ndarray, *values: Any) -> np.ndarray:
        return np.log(-np.expm1(np.minimum(log_drop_out(dose, height, *values), -1e-300)))  # type: ignore[arg-type]

    return Family(summarise, log_seen, log_drop_out, lambda _, squared: squared, draw, log_above)
