"""What an analysis asks of a signal model."""

from collections.abc import Mapping
from typing import NamedTuple, Protocol

import pandas as pd
from jaxtyping import Array, Float

from stratum.arrays import AnyArray
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype, Proposition
from stratum.genetics.kit import Threshold

EMPTY_PROFILE = "empty profile"
REFERENCE_SIZE = 200.0
"""The fragment size, in bp, at which mixture proportions are stated."""


class MixtureParameters(NamedTuple):
    """A batch of values for a mixture's continuous parameters. Known people come first."""

    proportions: Float[AnyArray, "contributors draws"]
    degradation: Float[AnyArray, "contributors draws"]
    """How much faster than the sample's as a whole each person's signal decays, per bp."""
    nuisance: Float[AnyArray, "nuisance draws"]
    """The model's own parameters for this sample, each standard normal a priori."""


class Likelihood(Protocol):
    """One profile's log-likelihood under one proposition, summed over genotypes.

    It is a pure function, for `jax.jit`, `grad`, `hessian` and `vmap`, in double precision.
    """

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
    def nuisance_count(self) -> int: ...

    @property
    def cells(self) -> float:
        """How many cells' worth of DNA was amplified, or infinity if the model cannot tell."""

    @property
    def log_likelihood_without_dna(self) -> float: ...

    def likelihood(self, proposition: Proposition) -> Likelihood: ...


class SignalModel(Protocol):
    @property
    def name(self) -> str: ...

    def with_threshold(self, threshold: Threshold) -> "SignalModel":
        """This model, for profiles that are cut at another analytical threshold."""

    def observe(
        self, peaks: pd.DataFrame, frequencies: Frequencies, typed: Mapping[str, Genotype]
    ) -> Evidence:
        """Prepare one sample's peaks. Raise `InputError` if they cannot be scored."""
