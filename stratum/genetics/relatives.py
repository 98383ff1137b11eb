"""An unknown contributor who is related to a typed person."""

from collections.abc import Sequence
from dataclasses import dataclass

from stratum.errors import InputError

RELATIONSHIPS = {
    "sibling": (0.25, 0.5, 0.25),
    **dict.fromkeys(["parent", "child"], (0.0, 1.0, 0.0)),
    **dict.fromkeys(
        ["half-sibling", "grandparent", "grandchild", "uncle", "aunt", "nephew", "niece"],
        (0.5, 0.5, 0.0),
    ),
    "cousin": (0.75, 0.25, 0.0),
    "second-cousin": (15 / 16, 1 / 16, 0.0),
}
"""The chances of sharing no allele, one and both by descent."""


@dataclass(frozen=True)
class Relative:
    """Someone untyped, of either sex. Markers are taken as unlinked, and mutation is ignored.

    >>> Relative("half sibling", of="suspect").kappa
    (0.5, 0.5, 0.0)
    """

    relationship: str | Sequence[float]
    """A name such as `sibling`, or the chances of sharing 0, 1 and 2 alleles by descent."""
    of: str

    def __post_init__(self) -> None:
        kappa = self.kappa
        if not (len(kappa) == 3 and min(kappa) >= 0 and abs(sum(kappa) - 1) < 1e-6):
            raise InputError(
                f"a relationship is one of {', '.join(RELATIONSHIPS)}, or three chances that add "
                f"up to 1, and not {self.relationship!r}"
            )

    @property
    def kappa(self) -> tuple[float, ...]:
        if isinstance(self.relationship, str):
            name = self.relationship.strip().casefold().replace(" ", "-").replace("_", "-")
            return RELATIONSHIPS.get(name, ())
        return tuple(map(float, self.relationship))

    def shared(self, alleles: tuple[str, ...]) -> dict[tuple[str, ...], float]:
        """The chance of each set of the typed person's alleles being the relative's by descent."""
        none, one, both = self.kappa
        chances: dict[tuple[str, ...], float] = {(): none, alleles: both} if alleles else {(): 1.0}
        for allele in alleles:
            chances[allele,] = chances.get((allele,), 0.0) + one / 2
        return {copies: chance for copies, chance in chances.items() if chance}

    def __str__(self) -> str:
        if isinstance(self.relationship, str):
            return f"{self.relationship.strip().casefold()} of {self.of}"
        return f"relative ({', '.join(f'{chance:g}' for chance in self.kappa)}) of {self.of}"
