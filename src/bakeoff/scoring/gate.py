"""Has a candidate really got worse? A false alarm comes in at most 5% of comparisons."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bakeoff.errors import DataError, unknown
from bakeoff.records import Candidate, Results, Row
from bakeoff.scoring import stats
from bakeoff.scoring.pairing import Sources, disturbed, group
from bakeoff.scoring.stats import ALPHA

Pairs = list[tuple[Row, Row]]


@dataclass(frozen=True)
class Finding:
    old: Candidate
    new: Candidate
    rows: int
    old_accuracy: float
    new_accuracy: float
    p_value: float  # corrected for the number of tests
    smallest_drop: float | None  # that would be caught four times in five
    slowdown: float | None = None  # the median ratio of new time to old
    slowdown_p_value: float | None = None

    @property
    def worse(self) -> bool:
        return self.p_value <= ALPHA

    @property
    def slower(self) -> bool:
        return self.slowdown_p_value is not None and self.slowdown_p_value <= ALPHA


def compare(
    old: Results,
    new: Results,
    *,
    old_model: str | None = None,
    new_model: str | None = None,
    max_slowdown: float | None = None,
) -> list[Finding]:
    for name, results in (("old", old), ("new", new)):
        if results.manifest.partial or results.manifest.limit:
            raise DataError(f"The {name} results are partial or a pilot; gate needs whole runs.")
    before, after = (
        _candidates(old, old_model or new_model),
        _candidates(new, new_model or old_model),
    )
    if old_model or new_model or len(before) == len(after) == 1:
        same_readout = [(a, b) for a in before for b in after if a.readout == b.readout]
        matched = same_readout or [(a, b) for a in before for b in after]
    else:
        matched = [(candidate, candidate) for candidate in before if candidate in after]
    paired = {(a, b): _pairs(before[a], after[b]) for a, b in matched}
    if not paired or not all(paired.values()):
        raise DataError(
            "There is nothing to pair: a candidate needs the same inputs in both folders (same "
            "tasks, seed and lengths). To hold one model against another, give --old-model and "
            "--new-model."
        )
    tests = len(paired) * (2 if max_slowdown else 1)
    return [_finding(a, b, pairs, tests, max_slowdown) for (a, b), pairs in paired.items()]


def _candidates(results: Results, model: str | None) -> dict[Candidate, list[Row]]:
    models = sorted({row.model for row in results.rows})
    if model and model not in models:
        raise unknown("model", model, models)
    return group((r for r in results.rows if model in (None, r.model)), lambda row: row.candidate)


def _pairs(old: Sequence[Row], new: Sequence[Row]) -> Pairs:
    """Rows of the same input. Where a run has several, those under like conditions are matched."""

    def input_of(row: Row) -> tuple[object, ...]:
        return row.task, row.example_id, row.background_words, row.target_position, row.state_hash

    def conditions(row: Row) -> tuple[object, ...]:
        return row.cache_policy, row.concurrency, row.machine, row.trial, row.seed

    earlier = group(old, input_of)
    return [
        (
            max(
                found, key=lambda other: list(map(operator.eq, conditions(other), conditions(row)))
            ),
            row,
        )
        for row in new
        if (found := earlier.get(input_of(row)))
    ]


def _finding(
    old: Candidate, new: Candidate, pairs: Pairs, tests: int, max_slowdown: float | None
) -> Finding:
    sources = Sources([after for _, after in pairs])
    # Both are judged by the new gold labels, so that correcting a label is no regression.
    was_right = [a.ok and a.labels[a.prediction or 0] == b.labels[b.gold] for a, b in pairs]
    is_right = [after.correct for _, after in pairs]
    drops = sources.count(was_right) - sources.count(is_right)
    per_row = drops * len(drops) / len(pairs)
    churn = 2 * float(min((per_row[drops > 0] ** 2).sum(), (per_row[drops < 0] ** 2).sum()))
    slowdown = slowdown_p = None
    if max_slowdown:
        _check_times_compare(pairs)
        ratios = sources.average(
            [math.log((b.elapsed_ms + 1e-6) / (a.elapsed_ms + 1e-6)) for a, b in pairs]
        )
        slowdown = math.exp(np.median(ratios))
        slowdown_p = min(1.0, tests * stats.sign_flip_p(np.sign(ratios - math.log(max_slowdown))))
    return Finding(
        old=old,
        new=new,
        rows=len(drops),
        old_accuracy=float(np.mean(was_right)),
        new_accuracy=float(np.mean(is_right)),
        p_value=min(1.0, tests * stats.sign_flip_p(drops)),
        smallest_drop=stats.smallest_gap(len(drops), churn, ALPHA / tests),
        slowdown=slowdown,
        slowdown_p_value=slowdown_p,
    )


def _check_times_compare(pairs: Pairs) -> None:
    for name in ("machine", "cache_policy", "concurrency"):
        if any(getattr(before, name) != getattr(after, name) for before, after in pairs):
            raise DataError(f"The times cannot be compared: the two runs differ in {name}.")
    if any(disturbed(side) for side in zip(*pairs, strict=True)):
        raise DataError("The times cannot be compared: one run was timed under other load.")
