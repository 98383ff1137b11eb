"""What the readers took in, dropped and assumed, gathered for the result that they are read for."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from stratum.io.built_in import DATA

ALL = "all"


class Input(NamedTuple):
    kind: str
    file: str
    layout: str = ""
    samples: int | None = None
    markers: int | None = None
    values: int | None = None
    sha256: str = ""


@dataclass
class Record:
    inputs: list[Input] = field(default_factory=list)
    notes: list[tuple[str, str, str]] = field(default_factory=list)
    chosen: set[str] = field(default_factory=set)
    """The samples that were asked for, if not all."""

    def inputs_table(self) -> pd.DataFrame:
        table = pd.DataFrame(list(dict.fromkeys(self.inputs)), columns=Input._fields)
        built_in = table["file"].map(lambda file: Path(file).is_relative_to(DATA)).astype(bool)
        stems = table["file"].map(lambda file: Path(file).stem)
        table["file"] = table["file"].mask(built_in, stems)
        table["layout"] = table["layout"].mask(built_in, "built in")
        return table.astype(dict.fromkeys(["samples", "markers", "values"], "Int64"))

    def notes_table(self) -> pd.DataFrame:
        wanted = {ALL, *self.chosen}
        kept = (row for row in self.notes if not self.chosen or row[0] in wanted)
        return pd.DataFrame(list(dict.fromkeys(kept)), columns=["sample", "marker", "note"])


_OPEN: ContextVar[Record | None] = ContextVar("record", default=None)


@contextmanager
def recording() -> Iterator[Record]:
    token = _OPEN.set(record := Record())
    try:
        yield record
    finally:
        _OPEN.reset(token)


def current() -> Record:
    """The record that is being kept or, outside any analysis, one that nobody will see."""
    return _OPEN.get() or Record()


def note(text: str, markers: Iterable[str] = (ALL,), samples: Iterable[str] | None = None) -> None:
    """Record a note at each marker, for the matching entry of `samples` or else for all samples."""
    markers = list(markers)
    places = zip([ALL] * len(markers) if samples is None else samples, markers, strict=True)
    current().notes.extend((sample, marker, text) for sample, marker in dict.fromkeys(places))
