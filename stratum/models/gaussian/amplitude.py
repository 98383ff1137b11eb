"""The decayed amplitude A exp(B size): a dye's expected total signal at a marker."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stratum.genetics.kit import Kit
from stratum.genetics.names import is_sex_linked
from stratum.models.mixture import REFERENCE_SIZE

_SLOPE_PENALTY = 20.0
"""Keeps the slope finite when a dye's signal is all at one end. It weighs about one faint peak."""


def decayed_amplitudes(
    peaks: pd.DataFrame, kit: Kit, samples: Sequence[str], pool_dyes: bool = False
) -> pd.DataFrame:
    """Regress each dye's marker totals on their mean sizes, giving `A` and `B` by sample and dye.

    `peaks` are located, called ones. The regression has a log link and variance proportional to the
    mean, so that empty markers count, as zeros. With `pool_dyes`, one curve serves all dyes.
    """
    markers = [name for name in kit if not is_sex_linked(name)]
    sums = peaks.assign(moment=peaks["height"] * peaks["nominal"])
    sums = sums.groupby(["sample", "marker"])[["height", "moment"]].sum()
    sums = sums.reindex(pd.MultiIndex.from_product([samples, markers]), fill_value=0)
    totals, moments = sums.to_numpy(float).T.reshape(2, len(samples), len(markers))
    # One RFU at each marker's centre gives an empty marker a size, and an empty dye a level.
    centres = np.array([kit[name].centre for name in markers])
    sizes = (moments + centres) / (totals + 1)
    dyes = np.array([kit[name].dye for name in markers])

    fits = {}
    for dye in dict.fromkeys(dyes.tolist()):
        in_dye = (dyes == dye) | pool_dyes
        level, slope = _regress(totals[:, in_dye], (sizes[:, in_dye] - REFERENCE_SIZE) / 100)
        decay = slope / 100
        fits[dye] = pd.DataFrame(
            {"A": level * np.exp(-decay * REFERENCE_SIZE), "B": decay}, samples
        )
    return pd.concat(fits, names=["dye", "sample"]).swaplevel()


def _regress(totals: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Find the slope by bisection: the fitted totals' mean size must equal the observed ones'."""
    total, moment = totals.sum(axis=1) + 1, (totals * sizes).sum(axis=1) + sizes.mean(axis=1)
    slope, step = np.zeros(len(totals)), 8.0
    for _ in range(40):
        shape = np.exp(slope[:, None] * sizes)
        fitted = total * (shape * sizes).sum(axis=1) / shape.sum(axis=1)
        slope, step = slope + step * np.sign(moment - fitted - _SLOPE_PENALTY * slope), step / 2
    return total / np.exp(slope[:, None] * sizes).sum(axis=1), slope
