"""Filters for the artefacts that the Gaussian model has no room for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stratum.genetics.kit import Kit


@dataclass(frozen=True)
class Filters:
    """Height ratios, and windows in bp. A ratio of 0 turns its filter off."""

    pull_up_ratio: float = 0.06
    pull_up_window: float = 0.6
    complex_ratio: float = 0.06
    complex_window: float = 0.3
    sister_ratio: float = 0.5
    minus_a_ratio: float = 0.07
    minus_a_window: float = 0.6

    def artefacts(self, peaks: pd.DataFrame, kit: Kit) -> np.ndarray:
        """Which of these called peaks, of any number of samples, are artefacts."""
        columns = [
            peaks["size"].to_numpy(),
            peaks["height"].to_numpy(),
            pd.factorize(peaks["dye"])[0],
            pd.factorize(peaks["marker"])[0],
            peaks["marker"].map({name: m.repeat_length for name, m in kit.items()}).to_numpy(int),
        ]
        found = np.zeros(len(peaks), dtype=bool)
        for rows in peaks.groupby("sample").indices.values():
            found[rows] = self._of_one_sample(*(column[rows] for column in columns))
        return found

    def _of_one_sample(
        self,
        sizes: np.ndarray,
        heights: np.ndarray,
        dyes: np.ndarray,
        markers: np.ndarray,
        repeats: np.ndarray,
    ) -> np.ndarray:
        # In each matrix a row is a suspect and a column a peak that could have caused it.
        gaps, ratios = sizes - sizes[:, None], heights[:, None] / heights
        other_dye, same_marker = dyes[:, None] != dyes, markers[:, None] == markers

        # Pull-up: a tall peak shows through in another dye.
        close = abs(gaps) < self.pull_up_window
        found = (other_dye & close & (ratios < self.pull_up_ratio)).any(axis=1)

        # Complex pull-up: two tall sister peaks show through anywhere between them.
        window = self.complex_window
        sisters = same_marker & (gaps > 0) & (gaps <= repeats + 2 * window)
        sisters &= (np.minimum(ratios, ratios.T) >= self.sister_ratio) & ~found & ~found[:, None]
        left, right = np.nonzero(sisters)
        between = other_dye[:, left] & (gaps[:, left] < window) & (gaps[:, right] > -window)
        low = np.maximum(ratios[:, left], ratios[:, right]) < self.complex_ratio
        found |= (between & low).any(axis=1)

        # Minus-A: copies that lack the last adenine run one base short.
        shoulder = same_marker & (abs(gaps - 1) < self.minus_a_window) & ~found
        return found | (shoulder & (ratios < self.minus_a_ratio)).any(axis=1)


NO_FILTERS = Filters(pull_up_ratio=0, complex_ratio=0, minus_a_ratio=0)
