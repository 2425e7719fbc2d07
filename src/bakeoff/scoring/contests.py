"""Sort rows into the comparisons that are fair, and get a verdict on each."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np

from bakeoff.records import Row
from bakeoff.scoring.pairing import Sources, disturbed, group
from bakeoff.scoring.summary import Rules, Verdict
from bakeoff.scoring.verdict import Contest, decide

CONDITIONS = ("cache_policy", "target_position", "concurrency", "trial", "seed")


def verdicts(
    rows: Sequence[Row], rules: Rules, *, complete: bool, demo: Collection[str] = ()
) -> list[Verdict]:
    """The `demo` tasks stay out of an overall verdict that has any other."""
    found = []
    for key, alike in _comparable(rows):
        by_task = group(alike, lambda row: row.task)
        real = [row for row in alike if row.task not in demo]
        for task, scope in [(None, real or alike), *by_task.items()]:
            found.append(_verdict(scope, rules, complete, {**key, "task": task}))
    return found


def _comparable(rows: Sequence[Row]) -> Iterator[tuple[dict[str, Any], list[Row]]]:
    """Quality is compared across machines; each that ran several candidates also stands alone."""
    by_conditions = group(rows, lambda row: tuple(getattr(row, name) for name in CONDITIONS))
    for values, alike in by_conditions.items():
        key = dict(zip(CONDITIONS, values, strict=True))
        machines = group(alike, lambda row: row.machine)
        if len(machines) > 1:
            yield {**key, "machine": None}, alike
        for machine, own in machines.items():
            if len(machines) == 1 or len({row.candidate for row in own}) > 1:
                yield {**key, "machine": machine}, own


def _verdict(rows: list[Row], rules: Rules, complete: bool, key: dict[str, Any]) -> Verdict:
    tasks = {row.task for row in rows}
    everyone = group(rows, lambda row: row.candidate)
    entered = {c: own for c, own in everyone.items() if {row.task for row in own} == tasks}
    key = {**key, "unpaired": [str(c) for c in everyone if c not in entered]}
    inputs = [
        group(own, lambda row: (row.task, row.example_id, row.background_words))
        for own in entered.values()
    ]
    shared = sorted(set.intersection(*map(set, inputs))) if inputs else []
    if {task for task, _, _ in shared} != tasks:
        return Verdict(**key, status="undecided", reason="unpaired")

    # An input has several rows only where several machines answered it.
    answers = [[own[each] for each in shared] for own in inputs]
    first = [found[0] for found in answers[0]]
    sources = Sources(first)
    commonest = {
        task: Counter({row.example_id: row.gold for row in own}.values()).most_common(1)[0][0]
        for task, own in group(first, lambda row: row.task).items()
    }
    flat = [[row for found in own for row in found] for own in answers]
    correct = [[sum(row.correct for row in found) / len(found) for found in own] for own in answers]
    timed = key["machine"] is not None
    has_present = all(row.baseline is not None for row in first)
    contest = Contest(
        candidates=list(entered),
        correct=np.array([sources.average(own) for own in correct]),
        weights=sources.weights,
        commonest=sources.average([row.gold == commonest[row.task] for row in first]),
        times=np.array([sources.average([r.elapsed_ms for r in own]) for own in flat])
        if timed
        else None,
        p95_ms=[_worst_p95(own) for own in flat],
        disturbed=[disturbed(own) for own in flat],
        rows_per_task=sources.rows_per_task,
        present=sources.average([r.baseline == r.gold for r in first]) if has_present else None,
        complete=complete,
    )
    return decide(contest, rules, **key)


def _worst_p95(rows: Sequence[Row]) -> float:
    """A bound on latency has to hold at every length and on every machine."""
    parts = group(rows, lambda row: (row.background_words, row.machine)).values()
    return max(float(np.quantile([row.elapsed_ms for row in part], 0.95)) for part in parts)
