"""How estimates of counts are judged."""

import numpy as np

from hexhaven.quake.impact.region import Floats

_OUTSIDE = 0.2


def errors(estimate: Floats, reported: Floats) -> dict[str, float]:
    """A log error of 0.30 is a factor of two."""
    return {
        "mae": float(np.mean(np.abs(estimate - reported))),
        "median_log_error": float(np.median(np.abs(np.log10((estimate + 1) / (reported + 1))))),
    }


def interval_score(low: Floats, high: Floats, reported: Floats) -> float:
    """An 80% range's width, plus ten times the distance to a report outside it (Gneiting and Raftery 2007)."""
    missed = np.maximum(low - reported, 0) + np.maximum(reported - high, 0)
    return float(np.mean(high - low + 2 / _OUTSIDE * missed))


def spearman(first: Floats, second: Floats) -> tuple[float, float]:
    """The coefficient and its two-sided p-value, or NaN where there is none."""
    from scipy.stats import spearmanr

    if len(first) < 3 or not (np.ptp(first) > 0 and np.ptp(second) > 0):
        return np.nan, np.nan
    coefficient, p_value = spearmanr(first, second)
    return float(coefficient), float(p_value)


def summary(estimate: Floats, low: Floats, high: Floats, reported: Floats) -> dict[str, float]:
    return errors(estimate, reported) | {
        "rank_correlation": spearman(estimate, reported)[0],
        # Reports are whole numbers.
        "coverage": float(np.mean((np.round(low) <= reported) & (reported <= np.round(high)))),
        "interval_score": interval_score(low, high, reported),
        "log_interval_score": interval_score(np.log10(low + 1), np.log10(high + 1), np.log10(reported + 1)),
    }
