"""The command that runs a config."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import stratum
from stratum.cli.options import Device, Scheduler, Workers
from stratum.cli.reporting import tell, tell_failures, use_caches


def run(
    config: Annotated[Path, Argument(help="A TOML file of steps, as in configs/.")],
    out: Annotated[Path, Option(help="A new folder, or that of a run to resume.")],
    data: Annotated[
        Path | None, Option(help="Where its paths start.", show_default="the config's folder")
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    device: Device = None,
) -> None:
    """Run the analyses of a config, and keep their tables, plots, settings and report."""
    use_caches()
    result = stratum.run(
        config, out, data=data, workers=workers, scheduler=scheduler, device=device
    )
    typer.echo(repr(result))
    tell(f"Wrote {out / 'report.html'}")
    for name, step_result in result.results.items():
        rows = getattr(step_result, "comparisons", getattr(step_result, "table", {}))
        if "status" in rows:
            tell_failures(rows["status"], f"rows of [{name}] have no result")
