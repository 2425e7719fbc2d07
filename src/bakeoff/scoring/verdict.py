"""Which candidate to use, with at most a 5% chance of a wrong `proven`. See docs/method.md."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bakeoff.records import Candidate
from bakeoff.scoring import stats
from bakeoff.scoring.stats import ALPHA, Floats, Paired
from bakeoff.scoring.summary import Rules, Standing, Verdict

TIME_DRIFT = 0.05  # candidates are timed at different moments, so smaller gaps mean nothing
MAX_SCALE = 1000
_ROUNDING = 1e-9


@dataclass(frozen=True, kw_only=True)
class Contest:
    """Arrays have a column per source row; the two-dimensional ones have a row per candidate."""

    candidates: list[Candidate]
    correct: Floats
    weights: Floats
    commonest: Floats  # how always giving the commonest label does
    times: Floats | None  # None if they come from several machines
    p95_ms: list[float]
    disturbed: list[bool]
    rows_per_task: int
    present: Floats | None = None
    complete: bool = True


class _Judge:
    def __init__(self, contest: Contest, rules: Rules) -> None:
        self.contest, self.rules = contest, rules
        count = len(contest.candidates)
        self.everyone = range(count)
        self.accuracy = contest.correct @ contest.weights / contest.weights.sum()
        self.median = None if contest.times is None else np.median(contest.times, axis=1)
        self.needed = stats.critical(ALPHA / count)
        self.pair_level = ALPHA / max(2, count * (count - 1))
        self.fast_enough = [p95 <= (rules.max_p95_ms or math.inf) for p95 in contest.p95_ms]
        # Load or a slower machine can only add time: a miss there is no reason to dismiss a rival.
        self.rivals = [
            i
            for i in self.everyone
            if self.fast_enough[i] or contest.disturbed[i] or contest.times is None
        ]
        self.pairs = [[self.against(i, other) for other in contest.correct] for i in self.everyone]

    def against(self, i: int, other: Floats | float) -> Paired:
        return Paired.of(self.contest.correct[i] - other, self.contest.weights)

    def weakest_z(self, i: int, scale: float = 1) -> float:
        """Candidate `i` is proven if even its weakest test passes."""
        tests = [(self.pairs[i][j], -self.rules.margin) for j in self.rivals if j != i]
        tests.append((self.against(i, self.contest.commonest), 0))
        if self.rules.min_accuracy:
            tests.append((self.against(i, 0), self.rules.min_accuracy))
        return min(paired.z(bound, scale) for paired, bound in tests)

    def ruled_out(self, i: int) -> bool:
        needed = stats.critical(self.pair_level)
        return any(self.pairs[j][i].z(self.rules.margin) > needed for j in self.rivals if j != i)

    def rows_needed(self, i: int) -> int | None:
        scale = 1.0
        while (scale := scale * 1.05) < MAX_SCALE:
            if self.weakest_z(i, scale) > self.needed + stats.POWER_Z:
                rows = scale * self.contest.rows_per_task
                step = 20 if rows < 1000 else 100  # 20 balances 2, 4 or 5 classes
                return step * math.ceil(rows / step)
        return None

    def most_accurate(self, among: list[int]) -> int:
        times = np.zeros_like(self.accuracy) if self.median is None else self.median
        return max(among, key=lambda i: (round(self.accuracy[i], 9), -times[i]))

    def time_tied(self, i: int, j: int) -> bool:
        assert self.median is not None and self.contest.times is not None
        signs = np.sign(self.contest.times[i] - self.contest.times[j])
        close = abs(self.median[i] - self.median[j]) <= TIME_DRIFT * min(self.median[[i, j]])
        return bool(close) or stats.two_sided_p(signs) > ALPHA

    def on_front(self, i: int) -> bool:
        assert self.median is not None
        gain, saving = (self.accuracy - self.accuracy[i]).round(9), self.median[i] - self.median
        return not ((gain >= 0) & (saving >= 0) & ((gain > 0) | (saving > 0))).any()


def decide(contest: Contest, rules: Rules, **key: Any) -> Verdict:
    judge = _Judge(contest, rules)
    weights = contest.weights
    commonest = float(contest.commonest @ weights / weights.sum())
    proven = [
        i
        for i in judge.rivals
        if contest.complete and judge.fast_enough[i] and judge.weakest_z(i) > judge.needed
    ]
    out = [i for i in judge.rivals if judge.ruled_out(i)]
    alive = [i for i in judge.rivals if i not in out]
    timed = judge.median is not None and not any(contest.disturbed)
    leader = judge.most_accurate(judge.rivals or list(judge.everyone))

    outcome: dict[str, Any] = {"status": "none"}
    pick = None
    if proven:
        median = judge.median if timed else None
        pick = judge.most_accurate(proven) if median is None else min(proven, key=median.item)
        outcome = {"status": "proven"}
    elif not judge.rivals:
        outcome["reason"] = "max_p95_ms"
    elif judge.accuracy[leader] <= commonest + _ROUNDING:
        outcome["reason"] = "baseline"
    elif judge.accuracy[leader] < (rules.min_accuracy or 0) - _ROUNDING:
        outcome["reason"] = "min_accuracy"
    else:
        pick = leader
        outcome = {"status": "undecided", "reason": "incomplete"}
        if contest.complete and not judge.fast_enough[leader]:
            outcome["reason"] = "timing"
        elif contest.complete:
            outcome |= {"reason": "rows", "rows_per_task_needed": judge.rows_needed(leader)}
    if pick is not None:
        outcome |= contest.candidates[pick]._asdict()
    if contest.present is not None:
        outcome["present_accuracy"] = float(contest.present @ weights / weights.sum())
        if pick is not None:
            interval = judge.against(pick, contest.present).interval(
                ALPHA / 2 / len(judge.everyone)
            )
            outcome["present_gap_interval"] = interval

    states: dict[int, Any] = dict.fromkeys(alive, "in contention")
    states |= dict.fromkeys(out, "ruled out") | dict.fromkeys(proven, "proven")
    standings = [
        Standing(
            **contest.candidates[i]._asdict(),
            accuracy=float(judge.accuracy[i]),
            interval=stats.accuracy_interval(contest.correct[i], weights),
            p50_ms=None if judge.median is None else float(judge.median[i]),
            p95_ms=None if judge.median is None else contest.p95_ms[i],
            gap=judge.pairs[i][leader].mean,
            gap_interval=None if i == leader else judge.pairs[i][leader].interval(judge.pair_level),
            state=states.get(i, "too slow"),
            pareto=judge.on_front(i) if timed else None,
            disturbed=contest.disturbed[i],
            time_tied=timed
            and i in alive
            and pick not in (None, i)
            and judge.time_tied(i, pick or 0),
        )
        for i in sorted(judge.everyone, key=lambda i: -judge.accuracy[i])
    ]
    return Verdict(
        **key,
        **outcome,
        basis="quality and time" if timed else "quality",
        rows=len(weights),
        rows_per_task=contest.rows_per_task,
        commonest_accuracy=commonest,
        standings=standings,
    )
