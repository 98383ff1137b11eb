"""A profile's markers as padded arrays, so that one compiled program serves every sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from stratum.engine.graph import MarkerGraph
from stratum.engine.terms import (
    PLOIDY,
    Chunking,
    Step,
    StepKind,
    Terms,
    state_count,
    step_terms,
    term_count,
)
from stratum.errors import InputError
from stratum.runtime.padding import doubled, padded_to

MAX_TERMS = 200_000_000
"""The index tables take about 10 bytes a term, and several times that while they are built."""

Key = TypeVar("Key")
Shape = tuple[int, int]
"""A factor's numbers of alleles and of flags."""


class FactorRows(NamedTuple):
    """The factors of one shape, in order through all the markers. Each has a row."""

    owners: Int[Array, " rows"]
    """The marker of each row. A padding row belongs to a marker past the last."""
    log_rising: Float[Array, "rows alleles totals"]
    """The prior of an allele that the factor is the first to count, by its total copies."""
    opens: Float[Array, "rows alleles"]
    """1 for those alleles, and 0 for the others."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """Everything that the genotype sum needs, apart from the factors' tables."""

    terms: Terms
    steps: Int[Array, "steps 4"]
    """A step's first chunk of terms, the chunk after its last, and its factor's shape and row."""
    marker_steps: Int[Array, "markers 2"]
    marker_count: Int[Array, ""]
    log_constants: Float[Array, " markers"]
    factors: tuple[FactorRows, ...]
    shapes: tuple[Shape, ...] = field(metadata={"static": True})
    unknowns: int = field(metadata={"static": True})
    states: int = field(metadata={"static": True})

    def padded(self, shape: Shape, values: np.ndarray) -> np.ndarray:
        """Values for the factors of one shape, with the last repeated to fill the rows."""
        rows = len(self.factors[self.shapes.index(shape)].owners)
        return values[np.minimum(np.arange(rows), len(values) - 1)]


def plan_sum(markers: Sequence[MarkerGraph], capacity: Mapping[Shape, int]) -> Plan:
    """Plan the genotype sum of `markers`, with room for `capacity` factors of each shape.

    Spare room costs the sum nothing. Too little is doubled, at the price of compiling again.
    """
    if any(len(marker.chains) > 1 for marker in markers):
        raise ValueError("a weighted sum of sums needs `plan_circuit`")
    unknowns, shapes = len(markers[0].copies), tuple(capacity)
    terms, spans, states = _gather_terms(markers, most_flags=max(flags for _, flags in shapes))
    most_markers = doubled(32, len(markers))

    rows: dict[Shape, list[tuple[int, np.ndarray, list[bool]]]] = {shape: [] for shape in shapes}
    steps: list[tuple[int, ...]] = []
    marker_steps, constants = [], []
    for index, marker in enumerate(markers):
        log_rising, constant = marker.log_prior()
        constants.append(constant)
        marker_steps.append((len(steps), len(steps) + len(marker.factors)))
        for factor, step, places in zip(
            marker.factors, marker.steps[0], marker.openings, strict=True
        ):
            own, alleles = rows[factor.shape], list(factor.alleles)
            steps.append((*spans[step], shapes.index(factor.shape), len(own)))
            own.append((index, log_rising[alleles], [at in places for at in range(len(alleles))]))

    factors = []
    for (alleles_each, _), own, room in zip(shapes, rows.values(), capacity.values(), strict=True):
        room = doubled(room, len(own))
        owners = np.full(room, most_markers, dtype=np.int32)
        rising = np.zeros((room, alleles_each, PLOIDY * unknowns + 1))
        opens = np.zeros((room, alleles_each))
        if own:
            owners[: len(own)], rising[: len(own)], opens[: len(own)] = zip(*own, strict=True)
        factors.append((owners, np.where(opens[:, :, None], rising, 0.0), opens))

    arrays = jax.device_put(
        (
            terms,
            padded_to(np.array(steps, dtype=np.int32), sum(len(own[0]) for own in factors)),
            padded_to(np.array(marker_steps, dtype=np.int32), most_markers),
            np.int32(len(markers)),
            padded_to(np.array(constants), most_markers),
            tuple(map(FactorRows._make, factors)),
        )
    )
    return Plan(*arrays, shapes=shapes, unknowns=unknowns, states=states)  # type: ignore[misc]


def _gather_terms(
    markers: Sequence[MarkerGraph], most_flags: int
) -> tuple[Terms, dict[Step, tuple[int, int]], int]:
    """The terms of every kind of step end to end, each kind's chunks, and the longest message."""
    keys = list(dict.fromkeys(step for marker in markers for step in marker.steps[0]))
    _refuse_if_too_large(keys)
    chunking = Chunking(4, {0: 8, 1: 8, 2: 16, 3: 48, 4: 96}.get(len(markers[0].copies), 128))

    # These floors cover any chain of single-allele factors, whatever kinds of step it takes.
    diploid = (PLOIDY,) * len(markers[0].copies)
    plain = StepKind((0,), (), (), (), (), (), False, False, False)
    floor = len(step_terms(plain, diploid, chunking).targets) * (16 if most_flags else 2) + 256
    states = max(
        state_count(0, min(most_flags, 2), diploid),
        *(state_count(len(k.held_after), len(k.flagged_after), own) for k, own in keys),
    )
    return *end_to_end({key: step_terms(*key, chunking) for key in keys}, floor), states


def end_to_end(parts: Mapping[Key, Terms], room: int) -> tuple[Terms, dict[Key, tuple[int, int]]]:
    """Several lists of terms as one, padded to `room` chunks or more, and the chunks of each."""
    ends = np.cumsum([len(part.targets) for part in parts.values()]).tolist()
    columns = zip(*parts.values(), strict=True)
    terms = Terms(*(padded_to(np.concatenate(own), doubled(room, ends[-1])) for own in columns))
    return terms, dict(zip(parts, zip([0, *ends], ends, strict=False), strict=True))


def _refuse_if_too_large(keys: list[Step]) -> None:
    terms = sum(term_count(*key) for key in keys)
    if terms > MAX_TERMS:
        window = max(len(kind.window) for kind, _ in keys)
        raise InputError(
            f"the genotype sum for {len(keys[0][1])} unknowns with {window} alleles linked by "
            f"stutter has {terms:.1e} terms, and the limit is {MAX_TERMS:.0e}; "
            "use fewer unknowns or fewer kinds of stutter"
        )
