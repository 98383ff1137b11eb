"""Choose a signal model, and set its options."""

from typing import Any, TypedDict, Unpack

from stratum.cases.calibration import CalibrationSource, model_class, read_calibration
from stratum.errors import InputError
from stratum.genetics.kit import Threshold
from stratum.io.kits import KitSource, read_kit
from stratum.models.base import SignalModel
from stratum.models.depth.custom import CustomModel, PeakModel
from stratum.models.depth.euroformix import STUTTER, EuroformixModel


class ModelOptions(TypedDict, total=False):
    """The options that every analysis takes. One that the model has no use for is an error."""

    device: str | None
    """`cpu`, `gpu` or one such as `gpu:1`. Unless given, JAX takes a GPU if it finds one."""
    model: str | PeakModel | SignalModel | None
    """The calibration's own, unless given. `euroformix` and your own models take no calibration."""
    threshold: Threshold
    """The analytical threshold, or a mapping from markers, dyes and `default` to thresholds."""
    kit: KitSource | None
    """Fragment lengths: a table of `Marker, Allele, Size`, or a built-in name."""
    degradation: bool | None
    """On whenever there is a kit, unless turned off."""
    stutter: str | None
    """`none`, `back` or `both`, the default."""
    drop_in: float | None
    """For `euroformix`, the probability of drop-in at a marker: 0.05."""
    drop_in_rate: float | None
    """For `euroformix`, the rate of the exponential law of a drop-in's height: 0.01."""
    efficiency_prior: str | None
    """`normal` or `log-normal` lets a sample's marker efficiencies stray from the calibrated."""
    efficiency_sd: float | None
    """The spread of that prior, in place of each marker's in the calibration."""
    noise_by_frequency: bool | None
    """For `gamma` and `negative-binomial`, weigh a noise allele by its frequency, as an unknown's
    is weighed. On for counting, and otherwise off, as in MPSproto."""
    generative: bool | None
    """For those two, also score the stutter that was not seen, and weigh noise at the table's
    alleles by frequency. On for checking the fit, whose transforms are otherwise not uniform."""


def choose_model(
    calibration: CalibrationSource | None = None, **options: Unpack[ModelOptions]
) -> SignalModel:
    """The model that `calibration` and `options` describe, ready to `observe` a sample."""
    for name in sorted(options.keys() - ModelOptions.__optional_keys__)[:1]:
        raise TypeError(f"got an unexpected keyword argument {name!r}")
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    given.pop("device", None)
    model = _unconfigured(calibration, given.pop("model", None))
    for name in given:
        if name not in model.options:
            raise InputError(f"the {model.name} model has no option {name.replace('_', '-')}")
    if "stutter" in given:
        given["stutter"] = str(given["stutter"]).casefold()
        if given["stutter"] not in STUTTER:
            raise InputError(f"stutter is one of {', '.join(STUTTER)}, not {given['stutter']!r}")
    if "kit" in given:
        given["kit"] = read_kit(given["kit"])
    return model.configured(**given)


def _unconfigured(calibration: CalibrationSource | None, name: Any) -> SignalModel:
    if not isinstance(name, str | None):
        if calibration is not None or not isinstance(name, PeakModel | SignalModel):
            raise InputError(
                "your own model takes no calibration, and is a SignalModel or a PeakModel, "
                "which has name, parameters, log_density and log_drop_out"
            )
        return CustomModel.of(name) if isinstance(name, PeakModel) else name
    if name and name.casefold() == EuroformixModel.name:
        if calibration is not None:
            raise InputError("the euroformix model takes no calibration")
        return EuroformixModel()
    wanted = model_class(name) if name else None
    if calibration is None:
        raise InputError("give a calibration, or choose the euroformix model, which needs none")
    model = read_calibration(calibration).model
    if wanted is None or type(model) is wanted:
        return model
    if not (issubclass(wanted, type(model)) or isinstance(model, wanted)):
        raise InputError(f"the calibration is of the {model.name} model, and not of {wanted.name}")
    return wanted.from_json(model.to_json())


def suited_to(purpose: str, model: SignalModel, options: ModelOptions) -> SignalModel:
    """With the defaults that the model has for `counting` or `checking`, unless they are given."""
    defaults = getattr(model, "defaults_for", {}).get(purpose, {})
    unset = {name: value for name, value in defaults.items() if options.get(name) is None}
    return model.configured(**unset) if unset else model
