"""A test by betting, which stays valid however often one looks, and its intervals."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bakeoff.scoring.stats import ALPHA, Floats, Ints

# Of its wealth, each gambler stakes one of these. The evidence is their mean wealth.
FRACTIONS = np.array([0.05, 0.1, 0.17, 0.25, 0.35, 0.5, 0.7, 0.9])
GRID = 10_000  # an interval's ends are whole multiples of one over this
_ROUNDING = 1e-9


def needed(candidates: int) -> float:
    """The evidence that passes a test. Never below 40, so that every interval covers 95%."""
    return max(2, candidates) / ALPHA


@dataclass(frozen=True)
class Bets:
    """Weighted values, each from `floor` to 1, in the order of the sample."""

    gains: Floats  # weight times value
    weights: Floats  # at most 1
    looks: Ints  # the last bet of each whole round
    floor: float  # 0 for an accuracy, -1 for a difference
    estimate: float  # the figure that is shown
    # The bets are this many series, each independent within itself but maybe not of the others.
    # Their wealth then counts by its geometric mean.
    series: int = 1
    credit: float = 1  # the part of the wealth that is evidence

    def returns(self, bound: float) -> Floats:
        return (self.gains - bound * self.weights) / (bound - self.floor)

    def evidence(self, bound: float) -> float:
        """That the mean exceeds `bound`. If it does not, this ever reaches E once in E times.

        A claim that the figure itself contradicts has none, whatever the first rows said.
        """
        if self.estimate <= bound + _ROUNDING or not len(self.looks):
            return 0.0
        with np.errstate(over="ignore", under="ignore"):
            factors = 1 + np.outer(FRACTIONS, self.returns(bound))
            if self.series > 1:
                factors **= 1 / self.series
            wealth = np.cumprod(factors, axis=1)
            return self.credit * float(wealth.mean(axis=0)[self.looks].max())

    def lower(self, evidence: float) -> float:
        """The highest bound that the mean is shown to exceed."""
        shown, unshown = round(self.floor * GRID), GRID
        while unshown - shown > 1:
            middle = (shown + unshown) // 2
            if self.evidence(middle / GRID) >= evidence:
                shown = middle
            else:
                unshown = middle
        return shown / GRID

    def mirrored(self) -> "Bets":
        """Errors for an accuracy; the other side's lead for a difference."""
        top = 1 + self.floor
        return replace(self, gains=top * self.weights - self.gains, estimate=top - self.estimate)

    def upper(self, evidence: float) -> float:
        return round(1 + self.floor - self.mirrored().lower(evidence), 9)

    def interval(self, evidence: float) -> tuple[float, float]:
        return self.lower(evidence), self.upper(evidence)


class Outlook:
    """Where a test is heading. It steers the race and advice, and never enters a claim."""

    def __init__(self, bets: Bets, bound: float) -> None:
        returns = bets.returns(bound)
        self._bets, self.count = bets, len(returns)
        self.mean = float(returns.mean())
        self.variance = float(returns.var())
        # One surprise is added, so that a few rows that all agree do not look certain.
        self.error = math.sqrt(self.count * self.variance + 1) / self.count
        self._log_wealth = np.log1p(np.outer(FRACTIONS, returns)).sum(axis=1)

    def passes(self, evidence: float, scale: float, mean: float) -> bool:
        """On `scale` times the rows, if the new ones have this mean return."""
        spread = math.sqrt(self.variance)
        # A return is never below -1, so the two values that stand for them all are not either.
        low = max(mean - spread, -1.0)
        growth = (np.log1p(FRACTIONS * low) + np.log1p(FRACTIONS * (2 * mean - low))) / 2
        log_wealth = (self._log_wealth + (scale - 1) * self.count * growth) / self._bets.series
        enough = evidence * len(FRACTIONS) / self._bets.credit
        return bool(np.logaddexp.reduce(log_wealth) >= math.log(enough))
