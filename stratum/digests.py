"""A digest of any input that is the same in every process, as a pickle's is not."""

import hashlib
from collections.abc import Iterator, Mapping, Set
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd

_LIBRARIES = ("stratum", "builtins", "collections", "functools", "jax", "jaxlib", "numpy", "pandas")


def digest(value: Any) -> str:
    """A SHA-256 of the value. Globals that code uses are left out: see `has_foreign_code`."""
    found = hashlib.sha256()
    for node in _walk(value):
        part = _shallow_bytes(node)
        found.update(b"%d:%b" % (len(part), part))
    return found.hexdigest()


def has_foreign_code(value: Any) -> bool:
    """Whether it holds a user's own function, or an object of their own class."""
    owners = (x if isinstance(x, FunctionType | type) else type(x) for x in _walk(value))
    return any(owner.__module__.partition(".")[0] not in _LIBRARIES for owner in owners)


def _walk(value: Any) -> Iterator[Any]:
    yield value
    for child in _children(value) or ():
        yield from _walk(child)


def _shallow_bytes(value: Any) -> bytes:
    if isinstance(value, bytes):
        return value
    if isinstance(value, pd.DataFrame | pd.Series):
        return pd.util.hash_pandas_object(value).to_numpy().tobytes()
    if isinstance(value, type | ModuleType):
        return value.__name__.encode()
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    inner = _children(value)
    text = repr(value).removesuffix(".0") if inner is None else f"{type(value)} {len(inner)}"
    return text.encode()


def _children(value: Any) -> list[Any] | None:
    if isinstance(value, type | ModuleType) or hasattr(value, "__array__"):
        return None
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Set):
        return sorted(map(digest, value))
    if is_dataclass(value):
        return [getattr(value, field.name) for field in fields(value)]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        # A function that calls itself is among its own cells.
        return [value.__code__, value.__defaults__, [cell for cell in cells if cell is not value]]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if hasattr(value, "__dict__"):
        return [getattr(value, "__wrapped__", None) or vars(value)]
    return None
