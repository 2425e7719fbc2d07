"""The scales of a chart, with round ticks."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

MAX_TICKS = 6  # as many as a phone has room for
SHORTEST_MS = 0.01  # a logarithmic axis has no zero


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: dict[float, str]
    logarithmic: bool = False

    def place(self, value: float) -> float:
        """How far along the axis a value lies, in percent."""
        if self.logarithmic:
            share = math.log(max(value, self.low) / self.low) / math.log(self.high / self.low)
        else:
            share = (value - self.low) / (self.high - self.low)
        return round(100 * share, 1)


def shares(title: str, values: Iterable[float]) -> Axis:
    percents = [round(100 * value, 6) for value in values]
    for step in (1, 2, 5, 10, 20):
        first = min(math.floor(min(percents) / step) * step, 100 - step)
        last = max(math.ceil(max(percents) / step) * step, first + step)
        ticks = range(first, last + 1, step)
        if len(ticks) <= MAX_TICKS:
            break
    return Axis(title, first / 100, last / 100, {tick / 100: f"{tick}%" for tick in ticks})


def times(title: str, values: Iterable[float]) -> Axis:
    milliseconds = [max(value, SHORTEST_MS) for value in values]
    low, high = min(milliseconds) / 1.7, max(milliseconds) * 1.7
    for digits, stride in (((1, 2, 5), 1), ((1, 3), 1), ((1,), 1), ((1,), 2), ((1,), 3)):
        rounds = [digit * 10.0**power for power in range(-3, 12, stride) for digit in digits]
        ticks = [tick for tick in rounds if low <= tick <= high]
        # These labels are wide, and only powers of ten are evenly spaced.
        if len(ticks) <= MAX_TICKS - (2 if len(digits) > 1 else 1):
            break
    labels = {ms: f"{ms / 1000:g} s" if ms >= 1000 else f"{ms:g} ms" for ms in ticks}
    return Axis(title, low, high, labels, logarithmic=True)


def steps(title: str, labels: list[str]) -> Axis:
    """Evenly spaced places, numbered from 0."""
    return Axis(title, -0.5, len(labels) - 0.5, dict(enumerate(labels)))
