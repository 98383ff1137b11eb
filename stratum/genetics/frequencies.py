"""Allele frequencies, with a floor for alleles that the table has rarely or never seen."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from stratum.errors import InputError
from stratum.genetics.genotypes import Genotype
from stratum.genetics.names import AMELOGENIN, allele_order, identity

DEFAULT_MIN_FREQUENCY = 0.001
NEW_ALLELE = "a tall allele is not in the frequency table: it gets the floor"


@dataclass(frozen=True)
class Frequencies:
    """Proportions by marker and allele, which sum to 1 at each marker."""

    markers: Mapping[str, Mapping[str, float]]
    minimum: float = DEFAULT_MIN_FREQUENCY

    def __post_init__(self) -> None:
        if not 0 < self.minimum <= 0.1:
            raise InputError(f"the minimum frequency must be in (0, 0.1], not {self.minimum}")

    def by_identity(self, marker: str) -> dict[str, float]:
        table: dict[str, float] = {}
        for allele, frequency in self.markers[marker].items():
            table[identity(allele)] = table.get(identity(allele), 0.0) + frequency
        return table

    def covering(self, marker: str, seen: Iterable[str]) -> dict[str, float]:
        """A marker's frequencies, with alleles that were seen raised to the floor, renormalised.

        They are keyed by `identity`, under which the table's spellings of one sequence add up.

        >>> table = Frequencies({"TH01": {"6": 0.5, "7": 0.5}}, minimum=0.1)
        >>> table.covering("TH01", ["9.3"])["9.3"]
        0.0909...
        """
        table = self.by_identity(marker)
        table.update({key: max(table.get(key, 0.0), self.minimum) for key in map(identity, seen)})
        total = sum(table.values())
        return {allele: frequency / total for allele, frequency in table.items()}

    def draw_people(
        self, count: int, markers: Iterable[str], theta: float, rng: np.random.Generator
    ) -> list[Genotype]:
        """Unrelated people of one subpopulation, typed at those `markers` that have frequencies."""
        people: list[dict[str, tuple[str, ...]]] = [{} for _ in range(count)]
        for marker in markers:
            if marker == AMELOGENIN:
                pairs = [["X", "XY"[rng.integers(2)]] for _ in people]
            elif marker in self.markers:
                alleles, shares = list(self.markers[marker]), list(self.markers[marker].values())
                local = rng.dirichlet(np.array(shares) * (1 - theta) / theta) if theta else shares
                pairs = rng.choice(alleles, (count, 2), p=local).tolist()
            else:
                continue
            for person, pair in zip(people, pairs, strict=True):
                person[marker] = tuple(sorted(pair, key=allele_order))
        return list(people)
