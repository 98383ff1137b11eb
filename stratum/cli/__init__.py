"""The command line. It parses, calls the library, and reports."""

import gc
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import stratum
from stratum.cli.options import (
    Calibration,
    Concentration,
    Degradation,
    DegradationSd,
    DonorPattern,
    Donors,
    DropIn,
    DropInRate,
    EfficiencyPrior,
    EfficiencySd,
    Frequencies,
    Kit,
    Known,
    MinFrequency,
    Model,
    NoiseByFrequency,
    Plot,
    PoolDyes,
    Profiles,
    Saturation,
    Seed,
    Stutter,
    Theta,
    Threshold,
    Typed,
    given,
    numbers,
    thresholds,
)
from stratum.errors import InputError, StratumError

app = typer.Typer(
    help="Probabilistic models of STR DNA profiles.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with local variables would print people's profiles.
    pretty_exceptions_enable=False,
)


@app.command()
def calibrate(
    profiles: Profiles,
    out: Annotated[Path, Option(help="The calibration to write, as JSON.")],
    genotypes: Annotated[
        Path | None, Option(help="The donors' genotypes, unless the profiles have a Dose column.")
    ] = None,
    donors: Donors = None,
    donor_pattern: DonorPattern = None,
    model: Annotated[
        str | None,
        Option(
            help="molecular, gaussian, selected, gamma or negative-binomial.",
            show_default="molecular; gamma for sequences and SNPs",
        ),
    ] = None,
    threshold: Threshold = None,
    saturation: Saturation = None,
    candidate: Annotated[
        list[str] | None, Option(help="For selected: a candidate, such as TP4-gamma. Repeatable.")
    ] = None,
    pool_dyes: PoolDyes = False,
    stutter_type: Annotated[
        list[str] | None, Option(help="For gamma: a type to look for, such as BW1. Repeatable.")
    ] = None,
    fewest_stutters: Annotated[
        int | None, Option(help="For gamma: a type seen less often is noise.", show_default="3")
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
        threshold=thresholds(threshold),
        donor_pattern=donor_pattern,
        **given(
            saturation=saturation,
            candidates=candidate,
            pool_dyes=pool_dyes or None,
            stutter_types=stutter_type,
            fewest_stutters=fewest_stutters,
        ),
    )
    _finish(result, out, plot)
    if result.skipped:
        _tell(f"Skipped {len(result.skipped)} without a donor, such as {result.skipped[0]!r}.")


@app.command()
def noc(
    profiles: Profiles,
    frequencies: Frequencies,
    out: Annotated[Path, Option(help="The CSV to write, with a row a sample.")],
    calibration: Calibration = None,
    max_contributors: Annotated[int, Option(help="The largest number to consider.")] = 5,
    prior: Annotated[
        str | None, Option(help="A weight for each number from 1 up, such as 4,4,2,1,1.")
    ] = None,
    references: Annotated[Path | None, Option(help="Genotypes of the known people.")] = None,
    known: Known = None,
    typed: Typed = None,
    sample: Annotated[list[str] | None, Option(help="Count only this one. Repeatable.")] = None,
    theta: Theta = None,
    model: Model = None,
    threshold: Threshold = None,
    kit: Kit = None,
    degradation: Degradation = None,
    stutter: Stutter = None,
    drop_in: DropIn = None,
    drop_in_rate: DropInRate = None,
    efficiency_prior: EfficiencyPrior = None,
    efficiency_sd: EfficiencySd = None,
    noise_by_frequency: NoiseByFrequency = None,
    min_frequency: MinFrequency = None,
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
    _prepare(out, plot, inputs=[*profiles, calibration, frequencies, references, kit])
    options = given(
        max_contributors=max_contributors,
        prior=numbers(prior, "--prior"),
        references=references,
        known=known,
        samples=sample,
        theta=theta,
        model=model,
        threshold=thresholds(threshold),
        kit=kit,
        degradation=degradation,
        stutter=stutter,
        drop_in=drop_in,
        drop_in_rate=drop_in_rate,
        efficiency_prior=efficiency_prior,
        efficiency_sd=efficiency_sd,
        noise_by_frequency=noise_by_frequency,
        typed=typed,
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
def lr(
    evidence: Profiles,
    references: Annotated[Path, Option(help="The genotypes of everyone who is named.")],
    frequencies: Frequencies,
    poi: Annotated[str, Option(help="The person of interest.")],
    contributors: Annotated[int, Option(help="People in the sample, known ones included.")],
    out: Annotated[Path, Option(help="The JSON to write.")],
    known: Known = None,
    typed: Typed = None,
    sample: Annotated[
        list[str] | None, Option(help="The sample to take. Several are replicates.")
    ] = None,
    calibration: Calibration = None,
    theta: Theta = None,
    model: Model = None,
    threshold: Threshold = None,
    kit: Kit = None,
    degradation: Degradation = None,
    stutter: Stutter = None,
    drop_in: DropIn = None,
    drop_in_rate: DropInRate = None,
    efficiency_prior: EfficiencyPrior = None,
    efficiency_sd: EfficiencySd = None,
    noise_by_frequency: NoiseByFrequency = None,
    min_frequency: MinFrequency = None,
    method: Annotated[str, Option(help="maximise, integrate or nuts.")] = "maximise",
    seed: Seed = 0,
    plot: Plot = None,
) -> None:
    """Give the likelihood ratio for a person of interest being in a sample."""
    _prepare(out, plot, inputs=[*evidence, references, frequencies, calibration, kit])
    options = given(
        poi=poi,
        contributors=contributors,
        known=known,
        typed=typed,
        samples=sample,
        calibration=calibration,
        theta=theta,
        model=model,
        threshold=thresholds(threshold),
        kit=kit,
        degradation=degradation,
        stutter=stutter,
        drop_in=drop_in,
        drop_in_rate=drop_in_rate,
        efficiency_prior=efficiency_prior,
        efficiency_sd=efficiency_sd,
        noise_by_frequency=noise_by_frequency,
        min_frequency=min_frequency,
        method=method,
        seed=seed,
    )
    result = stratum.lr(evidence, references, frequencies, **options)
    _finish(result, out, plot)
    for note, own in result.notes.groupby("note", sort=False):
        _tell(f"{', '.join(own['marker'])}: {note}".removeprefix("all: "))


@app.command()
def select(
    profiles: Profiles,
    genotypes: Annotated[Path, Option(help="The donors' genotypes.")],
    out: Annotated[Path, Option(help="The folder for the tables and figures.")],
    donors: Donors = None,
    donor_pattern: DonorPattern = None,
    sheet: Annotated[
        Path | None, Option(help="A table with columns sample, template and degradation_index.")
    ] = None,
    candidate: Annotated[
        list[str] | None,
        Option(help="A name such as TP4, or paper. Repeatable.", show_default="all"),
    ] = None,
    folds: Annotated[int, Option(help="Parts to split the records into.")] = 10,
    group: Annotated[str, Option(help="What stays in one fold: peak, sample or donor.")] = "peak",
    pool_dyes: PoolDyes = False,
    threshold: Threshold = None,
    saturation: Saturation = None,
    seed: Seed = 0,
) -> None:
    """Cross-validate candidate models of capillary peaks, and select among them."""
    from stratum.analyses.selection import FILES

    for name in FILES:
        _prepare(out / name, None, inputs=[*profiles, genotypes, donors, sheet])
    options = given(
        donor_pattern=donor_pattern,
        sheet=sheet,
        candidates=candidate,
        folds=folds,
        group=group,
        pool_dyes=pool_dyes,
        threshold=thresholds(threshold),
        saturation=saturation,
        seed=seed,
    )
    result = stratum.select(profiles, genotypes, donors, **options)
    _finish(result, out, None)
    for (subject, note), own in result.notes.groupby(["of", "note"], sort=False):
        _tell(f"{subject} at {', '.join(own['marker'])}: {note}".replace(" at all:", ":"))
    if result.for_mixtures:
        _tell("To calibrate: " + " ".join(f"--candidate {own.name}" for own in result.for_mixtures))


@app.command()
def readings(
    calibration: Annotated[Path, Argument(help="A gaussian or selected calibration.")],
    out: Annotated[Path, Option(help="The CSV to write, with a row a marker.")],
    amplitude: Annotated[float, Option(help="A marker's total RFU.")] = 1000.0,
    drop_out: Annotated[
        str | None, Option(help="Rates to give the amplitude for.", show_default="0.1,0.05,0.01")
    ] = None,
    profiles: Annotated[
        list[Path] | None, Option(help="Single-source profiles to plot over. Repeatable.")
    ] = None,
    genotypes: Annotated[Path | None, Option(help="Their donors' genotypes.")] = None,
    donors: Donors = None,
    donor_pattern: DonorPattern = None,
    marker: Annotated[
        str | None, Option(help="The marker to plot.", show_default="the first")
    ] = None,
    plot: Plot = None,
) -> None:
    """Read drop-in, expected heights and the amplitude for a drop-out rate off a calibration."""
    _prepare(out, plot, inputs=[calibration, *(profiles or []), genotypes, donors])
    options = given(drop_out=numbers(drop_out, "--drop-out"), donor_pattern=donor_pattern)
    result = stratum.readings(
        calibration, profiles or None, genotypes, donors, amplitude=amplitude, **options
    )
    _finish(result, out, plot, marker=marker)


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
    frequencies: Frequencies,
    out: Annotated[Path, Option(help="A new folder for the profiles, genotypes and truth.")],
    calibration: Calibration = None,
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
    model: Model = None,
    threshold: Threshold = None,
    kit: Kit = None,
    degradation: Degradation = None,
    stutter: Stutter = None,
    drop_in: DropIn = None,
    drop_in_rate: DropInRate = None,
    cv: Annotated[
        float | None,
        Option(help="Of heights, for models that do not calibrate it.", show_default="0.15"),
    ] = None,
    replicates: Annotated[int, Option(help="Runs of each sample.")] = 1,
    concentration: Concentration = None,
    degradation_sd: DegradationSd = None,
    seed: Seed = 0,
    plot: Plot = None,
) -> None:
    """Draw profiles of made-up people from a signal model."""
    _prepare(None, plot, inputs=[calibration, frequencies, kit])
    options = given(
        contributors=contributors or None,
        samples=samples,
        proportions=numbers(proportions, "--proportions"),
        amplitude=numbers(amplitude, "--amplitude"),
        decay=numbers(decay, "--decay"),
        theta=theta,
        model=model,
        threshold=thresholds(threshold),
        kit=kit,
        degradation=degradation,
        stutter=stutter,
        drop_in=drop_in,
        drop_in_rate=drop_in_rate,
        cv=cv,
        replicates=replicates,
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


def _finish(result: Any, out: Path | None, plot: Path | None, **shown: Any) -> None:
    figure = result.plot(**shown) if plot else None
    if out:
        result.save(out)
    if plot and figure:
        from stratum.plots import save_figure

        save_figure(figure, plot)
    typer.echo(repr(result))
    for path in filter(None, [out, plot]):
        _tell(f"Wrote {path}")


def _tell(message: str) -> None:
    typer.echo(message, err=True)


def main() -> None:
    # Importing JAX and tracing make millions of objects that stay, and sweeping them is slow.
    gc.set_threshold(200_000)
    try:
        app()
    except (StratumError, OSError) as error:
        _tell(f"Error: {error}")
        sys.exit(1)
    finally:
        gc.freeze()
