"""Evidence and relatives, as the command line gives them."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import stratum
from stratum.cli.options import numbers
from stratum.errors import InputError

if TYPE_CHECKING:
    from stratum.genetics.relatives import Relative


def evidence_of(files: list[Path] | None, joint: Path | None) -> tuple[Any, list[Any]]:
    """The evidence, and the possible paths of its inputs, which no output may replace."""
    if bool(files) == bool(joint):
        raise InputError("give either files of evidence, or a table of profiles as --joint")
    if joint is None:
        return files, list(files or ())
    from stratum.io.joint import read_profile_rows

    rows, profiles = read_profile_rows(joint), []
    for place, row in rows.items():
        try:
            profiles.append(stratum.Profile(**row))
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
    return profiles, [joint, *(value for row in rows.values() for value in row.values())]


def relative_of(relationship: str | None, person: str | None) -> "Relative | None":
    if (relationship is None) != (person is None):
        raise InputError("give --relative together with --relative-of")
    if relationship is None or person is None:
        return None
    kappa = numbers(relationship, "--relative") if relationship[:1] in "0123456789." else None
    return stratum.Relative(kappa or relationship, of=person)
