"""The options that choose and set a model, declared once for every command that takes them."""

from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from typing import Annotated, Any

from typer import Option

from stratum.cli.options import Device, Threshold, given, thresholds


def _option(kind: Any, text: str, default: str | bool = False, *names: str) -> Any:
    return Annotated[
        kind | None, Option(*names, help=text, show_default=default, rich_help_panel="Model")
    ]


_OF_SIGNAL = {
    "calibration": _option(str, "From `stratum calibrate`, a typed table, or a built-in name."),
    "model": _option(
        str,
        "molecular, gaussian, selected, gamma, negative-binomial or euroformix.",
        "the calibration's",
    ),
    "threshold": Threshold,
    "kit": _option(str, "Fragment lengths: a table, or a built-in name."),
    "degradation": _option(
        bool, "Fit it or not.", "on with a kit", "--degradation/--no-degradation"
    ),
    "stutter": _option(str, "none, back or both.", "both"),
    "drop_in": _option(float, "For euroformix: its probability.", "0.05"),
    "drop_in_rate": _option(float, "For euroformix: the rate of its heights.", "0.01"),
}
_OF_FIT = {
    "efficiency_prior": _option(str, "normal or log-normal: let marker efficiencies vary."),
    "efficiency_sd": _option(float, "The spread of that prior.", "the calibration's"),
    "noise_by_frequency": _option(
        bool,
        "For gamma and negative-binomial: weigh noise alleles by frequency.",
        "on for counts",
        "--noise-by-frequency/--no-noise-by-frequency",
    ),
    "generative": _option(
        bool,
        "For those two: also score unseen stutter.",
        "on for checks of the fit",
        "--generative/--no-generative",
    ),
    "min_frequency": _option(float, "Floor for an allele with a peak.", "0.001"),
    "device": Device,
}
Command = Callable[..., None]


def takes_model(fitted: bool = True) -> Callable[[Command], Command]:
    """Give a command these options. Those that are set reach it as its `**model`."""
    options = _OF_SIGNAL | (_OF_FIT if fitted else {})

    def extend(command: Command) -> Command:
        @wraps(command)
        def run(**arguments: Any) -> None:
            model = {name: arguments.pop(name) for name in options}
            command(**arguments, **given(**model | {"threshold": thresholds(model["threshold"])}))

        *parameters, _ = signature(command).parameters.values()  # The last is `**model`.
        for name, hint in options.items():
            parameters += [Parameter(name, Parameter.KEYWORD_ONLY, default=None, annotation=hint)]
        run.__signature__ = signature(command).replace(parameters=parameters)  # type: ignore[attr-defined]
        run.__annotations__ = command.__annotations__ | options
        return run

    return extend
