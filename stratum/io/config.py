"""A TOML file of steps, checked against the analyses' signatures before anything runs."""

import re
import tomllib
from collections.abc import Callable, Iterable, Mapping, Sequence
from difflib import get_close_matches
from functools import partial
from inspect import Signature, signature
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, NamedTuple, Union, get_args, get_origin

import pandas as pd
from pydantic import TypeAdapter, ValidationError, WrapValidator, conlist

from stratum.errors import InputError
from stratum.io.built_in import locate
from stratum.io.tables import files_of

_TABLE_SETTINGS = ("threshold", "repeat", "relative", "filters")
"""Any other table at the top of a config is a step."""
_BUILT_IN = {"calibration": "calibrations", "frequencies": "frequencies"}
_BUILT_IN |= {"kit": "kits", "names": "kits"}
Results = Mapping[str, Any]


class Deferred(NamedTuple):
    """A value that is made when its step runs, from the results of the earlier steps."""

    make: Callable[[Results], Any]


class Step(NamedTuple):
    analysis: str
    written: dict[str, Any]
    checked: dict[str, Any]
    files: list[Path]

    def arguments(self, results: Results) -> dict[str, Any]:
        return _resolved(self.checked, results)


class Config:
    """The steps of a file whose paths start at `data`, or else at its folder.

    `analyses` are the signatures by name. `classes` are those that an inline table can describe.
    """

    def __init__(
        self,
        path: str | Path,
        data: str | Path | None,
        analyses: Mapping[str, Signature],
        classes: Mapping[Any, Signature],
    ) -> None:
        self.path, self.folder = Path(path), Path(path).parent if data is None else Path(data)
        self._analyses, self._classes = analyses, classes
        self.steps: dict[str, Step] = {}
        try:
            content = tomllib.loads(self.path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or error
            raise InputError(f"cannot read {path}: {reason}") from None
        if "analysis" in content:
            content = {str(content["analysis"]): content}
        tables = [key for key, value in content.items() if isinstance(value, dict)]
        names = [key for key in tables if key not in _TABLE_SETTINGS]
        shared = {key: value for key, value in content.items() if key not in names}
        if not names:
            raise InputError(f"{path} has no steps, such as [noc], and names no analysis")
        for name in names:
            try:
                self.steps[name] = self._step(name, content[name], shared)
            except InputError as error:
                raise InputError(f"{path}, [{name}]: {error}") from None
        taken = {key for step in self.steps.values() for key in analyses[step.analysis].parameters}
        if unused := [key for key in shared if key not in taken]:
            raise InputError(f"{path}: {_unknown('setting', unused[0], taken)}")

    def _step(self, name: str, settings: dict[str, Any], shared: dict[str, Any]) -> Step:
        analysis = str(settings.pop("analysis", name)).replace("-", "_")
        if analysis not in self._analyses:
            raise _unknown("analysis", analysis, self._analyses)
        if not re.fullmatch(r"[\w-]+", name) or name.casefold() in map(str.casefold, self.steps):
            raise InputError("a step has a name of its own, of letters, digits, - and _")
        takes = self._analyses[analysis]
        written = {key: shared[key] for key in shared if key in takes.parameters} | settings
        self._files: list[Path] = []
        return Step(analysis, written, self._checked(analysis, takes, written), self._files)

    def _checked(self, name: str, takes: Signature, written: dict[str, Any]) -> dict[str, Any]:
        known = takes.parameters
        if unknown := [key for key in written if key not in known]:
            raise _unknown("setting", unknown[0], known)
        for key, parameter in known.items():
            if parameter.default is parameter.empty and key not in written:
                raise InputError(f"{name} needs the setting {key!r}")
        types = {key: self._type(key, known[key].annotation) for key in written}
        return {key: _validated(key, value, types[key]) for key, value in written.items()}

    def _type(self, key: str, annotation: Any) -> Any:
        """The part of an annotation that TOML can write, as a type for pydantic."""
        is_union = get_origin(annotation) in (Union, UnionType)
        hints = get_args(annotation) if is_union else (annotation,)
        accepted: Any = type(None)  # TOML has no null, so this alone accepts nothing.
        for hint in hints:
            origin, inner = get_origin(hint), get_args(hint)
            if hint in (str, bool, int, float):
                accepted |= int | float if hint is float else hint
            elif origin is Mapping:
                accepted |= dict[str, self._type(key, inner[1])]  # type: ignore[misc]
            elif origin in (Sequence, Iterable, tuple):
                length = len(inner) if origin is tuple and ... not in inner else None
                accepted |= conlist(self._type(key, inner[0]), min_length=length, max_length=length)
        return Annotated[accepted, WrapValidator(partial(self._value, key, hints))]

    def _value(self, key: str, hints: tuple[Any, ...], value: Any, validate: Any) -> Any:
        """Read references, files and inline tables, and leave any other value to pydantic."""
        if isinstance(value, str) and value.startswith("@"):
            return self._reference(value, hints)
        if isinstance(value, str) and Path in hints:
            return self._file(key, value)
        if isinstance(value, dict) and (kind := next(filter(self._classes.get, hints), None)):
            checked = self._checked(kind.__name__, self._classes[kind], value)
            return Deferred(lambda results: kind(**_resolved(checked, results)))
        if pd.DataFrame in hints and _are_rows(value):
            return pd.DataFrame(value).map(
                lambda cell: ";".join(map(str, cell)) if isinstance(cell, list) else cell
            )
        return validate(value)

    def _reference(self, text: str, hints: tuple[Any, ...]) -> Deferred:
        """`@step` or `@step.attribute`, if its declared type is one of `hints`."""
        step, _, attribute = text[1:].partition(".")
        if step not in self.steps:
            raise _unknown("earlier step", step, self.steps)
        kind = self._analyses[self.steps[step].analysis].return_annotation
        public = [name for name in (*dir(kind), *kind.__annotations__) if not name.startswith("_")]
        if attribute and attribute not in public:
            raise _unknown(f"part of {step} called", attribute, public)
        if isinstance(part := getattr(kind, attribute, None), property):
            kind = signature(part.fget).return_annotation  # type: ignore[arg-type]
        elif attribute:
            kind = kind.__annotations__.get(attribute, object)
        if not any(_is_subclass(kind, hint) for hint in hints):
            raise ValueError("a result of another type")
        return Deferred(lambda done: getattr(done[step], attribute) if attribute else done[step])

    def _file(self, key: str, text: str) -> Path | str:
        path = self.folder / text
        if path.is_file() or (path.is_dir() and key not in _BUILT_IN):
            self._files += map(Path, files_of(path))
            return path
        if key in _BUILT_IN and re.fullmatch(r"[\w -]+", text):
            locate(text, _BUILT_IN[key])
            return text
        raise InputError(f"there is no file {path}")


def _validated(key: str, value: Any, kind: Any) -> Any:
    try:
        return TypeAdapter(kind).validate_python(value, strict=True)
    except ValidationError as error:
        causes = (detail.get("ctx", {}).get("error") for detail in error.errors())
        explained = (f"{key}: {cause}" for cause in causes if isinstance(cause, InputError))
        raise InputError(next(explained, f"{key} cannot be {value!r}")) from None


def _is_subclass(given: Any, wanted: Any) -> bool:
    """Like `issubclass`, but also for annotations such as `list[str]` and for protocols."""
    given, wanted = get_origin(given) or given, get_origin(wanted) or wanted
    if isinstance(given, type) and wanted in (Iterable, Sequence, Mapping):
        return issubclass(given, wanted)
    return wanted in getattr(given, "__mro__", ())


def _are_rows(value: Any) -> bool:
    """Whether this is a list of inline tables, other than the profiles of joint evidence."""
    rows = value if isinstance(value, list) else []
    return bool(rows) and all(isinstance(row, dict) and "evidence" not in row for row in rows)


def _unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    advice = f"choose from {', '.join(sorted(known)) or 'none'}"
    if close := get_close_matches(name, list(known), 1):
        advice = f"did you mean {close[0]!r}?"
    return InputError(f"there is no {kind} {name!r}; {advice}")


def _resolved(value: Any, results: Results) -> Any:
    if isinstance(value, Deferred):
        return value.make(results)
    if isinstance(value, dict):
        return {key: _resolved(entry, results) for key, entry in value.items()}
    return [_resolved(entry, results) for entry in value] if isinstance(value, list) else value
