"""Many samples' likelihoods as one pytree, so that one call evaluates them all."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from stratum.errors import InputError
from stratum.models.likelihood import Likelihood, Origin
from stratum.runtime.padding import padded_to
from stratum.runtime.precision import require_double_precision


def stack(likelihoods: Sequence[Likelihood]) -> Likelihood:
    """One likelihood with a leading axis of samples, which gives [samples, draws].

    They must be of one kind of model, with the same numbers of contributors and of unknowns, and
    the same parameters by name. Their markers, alleles and people may differ.
    """
    origins = _checked_origins(likelihoods)
    origin = origins[0]._replace(markers=max(other.markers for other in origins))
    samples = list(map(_trimmed, jax.device_get(list(likelihoods))))
    states = max(sample.plan.states for sample in samples)
    # Another model or table can be given later only if it means the same for every sample.
    alike = all(other._replace(markers=origin.markers) == origin for other in origins)
    alike &= len({jax.tree.structure(sample.respond) for sample in samples}) == 1
    for at, sample in enumerate(samples):
        plan, respond = replace(sample.plan, states=states), sample.respond if alike else None
        samples[at] = replace(sample, plan=plan, respond=respond, origin=origin)

    structures = set(map(jax.tree.structure, samples))
    chunk_shapes = {sample.plan.schedule.terms.sources.shape[1:] for sample in samples}
    if len(structures) > 1 or len(chunk_shapes) > 1:
        raise InputError("a stack takes likelihoods of one kind of model, with as many unknowns")
    require_double_precision()
    return jax.tree.map(_padded_and_stacked, *samples)


def _checked_origins(likelihoods: Sequence[Likelihood]) -> list[Origin]:
    singles = [one for one in likelihoods if isinstance(one, Likelihood) and not np.ndim(one.theta)]
    origins = [one.origin for one in singles if one.origin]
    if not origins or len(origins) < len(likelihoods):
        raise InputError("a stack takes one or more likelihoods, each of one sample")
    first = origins[0]
    for at, other in enumerate(origins):
        if (other.contributors, other.nuisance) != (first.contributors, first.nuisance):
            raise InputError(
                f"likelihood {at} of the stack has {other.contributors} contributors and the "
                f"parameters {other.nuisance}, where the first has {first.contributors} and "
                f"{first.nuisance}"
            )
    return origins


def _trimmed(likelihood: Likelihood) -> Likelihood:
    """Without the spare room of its parts, which a stack would hold once for every sample."""

    def can_trim(part: Any) -> bool:
        return hasattr(part, "trimmed")

    return jax.tree.map(lambda p: p.trimmed() if can_trim(p) else p, likelihood, is_leaf=can_trim)


def _padded_and_stacked(*leaves: np.ndarray) -> Array:
    shape = [max(lengths) for lengths in zip(*map(np.shape, leaves), strict=True)]
    return jnp.asarray(np.stack([padded_to(np.asarray(leaf), *shape) for leaf in leaves]))
