"""What inference needs of a profile: a likelihood, and the parameters that it takes."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from jaxtyping import Array, Float

from stratum.arrays import AnyArray, namespace
from stratum.genetics.genotypes import Proposition
from stratum.runtime.lockstep import Resident


class MixtureParameters(NamedTuple):
    """A batch of values for a mixture's continuous parameters. Known people come first."""

    proportions: Float[AnyArray, "contributors draws"]
    degradation: Float[AnyArray, "contributors draws"]
    """How much faster than the sample's as a whole each person's signal decays, per bp."""
    nuisance: Float[AnyArray, "nuisance draws"]
    """The model's further parameters for this sample, each standard normal a priori."""

    def padded(self, people: int, nuisance: int) -> "MixtureParameters":
        """With these numbers of rows, by adding zeros or leaving the last out."""
        xp = namespace(self)
        return MixtureParameters._make(
            xp.concatenate([values[:rows], xp.zeros((max(0, rows - len(values)), values.shape[1]))])
            for values, rows in zip(self, (people, people, nuisance), strict=True)
        )


class Nuisance(NamedTuple):
    """What a fit needs to know of one of a model's further parameters for a sample."""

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
    return {shift.name: at for at, shift in enumerate(nuisance) if shift.person == 0}


def shares_in_profile(proportions: AnyArray, shifts: AnyArray) -> AnyArray:
    """Both are [people, draws]. People beyond the shifts keep their shares."""
    xp = namespace(proportions, shifts)
    shares = proportions * xp.exp(
        SHIFT_SD * xp.pad(shifts, ((0, len(proportions) - len(shifts)), (0, 0)))
    )
    return shares / shares.sum(axis=0)


class LogLikelihood(Protocol):
    """One profile's log-likelihood under one proposition, summed over genotypes.

    It is a pytree and a pure function, for `jax.jit`, `grad`, `hessian` and `vmap`, in double
    precision. The analyses pad their parameters with rows, which it ignores.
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

    def describe(self, nuisance: Float[AnyArray, "nuisance ..."]) -> dict[str, AnyArray]:
        """The nuisance parameters in natural units, by name."""

    def alleles(self, marker: str) -> list[str]:
        """The alleles seen at a marker, tallest first if the model knows."""

    def memory(self, proposition: Proposition) -> float:
        """About how many bytes its likelihood takes. Raise `InputError` if that is too many."""

    def likelihood(self, proposition: Proposition) -> LogLikelihood: ...


def resident_likelihood(evidence: Evidence, proposition: Proposition) -> Resident:
    """For many calls. It is bare, if the evidence offers that, so that samples share programs."""
    return Resident(getattr(evidence, "bare_likelihood", evidence.likelihood)(proposition))
