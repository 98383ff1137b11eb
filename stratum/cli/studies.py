"""The commands for validation studies."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import stratum
from stratum.cli.model_options import takes_model
from stratum.cli.options import (
    Frequencies,
    Profiles,
    Samples,
    Scheduler,
    Seed,
    Theta,
    Workers,
    given,
)
from stratum.cli.reporting import (
    check_output_folder,
    finish,
    resumable,
    tell_failures,
    tell_notes,
    use_caches,
)
from stratum.errors import InputError

Folder = Annotated[Path, Option(help="The folder for the tables and the figure.")]


@takes_model()
def validate(
    profiles: Profiles,
    references: Annotated[Path, Option(help="The genotypes of the donors and of others.")],
    frequencies: Frequencies,
    truth: Annotated[Path, Option(help="A table with columns sample and donors, and any known.")],
    out: Folder,
    method: Annotated[str, Option(help="integrate or maximise.")] = "integrate",
    max_contributors: Annotated[
        int | None,
        Option(help="Average over numbers up to this.", show_default="take the true number"),
    ] = None,
    sample: Samples = None,
    theta: Theta = None,
    seed: Seed = 0,
    workers: Workers = None,
    scheduler: Scheduler = None,
    **model: Any,
) -> None:
    """Compare every reference with every sample, and set the LRs against the truth."""
    from stratum.analyses.compare import FILES

    check_output_folder(out, FILES, [*profiles, references, frequencies, truth, *model.values()])
    use_caches()
    options = given(max_contributors=max_contributors, samples=sample, theta=theta)
    options |= given(workers=workers, scheduler=scheduler)
    with resumable(out) as checkpoint:
        result = stratum.validate(
            profiles,
            references,
            frequencies,
            truth=truth,
            method=method,
            seed=seed,
            checkpoint=checkpoint,
            **options,
            **model,
        )
        finish(result, out, None)
    typer.echo(f"\n{result.rates.round(4).to_string()}")
    tell_notes(result.notes)
    tell_failures(result.comparisons["status"], "comparisons have no LR")


def compare(
    studies: Annotated[list[Path], Argument(help="Folders from `stratum validate`.")],
    out: Folder,
    name: Annotated[
        list[str] | None, Option(help="For each study. Repeatable.", show_default="its model")
    ] = None,
) -> None:
    """Set validation studies side by side, model against model."""
    from stratum.analyses.compare import FILES

    if name and not len(set(name)) == len(name) == len(studies):
        raise InputError("give each study a --name of its own, or give none")
    check_output_folder(out, FILES, inputs=[*studies, *(study / FILES[0] for study in studies)])
    result = stratum.compare(dict(zip(name, studies, strict=True)) if name else studies)
    finish(result, out, None)
    typer.echo(f"\n{result.differences.round(4).to_string()}")
