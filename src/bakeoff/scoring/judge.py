"""The tests behind a verdict, on arrays. A wrong `proven` has at most a 5% chance."""

import functools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bakeoff.scoring import betting
from bakeoff.scoring.betting import Bets, Outlook
from bakeoff.scoring.rounds import Rounds, Scores
from bakeoff.scoring.stats import POWER_Z
from bakeoff.scoring.summary import Rules
from bakeoff.scoring.timing import Timing

OPTIMISM = 1.64  # standard errors
MAX_SCALE = 1000

Against = int | Literal["baseline", "min_accuracy"]  # a number is a rival


@dataclass(frozen=True, kw_only=True)
class Contest:
    """The whole field on some tasks. A candidate may have any number of rows, or none."""

    rounds: Rounds
    right: Sequence[Scores]  # for each candidate; a score is the mean over lengths
    timings: Sequence[Timing | None]  # None without rows
    limit: int  # the examples that every task's sample has
    one_machine: bool = True
    pilot: bool = False


class Judge:
    def __init__(self, contest: Contest, rules: Rules) -> None:
        self.contest, self.rules, self.rounds = contest, rules, contest.rounds
        count = len(contest.right)
        self.needed = betting.needed(count)
        self.needed_to_rule_out = betting.needed(count * (count - 1))
        self.rows = [min(map(len, own)) for own in contest.right]  # in its shortest task
        self.timings = {i: timing for i, timing in enumerate(contest.timings) if timing}
        self.started = list(self.timings)
        bound = rules.max_p95_ms or math.inf
        self.fast_enough = [i for i in self.started if self.timings[i].p95_ms <= bound]
        # Load or a slower machine may be to blame for a miss, which then dismisses no rival.
        self.too_slow = [
            i for i in self.started if contest.one_machine and self.timings[i].least_p95_ms > bound
        ]
        strength = {i: self.rounds.mean(contest.right[i]) for i in self.started}
        rivals = (i for i in range(count) if i not in self.too_slow)
        self.rivals = sorted(rivals, key=lambda i: -strength.get(i, 1))  # the hardest test first
        self._leads: dict[tuple[int, int], Bets] = {}

    def accuracy(self, i: int) -> Bets:
        return self.rounds.accuracy(self.contest.right[i])

    def lead(self, i: int, j: int) -> Bets:
        if (i, j) not in self._leads:
            self._leads[i, j] = self.rounds.lead(self.contest.right[i], self.contest.right[j])
        return self._leads[i, j]

    def open_tests(self, i: int) -> Iterator[Against]:
        """Those that candidate `i` has yet to pass."""
        if self._evidence(i, "baseline") < self.needed:
            yield "baseline"
        if self.rules.min_accuracy and self._evidence(i, "min_accuracy") < self.needed:
            yield "min_accuracy"
        for j in self.rivals:
            if j != i and not (self.rows[j] and self._evidence(i, j) >= self.needed):
                yield j

    @functools.cached_property
    def proven(self) -> list[int]:
        if self.contest.pilot:
            return []
        return [i for i in self.fast_enough if next(self.open_tests(i), None) is None]

    def ruled_out_by(self, i: int) -> int | None:
        ahead = [j for j in self.rivals if j != i and self.rows[j]]
        for j in sorted(ahead, key=lambda j: -self.lead(j, i).estimate):
            if self.lead(j, i).evidence(self.rules.margin) >= self.needed_to_rule_out:
                return j
        return None

    def most_accurate(self, among: Sequence[int]) -> int:
        """Whose worst gap is the smallest, each on the rows that the pair shares."""

        def merit(i: int) -> tuple[float, float]:
            worst = min(self.lead(i, j).estimate for j in among)
            return round(worst, 9), -self.timings[i].mean_ms

        return max(among, key=merit)

    @functools.cached_property
    def leader(self) -> int:
        return self.most_accurate([i for i in self.started if i in self.rivals] or self.started)

    def winner(self) -> int | None:
        """The fastest that is proven; where times cannot say which, the most accurate."""
        if not self.proven:
            return None
        if not self.contest.one_machine:
            return self.most_accurate(self.proven)
        least = min(self.timings[i].mean_ms for i in self.proven)
        return self.most_accurate([i for i in self.proven if self.timings[i].least_ms <= least])

    def shared_rows(self, i: int, against: Against) -> int:
        return min(self.rows[i], self.rows[against]) if isinstance(against, int) else self.rows[i]

    def hopeless(self, i: int, against: Against) -> bool:
        """Whether even an optimistic lead could not pass this open test on the rows that exist."""
        rows = self.shared_rows(i, against)
        if rows >= self.contest.limit:
            return True
        if not (outlook := self._outlook(i, against)):
            return False
        hope = outlook.mean + OPTIMISM * outlook.error
        return not outlook.passes(self.needed, self.contest.limit / rows, hope)

    def rows_needed(self, i: int) -> int | None:
        """For each task, to pass every test about four times in five if the figures hold."""
        most = 0.0
        for against in self.open_tests(i):
            if not (outlook := self._outlook(i, against)):
                return None
            for scale in np.geomspace(1.05, MAX_SCALE, 140):
                luck = POWER_Z * math.sqrt(outlook.variance / outlook.count / (scale - 1))
                if outlook.passes(self.needed, scale, max(-1, outlook.mean - luck)):
                    most = max(most, scale * self.shared_rows(i, against))
                    break
            else:
                return None
        step = math.lcm(20 if most < 1000 else 100, self.rounds.size)
        return step * math.ceil(most / step) or None

    def claim(self, i: int, against: Against) -> tuple[Bets, float]:
        """What is bet on, and the bound that its mean has to exceed."""
        if isinstance(against, int):
            return self.lead(i, against), -self.rules.margin
        if against == "min_accuracy":
            return self.accuracy(i), self.rules.min_accuracy or 0
        right = self.contest.right[i]
        return self.rounds.lead(right, self.rounds.best_constant(right)[1]), 0

    def _evidence(self, i: int, against: Against) -> float:
        bets, bound = self.claim(i, against)
        evidence = bets.evidence(bound)
        if against == "baseline" and evidence >= self.needed:
            return self.rounds.evidence_over_constants(self.contest.right[i])
        return evidence

    def _outlook(self, i: int, against: Against) -> Outlook | None:
        if not self.shared_rows(i, against):
            return None
        bets, bound = self.claim(i, against)
        return Outlook(bets, bound) if len(bets.looks) else None
