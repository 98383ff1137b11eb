"""How well LRs tell contributors from others, and whether they mean what they say."""

import numpy as np
import pandas as pd

Z_95 = 1.959963984540054


def placements(true: np.ndarray, false: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of the other kind that each LR is on the right side of. Ties count half."""

    def share_below(values: np.ndarray, others: np.ndarray) -> np.ndarray:
        others = np.sort(others)
        ranks = np.searchsorted(others, values, "left") + np.searchsorted(others, values, "right")
        return ranks / 2 / len(others)

    return share_below(true, false), 1 - share_below(false, true)


def area_and_error(of_true: np.ndarray, of_false: np.ndarray) -> tuple[float, float]:
    """The AUC and DeLong's standard error, from placements; or those of a paired difference.

    >>> area_and_error(*placements(np.array([1, 3]), np.array([0, 2])))
    (0.75, 0.353...)
    """
    variance = pd.Series(of_true).sem() ** 2 + pd.Series(of_false).sem() ** 2
    return float(of_true.mean()), float(np.sqrt(variance))


def log_lr_cost(true: np.ndarray, false: np.ndarray) -> float:
    """Cllr, from log10 LRs: 0 for perfect ones, and 1 for LRs that are always 1.

    >>> log_lr_cost(np.zeros(2), np.zeros(5))
    1.0
    """
    each = (np.logaddexp2(0, log10_lrs * np.log2(10)).mean() for log10_lrs in (-true, false))
    return float(sum(each) / 2)


def recalibrated(true: np.ndarray, false: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The log10 LRs in the same order that would cost least, by pooling adjacent violators."""
    from scipy.optimize import isotonic_regression  # It takes a while to import.

    _, levels = np.unique(np.r_[true, false], return_inverse=True)
    of_true, of_false = np.split(levels, [len(true)])
    masses = [
        np.bincount(side, minlength=levels.max() + 1) / len(side) for side in (of_true, of_false)
    ]
    shares = isotonic_regression(masses[0] / sum(masses), weights=sum(masses)).x.clip(0, 1)
    with np.errstate(divide="ignore"):
        log_odds = np.log10(shares) - np.log10(1 - shares)
    return log_odds[of_true], log_odds[of_false]


def rates(true: np.ndarray, false: np.ndarray, log10_thresholds: np.ndarray) -> pd.DataFrame:
    """True and false positives at each threshold, where an LR above it is a positive."""
    missed = np.searchsorted(np.sort(true), log10_thresholds, "right")
    alarms = len(false) - np.searchsorted(np.sort(false), log10_thresholds, "right")
    columns = {
        "true_positive_rate": 1 - missed / len(true),
        "false_positive_rate": alarms / len(false),
        "false_negatives": missed,
        "false_positives": alarms,
    }
    return pd.DataFrame(columns, pd.Index(log10_thresholds, name="log10_threshold"))
