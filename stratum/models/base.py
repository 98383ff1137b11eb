"""What an analysis asks of a signal model."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from jaxtyping import Array, Float

from stratum.arrays import AnyArray
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype, Proposition
from stratum.models.mixture import Mixture

EMPTY_PROFILE = "empty profile"


class MixtureParameters(NamedTuple):
    """A batch of values for a mixture's continuous parameters. Known people come first."""

    proportions: Float[AnyArray, "contributors draws"]
    degradation: Float[AnyArray, "contributors draws"]
    """How much faster than the sample's as a whole each person's signal decays, per bp."""
    nuisance: Float[AnyArray, "nuisance draws"]
    """The model's own parameters for this sample, each standard normal a priori."""

    def padded(self, people: int, nuisance: int) -> "MixtureParameters":
        """With these numbers of rows, by adding zeros or leaving the last out."""
        xp = self.proportions.__array_namespace__()
        return MixtureParameters._make(
            xp.pad(values[:rows], ((0, max(0, rows - len(values))), (0, 0)))
            for values, rows in zip(self, (people, people, nuisance), strict=True)
        )


class Nuisance(NamedTuple):
    """What a fit needs to know of one of a model's own parameters for a sample."""

    name: str
    resolution: float = 1.0
    """About how closely a profile fixes it, which sets the size of the fit's first steps."""
    free: bool = False
    """A maximum leaves out its prior."""
    log_spread: float | None = None
    """Where it stands for ``exp(log_spread * value)`` times something, which may well be 0."""
    limit: float | None = None
    """Further from 0 than this, the likelihood stops changing."""
    person: int | None = None
    """Whose share it shifts in the profile that `name` labels. The shifts are in people's order."""


SHIFT_SD = 1.5
"""Of the log of a person's share in a further profile, about that in the first."""


def shift_blocks(nuisance: Sequence[Nuisance]) -> dict[str, int]:
    """Where each further profile's shifts begin."""
    return {own.name: at for at, own in enumerate(nuisance) if own.person == 0}


def shares_in_profile(proportions: AnyArray, shifts: AnyArray) -> AnyArray:
    """Both are [people, draws]. People beyond the shifts keep their shares."""
    xp = proportions.__array_namespace__()
    shares = proportions * xp.exp(
        SHIFT_SD * xp.pad(shifts, ((0, len(proportions) - len(shifts)), (0, 0)))
    )
    return shares / shares.sum(axis=0)


class Likelihood(Protocol):
    """One profile's log-likelihood under one proposition, summed over genotypes.

    It is a pytree and a pure function, for `jax.jit`, `grad`, `hessian` and `vmap`, in double
    precision. It ignores rows of its parameters beyond those that it needs.
    """

    @property
    def markers(self) -> int: ...

    def __call__(self, parameters: MixtureParameters) -> Float[Array, " draws"]: ...

    def by_marker(self, parameters: MixtureParameters) -> Float[Array, "markers draws"]: ...


class Evidence(Protocol):
    """One profile as a model sees it."""

    @property
    def markers(self) -> list[str]:
        """The markers that are scored."""

    @property
    def notes(self) -> list[tuple[str, str]]:
        """Each marker that was left out or had something assumed, and what."""

    @property
    def nuisance(self) -> Sequence[Nuisance]: ...

    @property
    def nuisance_count(self) -> int: ...

    @property
    def personal_degradation(self) -> bool:
        """Whether people's DNA can decay at different rates."""

    @property
    def settings(self) -> dict[str, Any]:
        """The model's options as they apply to this profile."""

    @property
    def cells(self) -> float:
        """How many cells' worth of DNA was amplified, or infinity if the model cannot tell."""

    @property
    def log_likelihood_without_dna(self) -> float: ...

    def describe(self, nuisance: Float[np.ndarray, " nuisance"]) -> dict[str, float]:
        """The nuisance parameters in their own units, by name."""

    def alleles(self, marker: str) -> list[str]:
        """The alleles seen at a marker, tallest first if the model knows."""

    def memory(self, proposition: Proposition) -> float:
        """About how many bytes its likelihood takes. Raise `InputError` if that is too many."""

    def likelihood(self, proposition: Proposition) -> Likelihood: ...


@runtime_checkable
class SignalModel(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def options(self) -> Sequence[str]:
        """The names of those that `configured` takes."""

    def configured(self, **options: Any) -> "SignalModel":
        """This model with other options, such as the analytical `threshold`."""

    def observe(
        self, peaks: pd.DataFrame, frequencies: Frequencies, typed: Mapping[str, Genotype]
    ) -> Evidence:
        """Prepare the peaks of one sample, or of replicates. Raise `InputError` if it cannot."""

    @property
    def degrades(self) -> bool:
        """Whether signal depends on fragment length."""

    def markers_to_simulate(self, frequencies: Frequencies) -> list[str]: ...

    def simulate(self, mixture: Mixture, rng: np.random.Generator) -> pd.DataFrame:
        """One run's peaks: `marker, dye, allele, size, height`."""
