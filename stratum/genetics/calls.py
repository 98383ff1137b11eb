"""The alleles that a table of peaks shows."""

import pandas as pd

from stratum.genetics.names import OFF_LADDER, identity, is_length


def called(peaks: pd.DataFrame) -> pd.DataFrame:
    """The peaks that have an allele's name."""
    return peaks[~peaks["allele"].isin(["", OFF_LADDER])]


def tallest_calls(peaks: pd.DataFrame) -> pd.DataFrame:
    """The called peaks, keeping the taller where a sample has one allele called twice."""
    by_height = called(peaks).sort_values(["height", "size"], kind="stable")
    return by_height.drop_duplicates(["sample", "marker", "allele"], keep="last").sort_index()


def alleles_of(peaks: pd.DataFrame) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    pairs = zip(peaks["marker"].tolist(), peaks["allele"].tolist(), strict=True)
    for marker, allele in dict.fromkeys(pairs):
        if allele not in ("", OFF_LADDER):
            found.setdefault(marker, []).append(allele)
    return found


def merged_calls(peaks: pd.DataFrame) -> dict[str, dict[str, dict[str, float]]]:
    """Heights by marker, allele and sample. An allele keeps the first of its spellings.

    The reads of one sequence add up. Of two capillary peaks with one name, the taller counts.
    """
    calls: dict[str, dict[str, dict[str, float]]] = {m: {} for m in peaks["marker"].unique()}
    spellings: dict[tuple[str, str], str] = {}
    columns = (peaks[name].tolist() for name in ("sample", "marker", "allele", "height"))
    for sample, marker, allele, height in zip(*columns, strict=True):
        if allele and allele != OFF_LADDER:
            spelling = spellings.setdefault((marker, identity(allele)), allele)
            by_sample = calls[marker].setdefault(spelling, {})
            before = by_sample.get(sample, 0.0)
            by_sample[sample] = max(before, height) if is_length(allele) else before + height
    return calls
