"""A TOML file of steps, checked against the analyses' own signatures before anything runs."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from inspect import Parameter, signature
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple, Union, get_args, get_origin, get_type_hints

import pandas as pd

import stratum
from stratum.errors import InputError
from stratum.io.built_in import locate
from stratum.io.tables import files_of

ANALYSES = {
    **{"read": "table.csv", "bin": "calls.csv", "calibrate": "calibration.json"},
    **{"noc": "noc.csv", "lr": "lr.json", "deconvolve": "genotypes.csv", "diagnose": "peaks.csv"},
    **{"search": "search.csv", "non_contributors": "non_contributors.csv"},
    **{"readings": "readings.csv", "score": "scores.csv"},
    **dict.fromkeys(["select", "pool", "validate", "compare", "simulate"], ""),
}
"""The file of each one's result, unless that is a folder."""

_OF_THE_RUN = ("progress", "checkpoint", "scheduler")
_TABLES = ("threshold", "repeat", "relative", "filters")
"""Settings, where any other table at the top is a step."""
_BUILT_IN = {
    "calibration": "calibrations",
    "frequencies": "frequencies",
    "kit": "kits",
    "names": "kits",
}
_UNFIT = object()


class Earlier(NamedTuple):
    """`@step`, or `@step.attribute`."""

    step: str
    attribute: str


class Built(NamedTuple):
    """An object that a table describes. It may read files, and so is made when its step runs."""

    kind: type
    arguments: dict[str, Any]


class Step(NamedTuple):
    analysis: str
    written: dict[str, Any]
    arguments: dict[str, Any]
    files: list[Path]

    @property
    def function(self) -> Callable[..., Any]:
        return function_of(self.analysis)


def function_of(analysis: str) -> Callable[..., Any]:
    return stratum.Selection.pooled if analysis == "pool" else getattr(stratum, analysis)


def parameters_of(function: Any) -> dict[str, Parameter]:
    """With those that it takes as `**options`."""
    found = {}
    for name, own in signature(function).parameters.items():
        if own.kind is not Parameter.VAR_KEYWORD:
            found[name] = own
        elif get_args(own.annotation):
            for key, hint in get_type_hints(get_args(own.annotation)[0]).items():
                found[key] = Parameter(key, Parameter.KEYWORD_ONLY, default=None, annotation=hint)
        else:
            # Selection passes its other options on to `peak_records`.
            device = parameters_of(stratum.calibrate)["device"]
            found = parameters_of(stratum.peak_records) | {"device": device} | found
    return found


class Config:
    def __init__(self, path: str | Path, data: str | Path | None = None) -> None:
        self.path, self.folder = Path(path), Path(path).parent if data is None else Path(data)
        self._files: list[Path] = []
        self.steps: dict[str, Step] = {}
        try:
            content = tomllib.loads(self.path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            raise InputError(
                f"cannot read {path}: {getattr(error, 'strerror', 0) or error}"
            ) from None
        if "analysis" in content:
            content = {str(content["analysis"]): content}
        shared = {
            key: own for key, own in content.items() if not isinstance(own, dict) or key in _TABLES
        }
        for name in (name for name in content if name not in shared):
            try:
                self.steps[name] = self._step(name, dict(content[name]), shared)
            except InputError as error:
                raise InputError(f"{path}, [{name}]: {error}") from None
        if not self.steps:
            raise InputError(f"{path} has no steps, such as [noc], and names no analysis")
        taken = {key for step in self.steps.values() for key in parameters_of(step.function)}
        for key in shared:
            if key not in taken or key in _OF_THE_RUN:
                raise InputError(f"{path}: {_unknown('setting', key, taken - set(_OF_THE_RUN))}")

    def _step(self, name: str, own: dict[str, Any], shared: Mapping[str, Any]) -> Step:
        analysis = str(own.pop("analysis", name)).replace("-", "_")
        if analysis not in ANALYSES:
            raise InputError(_unknown("analysis", analysis, ANALYSES))
        if not re.fullmatch(r"[\w-]+", name) or name.casefold() in map(str.casefold, self.steps):
            raise InputError("a step has a name of its own, of letters, digits, - and _")
        known = parameters_of(function_of(analysis))
        written = {key: value for key, value in shared.items() if key in known} | own
        self._files = []
        return Step(analysis, written, self._arguments(function_of(analysis), written), self._files)

    def _arguments(self, function: Any, written: Mapping[str, Any]) -> dict[str, Any]:
        known = {key: own for key, own in parameters_of(function).items() if key not in _OF_THE_RUN}
        for key in written:
            if key not in known:
                raise InputError(_unknown("setting", key, known))
        for key, own in known.items():
            if own.default is own.empty and key not in written:
                raise InputError(f"{function.__name__} needs the setting {key!r}")
        arguments = {
            key: self._value(key, own, known[key].annotation) for key, own in written.items()
        }
        for key, own in arguments.items():
            if own is _UNFIT:
                raise InputError(f"{key} cannot be {written[key]!r}")
        return arguments

    def _value(self, key: str, value: Any, hint: Any) -> Any:
        """The value as the analysis takes it, or `_UNFIT`."""
        hints = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
        if isinstance(value, str) and value.startswith("@"):
            return self._earlier(value, hints)
        if isinstance(value, str) and Path in hints:
            return self._file(key, value)
        if not isinstance(value, list | dict):
            return (
                value if type(value) in hints or (type(value) is int and float in hints) else _UNFIT
            )
        tables = isinstance(value, list) and value and all(isinstance(own, dict) for own in value)
        if tables and pd.DataFrame in hints and not any("evidence" in own for own in value):
            return pd.DataFrame(value).map(
                lambda own: ";".join(map(str, own)) if isinstance(own, list) else own
            )
        found = (self._collection(key, value, own) for own in hints)
        return next((own for own in found if own is not _UNFIT), _UNFIT)

    def _collection(self, key: str, value: Any, hint: Any) -> Any:
        kind, inner = get_origin(hint), get_args(hint)
        if isinstance(value, dict) and hint in (stratum.Profile, stratum.Relative, stratum.Filters):
            return Built(hint, self._arguments(hint, value))
        if isinstance(value, dict) and kind is Mapping:
            # A method names its own class as text.
            inner = tuple(getattr(stratum, own) if isinstance(own, str) else own for own in inner)
            named = {name: self._value(key, own, inner[1]) for name, own in value.items()}
            return _UNFIT if any(own is _UNFIT for own in named.values()) else named
        if isinstance(value, list) and (
            kind in (Sequence, Iterable) or (kind is tuple and len(value) == len(inner))
        ):
            items = [self._value(key, own, inner[0]) for own in value]
            return _UNFIT if any(own is _UNFIT for own in items) else items
        return _UNFIT

    def _earlier(self, text: str, hints: tuple[Any, ...]) -> Any:
        step, _, attribute = text[1:].partition(".")
        if step not in self.steps:
            raise InputError(_unknown("earlier step", step, self.steps))
        kind = signature(self.steps[step].function).return_annotation
        kind = getattr(stratum, kind) if isinstance(kind, str) else kind
        public = [own for own in (*dir(kind), *kind.__annotations__) if not own.startswith("_")]
        if attribute and attribute not in public:
            raise InputError(_unknown(f"part of {step} called", attribute, public))
        if isinstance(part := getattr(kind, attribute, None), property):
            kind = signature(part.fget).return_annotation  # type: ignore[arg-type]
        elif attribute:
            kind = kind.__annotations__.get(attribute, object)
        given, *wanted = (get_origin(own) or own for own in (kind, *hints))
        fits = isinstance(given, type) and any(
            isinstance(own, type) and issubclass(given, own) for own in wanted
        )
        return Earlier(step, attribute) if fits else _UNFIT

    def _file(self, key: str, text: str) -> Path | str:
        path = self.folder / text
        if path.is_file() or (path.is_dir() and key not in _BUILT_IN):
            self._files += map(Path, files_of(path))
            return path
        if key in _BUILT_IN and re.fullmatch(r"[\w -]+", text):
            locate(text, _BUILT_IN[key])
            return text
        raise InputError(f"{key}: there is no file {path}")


def _unknown(kind: str, name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, list(known), 1)
    advice = (
        f"did you mean {close[0]!r}?"
        if close
        else f"choose from {', '.join(sorted(known)) or 'none'}"
    )
    return f"there is no {kind} {name!r}; {advice}"


def resolved(value: Any, results: Mapping[str, Any]) -> Any:
    """With the results of earlier steps in their places."""
    if isinstance(value, Earlier):
        return (
            getattr(results[value.step], value.attribute)
            if value.attribute
            else results[value.step]
        )
    if isinstance(value, Built):
        return value.kind(**resolved(value.arguments, results))
    if isinstance(value, dict):
        return {key: resolved(own, results) for key, own in value.items()}
    return [resolved(own, results) for own in value] if isinstance(value, list) else value
