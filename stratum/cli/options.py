"""The options that several commands share, and how their text is parsed."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from stratum.errors import InputError

Profiles = Annotated[list[Path], Argument(help="Exports: CSV, TSV, xlsx or gzip.")]
Frequencies = Annotated[str, Option(help="An allele frequency table, or a built-in name.")]
MinFrequency = Annotated[
    float | None, Option(help="Floor for an allele with a peak.", show_default="0.001")
]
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


def _of_model(*names: str, text: str, default: str | bool = False) -> Any:
    return Option(*names, help=text, show_default=default, rich_help_panel="Model")


Calibration = Annotated[
    str | None, _of_model(text="From `stratum calibrate`, a typed table, or a built-in name.")
]
Model = Annotated[
    str | None,
    _of_model(
        text="molecular, gaussian, selected, gamma, negative-binomial or euroformix.",
        default="the calibration's",
    ),
]
Threshold = Annotated[
    list[str] | None,
    _of_model(text="Analytical threshold: 50, or B=60 for a dye, or TH01=70. Repeatable."),
]
Kit = Annotated[str | None, _of_model(text="Fragment lengths: a table, or a built-in name.")]
Degradation = Annotated[
    bool | None,
    _of_model("--degradation/--no-degradation", text="Fit it or not.", default="on with a kit"),
]
Stutter = Annotated[str | None, _of_model(text="none, back or both.", default="both")]
DropIn = Annotated[float | None, _of_model(text="For euroformix: its probability.", default="0.05")]
DropInRate = Annotated[
    float | None, _of_model(text="For euroformix: the rate of its heights.", default="0.01")
]
EfficiencyPrior = Annotated[
    str | None, _of_model(text="normal or log-normal: let marker efficiencies vary.")
]
NoiseByFrequency = Annotated[
    bool | None,
    _of_model(
        "--noise-by-frequency/--no-noise-by-frequency",
        text="For gamma and negative-binomial: weigh noise alleles by frequency.",
        default="on for counts",
    ),
]
EfficiencySd = Annotated[
    float | None, _of_model(text="The spread of that prior.", default="the calibration's")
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
