"""Markers packed into pages of fixed shape, so that one compiled program serves every sample."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from stratum.engine.graph import MarkerGraph, step_kinds
from stratum.engine.terms import (
    PLOIDY,
    StepKind,
    Terms,
    state_count,
    step_terms,
    table_copies,
    term_count,
)
from stratum.errors import InputError

MAX_TERMS = 200_000_000
"""The index tables take about 10 bytes a term, and several times that while they are built."""

Shape = tuple[int, int]
"""A factor's numbers of alleles and of flags. The factors of one shape share one array."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """Everything that the genotype sum needs for one page, apart from the factors' tables."""

    terms: Terms
    steps: Int[Array, "steps 3"]
    """Each step's first chunk of terms, the chunk after its last, and where its table starts."""
    marker_steps: Int[Array, "markers 2"]
    marker_count: Int[Array, ""]
    log_constants: Float[Array, " markers"]
    log_priors: tuple[Float[Array, "rows entries"], ...]
    owners: tuple[Int[Array, " rows"], ...]
    """The marker of each table row. A padding row belongs to a marker past the last."""
    states: int = field(metadata={"static": True})


class Page(NamedTuple):
    plan: Plan
    markers: list[int]
    """The markers behind the leading rows of the genotype sum."""
    rows: tuple[Int[np.ndarray, " rows"], ...]
    """For each shape, the factors whose tables to supply, counted through all the markers."""


def plan_pages(markers: Sequence[MarkerGraph], capacity: Mapping[Shape, int]) -> list[Page]:
    """Plan the genotype sum of `markers`, on pages with `capacity` tables of each shape.

    A marker that would not fit gets the pages enlarged, at the price of compiling again.
    """
    counts = np.array(
        [[Counter(f.shape for f in m.factors)[shape] for shape in capacity] for m in markers]
    )
    if counts.sum() != sum(len(marker.factors) for marker in markers):
        raise ValueError("`capacity` must list the shape of every factor")
    room = np.array(list(capacity.values()))
    room = room * max(1, (-(-counts // room)).max())
    library = _Library.of(markers, most_flags=max(flags for _, flags in capacity))
    first_factors = np.cumsum(counts, axis=0) - counts

    pages = []
    for members in _pack(counts, room):
        rows = tuple(
            _padded(np.concatenate([first[m] + np.arange(count[m]) for m in members]), size)
            for first, count, size in zip(first_factors.T, counts.T, room, strict=True)
        )
        sizes = dict(zip(capacity, room.tolist(), strict=True))
        pages.append(Page(_plan([markers[m] for m in members], sizes, library), members, rows))
    return pages


class _Library(NamedTuple):
    """The terms of every kind of step that the markers take, end to end."""

    terms: Terms
    spans: dict[tuple[StepKind, tuple[int, ...]], tuple[int, int]]
    states: int

    @classmethod
    def of(cls, markers: Sequence[MarkerGraph], most_flags: int) -> "_Library":
        keys = list(
            dict.fromkeys((kind, m.copies) for m in markers for kind in step_kinds(m.factors))
        )
        _refuse_if_too_large(keys)
        parts = [step_terms(*key) for key in keys]
        ends = np.cumsum([len(part.targets) for part in parts]).tolist()

        # The floors cover any chain of single-allele factors, whatever kinds of step it takes.
        diploid = (PLOIDY,) * len(markers[0].copies)
        plain = StepKind((0,), (), (), (), (), (), False, False, False)
        chunks = (len(step_terms(plain, diploid).targets) + 2) * (64 if most_flags else 4)
        while chunks < ends[-1]:
            chunks *= 2
        states = max(
            state_count(0, min(most_flags, 2), diploid),
            *(state_count(len(k.held_after), len(k.flagged_after), own) for k, own in keys),
        )
        terms = Terms(*(_padded(np.concatenate(p), chunks) for p in zip(*parts, strict=True)))
        spans = dict(zip(keys, zip([0, *ends], ends, strict=False), strict=True))
        return cls(jax.device_put(terms), spans, states)


def _refuse_if_too_large(keys: list[tuple[StepKind, tuple[int, ...]]]) -> None:
    terms = sum(term_count(*key) for key in keys)
    if terms > MAX_TERMS:
        window = max(len(kind.window) for kind, _ in keys)
        raise InputError(
            f"the genotype sum for {len(keys[0][1])} unknowns with {window} alleles linked by "
            f"stutter has {terms:.1e} terms, and the limit is {MAX_TERMS:.0e}; "
            "use fewer unknowns or fewer kinds of stutter"
        )


def _pack(counts: np.ndarray, room: np.ndarray) -> list[list[int]]:
    """First-fit decreasing, which leaves little of a page unused."""
    pages: list[list[int]] = []
    for marker in np.argsort(-(counts / room).max(axis=1), kind="stable").tolist():
        fitting = (page for page in pages if (counts[[*page, marker]].sum(axis=0) <= room).all())
        if (page := next(fitting, None)) is None:
            pages.append([marker])
        else:
            page.append(marker)
    return pages


def _plan(markers: list[MarkerGraph], room: dict[Shape, int], library: _Library) -> Plan:
    unknowns = len(markers[0].copies)
    entries = {(a, f): 2**f * len(table_copies(unknowns, a)) for a, f in room}
    ends = np.cumsum([room[shape] * entries[shape] for shape in room]).tolist()
    offsets = dict(zip(room, [0, *ends], strict=False))
    most_markers = max(room.values())

    # An allele's prior goes into the first table that counts its copies.
    rising = {s: np.zeros((room[s], s[0], PLOIDY * unknowns + 1)) for s in room}
    opens = {s: np.zeros((room[s], s[0])) for s in room}
    owners: dict[Shape, list[int]] = {shape: [] for shape in room}
    steps, marker_steps, constants = [], [], []
    for index, marker in enumerate(markers):
        by_total, constant = marker.log_prior()
        constants.append(constant)
        marker_steps.append((len(steps), len(steps) + len(marker.factors)))
        opened: set[int] = set()
        for factor, kind in zip(marker.factors, step_kinds(marker.factors), strict=True):
            shape = factor.shape
            row = len(owners[shape])
            owners[shape].append(index)
            steps.append(
                (*library.spans[kind, marker.copies], offsets[shape] + row * entries[shape])
            )
            for place, allele in enumerate(factor.alleles):
                if allele not in opened:
                    rising[shape][row, place], opens[shape][row, place] = by_total[allele], 1
            opened.update(factor.alleles)
    most_markers = max(most_markers, len(markers))

    def log_prior(shape: Shape) -> np.ndarray:
        totals, log_factorials = _totals(unknowns, shape[0])
        by_entry = rising[shape][:, np.arange(shape[0]), totals].sum(axis=2)
        return np.tile(by_entry - opens[shape] @ log_factorials.T, 2 ** shape[1])

    plan = Plan(
        terms=library.terms,
        steps=_padded(np.array(steps, dtype=np.int32), sum(room.values())),
        marker_steps=_padded(np.array(marker_steps, dtype=np.int32), most_markers),
        marker_count=np.int32(len(markers)),  # type: ignore[arg-type]
        log_constants=_padded(np.array(constants), most_markers),
        log_priors=tuple(log_prior(shape) for shape in room),
        owners=tuple(_padded(np.array(owners[s], np.int32), room[s], most_markers) for s in room),
        states=library.states,
    )
    return jax.device_put(plan)


@cache
def _totals(unknowns: int, alleles: int) -> tuple[np.ndarray, np.ndarray]:
    """For each entry and allele, the copies in all unknowns and the log of their factorials."""
    copies = table_copies(unknowns, alleles)
    return copies.sum(axis=1), np.log(2) * (copies == PLOIDY).sum(axis=1)


def _padded(values: np.ndarray, length: int, fill: int = 0) -> np.ndarray:
    padded = np.full((length, *values.shape[1:]), fill, dtype=values.dtype)
    padded[: len(values)] = values
    return padded
