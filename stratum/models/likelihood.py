"""The one likelihood: a model's tables, summed over genotypes, for any samples and draws."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, Float

from stratum.arrays import AnyArray
from stratum.engine.genotype_sum import SLOPES, genotype_sum
from stratum.engine.plan import Plan
from stratum.engine.prior import Population
from stratum.engine.streaming import streamed_sum
from stratum.errors import InputError
from stratum.genetics.frequencies import Frequencies
from stratum.inference.evidence import MixtureParameters
from stratum.models.base import Static
from stratum.models.frequencies import table_rows
from stratum.runtime import devices
from stratum.runtime.padding import block_rows
from stratum.runtime.precision import require_double_precision

_STREAMED_DRAWS = 32
_SHARE_TOLERANCE = 1e-3
"""How far from 1 the shares may add up. It lets finite differences and rounded shares through."""


class Response(NamedTuple):
    """The numbers that follow from a profile, a model and frequencies, under any proposition."""

    values: Any
    """What the model's `Tables` read, such as each position's curves."""
    frequencies: Float[AnyArray, " alleles"]
    drop_in: Float[AnyArray, " profiles"]
    log_constants: Float[AnyArray, " markers"]


class Tables(Protocol):
    """A pytree of integers that says how a proposition's log tables follow from a response.

    With a method `one_by_one` and a bound `longest_message`, a CPU can stream them.
    """

    def __call__(
        self, values: Any, parameters: MixtureParameters
    ) -> Float[Array, "entries draws"]: ...


class Origin(NamedTuple):
    """What a likelihood was made from. It is static, so that no leaf holds a second copy."""

    markers: int
    contributors: int
    nuisance: tuple[str, ...]
    models: Static
    tables: Static


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False, repr=False)
class Likelihood:
    """A profile's log-likelihood under one proposition, or those of a `stack` of profiles.

    It is a pytree and a pure function, for `jax.jit`, `grad`, `hessian` and `vmap`, in double
    precision. Call it with `MixtureParameters`, to get an array of [draws] or [samples, draws].
    """

    plan: Plan
    tables: Tables
    response: Response
    theta: Float[AnyArray, ""]
    respond: Partial | None = None
    """Gives the response anew, from the profile's peaks, other models and other frequencies."""
    origin: Origin | None = field(default=None, metadata={"static": True})

    @property
    def markers(self) -> int:
        return self.origin.markers if self.origin else self.plan.ends.shape[-2]

    def __call__(
        self, parameters: MixtureParameters, **changed: Any
    ) -> Float[Array, "*samples draws"]:
        """The arguments are those of `by_marker`."""
        return self.by_marker(parameters, **changed).sum(axis=-2)

    def by_marker(
        self,
        parameters: MixtureParameters,
        *,
        model: Any = None,
        theta: Any = None,
        frequencies: Frequencies | Sequence[Frequencies] | None = None,
    ) -> Float[Array, "*samples markers draws"]:
        """Each marker's log-likelihood. Any argument may be traced.

        Args:
            parameters: For a stack, each array is shared or has a leading axis of samples. Shares
                that do not add up to 1 are an error or, where they are traced, give NaN.
            model: The model that observed the profile, with other values in its leaves. Joint
                evidence takes a list, with one for each profile.
            theta: In place of the proposition's.
            frequencies: The table that was used, with other values in its leaves. They are
                rescaled to add up to 1. Joint evidence takes one table, or a list.
        """
        require_double_precision()
        if self.origin:
            parameters = self._checked(parameters, self.origin)
        likelihood, sources = replace(self, origin=None), self._sources(model, frequencies)
        if theta is not None:
            if np.shape(theta) not in ((), np.shape(self.theta)):
                raise InputError("theta is one number or, for a stack, one for each sample")
            # The margin lets finite differences at 0 through.
            if (
                not isinstance(theta, jax.core.Tracer)
                and not -1e-4 < np.min(theta) <= np.max(theta) < 1
            ):
                raise InputError(f"theta must be at least 0 and below 1, not {theta}")
            likelihood = replace(
                likelihood, theta=jnp.asarray(theta) + jnp.zeros(np.shape(self.theta))
            )
        likelihood = likelihood if sources else likelihood.bare()
        return _evaluate(likelihood, parameters, sources, self.markers, bool(self.origin))

    def bare(self) -> "Likelihood":
        """Without checks and `respond`: it ignores spare rows, and compiles alike for any model."""
        return replace(self, respond=None, origin=None)

    def _checked(self, parameters: MixtureParameters, origin: Origin) -> MixtureParameters:
        arrays = (v if isinstance(v, jax.Array) else np.asarray(v, float) for v in parameters)
        given = MixtureParameters._make(arrays)
        rows = origin.contributors, origin.contributors, len(origin.nuisance)
        draws, samples = given.proportions.shape[-1:], np.shape(self.theta)
        for name, values, count in zip(given._fields, given, rows, strict=True):
            if values.shape not in ((count, *draws), (*samples, count, *draws)) or not all(draws):
                raise InputError(
                    f"{name} needs {count} rows and a column for each draw, and not the shape "
                    f"{values.shape}; `evidence.parameters` builds them from names"
                )
        check_shares(given.proportions, axis=-2)
        return given

    def _sources(self, model: Any, frequencies: Any) -> tuple[Any, ...]:
        """Every profile's model and table, if either is given."""
        if model is None and frequencies is None:
            return ()
        if self.origin is None or self.respond is None:
            raise InputError(
                "only a stack of samples with one model, one table and the same number of "
                "replicates takes another model or frequencies"
            )
        sources = []
        for name, given, used in [
            ("model", model, self.origin.models.items),
            ("frequencies", frequencies, self.origin.tables.items),
        ]:
            given = used if given is None else given
            given = tuple(given) if isinstance(given, list | tuple) else (given,) * len(used)
            if _outline(given) != _outline(used):
                raise InputError(
                    f"the {name} must be what the profile was observed with, apart from the values "
                    "of its leaves; for other markers, alleles or options, observe it again"
                )
            sources.append(given)
        return tuple(sources)

    def _of_one_sample(self, parameters: MixtureParameters, sources: tuple[Any, ...]) -> Array:
        response = self.response
        if self.respond:
            models, frequencies = sources
            response = self.respond(models, tuple(map(table_rows, frequencies)))
        population = Population(response.frequencies, self.theta, response.drop_in)
        count, streams = parameters.proportions.shape[1], hasattr(self.tables, "one_by_one")

        def of_draws(draws: MixtureParameters) -> Array:
            tables: Any = self.tables
            whole = Partial(type(tables).__call__, tables, response.values, draws)
            if not (self.plan.in_turn and streams and count > 1):
                return genotype_sum(self.plan, whole(), *population)
            table_at = tables.one_by_one(response.values, draws)
            return streamed_sum(tables.longest_message, self.plan, table_at, whole, *population)

        if self.plan.in_turn:
            at_once = _STREAMED_DRAWS if streams else 1
        else:
            at_once = self._draws_that_fit()
        return by_blocks_of_draws(of_draws, parameters, at_once) + response.log_constants[:, None]

    def _draws_that_fit(self) -> int:
        # A gradient holds about a dozen arrays of this size, and they get a part of the memory.
        numbers = self.plan.states + self.plan.markers.shape[-1]
        return max(1, int(devices.device_bytes() / 400 / numbers))


def check_shares(shares: AnyArray, axis: int) -> None:
    if not isinstance(shares, jax.core.Tracer) and not _add_up(np.asarray(shares), axis).all():
        raise InputError("the proportions must add up to 1, and none can be negative")


def _add_up(shares: AnyArray, axis: int) -> AnyArray:
    return (abs(shares.sum(axis) - 1) <= _SHARE_TOLERANCE) & (shares >= 0).all(axis)


def _outline(tree: Any) -> Any:
    leaves, structure = jax.tree.flatten(tree)
    return structure, list(map(np.shape, leaves))


@jax.jit(static_argnums=(3, 4))
def _evaluate(
    likelihood: Likelihood, parameters: MixtureParameters, sources: Any, markers: int, checked: bool
) -> Array:
    def of_sample(sample: tuple[Likelihood, MixtureParameters]) -> Array:
        single, its_parameters = sample
        found = single._of_one_sample(its_parameters, sources)[:markers]
        if checked:
            found *= jnp.where(_add_up(its_parameters.proportions, 0), 1.0, jnp.nan)
        return found

    if not likelihood.theta.ndim:
        return of_sample((likelihood, parameters))
    samples, draws = len(likelihood.theta), parameters.proportions.shape[-1]
    parameters = jax.tree.map(lambda v: jnp.broadcast_to(v, (samples, *v.shape[-2:])), parameters)
    fitting = None if likelihood.plan.in_turn else max(1, likelihood._draws_that_fit() // draws)
    # Of each sample, a gradient keeps only what took a pass through the sum.
    policy = jax.checkpoint_policies.save_only_these_names(SLOPES)
    lean = jax.checkpoint(of_sample, prevent_cse=False, policy=policy)
    return lax.map(lean, (likelihood, parameters), batch_size=fitting)


def by_blocks_of_draws(
    function: Callable[[MixtureParameters], Array], parameters: MixtureParameters, most: int
) -> Float[Array, "rows draws"]:
    """Apply a function to equal blocks of at `most` so many draws, one block after another."""
    count = parameters.proportions.shape[1]
    if count <= most:
        return function(parameters)
    block_count = -(-count // most)
    blocks = block_rows(count, -(-count // block_count))
    results = lax.map(function, jax.tree.map(lambda v: v[:, blocks].swapaxes(0, 1), parameters))
    return results.swapaxes(0, 1).reshape(results.shape[1], -1)[:, :count]
