"""The commands that follow up an LR: deconvolve, diagnose, search and non-contributors."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import stratum
from stratum.cli.model_options import takes_model
from stratum.cli.options import (
    Contributors,
    Evidence,
    Frequencies,
    Joint,
    JointFrequencies,
    Known,
    Plot,
    Profiles,
    References,
    Relationship,
    RelativeOf,
    Replicates,
    Report,
    SameProportions,
    Samples,
    Scheduler,
    Seed,
    Theta,
    Typed,
    Workers,
    given,
    numbers,
)
from stratum.cli.propositions import evidence_of, relative_of
from stratum.cli.reporting import finish, prepare, resumable, tell_failures, tell_notes

Given = Annotated[
    int | None, Option(help="People in a sample.", show_default="averaged over the posterior")
]
Most = Annotated[int, Option(help="The largest number to average over.")]
Refine = Annotated[
    int | None,
    Option(help="Rough LRs a sample that may get their own integral.", show_default="30"),
]


@takes_model()
def deconvolve(
    contributors: Contributors,
    out: Annotated[Path, Option(help="The CSV to write, with a row a possible genotype.")],
    evidence: Evidence = None,
    frequencies: JointFrequencies = None,
    references: References = None,
    known: Known = None,
    typed: Typed = None,
    relative: Relationship = None,
    relative_of_: RelativeOf = None,
    sample: Replicates = None,
    joint: Joint = None,
    same_proportions: SameProportions = False,
    theta: Theta = None,
    method: Annotated[str, Option(help="integrate or maximise.")] = "integrate",
    seed: Seed = 0,
    plot: Plot = None,
    report: Report = None,
    **model: Any,
) -> None:
    """Give each contributor's genotype probabilities and proportion."""
    profiles, files = evidence_of(evidence, joint)
    prepare(out, plot, inputs=[*files, references, frequencies, *model.values()], report=report)
    result = stratum.deconvolve(
        profiles,
        references,
        frequencies,
        contributors=contributors,
        relative=relative_of(relative, relative_of_),
        same_proportions=same_proportions,
        method=method,
        seed=seed,
        **given(known=known, typed=typed, samples=sample, theta=theta),
        **model,
    )
    finish(result, out, plot, report)
    tell_notes(result.notes)


@takes_model()
def diagnose(
    evidence: Profiles,
    frequencies: Frequencies,
    contributors: Contributors,
    out: Annotated[Path, Option(help="The CSV to write, with a row a peak.")],
    references: References = None,
    known: Known = None,
    typed: Typed = None,
    sample: Replicates = None,
    theta: Theta = None,
    seed: Seed = 0,
    plot: Plot = None,
    report: Report = None,
    **model: Any,
) -> None:
    """Check how well the model fits a sample."""
    prepare(out, plot, inputs=[*evidence, references, frequencies, *model.values()], report=report)
    options = given(known=known, typed=typed, samples=sample, theta=theta, seed=seed) | model
    result = stratum.diagnose(
        evidence, references, frequencies, contributors=contributors, **options
    )
    finish(result, out, plot, report)
    tell_notes(result.notes)


@takes_model()
def search(
    profiles: Profiles,
    references: Annotated[Path, Option(help="The genotypes to search.")],
    frequencies: Frequencies,
    out: Annotated[Path, Option(help="The CSV to write, with a row a sample and reference.")],
    contributors: Given = None,
    max_contributors: Most = 5,
    prior: Annotated[str | None, Option(help="A weight for each number from 1 up.")] = None,
    known: Known = None,
    typed: Typed = None,
    sample: Samples = None,
    theta: Theta = None,
    above: Annotated[float | None, Option(help="Keep only log10 LRs above this.")] = None,
    refine: Refine = None,
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    plot: Plot = None,
    report: Report = None,
    **model: Any,
) -> None:
    """Give the integrated LR of every reference against every sample."""
    prepare(out, plot, inputs=[*profiles, references, frequencies, *model.values()], report=report)
    options = given(
        contributors=contributors,
        max_contributors=max_contributors,
        prior=numbers(prior, "--prior"),
        known=known,
        typed=typed,
        samples=sample,
        theta=theta,
        above=above,
        refine=refine,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
    )
    with resumable(out) as checkpoint:
        result = stratum.search(
            profiles, references, frequencies, checkpoint=checkpoint, **options, **model
        )
        finish(result, out, plot, report)
    tell_notes(result.notes)
    tell_failures(result.table["status"], "rows have no LR")


@takes_model()
def non_contributors(
    evidence: Profiles,
    frequencies: Frequencies,
    out: Annotated[Path, Option(help="The CSV to write, with a row a simulated person.")],
    people: Annotated[int, Option(help="How many to simulate.")] = 10_000,
    references: References = None,
    poi: Annotated[str | None, Option(help="A person whose LR to set among theirs.")] = None,
    contributors: Given = None,
    max_contributors: Most = 5,
    known: Known = None,
    typed: Typed = None,
    sample: Replicates = None,
    theta: Theta = None,
    refine: Refine = None,
    seed: Seed = 0,
    plot: Plot = None,
    report: Report = None,
    **model: Any,
) -> None:
    """Give the LRs of simulated people who are not in a sample, and their Tippett plot."""
    prepare(out, plot, inputs=[*evidence, references, frequencies, *model.values()], report=report)
    options = given(
        people=people,
        poi=poi,
        contributors=contributors,
        max_contributors=max_contributors,
        known=known,
        typed=typed,
        samples=sample,
        theta=theta,
        refine=refine,
        seed=seed,
    )
    result = stratum.non_contributors(evidence, references, frequencies, **options, **model)
    finish(result, out, plot, report)
    tell_notes(result.notes)
