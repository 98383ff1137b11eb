"""Who carries what at each marker, given the signal and each of a batch of parameter draws."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Float

from stratum.engine.moments import Moments, MomentSum
from stratum.engine.plan import bytes_needed
from stratum.genetics.genotypes import MAX_CONTRIBUTORS
from stratum.inference.evidence import MixtureParameters
from stratum.models.factored import LOG_TABLES, Factored, MarkerSum
from stratum.runtime.lockstep import Call, Resident, Task, results_of
from stratum.runtime.padding import block_rows

_NUMBERS_AT_ONCE = 2**25


class Carriers(NamedTuple):
    """One marker's posterior, for each of several contributors."""

    marker: MarkerSum
    copies: Float[np.ndarray, "people alleles draws"]
    pairs: Float[np.ndarray, "people alleles alleles draws"]
    """The chance of a heterozygote, on both sides of the diagonal, and twice a homozygote's."""


def carriers(
    factored: Factored, people: Sequence[int], draws: MixtureParameters
) -> Task[list[Carriers]]:
    by_marker: dict[str, list[tuple[MarkerSum, Moments]]] = {}
    found = yield from drawn_moments(factored, [(person,) for person in people], draws)
    for marker_sum, moments in zip(factored.sums, found, strict=True):
        by_marker.setdefault(marker_sum.marker, []).append((marker_sum, moments))

    merged = []
    for descents in by_marker.values():
        logs = np.array([moments.log_likelihood for _, moments in descents])
        weights = np.exp(logs - np.logaddexp.reduce(logs))
        each = [
            with_fixed(marker_sum.fixed.T[list(people)], *moments[1:3])
            for marker_sum, moments in descents
        ]
        parts = (sum(map(np.multiply, weights, part)) for part in zip(*each, strict=True))
        merged.append(Carriers(descents[0][0], *parts))  # type: ignore[arg-type]
    return merged


def with_fixed(
    fixed: Float[np.ndarray, "people alleles"], copies: np.ndarray, pairs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The moments of all copies, from those of the drawn ones."""
    if not fixed.any():
        return copies, pairs
    mixed = fixed[:, :, None, None] * copies[:, None]
    both = fixed[:, :, None] * (fixed[:, None] - np.eye(fixed.shape[1]))
    return copies + fixed[..., None], pairs + mixed + mixed.swapaxes(1, 2) + both[..., None]


def drawn_moments(
    factored: Factored,
    groups: Sequence[Sequence[int]],
    draws: MixtureParameters,
    by_entry: bool = False,
) -> Task[list[Moments]]:
    """For each sum, the moments of the copies that each group of contributors draws."""
    sums, graphs = factored.sums, [marker_sum.graph for marker_sum in factored.sums]
    bytes_needed(graphs)
    drawing = [
        [
            tuple(at for at, person in enumerate(marker_sum.people) if person in group)
            for group in groups
        ]
        for marker_sum in sums
    ]
    summands = [marker_sum.summand for marker_sum in sums]
    solver = MomentSum(summands, drawing, factored.room.entries, factored.population, by_entry)
    count, tables = (
        draws.proportions.shape[1],
        Resident((factored.tables, factored.response.values)),
    )
    size = next((n for n in (32, 8) if n * solver.rows <= _NUMBERS_AT_ONCE and count > 1), 1)
    padded, batches = draws.padded(MAX_CONTRIBUTORS, max(8, len(draws.nuisance))), []
    for at in block_rows(count, size):
        batch = MixtureParameters(*(values[:, at] for values in padded))
        batches.append(solver(*(yield from results_of([Call(LOG_TABLES, tables, (batch,))]))))
    return jax.tree.map(lambda *parts: np.concatenate(parts, axis=-1)[..., :count], *batches)
