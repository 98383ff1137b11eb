"""Tables of contributor counts: those that `noc` wrote, and the true ones."""

import re

import numpy as np
import pandas as pd

from stratum.io.cells import Table, each, has_any, number
from stratum.io.columns import SAMPLE_KEYS
from stratum.io.output import without_guard
from stratum.io.tables import Source, read_table

COUNT_KEYS = ("contributors", "noc", "truenoc", "n")


def read_counts(source: Source) -> pd.DataFrame:
    """The samples and posteriors of a table that `noc` wrote."""
    table = read_table(
        source, lambda keys: {"sample", "p1"} <= set(keys), "sample and p_1", "counts"
    )
    numbers = [key[1:] for key in table.keys if re.fullmatch(r"p\d+", key)]
    posterior = {f"p_{n}": each(number, table.required(f"p{n}")).astype(float) for n in numbers}
    return pd.DataFrame({"sample": distinct_samples(table), **posterior})


def read_truth(source: Source) -> pd.DataFrame:
    """`contributors` and `donors` by sample. Without donors, each sample has people of its own."""
    table = read_table(
        source,
        lambda keys: has_any(keys, SAMPLE_KEYS) and has_any(keys, COUNT_KEYS),
        "the columns sample and contributors",
        "truth",
    )
    samples, texts = distinct_samples(table), table.required(*COUNT_KEYS)
    counts = each(number, texts).astype(float)
    for row in np.flatnonzero(~((counts >= 1) & (counts < 100) & (counts == counts.round())))[:1]:
        raise table.error(row, f"sample {samples[row]!r}: {texts[row]!r} is no number of people")
    donors = table.column("donors")
    donors = samples if donors is None else np.where(donors == "", samples, donors)
    return pd.DataFrame(
        {"contributors": counts.astype(int), "donors": donors}, pd.Index(samples, name="sample")
    )


def distinct_samples(table: Table) -> np.ndarray:
    samples = each(without_guard, table.required(*SAMPLE_KEYS))
    for row in np.flatnonzero(pd.Index(samples).duplicated())[:1]:
        raise table.error(row, f"sample {samples[row]!r} is listed twice")
    return samples
