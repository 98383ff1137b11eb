"""Evidence whose likelihood is a genotype sum, with the sum's factors open to other analyses."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import jax
import numpy as np
from jax.tree_util import Partial
from jaxtyping import Float, Int

from stratum.arrays import AnyArray, namespace
from stratum.engine.graph import MarkerGraph, Summand
from stratum.engine.plan import Room, plan_sum
from stratum.engine.prior import Population
from stratum.errors import InputError
from stratum.genetics.genotypes import Genotype, Proposition
from stratum.genetics.names import identity
from stratum.genetics.notation import Alleles
from stratum.inference.evidence import Evidence, MixtureParameters
from stratum.models.base import Static
from stratum.models.likelihood import Likelihood, Origin, Response, Tables, check_shares
from stratum.runtime.lockstep import Program, Task, without_calls
from stratum.runtime.precision import require_double_precision

REMAINDER = ""
"""Stands for all the alleles of a marker that a model does not tell apart, none with a peak."""


def _log_tables(resident: tuple[Tables, Any], draws: MixtureParameters) -> AnyArray:
    tables, values = resident
    return tables(values, draws)


LOG_TABLES = Program(_log_tables)
"""Every factor's table without the prior, as [entries, draws]."""


class MarkerSum(NamedTuple):
    """A marker's likelihood or, with a relative, one of the sums that add up to it."""

    marker: str
    alleles: list[str]
    summand: Summand
    people: tuple[int, ...]
    """Which contributor each of the graph's unknowns is."""
    fixed: Float[np.ndarray, "alleles contributors"]
    """The copies that are not drawn."""

    @property
    def graph(self) -> MarkerGraph:
        return self.summand.graph

    @property
    def starts(self) -> Sequence[int]:
        return self.summand.starts

    def places(self, alleles: Sequence[str]) -> Int[np.ndarray, " alleles"]:
        return places_among(self.alleles, alleles)


def places_among(known: Sequence[str], alleles: Iterable[str]) -> Int[np.ndarray, " alleles"]:
    """Where alleles are among those `known`, or -1 for one that not even a remainder holds."""
    places = {identity(allele): at for at, allele in enumerate(known)}
    return np.array([places.get(identity(a), places.get(REMAINDER, -1)) for a in alleles], int)


class Factored(NamedTuple):
    """One proposition's sums, and the tables that they read."""

    sums: list[MarkerSum]
    tables: Tables
    room: Room
    response: Response
    respond: Partial
    """From a tuple of models, and one of their frequencies' `table_rows`, to the response."""
    theta: float

    @property
    def population(self) -> Population:
        return Population(self.response.frequencies, np.array(self.theta), self.response.drop_in)

    def frequencies(self, marker_sum: MarkerSum) -> Float[np.ndarray, " alleles"]:
        first = marker_sum.summand.first_allele
        return self.response.frequencies[first : first + len(marker_sum.alleles)]

    def likelihood(self) -> Likelihood:
        summands = [marker_sum.summand for marker_sum in self.sums]
        plan = plan_sum(summands, len(self.response.frequencies), self.room)
        theta = np.array(self.theta, float)
        return Likelihood(plan, self.tables, self.response, theta, self.respond)


class Peak(NamedTuple):
    """One peak of one run, and what each way of explaining it says of its height."""

    sample: str
    marker: str
    allele: str
    height: float
    entries: Int[np.ndarray, " ways"]
    """The table entries that score it. Each set of genotypes picks exactly one of them."""
    log_tails: Float[np.ndarray, "3 ways"]
    """The chance of reaching the threshold, this height and the next, over that of this peak."""
    loadings: Float[np.ndarray, "alleles contributors"]
    """The height that each copy of each of the marker's alleles is expected to add."""
    background: float = 0.0
    """What the peaks around it are expected to add, if `loadings` leave stutter out."""


# As a base at run time, the protocol's properties would get in the way of fields.
if TYPE_CHECKING:
    _Checked = Evidence
else:
    _Checked = object


@dataclass(frozen=True, kw_only=True)
class FactoredEvidence(_Checked):
    """What the evidence of all of stratum's models has in common."""

    pools_people: ClassVar[bool] = True
    """Whether a typed person's allele may be scored within a marker's remainder."""

    models: tuple[Any, ...]
    tables: tuple[Any, ...]
    """Each profile's model and frequencies."""
    observe_again: Callable[[Mapping[str, Genotype]], Any]
    """The same evidence with these people typed too."""

    def likelihood(self, proposition: Proposition) -> Likelihood:
        """The log-likelihood under a proposition, as a function of the mixture's parameters."""
        require_double_precision()
        names = tuple(parameter.name for parameter in self.nuisance)
        sources = Static(*self.models), Static(*self.tables)
        origin = Origin(len(self.markers), proposition.contributors, names, *sources)
        return replace(jax.device_put(self.factored(proposition).likelihood()), origin=origin)

    def bare_likelihood(self, proposition: Proposition) -> Likelihood:
        return self.factored(proposition).likelihood().bare()

    def factored(self, proposition: Proposition) -> Factored:
        return self.with_room_for(proposition).factor(proposition)

    def with_room_for(self, proposition: Proposition) -> Self:
        """This evidence, observed again if someone has an allele that it has no place for."""
        if self.unplaced(alleles_of_people(proposition.people.values()), self.pools_people):
            return self.observe_again(proposition.people)
        return self

    def unplaced(self, alleles: Alleles, pooled: bool = True) -> dict[str, list[str]]:
        """By marker, the alleles that are not scored. If `pooled`, a remainder scores any."""
        lacking = {}
        for marker, scored in self.scored_alleles.items():
            if marker in alleles and not (pooled and REMAINDER in scored):
                known = set(map(identity, scored))
                lacking[marker] = sorted(a for a in alleles[marker] if identity(a) not in known)
        return {marker: names for marker, names in lacking.items() if names}

    def parameters(
        self, proportions: Any, degradation: Any = None, **values: Any
    ) -> MixtureParameters:
        """Parameters from names, as `named` gives them. Any value may be traced.

        Args:
            proportions: Each contributor's share, known people first, as [contributors] for one
                draw or [contributors, draws]. They add up to 1.
            degradation: Each person's extra decay per bp, in the same shape. 0 unless given.
            **values: The model's further parameters, each a number or an array of draws.
        """
        xp = namespace(proportions, degradation, values)
        shares = xp.asarray(proportions, dtype=float)
        decays = 0 * shares if degradation is None else xp.asarray(degradation, dtype=float)
        if shares.ndim not in (1, 2) or decays.shape != shares.shape:
            shapes_allowed = "[contributors] or [contributors, draws]"
            raise InputError(f"proportions and degradation are {shapes_allowed}")
        check_shares(shares, axis=0)
        if xp is np and decays.any() and not self.personal_degradation:
            raise InputError("in this model everyone's DNA decays alike")
        shares, decays = (array.reshape(len(array), -1) for array in (shares, decays))
        arrays = {name: xp.atleast_1d(xp.asarray(v, dtype=float)) for name, v in values.items()}
        shapes = {shares.shape[1:], *(array.shape for array in arrays.values())} - {(1,)}
        if len(shapes) > 1 or any(len(shape) > 1 for shape in shapes):
            raise InputError("every value is one number, or has one for each draw")
        ones = xp.ones(shapes.pop() if shapes else 1)
        names = list(self.in_natural_units(np.zeros(self.nuisance_count)))
        needed = {parameter.name for parameter in self.nuisance if parameter.free}
        if not needed <= set(values) <= set(names):
            listed = ", ".join(names) or "only the proportions"
            raise InputError(f"this model's parameters are {listed}")
        with np.errstate(divide="ignore", invalid="ignore"):
            nuisance = self.standardised({name: v * ones for name, v in arrays.items()}, ones)
        if not isinstance(nuisance, jax.core.Tracer) and not np.isfinite(nuisance).all():
            raise InputError("every parameter must be positive, and a cv above the Poisson's")
        return MixtureParameters(shares * ones, decays * ones, nuisance)

    def named(self, parameters: MixtureParameters) -> dict[str, AnyArray]:
        """The parameters by name and in natural units, each with a last axis of draws."""
        people = {"proportions": parameters.proportions, "degradation": parameters.degradation}
        return people | self.in_natural_units(parameters.nuisance)

    def in_natural_units(self, nuisance: AnyArray) -> dict[str, AnyArray]:
        """All of the nuisance parameters, where `describe` may leave some to the proportions."""
        return self.describe(nuisance)

    @property
    def nuisance_count(self) -> int:
        return len(self.nuisance)

    def prepared(self) -> Task[None]:
        """Do the costly part of the `response` now, in step with other samples."""
        return without_calls(None)

    # Each family of models gives the rest, and what `Evidence` asks for.

    @property
    def scored_alleles(self) -> Mapping[str, Sequence[str]]:
        """The alleles that the sum tells apart at each marker, with any `REMAINDER`."""
        raise NotImplementedError

    @property
    def response(self) -> Response:
        raise NotImplementedError

    def factor(self, proposition: Proposition) -> Factored:
        """As `factored`, once every allele of the proposition's people is scored."""
        raise NotImplementedError

    def standardised(self, values: Mapping[str, AnyArray], ones: AnyArray) -> AnyArray:
        """The inverse of `in_natural_units`, for draws shaped as `ones`. One left out is 0."""
        raise NotImplementedError

    def peaks(
        self, proposition: Proposition, factored: Factored, draw: MixtureParameters
    ) -> Task[list[Peak]]:
        """For a proposition without a relative, and its `factored` form."""
        raise InputError("checking the fit needs one profile")


def alleles_of_people(people: Iterable[Alleles]) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for genotype in people:
        for marker, alleles in genotype.items():
            found.setdefault(marker, set()).update(alleles)
    return found


def factorable(evidence: Evidence) -> FactoredEvidence:
    if not isinstance(evidence, FactoredEvidence):
        raise InputError("this question needs a model whose evidence is a `FactoredEvidence`")
    return evidence
