"""Many people's genotypes, held as numbers so that a million take little room."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from stratum.genetics.frequencies import Frequencies
from stratum.genetics.genotypes import Genotype
from stratum.genetics.names import AMELOGENIN, OFF_LADDER, allele_order

UNTYPED = 0


@dataclass(frozen=True, repr=False)
class Database:
    names: np.ndarray
    genotypes: Mapping[str, Sequence[tuple[str, ...]]]
    """The distinct genotypes at each marker. The first is empty, for people who are untyped."""
    codes: Mapping[str, np.ndarray]
    """By marker, each person's index into `genotypes`."""

    def __len__(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"Database of {len(self):,} people at {len(self.codes)} markers"

    def person(self, index: int) -> Genotype:
        codes = ((marker, column[index]) for marker, column in self.codes.items())
        return {marker: self.genotypes[marker][code] for marker, code in codes if code != UNTYPED}

    def people(self) -> dict[str, Genotype]:
        return {name: self.person(index) for index, name in enumerate(self.names)}

    def subset(self, kept: np.ndarray) -> "Database":
        codes = {marker: column[kept] for marker, column in self.codes.items()}
        return Database(self.names[kept], self.genotypes, codes)

    def with_person(self, name: str, genotype: Genotype) -> "Database":
        """With one more person at the end, at the markers that the others have."""
        genotypes = {m: [*pairs, genotype.get(m, ())] for m, pairs in self.genotypes.items()}
        last = {m: len(pairs) - 1 if pairs[-1] else UNTYPED for m, pairs in genotypes.items()}
        codes = {m: np.append(column, np.int32(last[m])) for m, column in self.codes.items()}
        return Database(np.append(self.names, name), genotypes, codes)

    def renamed(self, name_of: Callable[[str, str], str]) -> "Database":
        """With each marker's alleles renamed. An off-ladder name leaves a person untyped there."""
        genotypes, codes = {}, {}
        for marker, old in self.genotypes.items():
            pairs = (sorted((name_of(marker, a) for a in pair), key=allele_order) for pair in old)
            found: dict[tuple[str, ...], int] = {}
            new = [found.setdefault(() if OFF_LADDER in p else tuple(p), len(found)) for p in pairs]
            genotypes[marker] = list(found)
            codes[marker] = np.array(new, dtype=np.int32)[self.codes[marker]]
        return Database(self.names, genotypes, codes)

    def alleles(self) -> dict[str, set[str]]:
        return {marker: set().union(*pairs) for marker, pairs in self.genotypes.items()}

    @classmethod
    def simulated(
        cls, frequencies: Frequencies, count: int, rng: np.random.Generator
    ) -> "Database":
        """Unrelated people of either sex, whose alleles are independent draws from the table."""
        genotypes: dict[str, list[tuple[str, ...]]] = {AMELOGENIN: [(), ("X", "X"), ("X", "Y")]}
        chances = {AMELOGENIN: [0.0, 0.5, 0.5]}
        for marker, table in frequencies.markers.items():
            pairs = list(combinations_with_replacement(sorted(table, key=allele_order), 2))
            genotypes[marker] = [(), *pairs]
            chances[marker] = [0.0, *((1 + (a != b)) * table[a] * table[b] for a, b in pairs)]
        codes = {
            marker: rng.choice(len(p), count, p=np.divide(p, sum(p))).astype(np.int32)
            for marker, p in chances.items()
        }
        names = np.array([f"simulated{n + 1}" for n in range(count)], dtype=object)
        return cls(names, genotypes, codes)
