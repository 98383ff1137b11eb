"""Calibrations on disk: versioned JSON, or a table typed from a publication."""

import json
import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.io.cells import column_key, has_any, is_blank, number
from stratum.io.columns import MARKER_KEYS
from stratum.io.output import write_json
from stratum.io.record import Input, current
from stratum.io.stored import checked
from stratum.io.tables import Source, read_table

FORMAT = "stratum-calibration"
VERSION = 1

_TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx")
_REQUIRED = ("threshold", "efficiency", "noise_p", "noise_lambda")
_FIELDS = {column_key(name): name for name in (*_REQUIRED, "efficiency_sd", "stutter")}
_FIELDS |= {"t": "threshold", "a": "efficiency", "p": "noise_p", "lambda": "noise_lambda"}


def write_document(content: Mapping[str, Any], path: str | Path) -> None:
    write_json({"format": FORMAT, "version": VERSION, **content}, path)


def read_document(source: Source) -> dict[str, Any]:
    """A saved calibration or, in the same form, a table of the gamma model's parameters."""
    if isinstance(source, pd.DataFrame):
        return _gamma_document(_read_rows(source))
    try:
        content = json.loads(data := Path(source).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {source}: {error.strerror}") from None
    except ValueError as error:
        # JSON is tried first, because a calibration may be saved under any name.
        if Path(source).suffix.lower() in _TABLE_SUFFIXES:
            return _gamma_document(_read_rows(source))
        raise InputError(
            f"{source} is not a stratum calibration: it is not JSON ({error})"
        ) from None
    current().inputs.append(
        Input("calibration", str(source), "JSON", sha256=sha256(data).hexdigest())
    )
    if not isinstance(content, dict):
        content = {}
    if content and all(isinstance(value, dict) for value in content.values()):
        return _gamma_document({m: _fields(content[m], f"{source}, marker {m}") for m in content})
    return checked(content, source, FORMAT, VERSION)


def _gamma_document(markers: Mapping[str, Any]) -> dict[str, Any]:
    return {"model": "gamma", "provenance": {}, "parameters": markers}


def _fields(given: Mapping[str, Any], place: str) -> dict[str, Any]:
    for name in given:
        if column_key(name) not in _FIELDS:
            raise InputError(
                f"{place}: {name!r} is not among {', '.join(dict.fromkeys(_FIELDS.values()))}"
            )
    fields = {_FIELDS[column_key(name)]: value for name, value in given.items()}
    for name in _REQUIRED:
        if fields.get(name) is None:
            raise InputError(f"{place}: there is no {name}")
    return fields


def _read_rows(source: Source) -> dict[str, Any]:
    """A row a marker, and a column for each type of stutter with cells like `-4.44/0.133`."""
    table = read_table(
        source,
        lambda keys: has_any(keys, MARKER_KEYS) and has_any(keys, _FIELDS),
        "Marker, threshold, efficiency, noise_p and noise_lambda: not a stratum calibration",
        "calibration",
    )
    markers: dict[str, Any] = {}
    for row, marker in enumerate(table.required(*MARKER_KEYS)):
        given: dict[str, Any] = {"stutter": {}}
        for title, key, text in zip(table.header, table.keys, table.cells[row], strict=True):
            if key in MARKER_KEYS or is_blank(text) or not key:
                continue
            # Journals print a minus sign that is no hyphen.
            parts = re.split(r"[/\\]", text.replace("\N{MINUS SIGN}", "-"))
            values = [number(part) for part in parts]
            if np.isnan(values).any() or (key in _FIELDS and len(values) > 1):
                raise table.error(row, f"marker {marker}: {title} {text!r} is not a number")
            if key in _FIELDS:
                given[title] = values[0]
            else:
                given["stutter"].setdefault(title.partition("_")[0], []).extend(values)
        if marker in markers or not marker:
            raise table.error(row, f"marker {marker!r} is listed twice or has no name")
        markers[marker] = _fields(given, f"{table.name}, marker {marker}")
    if not markers:
        raise InputError(f"{table.name} has a header and no rows")
    return markers
