"""A sample sheet: how much DNA went into each sample, and how degraded it was."""

import numpy as np
import pandas as pd

from stratum.io.cells import has_any, is_blank, number
from stratum.io.columns import SAMPLE_KEYS
from stratum.io.tables import Source, read_table

_COLUMNS = {
    "template": ("template", "templateng", "templatepg", "dna", "quantity"),
    "degradation_index": ("degradationindex", "di", "q"),
}


def read_sample_sheet(source: Source) -> pd.DataFrame:
    """`template` and `degradation_index` by sample. What the sheet leaves blank is NaN."""
    table = read_table(
        source,
        lambda keys: has_any(keys, SAMPLE_KEYS) and has_any(keys, _COLUMNS["template"]),
        "the columns sample and template",
        "sample sheet",
    )
    samples = table.required(*SAMPLE_KEYS)
    sheet = pd.DataFrame(np.nan, pd.Index(samples, name="sample"), list(_COLUMNS))
    for row in np.flatnonzero(sheet.index.duplicated())[:1]:
        raise table.error(row, f"sample {samples[row]!r} is listed twice")
    for name, keys in _COLUMNS.items():
        if (texts := table.column(*keys)) is None:
            continue
        sheet[name] = [number(text) for text in texts]
        for row, (text, value) in enumerate(zip(texts, sheet[name], strict=True)):
            if not (is_blank(text) or 0 < value < np.inf):
                raise table.error(row, f"sample {samples[row]!r}: {name} {text!r} is not above 0")
    return sheet
