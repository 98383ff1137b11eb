"""A frequency table as a pytree, and the frequencies of a profile's alleles as a function of it."""

from collections import OrderedDict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.tree_util import GetAttrKey
from jaxtyping import Bool, Float, Int

from stratum.arrays import AnyArray, namespace, rows_among, segment_sum
from stratum.genetics.frequencies import Frequencies
from stratum.genetics.names import identity
from stratum.runtime.padding import bucket_size, padded_to


class MarkerFrequencies(Mapping[str, Any]):
    """One marker's frequencies by allele, held as one array that JAX can trace."""

    def __init__(self, alleles: tuple[str, ...], array: AnyArray) -> None:
        self.alleles, self.array = alleles, array

    def __getitem__(self, allele: str) -> Any:
        if allele not in self.alleles:
            raise KeyError(allele)
        return self.array[self.alleles.index(allele)]

    def __iter__(self) -> Iterator[str]:
        return iter(self.alleles)

    def __len__(self) -> int:
        return len(self.alleles)

    def __repr__(self) -> str:
        return repr(dict(self))


def _as_array(shares: Mapping[str, Any]) -> AnyArray:
    if isinstance(shares, MarkerFrequencies):
        return shares.array
    return np.array([*shares.values()], float)


def _flatten(table: Frequencies) -> tuple[list[tuple[Any, Any]], Any]:
    arrays = OrderedDict((marker, _as_array(shares)) for marker, shares in table.markers.items())
    names = tuple((marker, tuple(shares)) for marker, shares in table.markers.items())
    return [(GetAttrKey("markers"), arrays)], (names, table.minimum)


def _unflatten(static: Any, children: Any) -> Frequencies:
    (names, minimum), (arrays,) = static, children
    return Frequencies({m: MarkerFrequencies(alleles, arrays[m]) for m, alleles in names}, minimum)


jax.tree_util.register_pytree_with_keys(Frequencies, _flatten, _unflatten)


def table_rows(table: Frequencies) -> Float[AnyArray, " rows"]:
    """All of a table's frequencies, marker after marker."""
    return namespace(table).concatenate(jax.tree.leaves(table))


def first_rows(table: Frequencies) -> dict[str, int]:
    """Where each marker begins among the `table_rows`."""
    starts = np.cumsum([0, *map(len, table.markers.values())]).tolist()
    return dict(zip(table.markers, starts, strict=False))


class Pooling(NamedTuple):
    """How rows of frequencies make up those of the alleles that a genotype sum tells apart.

    Spellings of one sequence add up to a variant. A variant that was seen is raised to the floor.
    Each marker is then rescaled to a total of 1, and its variants are pooled into alleles.
    """

    sources: Int[AnyArray, " rows"]
    """From which array a row comes, counting from 1. A row of padding has 0."""
    rows: Int[AnyArray, " rows"]
    variants: Int[AnyArray, " rows"]
    raised: Bool[AnyArray, " variants"]
    markers: Int[AnyArray, " variants"]
    alleles: Int[AnyArray, " variants"]
    floor: Float[AnyArray, ""]

    def of_variants(self, *sources: AnyArray) -> Float[AnyArray, " variants"]:
        xp, count = namespace(self, sources), len(self.raised)
        shares = segment_sum(rows_among(sources, self.sources - 1, self.rows), self.variants, count)
        shares = xp.where(self.raised, xp.maximum(shares, self.floor), shares)
        return shares / segment_sum(shares, self.markers, count)[self.markers]

    def pooled(self, by_variant: AnyArray, alleles: int) -> Float[AnyArray, " alleles"]:
        return segment_sum(by_variant, self.alleles, alleles)


class MarkerPool(NamedTuple):
    """One marker's part of a `Pooling`. Variants go by their `identity`."""

    listed: Sequence[str]
    """The variant of each of the marker's rows."""
    first_row: int
    raised: Collection[str]
    """The variants whose frequencies are raised to the floor."""
    places: Mapping[str, int]
    """The allele of each variant, among those of all markers."""
    rest: int = 0
    """The allele of any other variant."""
    source: int = 0

    @classmethod
    def of(
        cls, table: Frequencies, marker: str, first_row: int, raised: Collection[str], *places: Any
    ) -> "MarkerPool":
        return cls(list(map(identity, table.markers[marker])), first_row, raised, *places)

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys([*self.listed, *self.raised]))


def plan_pooling(pools: Sequence[MarkerPool], floor: float) -> Pooling:
    by_row: list[tuple[int, int, int]] = []
    by_variant: list[tuple[bool, int, int]] = []
    for marker, pool in enumerate(pools):
        numbers = {name: at for at, name in enumerate(pool.variants, len(by_variant))}
        rows = enumerate(pool.listed, pool.first_row)
        by_row += [(1 + pool.source, row, numbers[name]) for row, name in rows]
        by_variant += [(n in pool.raised, marker, pool.places.get(n, pool.rest)) for n in numbers]
    room = bucket_size(1024, max(len(by_row), len(by_variant)))
    sources, table_places, variants = padded_to(np.array(by_row, np.int32), room).T
    raised, markers, alleles = padded_to(np.array(by_variant, np.int32), room).T
    return Pooling(sources, table_places, variants, raised > 0, markers, alleles, np.array(floor))
