"""Calibrations on disk: versioned JSON."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from stratum.errors import InputError
from stratum.io.output import replacing

FORMAT = "stratum-calibration"
VERSION = 1


def write_document(content: Mapping[str, Any], path: str | Path) -> None:
    text = json.dumps({"format": FORMAT, "version": VERSION, **content}, indent=1, allow_nan=False)
    with replacing(path) as scratch:
        scratch.write_text(text + "\n", encoding="utf-8")


def read_document(path: str | Path) -> dict[str, Any]:
    try:
        content = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise InputError(f"{path} is not a stratum calibration: it is not JSON ({error})") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise InputError(f"{path} is not a stratum calibration")
    if content.get("version") != VERSION:
        raise InputError(
            f"{path} has format version {content.get('version')}, and this stratum reads version "
            f"{VERSION}; upgrade stratum"
        )
    return content
