"""The tables of a validation study: who is in each sample, and the LRs that it gave."""

import re
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from stratum.errors import InputError
from stratum.genetics.genotypes import match_names
from stratum.io.cells import Table, each, has_any, is_blank, number
from stratum.io.columns import DONOR_KEYS, SAMPLE_KEYS
from stratum.io.counts import COUNT_KEYS, distinct_samples
from stratum.io.output import without_guard
from stratum.io.tables import Source, read_table

_DONORS_KEYS = ("donors", "truedonors", *DONOR_KEYS)
_TEXTS = ("model", "sample", "reference", "status", "method")
_NUMBERS = ("contributors", "log10_lr", "log10_error", "drop_outs", "fit_p_hp", "fit_p_hd", "theta")


class Truth(NamedTuple):
    donors: list[str]
    known: list[str]
    contributors: int
    others: dict[str, str | float]
    """The table's further columns."""


def read_donor_lists(source: Source, people: Collection[str]) -> dict[str, Truth]:
    """By sample. Names are those of `people`, with `;`, `,`, `+` or spaces between them."""
    table = read_table(
        source,
        lambda keys: has_any(keys, SAMPLE_KEYS) and has_any(keys, _DONORS_KEYS),
        "the columns sample and donors",
        "truth",
    )
    samples, counts = distinct_samples(table), table.column(*COUNT_KEYS)
    donors, known = (_lists(table, keys, people) for keys in (_DONORS_KEYS, ("known",)))
    others = _other_columns(table, {*SAMPLE_KEYS, *_DONORS_KEYS, *COUNT_KEYS, "known"})
    truths = {}
    for row, sample in enumerate(samples):
        count = len(donors[row]) if counts is None or is_blank(counts[row]) else number(counts[row])
        if not (max(1, len(donors[row])) <= count < 100 and count == round(count)):
            problem = f"it has {len(donors[row])} donors, and so not {count:g} contributors"
            raise table.error(row, f"sample {sample!r}: {problem}")
        for name in known[row]:
            if name not in donors[row]:
                raise table.error(row, f"sample {sample!r}: {name!r} is known, but is no donor")
        further = {title: values[row] for title, values in others.items()}
        truths[sample] = Truth(donors[row], known[row], int(count), further)
    if not truths:
        raise InputError(f"{table.name} has a header and no rows")
    return truths


def _lists(table: Table, keys: tuple[str, ...], people: Collection[str]) -> list[list[str]]:
    cells = table.column(*keys)
    texts = [""] * len(table.cells) if cells is None else list(map(without_guard, cells))
    parts = [[part.strip() for part in re.split("[;,+|]", text)] for text in texts]
    words = {word for row_parts in parts for part in row_parts for word in (part, *part.split())}
    found, lists = match_names({*texts, *words}, people), []
    for row, (text, row_parts) in enumerate(zip(texts, parts, strict=True)):
        # A name may itself hold a space or a comma.
        names = [word for part in row_parts for word in ([part] if part in found else part.split())]
        names = [text] if text in found else [] if is_blank(text) else names
        for name in names:
            if name not in found:
                raise table.error(row, f"{name!r} is not among the references")
        lists.append(list(dict.fromkeys(found[name] for name in names)))
    return lists


def _other_columns(table: Table, used: Collection[str]) -> dict[str, np.ndarray]:
    columns = {}
    for title, key, texts in zip(table.header, table.keys, table.cells.T, strict=True):
        if key and key not in used:
            values = each(number, texts).astype(float)
            numeric = (np.isnan(values) == each(is_blank, texts)).all()
            columns[title] = values if numeric else each(without_guard, texts)
    return columns


def read_comparisons(source: Source) -> pd.DataFrame:
    """What `validate` wrote: its folder, or the table `comparisons` there."""
    if not isinstance(source, pd.DataFrame) and Path(source).is_dir():
        source = Path(source) / "comparisons.csv"
    wanted = {name.replace("_", ""): name for name in (*_TEXTS, "contributor", *_NUMBERS)}
    table = read_table(
        source, lambda keys: set(wanted) <= set(keys), ", ".join(wanted.values()), "comparisons"
    )
    columns = {}
    for key, name in wanted.items():
        texts = table.required(key)
        if name in _NUMBERS:
            columns[name] = each(number, texts).astype(float)
            unread = np.isnan(columns[name]) & ~each(is_blank, texts).astype(bool)
        elif name == "contributor":
            columns[name] = each(str.casefold, texts) == "true"
            unread = ~columns[name] & (each(str.casefold, texts) != "false")
        else:
            columns[name], unread = each(without_guard, texts), texts == ""
        for row in np.flatnonzero(unread)[:1]:
            raise table.error(row, f"{name} cannot be {texts[row]!r}")
    return pd.DataFrame(columns | _other_columns(table, wanted))
