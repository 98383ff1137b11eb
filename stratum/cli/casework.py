"""The commands that weigh evidence."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

import stratum
from stratum.cli.options import (
    Calibration,
    Concentration,
    Degradation,
    DegradationSd,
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
    Profiles,
    Seed,
    Stutter,
    Theta,
    Threshold,
    Typed,
    given,
    numbers,
    thresholds,
)
from stratum.cli.reporting import finish, prepare, tell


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
    prepare(out, plot, inputs=[*profiles, calibration, frequencies, references, kit])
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
    finish(result, out, plot)
    for note, own in result.notes.groupby("note"):
        names = own["sample"].unique()
        whose = "every sample" if len(names) >= result.table["noc"].count() else ", ".join(names)
        tell(f"{', '.join(own['marker'].unique())} in {whose}: {note}")
    failed = result.table["status"][result.table["noc"].isna()]
    if len(failed):
        tell(f"{len(failed)} of {len(result.table)} not counted. The first: {failed.iloc[0]}")
    # An empty profile is a finding. A batch with nothing but refusals is a failure.
    if len(failed) == len(result.table) and not failed.str.startswith("empty").all():
        raise typer.Exit(1)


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
    prepare(out, plot, inputs=[*evidence, references, frequencies, calibration, kit])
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
    finish(result, out, plot)
    for note, own in result.notes.groupby("note", sort=False):
        tell(f"{', '.join(own['marker'])}: {note}".removeprefix("all: "))
