"""Which candidate to use, and what stands behind that. See docs/method.md."""

from typing import Any

import numpy as np

from bakeoff.scoring import standings
from bakeoff.scoring.scope import Scope
from bakeoff.scoring.summary import Saving, Verdict

_ROUNDING = 1e-9


def decide(scope: Scope) -> Verdict:
    judge, tasks = scope.judge, scope.tasks.values()
    sizes = [task.info.judgeable_rows or task.info.rows for task in tasks]
    available = min(filter(None, sizes), default=None)
    facts: dict[str, Any] = {
        **scope.key,
        "tasks": list(scope.tasks),
        "background_words": sorted({words for task in tasks for words in task.lengths}),
        "weighted": any(task.info.costs for task in tasks),
        "rows_available": available,
        "waiting": [str(c) for i, c in enumerate(scope.field) if i not in judge.started],
        "unpaired": [str(c) for c in scope.everyone if c not in scope.field],
    }
    if not judge.started:
        return Verdict(**facts, status="undecided", reason=_why_waiting(scope))

    pick, outcome = _outcome(scope, available)
    shown = judge.leader if pick is None else pick
    right = judge.contest.right[shown]
    labels, constant = judge.rounds.best_constant(right)
    table = standings.table(scope, pick)
    void = any(s.time_void and s.state in ("proven", "in contention") for s in table)
    # A disturbed time may also have lost the lead to the one that was chosen over it.
    void |= pick in judge.proven and any(
        judge.timings[shown].may_hide_a_lead_over(judge.timings[i]) for i in judge.proven
    )
    return Verdict(
        **facts,
        **outcome,
        **({} if pick is None else scope.field[pick]._asdict()),
        **_present(scope, pick),
        basis="quality and time" if judge.contest.one_machine and not void else "quality",
        rows=len({row.source for own in scope.rows(scope.field[shown]) for row in own}),
        rows_per_task=max(map(len, right)),
        commonest_accuracy=judge.rounds.mean(constant),
        commonest_labels={
            name: task.lineup.first[0].labels[label]
            for (name, task), label in zip(scope.tasks.items(), labels, strict=True)
        },
        standings=table,
        saving=_saving(scope) if scope.manifest.config.get("race") else None,
    )


def _why_waiting(scope: Scope) -> Any:
    """Either rows are missing, or they are all there and of different inputs."""
    answered = all(c in task.has_rows for task in scope.tasks.values() for c in scope.field)
    return (
        "unpaired" if not scope.field or (answered and not scope.manifest.partial) else "incomplete"
    )


def _outcome(scope: Scope, available: int | None) -> tuple[int | None, dict[str, Any]]:
    judge, leader = scope.judge, scope.judge.leader
    if (winner := judge.winner()) is not None:
        return winner, {"status": "proven"}
    if len(judge.started) < len(scope.field):
        guess = leader if leader in judge.rivals else None
        return guess, {"status": "undecided", "reason": _why_waiting(scope)}
    if not judge.rivals:
        return None, {"status": "none", "reason": "max_p95_ms"}
    if judge.claim(leader, "baseline")[0].estimate <= _ROUNDING:
        return None, {"status": "none", "reason": "baseline"}
    if judge.accuracy(leader).estimate < (judge.rules.min_accuracy or 0) - _ROUNDING:
        return None, {"status": "none", "reason": "min_accuracy"}
    if scope.manifest.partial or scope.manifest.limit:
        return leader, {"status": "undecided", "reason": "incomplete"}
    if leader not in judge.fast_enough:
        return leader, {"status": "undecided", "reason": "timing"}
    outcome: dict[str, Any] = {"status": "undecided", "reason": "rows"}
    if needed := judge.rows_needed(leader):
        needed = max(needed, judge.contest.limit + judge.rounds.size)
        if available and needed > available:
            outcome["rows_lacking"] = needed - available
        else:
            outcome["rows_per_task_needed"] = needed
    return leader, outcome


def _present(scope: Scope, pick: int | None) -> dict[str, Any]:
    judge = scope.judge
    known = [own for task in scope.tasks.values() if (own := task.lineup.present()) is not None]
    if len(known) < len(scope.tasks):
        return {}
    standing = standings.present(judge, known)
    found = {"present": standing, "present_accuracy": standing.accuracy}
    if pick is None:
        return found
    lead = judge.rounds.lead(judge.contest.right[pick], known)
    interval = lead.interval(2 * judge.needed)
    return found | {"present_gap": lead.estimate, "present_gap_interval": interval}


def _saving(scope: Scope) -> Saving:
    decisions = full_decisions = 0
    spent_ms = full_ms = 0.0
    for task in scope.tasks.values():
        whole = task.limit * len(task.lengths)
        for candidate in task.field:
            if times := [row.elapsed_ms for row in task.lineup.rows(candidate)]:
                decisions += len(times)
                full_decisions += max(whole, len(times))
                spent_ms += sum(times)
                full_ms += float(np.mean(times)) * max(whole, len(times))
    return Saving(
        decisions=decisions, full_decisions=full_decisions, spent_ms=spent_ms, full_ms=full_ms
    )
