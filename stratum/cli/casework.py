"""The commands that weigh evidence."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import stratum
from stratum.cli.model_options import takes_model
from stratum.cli.options import (
    Concentration,
    Contributors,
    DegradationSd,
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


@takes_model()
def noc(
    profiles: Profiles,
    frequencies: Frequencies,
    out: Annotated[Path, Option(help="The CSV to write, with a row a sample.")],
    max_contributors: Annotated[int, Option(help="The largest number to consider.")] = 5,
    prior: Annotated[
        str | None, Option(help="A weight for each number from 1 up, such as 4,4,2,1,1.")
    ] = None,
    references: References = None,
    known: Known = None,
    typed: Typed = None,
    sample: Samples = None,
    theta: Theta = None,
    concentration: Concentration = None,
    degradation_sd: DegradationSd = None,
    least_cells: Annotated[
        float | None, Option(help="The least DNA that makes a contributor.", show_default="1")
    ] = None,
    precision: Annotated[
        float | None, Option(help="Standard error of the log evidence.", show_default="0.06")
    ] = None,
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    plot: Plot = None,
    report: Report = None,
    **model: Any,
) -> None:
    """Give the posterior of the number of contributors to each sample."""
    prepare(out, plot, inputs=[*profiles, frequencies, references, *model.values()], report=report)
    options = given(
        max_contributors=max_contributors,
        prior=numbers(prior, "--prior"),
        references=references,
        known=known,
        samples=sample,
        theta=theta,
        typed=typed,
        concentration=concentration,
        degradation_sd=degradation_sd,
        least_cells=least_cells,
        precision=precision,
        seed=seed,
        workers=workers,
        scheduler=scheduler,
    )
    with resumable(out) as checkpoint:
        result = stratum.noc(
            profiles, frequencies=frequencies, checkpoint=checkpoint, **options, **model
        )
        finish(result, out, plot, report)
    tell_notes(result.notes, result.table["noc"].count())
    tell_failures(result.table["status"], "not counted")


@takes_model()
def lr(
    references: Annotated[Path, Option(help="The genotypes of everyone who is named.")],
    poi: Annotated[str, Option(help="The person of interest.")],
    contributors: Contributors,
    out: Annotated[Path, Option(help="The JSON to write.")],
    evidence: Evidence = None,
    frequencies: JointFrequencies = None,
    known: Known = None,
    typed: Typed = None,
    relative: Relationship = None,
    relative_of_: RelativeOf = None,
    sample: Replicates = None,
    joint: Joint = None,
    same_proportions: SameProportions = False,
    theta: Theta = None,
    method: Annotated[str, Option(help="maximise, integrate or nuts.")] = "maximise",
    seed: Seed = 0,
    plot: Plot = None,
    report: Report = None,
    **model: Any,
) -> None:
    """Give the likelihood ratio for a person of interest being in a sample.

    With --relative, Hd has their relative in their place, or someone else's with --relative-of.
    """
    profiles, files = evidence_of(evidence, joint)
    prepare(out, plot, inputs=[*files, references, frequencies, *model.values()], report=report)
    result = stratum.lr(
        profiles,
        references,
        frequencies,
        poi=poi,
        contributors=contributors,
        relative=relative_of(relative, relative_of_ or (relative and poi)),
        same_proportions=same_proportions,
        method=method,
        seed=seed,
        **given(known=known, typed=typed, samples=sample, theta=theta),
        **model,
    )
    finish(result, out, plot, report)
    tell_notes(result.notes)
