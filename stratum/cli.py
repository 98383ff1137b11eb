"""The command line. It parses, calls the library, and reports."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import stratum
from stratum.errors import InputError, StratumError

app = typer.Typer(
    help="Probabilistic models of STR DNA profiles.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with local variables would print people's profiles.
    pretty_exceptions_enable=False,
)

Profiles = Annotated[list[Path], Argument(help="GeneMapper exports: CSV, TSV, xlsx or gzip.")]
Calibration = Annotated[str, Option(help="A file from `stratum calibrate`, or a built-in name.")]
Frequencies = Annotated[str, Option(help="An allele frequency table, or a built-in name.")]
Threshold = Annotated[
    list[str] | None,
    Option(help="Analytical threshold in RFU: 50, or B=60 for a dye, or TH01=70. Repeatable."),
]
Theta = Annotated[float | None, Option(help="Coancestry coefficient.", show_default="0.01")]
Seed = Annotated[int, Option(help="Seed of the random draws.")]
Concentration = Annotated[
    float | None, Option(help="Of the Dirichlet on mixture proportions.", show_default="1.5")
]
DegradationSd = Annotated[
    float | None, Option(help="Spread of people's decay rates, per bp.", show_default="0.002")
]
Plot = Annotated[Path | None, Option(help="Also draw the result, as PNG, PDF or SVG.")]


@app.command()
def calibrate(
    profiles: Profiles,
    genotypes: Annotated[Path, Option(help="The donors' genotypes.")],
    out: Annotated[Path, Option(help="The calibration to write, as JSON.")],
    donors: Annotated[Path | None, Option(help="A table with columns sample and donor.")] = None,
    donor_pattern: Annotated[
        str | None, Option(help="A regular expression that finds the donor in a sample's name.")
    ] = None,
    model: Annotated[str, Option(help="molecular or gaussian.")] = "molecular",
    threshold: Threshold = None,
    saturation: Annotated[
        float | None, Option(help="RFU at which peaks are off scale.", show_default="30000")
    ] = None,
    plot: Plot = None,
) -> None:
    """Fit a signal model to single-source profiles of typed donors."""
    _prepare(out, plot, inputs=[*profiles, genotypes, donors])
    result = stratum.calibrate(
        profiles,
        genotypes,
        donors,
        model=model,
        threshold=_threshold(threshold),
        donor_pattern=donor_pattern,
        **_given(saturation=saturation),
    )
    _finish(result, out, plot)
    if result.skipped:
        _tell(f"Skipped {len(result.skipped)} without a donor, such as {result.skipped[0]!r}.")


@app.command()
def noc(
    profiles: Profiles,
    calibration: Calibration,
    frequencies: Frequencies,
    out: Annotated[Path, Option(help="The CSV to write, with a row a sample.")],
    max_contributors: Annotated[int, Option(help="The largest number to consider.")] = 5,
    prior: Annotated[
        str | None, Option(help="A weight for each number from 1 up, such as 4,4,2,1,1.")
    ] = None,
    references: Annotated[Path | None, Option(help="Genotypes of the known people.")] = None,
    known: Annotated[list[str] | None, Option(help="A known contributor. Repeatable.")] = None,
    sample: Annotated[list[str] | None, Option(help="Count only this one. Repeatable.")] = None,
    theta: Theta = None,
    threshold: Threshold = None,
    min_frequency: Annotated[
        float | None, Option(help="Floor for an allele with a peak.", show_default="0.001")
    ] = None,
    concentration: Concentration = None,
    degradation_sd: DegradationSd = None,
    least_cells: Annotated[
        float | None, Option(help="The least DNA that makes a contributor.", show_default="1")
    ] = None,
    precision: Annotated[
        float | None, Option(help="Standard error of the log evidence.", show_default="0.06")
    ] = None,
    seed: Seed = 0,
    workers: Annotated[int | None, Option(help="Samples to count at once.")] = None,
    plot: Plot = None,
) -> None:
    """Give the posterior of the number of contributors to each sample."""
    _prepare(out, plot, inputs=[*profiles, calibration, frequencies, references])
    options = _given(
        max_contributors=max_contributors,
        prior=_numbers(prior, "--prior"),
        references=references,
        known=known,
        samples=sample,
        theta=theta,
        threshold=_threshold(threshold),
        min_frequency=min_frequency,
        concentration=concentration,
        degradation_sd=degradation_sd,
        least_cells=least_cells,
        precision=precision,
        seed=seed,
        workers=workers,
    )
    result = stratum.noc(profiles, calibration, frequencies, **options)
    _finish(result, out, plot)
    for note, own in result.notes.groupby("note"):
        names = own["sample"].unique()
        whose = "every sample" if len(names) >= result.table["noc"].count() else ", ".join(names)
        _tell(f"{', '.join(own['marker'].unique())} in {whose}: {note}")
    failed = result.table["status"][result.table["noc"].isna()]
    if len(failed):
        _tell(f"{len(failed)} of {len(result.table)} not counted. The first: {failed.iloc[0]}")
    # An empty profile is a finding. A batch with nothing but refusals is a failure.
    if len(failed) == len(result.table) and not failed.str.startswith("empty").all():
        raise typer.Exit(1)


@app.command()
def score(
    counts: Annotated[Path, Argument(help="The CSV from `stratum noc`.")],
    truth: Annotated[Path, Option(help="A table with columns sample, contributors and donors.")],
    profiles: Annotated[
        list[Path] | None, Option(help="The counted profiles, to score by degradation.")
    ] = None,
    plot: Plot = None,
) -> None:
    """Score counts against the true numbers of contributors."""
    _prepare(None, plot, inputs=[counts, truth, *(profiles or [])])
    result = stratum.score(counts, truth, profiles or None)
    _finish(result, None, plot)
    for table in [
        result.confusion,
        result.by_contributors,
        *([result.by_decay] if profiles else []),
    ]:
        typer.echo(f"\n{table.round(3).to_string()}")


@app.command()
def simulate(
    calibration: Calibration,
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
    threshold: Threshold = None,
    concentration: Concentration = None,
    degradation_sd: DegradationSd = None,
    seed: Seed = 0,
    plot: Plot = None,
) -> None:
    """Draw profiles of made-up people from a calibrated model."""
    _prepare(None, plot, inputs=[calibration, frequencies])
    options = _given(
        contributors=contributors or None,
        samples=samples,
        proportions=_numbers(proportions, "--proportions"),
        amplitude=_numbers(amplitude, "--amplitude"),
        decay=_numbers(decay, "--decay"),
        theta=theta,
        threshold=_threshold(threshold),
        concentration=concentration,
        degradation_sd=degradation_sd,
        seed=seed,
    )
    _finish(stratum.simulate(calibration, frequencies, **options), out, plot)


@app.command()
def demo(
    out: Annotated[Path, Option(help="The folder to write to.")] = Path("stratum-demo"),
    config: Annotated[Path | None, Option(help="Other settings, as in configs/demo.toml.")] = None,
) -> None:
    """Calibrate, count and plot on simulated profiles."""
    from stratum.io.output import claim_folder

    _prepare(None, None, inputs=[])
    claim_folder(out)
    _finish(stratum.demo(config), out, None)


def _prepare(out: Path | None, plot: Path | None, inputs: list[Any]) -> None:
    from stratum.io.output import check_destination

    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"name the plot .png, .pdf or .svg, not {plot.name}")
    if out and plot and out.resolve() == plot.resolve():
        raise InputError("--out and --plot name the same file")
    for path in filter(None, [out, plot]):
        check_destination(path, inputs)
    stratum.enable_compile_cache()


def _finish(result: Any, out: Path | None, plot: Path | None) -> None:
    if out:
        result.save(out)
    if plot:
        from stratum.plots import save_figure

        save_figure(result.plot(), plot)
    typer.echo(repr(result))
    for path in filter(None, [out, plot]):
        _tell(f"Wrote {path}")


def _tell(message: str) -> None:
    typer.echo(message, err=True)


def _given(**options: Any) -> dict[str, Any]:
    """The options that were set, so that the library's defaults stand for the rest."""
    return {name: value for name, value in options.items() if value is not None}


def _numbers(text: str | None, option: str) -> list[float] | None:
    try:
        return None if text is None else [float(n) for n in text.replace(":", ",").split(",")]
    except ValueError:
        raise InputError(f"{option} takes numbers, separated by , or : and not {text!r}") from None


def _threshold(texts: list[str] | None) -> dict[str, float] | None:
    pairs = [text.rpartition("=") for text in texts or []]
    try:
        return {key.strip() or "default": float(value) for key, _, value in pairs} or None
    except ValueError:
        raise InputError("--threshold takes RFU, as in 50, B=60 or TH01=70") from None


def main() -> None:
    try:
        app()
    except (StratumError, OSError) as error:
        _tell(f"Error: {error}")
        sys.exit(1)
