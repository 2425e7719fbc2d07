"""Tests and intervals for a sample of fixed size, as pure functions."""

import math
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
ALPHA = 0.05
POWER_Z = 0.84  # added to a critical value, it gives 80% power


def critical(level: float) -> float:
    return NormalDist().inv_cdf(1 - level)


def wilson(correct: int, total: int) -> tuple[float, float]:
    z = critical(ALPHA / 2)
    centre = correct + z * z / 2
    half = z * math.sqrt(correct * (total - correct) / total + z * z / 4)
    return max(0.0, (centre - half) / (total + z * z)), min(1.0, (centre + half) / (total + z * z))


def binomial_pmf(n: int, p: float) -> Floats:
    log_factorial = np.concatenate([[0.0], np.cumsum(np.log(np.arange(1, n + 1)))])
    k = np.arange(n + 1)
    ways = log_factorial[n] - log_factorial - log_factorial[::-1]
    return np.asarray(np.exp(ways + k * math.log(p) + (n - k) * math.log1p(-p)))


def sign_flip_p(differences: ArrayLike) -> float:
    """The exact one-sided chance of so large a sum, were each whole number's sign a coin toss.

    With differences of -1, 0 and 1 this is McNemar's exact test, or the sign test.
    """
    values = np.asarray(differences, dtype=np.int64)
    chances = np.ones(1)  # of each total of the positive differences
    for size, count in zip(
        *np.unique(np.abs(values[values != 0]), return_counts=True), strict=True
    ):
        spread = np.zeros(size * count + 1)
        spread[::size] = binomial_pmf(int(count), 0.5)
        chances = np.convolve(chances, spread)
    return min(1.0, float(chances[values[values > 0].sum() :].sum()))


def smallest_gap(rows: int, churn: float, level: float) -> float | None:
    """The gap in accuracy that a paired test finds with 80% power; None if none would be found.

    `churn` is the number of rows that change either way without adding to the gap.
    """
    z = critical(level)
    for gap in range(1, rows + 1):
        noise = z * math.sqrt(churn + gap) + POWER_Z * math.sqrt(churn + gap * (1 - gap / rows))
        if gap >= 1 + noise:
            return gap / rows
    return None
