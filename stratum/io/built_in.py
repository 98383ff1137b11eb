"""Calibrations and frequency tables that come with stratum, and can be given by name."""

from pathlib import Path

from stratum.errors import InputError

DATA = Path(__file__).parents[1] / "data"


def locate(source: str | Path, kind: str) -> Path:
    """The file at this path or, if there is none, the built-in one of this name and `kind`."""
    if Path(source).exists() and not Path(source).is_dir():
        return Path(source)
    files = {file.stem: file for file in sorted((DATA / kind).iterdir())}
    name = str(source).casefold().replace("_", "-").replace(" ", "-")
    if name not in files:
        raise InputError(f"{source} is no file, nor among the built-in {kind}: {', '.join(files)}")
    return files[name]
