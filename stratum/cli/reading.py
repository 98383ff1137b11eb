"""The command that shows what is read from a file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import stratum
from stratum.cli.options import Plot
from stratum.cli.reporting import check_outputs, finish, tell_notes


def read(
    files: Annotated[list[Path], Argument(help="Tables, reports or folders of them.")],
    kind: Annotated[str, Option(help="profiles, genotypes or frequencies.")] = "profiles",
    names: Annotated[
        str, Option(help="Name sequences by sequence, lus+, lus or length.")
    ] = "sequence",
    out: Annotated[Path | None, Option(help="Also write them as one CSV, a row an allele.")] = None,
    plot: Plot = None,
    sample: Annotated[str | None, Option(help="The one to draw.", show_default="the first")] = None,
) -> None:
    """Report what is read from files, and what is dropped or assumed."""
    check_outputs([out], [plot], files)
    result = stratum.read(files, kind=kind, names=names)
    finish(result, out, plot, sample=sample)
    tell_notes(result.notes)
