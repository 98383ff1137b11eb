"""The command that bins fragment sizes."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import stratum
from stratum.cli.options import Plot, given
from stratum.cli.reporting import check_outputs, finish, tell, tell_notes
from stratum.errors import InputError


def _output(text: str) -> Any:
    return Option(help=text, rich_help_panel="Further output")


def _naming(text: str) -> Any:
    return Option(help=text, rich_help_panel="Names")


def bin(
    sizes: Annotated[list[Path], Argument(help="GeneMapper, long or wide tables of sizes.")],
    out: Annotated[Path, Option(help="The CSV to write, with a row a size.")],
    repeat: Annotated[
        list[str] | None,
        Option(
            help="2, or TH01=4; repeatable. Or a table or panels file.", show_default="inferred"
        ),
    ] = None,
    method: Annotated[str, Option(help="probabilistic or least-squares.")] = "probabilistic",
    run: Annotated[
        str | None, Option(help="The column of runs.", show_default="run or plate, or the files")
    ] = None,
    no_runs: Annotated[bool, Option("--no-runs", help="Take all sizes as of one run.")] = False,
    sample_column: Annotated[str | None, Option(help="The column of sample names.")] = None,
    off_lattice: Annotated[
        str, Option(help="Alleles between whole repeats to call: clear, all or none.")
    ] = "clear",
    drift: Annotated[bool, Option(help="For least-squares: let the spacing differ.")] = True,
    bins: Annotated[Path | None, Option(help="From --save-bins: keep their labels.")] = None,
    ladder: Annotated[
        list[str] | None, _naming("Part of the name of samples that have alleles. Repeatable.")
    ] = None,
    controls: Annotated[Path | None, _naming("Genotypes of some of the samples.")] = None,
    names: Annotated[
        str | None, _naming("A GeneMapper bins file, a kit table or a built-in kit.")
    ] = None,
    save_bins: Annotated[Path | None, _output("The bins, as JSON, for later plates.")] = None,
    quality: Annotated[Path | None, _output("A CSV with a row a marker.")] = None,
    summary: Annotated[Path | None, _output("A CSV with a row a repeat length.")] = None,
    shifts: Annotated[Path | None, _output("A CSV with a row a marker and run.")] = None,
    genepop: Annotated[Path | None, _output("Genotypes for Genepop.")] = None,
    genalex: Annotated[Path | None, _output("Genotypes for GenAlEx.")] = None,
    structure: Annotated[Path | None, _output("Genotypes for STRUCTURE.")] = None,
    genemapper_bins: Annotated[Path | None, _output("A bins file for GeneMapper.")] = None,
    genemapper_panels: Annotated[Path | None, _output("Its panels file.")] = None,
    ploidy: Annotated[int, _output("Copies of a marker in those genotypes.")] = 2,
    population: Annotated[str | None, _output("The column of populations.")] = None,
    plot: Plot = None,
    marker: Annotated[
        list[str] | None, Option(help="One to plot. Repeatable.", show_default="the worst eight")
    ] = None,
    quality_plot: Annotated[Path | None, _output("S_w and drift, as PNG, PDF or SVG.")] = None,
) -> None:
    """Bin fragment sizes into alleles."""
    from stratum.io.output import write_csv, write_text

    if run and no_runs:
        raise InputError("give either --run or --no-runs")
    exports = given(genepop=genepop, genalex=genalex, structure=structure)
    exports |= given(genemapper_bins=genemapper_bins, genemapper_panels=genemapper_panels)
    tables = given(quality=quality, summary=summary, runs=shifts)
    others = [*exports.values(), *tables.values(), *filter(None, [save_bins])]
    inputs = [*sizes, *(repeat or []), bins, controls, names]
    check_outputs([out, *others], [plot, quality_plot], inputs)
    result = stratum.bin(
        sizes,
        repeat=_repeats(repeat or []),
        method=method,
        run=run or not no_runs,
        off_lattice=off_lattice,
        drift=drift,
        **given(sample_column=sample_column, bins=bins),
        **given(ladders=ladder, controls=controls, names=names),
    )
    # Whatever can fail is done before anything is written.
    texts = {
        path: result.as_text(name, ploidy, population or True) for name, path in exports.items()
    }
    finish(result, out, plot, markers=marker or ())
    for path, text in texts.items():
        write_text(text, path)
    for name, path in tables.items():
        write_csv(getattr(result, name).reset_index(drop=name == "runs"), path)
    if save_bins:
        result.bins.save(save_bins)
    if quality_plot:
        from stratum.reports.plots.page import save_figure

        save_figure(result.plot_quality(), quality_plot)
    for path in filter(None, [*others, quality_plot]):
        tell(f"Wrote {path}")
    tell_notes(result.notes)
    if (genepop or genalex or structure) and len(conflicts := result.conflicts):
        sample, where = conflicts.iloc[0]
        what = "genotypes are written as missing, as a sample's runs disagree"
        tell(f"{len(conflicts)} {what}. The first: {sample!r} at {where}")


def _repeats(texts: list[str]) -> Any:
    if len(texts) == 1 and not texts[0].isdigit() and Path(texts[0]).is_file():
        return texts[0]
    pairs = [text.rpartition("=") for text in texts]
    try:
        return {key.strip() or "default": int(value) for key, _, value in pairs}
    except ValueError:
        raise InputError("--repeat takes lengths, as in 2 or TH01=4, or one file") from None
