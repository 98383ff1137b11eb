"""What every command does before and after its work."""

from pathlib import Path
from typing import Any

import typer

import stratum
from stratum.errors import InputError


def prepare(out: Path | None, plot: Path | None, inputs: list[Any]) -> None:
    from stratum.io.output import check_destination

    if plot and plot.suffix.lower() not in (".png", ".pdf", ".svg"):
        raise InputError(f"name the plot .png, .pdf or .svg, not {plot.name}")
    if out and plot and out.resolve() == plot.resolve():
        raise InputError("--out and --plot name the same file")
    for path in filter(None, [out, plot]):
        check_destination(path, inputs)
    stratum.enable_compile_cache()


def finish(result: Any, out: Path | None, plot: Path | None, **shown: Any) -> None:
    figure = result.plot(**shown) if plot else None
    if out:
        result.save(out)
    if plot and figure:
        from stratum.plots.page import save_figure

        save_figure(figure, plot)
    typer.echo(repr(result))
    for path in filter(None, [out, plot]):
        tell(f"Wrote {path}")


def tell(message: str) -> None:
    typer.echo(message, err=True)
