"""Propositions, from the names that a user gives."""

from dataclasses import replace

from stratum.errors import InputError
from stratum.genetics.genotypes import Names, Proposition, listed, match_names
from stratum.genetics.relatives import Relative
from stratum.io.genotypes import Genotypes, pick_people, respelt


def one_proposition(
    references: Genotypes | None,
    contributors: int,
    known: Names,
    typed: Names,
    theta: float,
    relative: Relative | None = None,
) -> Proposition:
    """Build a proposition. The relative's kin counts as typed, unless named already."""
    known, typed = listed(known), listed(typed)
    if relative and not match_names([relative.of], [*known, *typed]):
        typed.append(relative.of)
    people = pick_people(references, [*known, *typed])
    if relative:
        relative = replace(relative, of=match_names([relative.of], people)[relative.of])
    named = list(people.items())
    present, absent = dict(named[: len(known)]), dict(named[len(known) :])
    return Proposition(contributors, present, theta, absent, relative)


def usual_propositions(
    references: Genotypes | None,
    poi: str,
    contributors: int,
    known: Names,
    typed: Names,
    theta: float,
    relative: Relative | None,
) -> tuple[Proposition, Proposition]:
    """Under Hd, an unknown or the relative takes the place of the person of interest."""
    hd = one_proposition(references, contributors, known, [poi, *listed(typed)], theta, relative)
    (name, genotype), *absent = hd.typed.items()
    return Proposition(contributors, {**hd.known, name: genotype}, theta, dict(absent)), hd


def with_the_same_people(hp: Proposition, hd: Proposition) -> tuple[Proposition, Proposition]:
    """Whoever one proposition names is typed under the other too, or the two would condition on
    different things."""
    if hp.theta != hd.theta:
        raise InputError(f"the propositions have different thetas, {hp.theta} and {hd.theta}")
    people = hd.people | hp.people
    for name in hd.people:
        if hd.people[name] != people[name]:
            raise InputError(f"{name!r} has different genotypes in the two propositions")
    people = respelt(people)
    return hp.with_people(people), hd.with_people(people)
