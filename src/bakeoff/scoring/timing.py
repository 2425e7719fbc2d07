"""How long a candidate takes, and how far other load could have changed that."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bakeoff.records import Row
from bakeoff.scoring.pairing import disturbed, group

MOST_SLOWDOWN = 10  # that other load or battery power is taken to cause
DRIFT = 0.05  # candidates are timed at different moments, so smaller gaps mean nothing


@dataclass(frozen=True, kw_only=True)
class Timing:
    mean_ms: float  # every task counts the same
    p50_ms: float
    p95_ms: float  # at the worst length, and on the worst machine
    least_ms: float  # the least that the mean might be, undisturbed
    least_p95_ms: float
    error_ms: float = 0  # the standard error of the mean
    disturbed: bool = False

    @classmethod
    def of(cls, tasks: Sequence[Sequence[Row]]) -> "Timing":
        rows = [row for own in tasks for row in own]
        upset = disturbed(rows)

        def times(own: Sequence[Row]) -> list[float]:
            return [row.elapsed_ms for row in own]

        def least(own: Sequence[Row]) -> list[float]:
            if not upset:
                return times(own)
            return [r.elapsed_ms / (MOST_SLOWDOWN if r.busy or r.on_battery else 1) for r in own]

        parts = group(rows, lambda row: (row.background_words, row.machine)).values()
        variance = sum(len(part) * np.var(times(part)) for part in parts)
        return cls(
            mean_ms=float(np.mean([np.mean(times(own)) for own in tasks])),
            p50_ms=float(np.median(times(rows))),
            p95_ms=max(float(np.quantile(times(part), 0.95)) for part in parts),
            least_ms=float(np.mean([np.mean(least(own)) for own in tasks])),
            least_p95_ms=max(float(np.quantile(least(part), 0.95)) for part in parts),
            error_ms=math.sqrt(variance) / len(rows),
            disturbed=upset,
        )

    def ties(self, other: "Timing") -> bool:
        noise = 2 * math.hypot(self.error_ms, other.error_ms)
        drift = DRIFT * min(self.mean_ms, other.mean_ms)
        return abs(self.mean_ms - other.mean_ms) <= max(noise, drift)

    def may_hide_a_lead_over(self, other: "Timing") -> bool:
        """It was the slower of the two, but only a disturbance may have made it so."""
        return self.disturbed and self.least_ms <= other.mean_ms < self.mean_ms
