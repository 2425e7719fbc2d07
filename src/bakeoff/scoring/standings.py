"""Each candidate's line in a verdict."""

from typing import Any, Literal

from bakeoff.scoring.betting import Bets
from bakeoff.scoring.judge import Judge
from bakeoff.scoring.rounds import Scores
from bakeoff.scoring.scope import Scope, passed_on
from bakeoff.scoring.summary import Standing

PRESENT = "present system"


def table(scope: Scope, pick: int | None) -> list[Standing]:
    """The most accurate first, going by gaps, which are paired."""
    found = [_standing(scope, i, pick) for i in scope.judge.started]
    return sorted(found, key=lambda s: (-round(s.gap, 9), s.gap_interval is not None))


def present(judge: Judge, right: Scores) -> Standing:
    gap = judge.rounds.lead(right, judge.contest.right[judge.leader])
    return Standing(
        **_accuracy(judge, right),
        model=PRESENT,
        readout="",
        p50_ms=None,
        p95_ms=None,
        gap=gap.estimate,
        gap_interval=gap.interval(2 * judge.needed),
        state="present",
        pareto=None,
        disturbed=False,
    )


def _standing(scope: Scope, i: int, pick: int | None) -> Standing:
    judge, candidate = scope.judge, scope.field[i]
    timing, timed = judge.timings[i], judge.contest.one_machine
    rows = [row for own in scope.rows(candidate) for row in own]
    gap = judge.lead(i, judge.leader)
    beaten_by = None if i in judge.too_slow else judge.ruled_out_by(i)
    state = _state(judge, i, beaten_by)
    other = judge.timings[pick] if timed and pick is not None and pick != i else None
    figures = _accuracy(judge, judge.contest.right[i])
    if any(row.raw_prediction is not None for row in rows):
        raw = [task.lineup.raw_right(candidate) for task in scope.tasks.values()]
        figures["raw_accuracy"] = judge.rounds.mean(raw)
    left, against = _why_it_left(scope, i, pick, state)
    against = against if beaten_by is None else beaten_by
    return Standing(
        **candidate._asdict(),
        **figures,
        mean_ms=timing.mean_ms if timed else None,
        p50_ms=timing.p50_ms if timed else None,
        p95_ms=timing.p95_ms if timed else None,
        gap=gap.estimate,
        gap_interval=None if i == judge.leader else _gap_interval(judge, gap),
        state=state,
        pareto=_on_front(judge, i) if timed else None,
        disturbed=timing.disturbed,
        time_tied=bool(other and state in ("proven", "in contention") and timing.ties(other)),
        time_void=bool(other and timing.may_hide_a_lead_over(other)),
        passed_on=passed_on(scope.manifest, rows),
        left=left,
        beaten_by=str(scope.field[against]) if isinstance(against, int) else against,
    )


def _accuracy(judge: Judge, right: Scores) -> dict[str, Any]:
    bets = judge.rounds.accuracy(right)
    low, high = bets.interval(judge.needed)
    target = judge.rules.target_accuracy
    leader = judge.contest.right[judge.leader]
    weighted = any(len(set(task.costs)) > 1 for task in judge.rounds.tasks)
    plain = sum(float(own.mean()) for own in right) / len(right)
    return {
        "accuracy": bets.estimate,
        "interval": (low, high),
        "good_enough": "yes" if low >= target else "no" if high <= target else "unknown",
        "plain_accuracy": plain if weighted else None,
        "rows": sum(map(len, right)),
        "gap_rows": sum(min(len(a), len(b)) for a, b in zip(right, leader, strict=True)),
    }


def _gap_interval(judge: Judge, gap: Bets) -> tuple[float, float]:
    """Its lower end is the test that proves, and its upper end the one that rules out."""
    return gap.lower(judge.needed), gap.upper(judge.needed_to_rule_out)


def _state(
    judge: Judge, i: int, beaten_by: int | None
) -> Literal["proven", "in contention", "ruled out", "too slow"]:
    if i in judge.too_slow:
        return "too slow"
    if i in judge.proven:
        return "proven"
    return "in contention" if beaten_by is None else "ruled out"


def _why_it_left(scope: Scope, i: int, pick: int | None, state: str) -> tuple[Any, Any]:
    judge = scope.judge
    if not scope.manifest.config.get("race") or judge.rows[i] >= judge.contest.limit:
        return None, None
    if state in ("too slow", "ruled out") or (state == "proven" and i == pick):
        return state, None
    if pick in judge.proven and judge.timings[i].mean_ms >= judge.timings[pick].mean_ms:
        return "slower", None
    for against in judge.open_tests(i):
        if judge.hopeless(i, against):
            return "hopeless", against
    return None, None


def _on_front(judge: Judge, i: int) -> bool | None:
    """Whether nobody is both as accurate and as fast. None if only a disturbance says so."""
    own, doubt = judge.timings[i], False
    for j, other in judge.timings.items():
        gain, saving = round(judge.lead(j, i).estimate, 9), own.mean_ms - other.mean_ms
        if gain >= 0 and saving >= 0 and (gain > 0 or saving > 0):
            if not own.may_hide_a_lead_over(other):
                return False
            doubt = True
        doubt |= gain >= 0 and other.may_hide_a_lead_over(own)
    return None if doubt else True
