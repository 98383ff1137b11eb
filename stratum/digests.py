"""A digest of any input that is the same in every process, as a pickle's is not."""

import hashlib
from collections.abc import Iterator, Mapping, Set
from dataclasses import fields, is_dataclass
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
import pandas as pd


def digest(value: Any) -> str:
    found = hashlib.sha256()
    for part in _parts(value):
        found.update(b"%d:%b" % (len(part), part))
    return found.hexdigest()


def _parts(value: Any) -> Iterator[bytes]:
    yield type(value).__name__.encode()
    if isinstance(value, pd.DataFrame | pd.Series):
        yield pd.util.hash_pandas_object(value).to_numpy().tobytes()
    elif isinstance(value, bytes):
        yield value
    elif isinstance(value, type | ModuleType):
        yield value.__name__.encode()
    elif hasattr(value, "__array__"):
        array = np.asarray(value)
        yield repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    elif (inner := _inside(value)) is None:
        yield repr(value).encode()
    else:
        yield from (part for own in inner for part in _parts(own))


def _inside(value: Any) -> list[Any] | None:
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Set):
        return sorted(map(digest, value))
    if is_dataclass(value):
        return [getattr(value, own.name) for own in fields(value)]
    # A user's own model may have been edited since the batch stopped.
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType):
        cells = [own.cell_contents for own in value.__closure__ or ()]
        # A function that calls itself is among its own cells.
        return [value.__code__, value.__defaults__, [own for own in cells if own is not value]]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if hasattr(value, "__dict__"):
        methods = [own for own in vars(type(value)).values() if isinstance(own, FunctionType)]
        return [getattr(value, "__wrapped__", None) or vars(value), methods]
    return None
