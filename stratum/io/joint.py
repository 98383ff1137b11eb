"""A table of the profiles that make up joint evidence, with a row for each and its model."""

from pathlib import Path
from typing import Any

import numpy as np

from stratum.errors import InputError
from stratum.io.cells import column_key, is_blank, number
from stratum.io.tables import read_table

_PATHS = ("evidence", "calibration", "frequencies", "kit")
_TEXTS = ("samples", "model", "stutter", "efficiency_prior")
_NUMBERS = ("threshold", "drop_in", "drop_in_rate", "efficiency_sd")
_SWITCHES = ("degradation", "noise_by_frequency", "generative")
_COLUMNS = {column_key(name): name for name in (*_PATHS, *_TEXTS, *_NUMBERS, *_SWITCHES)}
_ON = dict.fromkeys(["yes", "true", "on", "1"], True)
_ON |= dict.fromkeys(["no", "false", "off", "0"], False)


def read_profile_rows(path: Path) -> dict[str, dict[str, Any]]:
    """The arguments of each `Profile`, by its file and line. Paths start at the table's folder."""
    table = read_table(path, lambda keys: "evidence" in keys, "the column evidence")
    names = [(_COLUMNS | {"sample": "samples"}).get(key) for key in table.keys]
    rows: dict[str, dict[str, Any]] = {}
    for row, cells in enumerate(table.cells):
        arguments = rows[f"{path}, line {table.lines[row]}"] = {}
        for title, name, text in zip(table.header, names, cells, strict=True):
            # Here, none is a kind of stutter.
            if is_blank(text) and not (name == "stutter" and text.casefold() == "none"):
                continue
            if name is None or name in arguments:
                raise table.error(
                    row, f"{title!r} is repeated or not among {', '.join(_COLUMNS.values())}"
                )
            arguments[name] = _value(name, text, path.parent)
            if arguments[name] is None:
                raise table.error(row, f"{title} cannot be {text!r}")
        if "evidence" not in arguments:
            raise table.error(row, "this profile has no file of evidence")
    if len(rows) < 2:
        raise InputError(f"{path}: joint evidence needs a row for each of two profiles or more")
    return rows


def _value(name: str, text: str, folder: Path) -> Any:
    if name in _PATHS:
        return folder / text if name == "evidence" or (folder / text).is_file() else text
    if name in _NUMBERS:
        return None if np.isnan(value := number(text)) else value
    if name in _SWITCHES:
        return _ON.get(text.casefold())
    return [part.strip() for part in text.split("+")] if name == "samples" else text
