"""The versioned JSON files that stratum writes for itself."""

import json
from pathlib import Path
from typing import Any

from stratum.errors import InputError


def checked(content: Any, path: str | Path, format: str, version: int) -> dict[str, Any]:
    if not isinstance(content, dict) or content.get("format") != format:
        raise InputError(f"{path} is not a {format.replace('-', ' ')} file")
    if content.get("version") != version:
        raise InputError(
            f"{path} has format version {content.get('version')}, and this stratum reads version "
            f"{version}; upgrade stratum"
        )
    return content


def read_stored(path: str | Path, format: str, version: int) -> dict[str, Any]:
    try:
        return checked(json.loads(Path(path).read_bytes()), path, format, version)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        kind = format.replace("-", " ")
        raise InputError(f"{path} is not a {kind} file: it is not JSON ({error})") from None
