"""The command line. It parses, calls the library, and reports."""

import gc
import sys

import typer

from stratum.cli.binning import bin
from stratum.cli.casework import lr, noc
from stratum.cli.experiments import run
from stratum.cli.follow_up import deconvolve, diagnose, non_contributors, search
from stratum.cli.reading import read
from stratum.cli.reporting import tell
from stratum.cli.studies import compare, validate
from stratum.cli.training import calibrate, readings, select
from stratum.cli.trials import demo, score, simulate
from stratum.errors import StratumError

app = typer.Typer(
    help="Probabilistic models of STR DNA profiles.",
    no_args_is_help=True,
    add_completion=False,
    # A traceback with local variables would print people's profiles.
    pretty_exceptions_enable=False,
)
for panel, commands in {
    "Casework": (noc, lr, deconvolve, diagnose, search, non_contributors),
    "Calibration": (calibrate, select, readings),
    "Files": (read, bin),
    "Studies": (run, validate, compare, score, simulate, demo),
}.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def main() -> None:
    # Importing JAX and tracing make millions of objects that stay, and sweeping them is slow.
    gc.set_threshold(200_000)
    try:
        app()
    except (StratumError, OSError) as error:
        tell(f"Error: {error}")
        sys.exit(1)
    finally:
        gc.freeze()
