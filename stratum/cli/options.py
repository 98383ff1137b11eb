"""The options that several commands share, and how their text is parsed."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from stratum.errors import InputError

_EXPORTS = Argument(help="Exports or folders: CSV, TSV, xlsx or gzip.")
_FREQUENCIES = Option(help="An allele frequency table, or a built-in name.")
Profiles = Annotated[list[Path], _EXPORTS]
Frequencies = Annotated[str, _FREQUENCIES]
Known = Annotated[list[str] | None, Option(help="A known contributor. Repeatable.")]
Typed = Annotated[
    list[str] | None, Option(help="A non-contributor who counts towards theta. Repeatable.")
]
Theta = Annotated[float | None, Option(help="Coancestry coefficient.", show_default="0.01")]
Seed = Annotated[int, Option(help="Seed of the random draws.")]
Concentration = Annotated[
    float | None, Option(help="Of the Dirichlet on mixture proportions.", show_default="1.5")
]
DegradationSd = Annotated[
    float | None, Option(help="Spread of people's decay rates, per bp.", show_default="0.002")
]
Donors = Annotated[Path | None, Option(help="A table with columns sample and donor.")]
DonorPattern = Annotated[
    str | None, Option(help="A regular expression that finds the donor in a sample's name.")
]
Saturation = Annotated[
    float | None, Option(help="RFU at which peaks are off scale.", show_default="30000")
]
PoolDyes = Annotated[bool, Option("--pool-dyes", help="Fit one amplitude curve to all dyes.")]
Plot = Annotated[Path | None, Option(help="Also draw the result, as PNG, PDF or SVG.")]
Threshold = Annotated[
    list[str] | None,
    Option(
        help="Analytical threshold: 50, or B=60 for a dye, or TH01=70. Repeatable.",
        rich_help_panel="Model",
    ),
]
References = Annotated[Path | None, Option(help="The genotypes of everyone who is named.")]
Contributors = Annotated[int, Option(help="People in the sample, known ones included.")]
Replicates = Annotated[list[str] | None, Option(help="The sample to take. Several are replicates.")]
Samples = Annotated[list[str] | None, Option(help="Take only this one. Repeatable.")]
Workers = Annotated[int | None, Option(help="Samples to work on at once.")]
Scheduler = Annotated[
    str | None, Option(help="The address of a Dask scheduler, or local for a process a core.")
]
Device = Annotated[
    str | None, Option(help="cpu, gpu or one such as gpu:1.", show_default="a GPU if there is one")
]
Report = Annotated[Path | None, Option(help="Also write a self-contained HTML page.")]
Relationship = Annotated[
    str | None, Option(help="An unknown is a sibling, parent, cousin... or has chances k0,k1,k2.")
]
RelativeOf = Annotated[str | None, Option("--relative-of", help="Whose relative that is.")]
Evidence = Annotated[list[Path] | None, _EXPORTS]
Joint = Annotated[
    Path | None,
    Option(help="In place of exports, a table with a row for each profile and its model."),
]
JointFrequencies = Annotated[str | None, _FREQUENCIES]
SameProportions = Annotated[
    bool, Option("--same-proportions", help="The joint profiles are of one extract.")
]


def given(**options: Any) -> dict[str, Any]:
    """The options that were set, so that the library's defaults stand for the rest."""
    return {name: value for name, value in options.items() if value is not None}


def numbers(text: str | None, option: str) -> list[float] | None:
    try:
        return None if text is None else [float(n) for n in text.replace(":", ",").split(",")]
    except ValueError:
        raise InputError(f"{option} takes numbers, separated by , or : and not {text!r}") from None


def thresholds(texts: list[str] | None) -> dict[str, float] | None:
    pairs = [text.rpartition("=") for text in texts or []]
    try:
        return {key.strip() or "default": float(value) for key, _, value in pairs} or None
    except ValueError:
        raise InputError("--threshold takes heights, as in 50, B=60 or TH01=70") from None
