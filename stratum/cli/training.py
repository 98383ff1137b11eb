"""The commands that learn from single-source profiles."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import stratum
from stratum.cli.options import (
    Device,
    DonorPattern,
    Donors,
    Plot,
    PoolDyes,
    Profiles,
    Saturation,
    Seed,
    Threshold,
    given,
    numbers,
    thresholds,
)
from stratum.cli.reporting import check_output_folder, finish, prepare, tell, tell_notes, use_caches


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
    device: Device = None,
    plot: Plot = None,
) -> None:
    """Fit a signal model to single-source profiles of typed donors."""
    prepare(out, plot, inputs=[*profiles, genotypes, donors])
    result = stratum.calibrate(
        profiles,
        genotypes,
        donors,
        model=model,
        threshold=thresholds(threshold),
        donor_pattern=donor_pattern,
        device=device,
        **given(
            saturation=saturation,
            candidates=candidate,
            pool_dyes=pool_dyes or None,
            stutter_types=stutter_type,
            fewest_stutters=fewest_stutters,
        ),
    )
    finish(result, out, plot)
    tell_notes(result.notes)
    if result.skipped:
        tell(f"Skipped {len(result.skipped)} without a donor, such as {result.skipped[0]!r}.")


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
    device: Device = None,
) -> None:
    """Cross-validate candidate models of capillary peaks, and select among them."""
    from stratum.selection.ranking import FILES

    check_output_folder(out, FILES, inputs=[*profiles, genotypes, donors, sheet])
    use_caches()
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
        device=device,
    )
    result = stratum.select(profiles, genotypes, donors, **options)
    finish(result, out, None)
    tell_notes(result.notes)
    if result.for_mixtures:
        flags = (f"--candidate {selected.name}" for selected in result.for_mixtures)
        tell(f"To calibrate: {' '.join(flags)}")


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
    prepare(out, plot, inputs=[calibration, *(profiles or []), genotypes, donors])
    options = given(drop_out=numbers(drop_out, "--drop-out"), donor_pattern=donor_pattern)
    result = stratum.readings(
        calibration, profiles or None, genotypes, donors, amplitude=amplitude, **options
    )
    finish(result, out, plot, marker=marker)
