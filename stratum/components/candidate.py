"""A candidate model of one kind of peak's height or drop-out: a covariate, a form and a law."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float

from stratum.arrays import AnyArray
from stratum.components.heights import DISTRIBUTIONS
from stratum.components.special import log, log1p
from stratum.errors import InputError

PEAKS = ("allele", "stutter", "noise")
COVARIATES = ("amplitude", "level", "parent", "size", "template", "degraded_template")
DROP_OUT = "drop-out"
MIN_SD = 12**-0.5
"""Rounding to whole RFU alone gives this standard deviation, so it is added to every form's."""

Values = Mapping[str, float]


def _as_tuple(names: str | Sequence[str]) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@dataclass(frozen=True, eq=False)
class Form:
    """A function of covariates and named parameters, in JAX.

    It returns a height's mean and standard deviation, or else the probability of drop-out.
    """

    function: Callable[..., Any]
    start: Values | Callable[[float, float], Sequence[Values]]
    """A rough value of each parameter, not 0. Or a function from a typical value of the first
    covariate and a typical height to several such starts."""
    signed: tuple[str, ...] = ()
    """Parameters that can be negative. The others cannot."""
    fractions: tuple[str, ...] = ()
    """Parameters that cannot exceed 1."""

    def __post_init__(self) -> None:
        for name in ("signed", "fractions"):
            object.__setattr__(self, name, _as_tuple(getattr(self, name)))

    @property
    def parameters(self) -> list[str]:
        return list(self.starts(1.0, 1.0)[0])

    @property
    def kinds(self) -> tuple[np.ndarray, np.ndarray]:
        """Which parameters are signed, and which are fractions."""
        return np.isin(self.parameters, self.signed), np.isin(self.parameters, self.fractions)

    def starts(self, covariate: float, height: float) -> Sequence[Values]:
        return self.start(covariate, height) if callable(self.start) else [self.start]

    def values(self, point: AnyArray, scales: AnyArray) -> Float[AnyArray, "*points parameters"]:
        """The parameters at a point of the fit. At 1, they are `scales`.

        Squares keep them in bounds, and make an optimum on a bound an ordinary one.
        """
        xp, (signed, fraction) = (point * scales).__array_namespace__(), self.kinds
        fractions = xp.exp(xp.log(xp.where(fraction, scales, 1.0)) * point**2)
        return xp.where(fraction, fractions, scales * xp.where(signed, point, point**2))


@dataclass(frozen=True)
class Law:
    """A form with its distribution. Candidates that share one share a compiled fit."""

    form: Form
    distribution: str

    def predict(self, values: AnyArray, covariates: Sequence[ArrayLike]) -> Any:
        """The mean and standard deviation, or the probability of drop-out."""
        parameters = dict(zip(self.form.parameters, values, strict=True))
        found = self.form.function(*covariates, **parameters)
        shape = jnp.broadcast_shapes(*map(jnp.shape, covariates))
        if self.distribution == DROP_OUT:
            # Neither outcome is ever impossible, and what is no probability fails the fit.
            found = jnp.where((found >= 0) & (found <= 1), found, jnp.nan)
            return jnp.broadcast_to(1e-300 + (1 - 1e-12) * found, shape)
        mean, sd = (jnp.broadcast_to(moment, shape) for moment in found)
        return mean if self.distribution == "normal" else mean + 1e-9, sd + MIN_SD

    def log_density(
        self, values: AnyArray, height: ArrayLike, covariates: Sequence[ArrayLike]
    ) -> Array:
        """The log density of each height given a peak or, for drop-out, of whether it is seen."""
        found = self.predict(values, covariates)
        if self.distribution == DROP_OUT:
            return jnp.where(jnp.asarray(height) > 0, log1p(-found), log(found))
        return DISTRIBUTIONS[self.distribution].log_density(height, *found)


@dataclass(frozen=True)
class Candidate:
    """One way to model the height, or the drop-out, of one kind of peak.

    >>> power = Form(lambda x, a, b, c: (a * x, b * x**c), {"a": 0.5, "b": 1.0, "c": 0.7})
    >>> Candidate("power", "allele", ("amplitude",), power, "gamma").part
    'allele height'
    """

    name: str
    peaks: str
    """`allele`, `stutter` or `noise`."""
    covariates: tuple[str, ...]
    """Among `COVARIATES`, in the order in which the form takes them."""
    form: Form
    distribution: str = "normal"
    """`normal`, `log-normal`, `gamma`, or `drop-out` for a form that gives its probability."""

    def __post_init__(self) -> None:
        names = _as_tuple(self.covariates)
        object.__setattr__(self, "covariates", names)
        for given, known in [
            (self.peaks, PEAKS),
            (self.distribution, (*DISTRIBUTIONS, DROP_OUT)),
            *((name, COVARIATES) for name in names or [None]),
            *((name, self.form.parameters) for name in self.form.signed + self.form.fractions),
        ]:
            if given not in known:
                raise InputError(
                    f"candidate {self.name}: {given!r} is not among {', '.join(known)}"
                )
        if "parent" in names and self.peaks != "stutter":
            raise InputError(f"candidate {self.name}: only stutter has a parent")
        for name, value in self.form.starts(100.0, 10.0)[0].items():
            top = 1 if name in self.form.fractions else np.inf
            if not 0 < (abs(value) if name in self.form.signed else value) < top:
                raise InputError(f"candidate {self.name}: {name} cannot start at {value}")

    def check(self) -> None:
        """Trace the form once, so that a mistake in it is named before any fit."""
        given = {name: np.ones(3) for name in self.covariates}
        try:
            jax.eval_shape(self.log_density, self.form.starts(100.0, 10.0)[0], np.ones(3), **given)
        except (TypeError, ValueError) as error:
            returns = "a probability" if self.distribution == DROP_OUT else "a mean and an sd"
            raise InputError(
                f"candidate {self.name}: its function takes {', '.join(self.covariates)} and its "
                f"parameters, uses jax.numpy, and returns {returns} ({str(error).splitlines()[0]})"
            ) from None

    @property
    def law(self) -> Law:
        return Law(self.form, self.distribution)

    @property
    def part(self) -> str:
        return f"{self.peaks} {DROP_OUT if self.distribution == DROP_OUT else 'height'}"

    @property
    def serves_mixtures(self) -> bool:
        """Whether a mixture gives its covariates. It has no one template, nor one parent's dose."""
        amount = {"parent"} if self.peaks == "stutter" else {"amplitude", "level"}
        return set(self.covariates) <= amount | {"size"}

    def log_density(self, parameters: Values, height: ArrayLike, **covariates: ArrayLike) -> Array:
        """A pure function of parameters by name, for `jax.jit`, `grad`, `hessian` and `vmap`."""
        values = jnp.array([parameters[name] for name in self.form.parameters], dtype=float)
        return self.law.log_density(values, height, [covariates[n] for n in self.covariates])
