"""Whom a race asks next. This decides what a verdict costs, and can never make one wrong."""

import math
from collections.abc import Iterable, Mapping, Sequence

from bakeoff.records import Candidate, Results, Row
from bakeoff.scoring import contests, threshold
from bakeoff.scoring.betting import Outlook
from bakeoff.scoring.judge import OPTIMISM, Against, Judge
from bakeoff.scoring.scope import Entries, Scope

FIRST_ROWS = 20
GROWTH = 1.3
# Whatever is asked after a test has passed is wasted, so rows that are dear come in smaller steps.
DEAR_GROWTH = 1.05
DEAR_STEP_MS = 10_000
FAIR_ROWS = 100  # for a best guess where nothing can be proven, and for a doubtful p95
TURN_PER_SWITCH = 4  # a turn lasts at least this many times what it costs to start
CHEAP_SHARE = 0.1  # of the run so far, for winners' further rows
CHEAP_MS = 10_000  # a winner may always take this long on a task

Wanted = dict[tuple[Candidate, str], int]


def wanted(results: Results, switch_ms: Mapping[Candidate, float]) -> Wanted:
    """How many leading examples each candidate should have on each task after the next round.

    It lists only those that grow, and is empty when the race is over. `switch_ms` is what it costs
    to start a candidate's turn. The results hold one set of conditions.
    """
    scopes = list(contests.scopes(results, racing=True))
    tasks = {name: task for scope in scopes for name, task in scope.tasks.items()}
    if len(tasks) == 1:
        scopes = scopes[1:]  # the overall verdict is that task's
    asked: Wanted = {}
    for scope in scopes:
        for i, rows in next_round(scope.judge).items():
            for name in scope.tasks:
                key = scope.field[i], name
                if rows > tasks[name].lineup.count(scope.field[i]):
                    asked[key] = max(rows, asked.get(key, 0))
    if asked:
        return _worth_starting(asked, tasks, switch_ms)
    return _for_thresholds(scopes, _cost_ms(results.rows))


def next_round(judge: Judge) -> dict[int, int]:
    """The rows of each task that candidates need next, for this verdict alone."""
    first = _whole_rounds(judge, FIRST_ROWS)
    if new := {i: first for i, rows in enumerate(judge.rows) if rows < first}:
        return new
    if doubtful := _doubtfully_slow(judge):
        return doubtful
    for i in sorted(judge.fast_enough, key=lambda i: judge.timings[i].mean_ms):
        tests = list(judge.open_tests(i))
        if not any(judge.hopeless(i, against) for against in tests):
            return _grown(judge, i, _worth_testing(judge, i, tests))
    return _for_a_guess(judge)


def _worth_testing(judge: Judge, i: int, tests: list[Against]) -> list[Against]:
    """Slower rivals wait while the contender may be no better than a constant answer."""
    if "baseline" not in tests:
        return tests
    own = judge.timings[i].mean_ms
    return [j for j in tests if isinstance(j, str) or judge.timings[j].mean_ms <= own]


def _grown(judge: Judge, i: int, tests: Sequence[Against]) -> dict[int, int]:
    asked: dict[int, int] = {}
    for against in tests:
        pair = [j for j in (i, against) if isinstance(j, int)]
        shared = judge.shared_rows(i, against)
        step_ms = sum(
            max(0, shared * GROWTH - judge.rows[j]) * judge.timings[j].mean_ms for j in pair
        )
        rows = _whole_rounds(judge, shared * (DEAR_GROWTH if step_ms > DEAR_STEP_MS else GROWTH))
        for j in pair:
            if rows > judge.rows[j]:
                asked[j] = max(rows, asked.get(j, 0))
    return asked


def _whole_rounds(judge: Judge, rows: float) -> int:
    size = judge.rounds.size
    return min(judge.contest.limit, size * math.ceil(rows / size))


def _doubtfully_slow(judge: Judge) -> dict[int, int]:
    """The p95 of a few rows is nearly their slowest, which is too little to dismiss anyone."""
    rows, bound = _whole_rounds(judge, FAIR_ROWS), judge.rules.max_p95_ms or math.inf
    return {
        i: rows
        for i, timing in judge.timings.items()
        if timing.p50_ms <= bound < timing.p95_ms and judge.rows[i] < rows
    }


def _for_a_guess(judge: Judge) -> dict[int, int]:
    """Nothing can be proven, but someone may still be well ahead of the leader."""
    if not judge.fast_enough:
        return {}
    leader, fair = judge.most_accurate(judge.fast_enough), _whole_rounds(judge, FAIR_ROWS)
    tests: list[Against] = ["baseline"] if judge.rows[leader] < fair else []
    for j in judge.fast_enough:
        lead = judge.lead(j, leader)
        if j != leader and len(lead.looks) and judge.shared_rows(leader, j) < fair:
            outlook = Outlook(lead, judge.rules.margin)
            if outlook.mean + OPTIMISM * outlook.error > 0:
                tests.append(j)
    return {i: min(rows, fair) for i, rows in _grown(judge, leader, tests).items()}


def _worth_starting(
    asked: Wanted, tasks: Mapping[str, Entries], switch_ms: Mapping[Candidate, float]
) -> Wanted:
    """Lengthen each turn until starting it is a small part of it."""
    longer = dict(asked)
    for candidate in {candidate for candidate, _ in asked}:
        own = {name: tasks[name] for other, name in asked if other == candidate}
        if step_ms := sum(_example_ms(task, candidate) for task in own.values()):
            least = math.ceil(TURN_PER_SWITCH * switch_ms.get(candidate, 0) / step_ms)
            for name, task in own.items():
                if have := task.lineup.count(candidate):
                    rows = min(task.limit, have + least)
                    longer[candidate, name] = max(asked[candidate, name], rows)
    return longer


def _for_thresholds(scopes: Sequence[Scope], run_ms: float) -> Wanted:
    """Where that is cheap, whoever a verdict names answers rows to certify its threshold."""
    named: dict[tuple[Candidate, str], Entries] = {}
    for scope in scopes:
        if (i := _named(scope.judge)) is not None:
            named |= {(scope.field[i], name): task for name, task in scope.tasks.items()}
    asked = {}
    for (candidate, name), task in named.items():
        have, each_ms = task.lineup.count(candidate), _example_ms(task, candidate)
        spare_ms = max(CHEAP_SHARE * run_ms / len(named), CHEAP_MS - have * each_ms)
        step = len(task.lineup.examples.queues())
        sizes = [min(task.limit, step * math.ceil(n / step)) for n in threshold.sizes(task.limit)]
        if cheap := [rows for rows in sizes if have < rows and (rows - have) * each_ms <= spare_ms]:
            asked[candidate, name] = max(cheap)
    return asked


def _named(judge: Judge) -> int | None:
    if (winner := judge.winner()) is not None or not judge.fast_enough:
        return winner
    return judge.leader if judge.claim(judge.leader, "baseline")[0].estimate > 0 else None


def _example_ms(task: Entries, candidate: Candidate) -> float:
    return _cost_ms(task.lineup.rows(candidate)) / max(1, task.lineup.count(candidate))


def _cost_ms(rows: Iterable[Row]) -> float:
    return sum(row.wall_ms or row.elapsed_ms for row in rows)
