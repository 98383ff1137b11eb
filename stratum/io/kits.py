"""A kit's fragment lengths: a table of markers, alleles and sizes."""

from typing import TypeAlias

import pandas as pd

from stratum.errors import InputError
from stratum.genetics.lengths import FragmentLengths
from stratum.genetics.names import allele_name, dye_name, marker_name
from stratum.io.built_in import locate
from stratum.io.cells import date_hint, has_any, is_blank, number
from stratum.io.columns import MARKER_KEYS
from stratum.io.tables import Source, read_table

KitSource: TypeAlias = Source | FragmentLengths

_SIZE_KEYS = ("size", "length", "sizebp", "bp")


def is_kit_header(keys: list[str]) -> bool:
    return has_any(keys, MARKER_KEYS) and "allele" in keys and has_any(keys, _SIZE_KEYS)


def read_kit(source: KitSource) -> FragmentLengths:
    """Read `Marker, Allele, Size` and an optional `Dye`, or the built-in kit of this name."""
    if isinstance(source, FragmentLengths):
        return source
    table = read_table(
        source if isinstance(source, pd.DataFrame) else locate(source, "kits"),
        is_kit_header,
        "Marker, Allele and Size",
        "kit",
    )
    markers = [marker_name(name) for name in table.required(*MARKER_KEYS)]
    sizes: dict[str, dict[str, float]] = {}
    rows = zip(markers, table.required("allele"), table.required(*_SIZE_KEYS), strict=True)
    for row, (marker, label, text) in enumerate(rows):
        if not marker:
            raise table.error(row, "the marker has no name")
        if not 0 < (size := number(text)) < 2000:
            raise table.error(row, f"marker {marker}: {text!r} is not a fragment size in bp")
        # A SNP's alleles share one length, and need no name.
        if (allele := "" if is_blank(label) else allele_name(label)) is None:
            raise table.error(row, f"{label!r} is not an allele{date_hint(label)}")
        if sizes.setdefault(marker, {}).setdefault(allele, size) != size:
            raise table.error(row, f"marker {marker} lists allele {allele} twice")
    if not sizes:
        raise InputError(f"{table.name} has a header and no rows")
    colours = table.column("dye", "color", "colour")
    dyes = {} if colours is None else dict(zip(markers, map(dye_name, colours), strict=True))
    return FragmentLengths(
        table.name if isinstance(source, pd.DataFrame) else str(source), sizes, dyes
    )
