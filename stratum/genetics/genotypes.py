"""People's genotypes, and the propositions that put them in a sample."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from unicodedata import normalize

from stratum.errors import InputError
from stratum.genetics.relatives import Relative

Genotype = Mapping[str, tuple[str, ...]]
"""One person's alleles by marker. A marker at which they are untyped is left out."""

Names = str | Iterable[str]
MAX_CONTRIBUTORS = 8


@dataclass(frozen=True)
class Proposition:
    """Who is in a sample: known people, any relative, and unrelated unknowns, in that order."""

    contributors: int
    known: Mapping[str, Genotype] = field(default_factory=dict)
    theta: float = 0.01
    typed: Mapping[str, Genotype] = field(default_factory=dict)
    """People who are not in the sample, but whose alleles theta makes likelier in the unknowns."""
    relative: Relative | None = None
    """One of the unknowns, who is related to a known or typed person."""

    def __post_init__(self) -> None:
        if not max(1, len(self.named)) <= self.contributors <= MAX_CONTRIBUTORS:
            raise InputError(
                f"the number of contributors must be from {max(1, len(self.named))} "
                f"to {MAX_CONTRIBUTORS}, not {self.contributors}"
            )
        if not 0 <= self.theta < 1:
            raise InputError(f"theta must be at least 0 and below 1, not {self.theta}")
        for person in sorted(set(self.known) & set(self.typed))[:1]:
            raise InputError(f"{person!r} cannot be both a contributor and a non-contributor")
        if self.relative and self.relative.of not in self.people:
            raise InputError(f"the {self.relative} needs {self.relative.of!r} as known or typed")
        for person, genotype in self.people.items():
            for marker, alleles in genotype.items():
                if len(alleles) > 2:
                    raise InputError(
                        f"{person!r} has {len(alleles)} alleles at {marker}, and the models allow "
                        "two; leave that marker empty to treat them as untyped there"
                    )

    @property
    def unknowns(self) -> int:
        return self.contributors - len(self.known)

    @property
    def named(self) -> list[str]:
        """The contributors who cannot trade places with an unrelated unknown."""
        return [*self.known, *([str(self.relative)] if self.relative else [])]

    @property
    def unrelated(self) -> int:
        return self.contributors - len(self.named)

    @property
    def names(self) -> list[str]:
        return [*self.named, *(f"unknown {n + 1}" for n in range(self.unrelated))]

    @property
    def people(self) -> dict[str, Genotype]:
        """Everyone who is typed, in the sample or not."""
        return {**self.known, **self.typed}

    def with_people(self, people: Mapping[str, Genotype]) -> "Proposition":
        """With these genotypes, and with everyone among them who is not known as typed."""
        typed = {name: genotype for name, genotype in people.items() if name not in self.known}
        return replace(self, known={name: people[name] for name in self.known}, typed=typed)

    def __str__(self) -> str:
        unknown = [f"{self.unrelated} unknown"] if self.unrelated else []
        absent = f" (typed, and not in it: {', '.join(self.typed)})" if self.typed else ""
        return " + ".join([*self.named, *unknown]) + absent


def match_names(wanted: Iterable[str], available: Iterable[str]) -> dict[str, str]:
    """Find each name among those available: as it stands, or else its one loose match."""
    exact = set(available)
    folded: dict[str, list[str]] = {}
    for name in exact:
        folded.setdefault(_normalise(name), []).append(name)
    matches = {n: [n] if n in exact else folded.get(_normalise(n), []) for n in wanted}
    return {name: found[0] for name, found in matches.items() if len(found) == 1}


def _normalise(name: str) -> str:
    """A name without case or leading zeros, which differ between files and spreadsheets."""
    return name.lstrip("0") if name.isdigit() else normalize("NFC", name).casefold()


def listed(names: Names) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def some(names: Iterable[str]) -> str:
    """The first three names, quoted for a message."""
    first = list(islice(names, 4))
    return ", ".join(map(repr, first[:3])) + (", ..." if len(first) > 3 else "")
