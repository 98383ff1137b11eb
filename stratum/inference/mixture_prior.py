"""The prior on who gave how much to a mixture, and a likelihood's integral over it."""

from dataclasses import dataclass

import numpy as np

from stratum.errors import InputError
from stratum.genetics.genotypes import MAX_CONTRIBUTORS, Proposition
from stratum.inference.evidence import Evidence, MixtureParameters, shift_blocks
from stratum.inference.integrate import BATCH, Integral
from stratum.inference.mixture_space import MixtureSpace, Points
from stratum.runtime.lockstep import Call, Program, Resident, Task, results_of

LOG_LIKELIHOOD = Program(lambda likelihood, parameters: likelihood(parameters))


@dataclass(frozen=True)
class MixturePrior:
    """The prior on who gave how much, and how degraded it is."""

    concentration: float = 1.5
    """Of the symmetric Dirichlet on the proportions. At 1, all mixtures are equally likely."""
    degradation_sd: float = 0.002
    """The spread of people's decay rates about the sample's, per bp. At 0, all decay alike."""
    least_cells: float = 1.0
    """Someone who gave much less DNA than this many cells hold is no contributor."""

    def __post_init__(self) -> None:
        if not 0.5 <= self.concentration <= 100:
            raise InputError(f"the concentration must be from 0.5 to 100, not {self.concentration}")
        if not 0 <= self.degradation_sd <= 0.05:
            raise InputError(f"degradation_sd must be from 0 to 0.05, not {self.degradation_sd}")
        if not 0 <= self.least_cells <= 100:
            raise InputError(f"least_cells must be from 0 to 100, not {self.least_cells}")

    def space(self, proposition: Proposition, evidence: Evidence) -> MixtureSpace:
        return MixtureSpace(
            proposition.contributors,
            proposition.unrelated,
            self.concentration,
            traits=self.degradation_sd > 0 and evidence.personal_degradation,
            nuisance=evidence.nuisance_count,
            least_share=self.least_cells / evidence.cells,
            personal=tuple(shift_blocks(evidence.nuisance).values()),
        )

    def parameters(self, space: MixtureSpace, points: Points) -> MixtureParameters:
        proportions, traits, nuisance = space.unpack(points)
        arrays = proportions, traits * self.degradation_sd, nuisance
        return MixtureParameters(*(values.T for values in arrays))


def integrate(
    likelihood: Resident,
    space: MixtureSpace,
    prior: MixturePrior,
    rng: np.random.Generator,
    guesses: Points | None = None,
) -> Task[Integral]:
    """Start the integral of a likelihood, looking first among `guesses`."""

    def log_likelihood(points: Points) -> Task[list[np.ndarray]]:
        draws = prior.parameters(space, points).padded(MAX_CONTRIBUTORS, max(8, space.nuisance))
        batches = (
            MixtureParameters(*(v[:, at : at + BATCH] for v in draws))
            for at in range(0, len(points), BATCH)
        )
        return results_of(Call(LOG_LIKELIHOOD, likelihood, (batch,)) for batch in batches)

    integral = Integral(log_likelihood, space, rng)
    yield from integral.start(guesses)
    return integral
