"""A capillary profile's positions as the tables of a genotype sum, under one proposition.

A position's signal depends on one dose: the sum, over contributors, of their share of the DNA times
their copies of the allele. That is 1 for an allele of a heterozygous single source.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import product
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.tree_util import Partial
from jaxtyping import Array, Bool, Float, Int

from stratum.arrays import AnyArray, namespace, rows_of
from stratum.engine.graph import Factor, MarkerGraph, Summand
from stratum.engine.plan import Room
from stratum.engine.terms import NEVER_CARRIED, Chunking, state_count, table_copies
from stratum.genetics.genotypes import Proposition
from stratum.genetics.names import AMELOGENIN, shifted, stutter_order
from stratum.inference.evidence import MixtureParameters
from stratum.models.capillary.curves import interpolate, level_weights
from stratum.models.capillary.positions import Positions, beside
from stratum.models.capillary.response import CHUNK, Curves
from stratum.models.factored import REMAINDER, MarkerSum
from stratum.models.mixture import REFERENCE_SIZE
from stratum.runtime import devices
from stratum.runtime.padding import map_chunks

_FLAGS = 8
"""A background's entries: whether the allele above, itself and that below are carried."""


class _Rows(NamedTuple):
    """Some positions, with all that their tables need."""

    curves: Float[Array, "positions settings levels doses"]
    uncarried: Float[Array, " positions"]
    known: Bool[Array, " positions"]
    known_doses: Float[Array, "positions draws"]
    shares: Float[Array, "positions unknowns draws"]
    backgrounds: Float[Array, "positions entries"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CapillaryTables:
    """Each position has one row of entries: any two backgrounds, and then its allele's table."""

    fixed: Int[AnyArray, "positions contributors"]
    drawn: Int[AnyArray, " unknowns"]
    used: Int[AnyArray, " chunks"]
    parent_known: Bool[AnyArray, " positions"]
    """Whether a known person carries the allele a repeat above."""
    backgrounds: Int[AnyArray, "positions entries"]
    """Which of the backgrounds each entry is, counting from 1. Where it is carried, 0."""
    longest_message: int = field(metadata={"static": True})
    in_turn: bool = field(metadata={"static": True})

    def __call__(
        self, values: Curves, parameters: MixtureParameters
    ) -> Float[Array, "entries draws"]:
        rows, blend = self._rows(values, parameters)

        def of_chunk(chunk: _Rows) -> Array:
            backgrounds = jnp.repeat(chunk.backgrounds[..., None], blend.shape[1], axis=2)
            return jnp.concatenate([backgrounds, _of_alleles(chunk, blend)], axis=1)

        chunks = jax.tree.map(lambda v: v.reshape(len(self.used), CHUNK, *v.shape[1:]), rows)
        return map_chunks([of_chunk], self.used, chunks, self.in_turn).reshape(-1, blend.shape[1])

    def one_by_one(self, values: Curves, parameters: MixtureParameters) -> Partial:
        return Partial(_table_at, *self._rows(values, parameters))

    def _rows(self, values: Curves, parameters: MixtureParameters) -> tuple[_Rows, Array]:
        parameters = parameters.padded(self.fixed.shape[1], values.loadings.shape[1])
        shares, curves = doses_of_one_copy(parameters, values.sizes, values.loadings), values.curves
        known_doses = (self.fixed[:, :, None] * shares).sum(axis=1)
        blend, backgrounds = jnp.ones((1, shares.shape[2])), jnp.zeros((len(shares), 0))
        if curves.shape[2] > 1:
            blend = level_weights(parameters.nuisance[0])
        if values.backgrounds is not None:
            curves = jnp.where(self.parent_known[:, None, None, None], curves[:, 1:], curves)
            backgrounds = rows_of(jnp.pad(values.backgrounds.ravel(), (1, 0)), self.backgrounds)
        known = self.fixed.any(axis=1)
        drawn_shares = shares[:, self.drawn]
        return _Rows(curves, values.uncarried, known, known_doses, drawn_shares, backgrounds), blend


def doses_of_one_copy(
    parameters: MixtureParameters, sizes: AnyArray, loadings: AnyArray
) -> Float[AnyArray, "positions contributors draws"]:
    xp, beyond = namespace(parameters, sizes), (sizes - REFERENCE_SIZE)[:, None, None]
    shares = parameters.proportions * xp.exp(-parameters.degradation * beyond)
    amounts = xp.exp(loadings @ parameters.nuisance)[:, None]
    return shares / shares.sum(axis=1, keepdims=True) * amounts


def _of_alleles(rows: _Rows, blend: Array) -> Float[Array, "positions entries draws"]:
    positions, unknowns, draws = rows.shares.shape
    copies = table_copies(unknowns, 1)[:, :, 0]
    doses = rows.known_doses[:, None] + copies.astype(float) @ rows.shares
    carried = (rows.known[:, None] | copies.any(axis=1))[:, None, :, None]
    uncarried = rows.uncarried[:, None, None, None]
    tables = jnp.where(carried, interpolate(rows.curves, doses, blend), uncarried)
    return tables.reshape(positions, -1, draws)


def _table_at(
    rows: _Rows, blend: Array, entry: Array, finish: Callable[[Array], Array]
) -> Float[Array, "entries draws"]:
    before, length = rows.backgrounds.shape[1], rows.curves.shape[1] * 3 ** rows.shares.shape[1]
    position, within = jnp.divmod(entry, before + length)
    take = partial(lax.dynamic_slice_in_dim, allow_negative_indices=False)
    row = jax.tree.map(lambda part: take(part, position, 1), rows)
    if not before:
        return finish(_of_alleles(row, blend)[0])

    def padded(table: Array) -> Array:
        return jnp.zeros((max(_FLAGS, length), blend.shape[1])).at[: len(table)].set(finish(table))

    return lax.cond(
        within < before,
        lambda: padded(lax.dynamic_slice_in_dim(row.backgrounds.T, within, _FLAGS)),
        lambda: padded(_of_alleles(row, blend)[0]),
    )


def plan_tables(
    positions: Sequence[Positions], room: int, flagged: bool, proposition: Proposition
) -> tuple[list[MarkerSum], CapillaryTables, Room]:
    """`flagged` says that a position that nobody carries depends on its neighbours."""
    people = [*proposition.known.values(), *[{}] * proposition.unknowns]
    # A known person who is untyped at a marker is one more unknown there.
    markers = [at.marker for at in positions]
    drawn = tuple(at for at, genotype in enumerate(people) if not all(map(genotype.get, markers)))
    before = 2 * _FLAGS if flagged else 0
    row_length = before + (3 ** len(drawn) << flagged)
    all_fixed, parent_known = np.zeros((room, len(people)), np.int8), np.zeros(room, bool)
    backgrounds = np.zeros((room, before), np.int32)
    sums, first, further = [], 0, 0
    for index, at in enumerate(positions):
        fixed, typed, copies = _fixed_copies(at, proposition)
        rows = range(first, first + len(at.alleles))
        all_fixed[first : rows.stop] = fixed
        factors, starts = _plain_factors(len(rows)), [row * row_length + before for row in rows]
        if flagged:
            places = {allele: (row, 0) for allele, row in zip(at.alleles, rows, strict=True)}
            places |= {allele: (row, 1) for row, allele in enumerate(beside(at), further)}
            further += len(places) - len(rows)
            factors, starts = _flagged_factors(
                at.alleles, fixed, places, row_length, parent_known, backgrounds
            )
        graph = _graph(factors, tuple(copies[person] for person in drawn))
        summand = Summand(graph, starts, index, first, typed, at.marker != AMELOGENIN)
        sums.append(MarkerSum(at.marker, at.alleles, summand, drawn, fixed))
        first = rows.stop

    flag_counts = {0}
    if flagged:
        kinds = {kind for marker_sum in sums for kind, _ in marker_sum.graph.steps[0]}
        flag_counts = {2, *(len(kind.flagged_after) for kind in kinds)}
    longest = max(state_count(0, flags, (2,) * len(drawn)) for flags in flag_counts)
    used = (np.arange(0, room, CHUNK) < max(first, further)).astype(np.int32)
    unknowns, in_turn = np.array(drawn, np.int32), not devices.is_accelerator()
    tables = CapillaryTables(all_fixed, unknowns, used, parent_known, backgrounds, longest, in_turn)
    chunking = Chunking(4, {0: 8, 1: 3, 2: 16, 3: 72, 4: 48}.get(len(drawn), 128))
    # These cover any chain of such factors, whatever kinds of step it takes.
    steps, chunks = room * (3 if flagged else 1), -(-(6 ** len(drawn)) // (3 * chunking.rows))
    sizes = room * row_length, steps * longest, steps, chunks * (16 if flagged else 2) + 256
    return sums, tables, Room(*sizes, chunking)


def _fixed_copies(
    at: Positions, proposition: Proposition
) -> tuple[np.ndarray, np.ndarray, list[int]]:
    """The copies that are fixed, those in typed people, and how many each person draws."""
    fixed = np.zeros((len(at.alleles), proposition.contributors))
    # Everyone has an X, and then an X or a Y with equal probability.
    copies = [1 if at.marker == AMELOGENIN else 2] * proposition.contributors
    for person, genotype in enumerate(proposition.known.values()):
        for allele in genotype.get(at.marker, ()):
            fixed[at.alleles.index(allele), person] += 1
            copies[person] = 0
    typed = fixed.sum(axis=1).astype(int)
    for genotype in proposition.typed.values():
        typed += [genotype.get(at.marker, ()).count(allele) for allele in at.alleles]
    if at.marker == AMELOGENIN:
        fixed[at.alleles.index("X")] += copies
    return fixed, typed, copies


_graph = lru_cache(maxsize=4096)(MarkerGraph)


@lru_cache(maxsize=256)
def _plain_factors(alleles: int) -> tuple[Factor, ...]:
    return tuple(Factor((place,)) for place in range(alleles))


def _flagged_factors(
    alleles: list[str],
    fixed: np.ndarray,
    places: dict[str, tuple[int, int]],
    row_length: int,
    parent_known: np.ndarray,
    backgrounds: np.ndarray,
) -> tuple[tuple[Factor, ...], list[int]]:
    """Two factors for a position: one for when it is carried, and one for when it is not.

    As one factor with both neighbours' flags, each step would cost twice as much. This fills in
    the marker's rows of `parent_known` and `backgrounds`.
    """
    index: dict[str | None, int] = {allele: place for place, allele in enumerate(alleles)}
    known = {*np.flatnonzero(fixed.any(axis=1)).tolist()}
    factors, starts = [], []
    for allele in sorted(places, key=lambda a: (a == REMAINDER, a and stutter_order(a))):
        row, side = places[allele]
        up, down = (shifted(allele, step) if allele else None for step in (1, -1))
        flags = tuple(index.get(place, NEVER_CARRIED) for place in (up, allele, down))
        up_known, itself_known, down_known = (flag in known for flag in flags)
        if allele in index:
            factors.append(Factor((index[allele],), flags[:1]))
            starts.append(row * row_length + 2 * _FLAGS)
            parent_known[row] = up_known
        factors.append(Factor((), flags))
        starts.append(row * row_length + side * _FLAGS)
        if itself_known:
            continue
        for above, below in product((0, 1), repeat=2):
            setting = 2 * (above | up_known) + (below | down_known)
            backgrounds[row, side * _FLAGS + 4 * above + below] = 1 + 4 * (2 * row + side) + setting
    return tuple(factors), starts
