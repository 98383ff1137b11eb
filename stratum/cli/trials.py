"""The commands for trying things out."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import stratum
from stratum.cli.model_options import takes_model
from stratum.cli.options import (
    Concentration,
    DegradationSd,
    Frequencies,
    Plot,
    Seed,
    Theta,
    given,
    numbers,
)
from stratum.cli.reporting import check_outputs, finish, prepare


def score(
    counts: Annotated[Path, Argument(help="The CSV from `stratum noc`.")],
    truth: Annotated[Path, Option(help="A table with columns sample, contributors and donors.")],
    profiles: Annotated[
        list[Path] | None, Option(help="The counted profiles, to score by degradation.")
    ] = None,
    plot: Plot = None,
) -> None:
    """Score counts against the true numbers of contributors."""
    check_outputs([], [plot], inputs=[counts, truth, *(profiles or [])])
    result = stratum.score(counts, truth, profiles or None)
    finish(result, None, plot)
    tables = [result.confusion, result.by_contributors]
    if profiles:
        tables.append(result.by_decay)
    for table in tables:
        typer.echo(f"\n{table.round(3).to_string()}")


@takes_model(fitted=False)
def simulate(
    frequencies: Frequencies,
    out: Annotated[Path, Option(help="A new folder for the profiles, genotypes and truth.")],
    contributors: Annotated[
        list[int] | None, Option(help="People in a sample. Repeatable.", show_default="1")
    ] = None,
    samples: Annotated[int, Option(help="Samples for each number of contributors.")] = 1,
    proportions: Annotated[str | None, Option(help="Fixed shares, such as 1:4.")] = None,
    amplitude: Annotated[
        str | None, Option(help="A marker's total RFU, or a range.", show_default="300:5000")
    ] = None,
    decay: Annotated[
        str | None, Option(help="Log slope per bp, or a range.", show_default="-0.006:0")
    ] = None,
    theta: Theta = None,
    cv: Annotated[
        float | None,
        Option(help="Of heights, for models that do not calibrate it.", show_default="0.15"),
    ] = None,
    replicates: Annotated[int, Option(help="Runs of each sample.")] = 1,
    concentration: Concentration = None,
    degradation_sd: DegradationSd = None,
    seed: Seed = 0,
    plot: Plot = None,
    **model: Any,
) -> None:
    """Draw profiles of made-up people from a signal model."""
    prepare(None, plot, inputs=[frequencies, *model.values()])
    options = given(
        contributors=contributors or None,
        samples=samples,
        proportions=numbers(proportions, "--proportions"),
        amplitude=numbers(amplitude, "--amplitude"),
        decay=numbers(decay, "--decay"),
        theta=theta,
        cv=cv,
        replicates=replicates,
        concentration=concentration,
        degradation_sd=degradation_sd,
        seed=seed,
    )
    finish(stratum.simulate(frequencies=frequencies, **options, **model), out, plot)


def demo(
    out: Annotated[Path, Option(help="The folder to write to.")] = Path("stratum-demo"),
    config: Annotated[Path | None, Option(help="Other settings, as in configs/demo.toml.")] = None,
) -> None:
    """Calibrate, count and plot on simulated profiles."""
    from stratum.io.output import claim_folder

    prepare(None, None, inputs=[])
    claim_folder(out)
    finish(stratum.demo(config), out, None)
