"""What is known of markers before binning: named bins, and repeat lengths."""

import re
from collections.abc import Mapping

import pandas as pd

from stratum.binning.naming import NamedBin
from stratum.errors import InputError
from stratum.genetics.names import allele_name, marker_name
from stratum.io.built_in import locate
from stratum.io.cells import has_any, number
from stratum.io.columns import MARKER_KEYS
from stratum.io.kits import is_kit_header, read_kit
from stratum.io.output import as_text, without_guard
from stratum.io.tables import Source, read_table

_REPEAT_KEYS = ("repeat", "repeatlength", "repeatunit", "motiflength", "period", "motif")
_COLOURS = {"B": "blue", "G": "green", "Y": "yellow", "R": "red", "P": "purple", "O": "orange"}
_KIT = "Chemistry Kit\tstratum"


def read_named_bins(source: Source) -> dict[str, list[NamedBin]]:
    """By `marker_name`, from a GeneMapper bins file, a kit table or a built-in kit."""
    source = source if isinstance(source, pd.DataFrame) else locate(source, "kits")
    table = read_table(
        source,
        lambda keys: (
            is_kit_header(keys) or (keys[:1] == ["markername"] and sum(map(bool, keys)) == 2)
        ),
        "Marker, Allele and Size, and no Marker Name of a GeneMapper bins file",
    )
    if is_kit_header(table.keys):
        sizes = read_kit(source).sizes
        return {marker: [NamedBin(*pair) for pair in sizes[marker].items()] for marker in sizes}
    bins: dict[str, list[NamedBin]] = {}
    of_marker = bins.setdefault(marker_name(without_guard(table.header[1])), [])
    for row, (label, *cells) in enumerate(table.cells):
        if label.casefold() == "marker name":
            of_marker = bins.setdefault(marker_name(without_guard(cells[0])), [])
        elif not (label.casefold() == "panel name" or label.startswith("#")):
            size, left, right = map(number, [*cells, "", ""][:3])
            if not (size > 0 and left >= 0 and right >= 0):
                raise table.error(row, f"bin {label!r} needs a size, and its reach to either side")
            name = allele_name(label) or without_guard(label)
            of_marker.append(NamedBin(name, size, left, right))
    return bins


def read_repeats(source: Source) -> dict[str, float]:
    """A table of `marker, repeat`, with lengths or motifs; or a GeneMapper panels file."""
    table = read_table(
        source,
        lambda keys: (
            (has_any(keys, MARKER_KEYS) and has_any(keys, _REPEAT_KEYS))
            or (keys[:1] == ["panel"] and not has_any(keys, MARKER_KEYS))
        ),
        "marker and repeat, and no Panel of a GeneMapper panels file",
    )
    if has_any(table.keys, MARKER_KEYS):
        rows = zip(table.required(*MARKER_KEYS), table.required(*_REPEAT_KEYS), strict=True)
    elif table.cells.shape[1] > 5:
        rows = zip(table.cells[:, 0], table.cells[:, 5], strict=True)
    else:
        raise InputError(f"{table.name} has no repeat lengths in its sixth column")
    repeats: dict[str, float] = {}
    for row, (marker, text) in enumerate(rows):
        if text and not marker.startswith("#"):
            motif = re.fullmatch(r"[(\[]?([ACGT]+)[)\]]?[N\d]*", text.upper())
            value = len(motif[1]) if motif else number(text)
            if repeats.setdefault(without_guard(marker), value) != value:
                raise table.error(row, f"marker {marker}: {text!r} is not its one repeat length")
    return repeats


def bins_text(bins: Mapping[str, list[NamedBin]]) -> str:
    lines = ["Version\tGM v 4.0", _KIT, "BinSet Name\tstratum", "Panel Name\tstratum"]
    for marker, named in bins.items():
        lines.append(f"Marker Name\t{_field(marker)}")
        lines += ["\t".join([_field(name), *map(str, rest), "dark gray"]) for name, *rest in named]
    return "\n".join(lines) + "\n"


def panels_text(
    bins: Mapping[str, list[NamedBin]], repeats: Mapping[str, int], dyes: Mapping[str, str]
) -> str:
    lines = ["Version\tGM v 3.0", "Kit type:\tMICROSATELLITE", f"{_KIT}\tnone"]
    lines.append("Panel\tstratum\tnone")
    for marker, named in bins.items():
        if dyes.get(marker) not in _COLOURS:
            raise InputError(f"a panels file needs the dye of {marker}, from a column Dye")
        repeat, colour = repeats[marker], _COLOURS[dyes[marker]]
        ends = f"{named[0].size - repeat:.1f}", f"{named[-1].size + repeat:.1f}"
        lines.append("\t".join([_field(marker), colour, *ends, "-", str(repeat), "0.0", "none"]))
    return "\n".join(lines) + "\n"


def _field(text: str) -> str:
    return str(as_text(re.sub(r'[\t\r\n"]', " ", text)))
