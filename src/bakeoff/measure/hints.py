"""Would a cascade help? Only stored answers on training rows are looked at, so it asks nothing."""

import statistics
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from bakeoff.candidates import cascade
from bakeoff.measure.bench import Unanswered
from bakeoff.measure.entrant import Entrant
from bakeoff.measure.single import Single
from bakeoff.records import Candidate, CascadeHint, Row

SLOWER = 3  # times, or there is little to save
TOO_WEAK = 0.1  # a second member this far behind the first is not worth the refits
# The threshold is the best of many on few rows, so a smaller gain is likely to be luck.
CLEAR_GAIN = 0.05


def cascade_hints(field: Sequence[Entrant], rows: Sequence[Row]) -> list[CascadeHint]:
    own_rows: dict[tuple[Candidate, str], list[Row]] = defaultdict(list)
    for row in rows:
        if not row.background_words:
            own_rows[row.candidate, row.task].append(row)
    singles = {e.candidate: e for e in field if isinstance(e, Single) and not e.entry.variant}
    entered = [entrant.entry.model.cascade for entrant in field]
    hints = []
    for task in {task for _, task in own_rows}:
        seen = {c: own_rows[c, task] for c in singles if own_rows.get((c, task))}
        accuracy = {c: statistics.fmean(row.correct for row in own) for c, own in seen.items()}
        ms = {c: statistics.fmean(row.elapsed_ms for row in own) for c, own in seen.items()}
        for then in seen:
            faster = [each for each in seen if ms[each] * SLOWER <= ms[then]]
            first = max(faster, key=accuracy.__getitem__, default=None)
            if not first or [first.model, then.model] in entered:
                continue
            if (
                singles[then].entry.model.kind == "chat"
                and accuracy[then] > accuracy[first] - TOO_WEAK
            ):
                with suppress(Unanswered):
                    hints.append(_hint(task, singles[first], singles[then], ms[first], ms[then]))
    return sorted(filter(None, hints), key=lambda hint: (hint.task, -hint.accuracy))


def _hint(
    task: str, first: Single, then: Single, first_ms: float, then_ms: float
) -> CascadeHint | None:
    spec = then.spec(task)
    if not (spec and (rows := spec.training_rows)):
        return None
    seconds = then.held_out(task, rows)
    found = cascade.choose(first.training(task).first(rows), first.held_out(task, rows), seconds)
    beats_first = found.accuracy >= found.first_accuracy + CLEAR_GAIN
    beats_then = found.accuracy >= found.then_accuracy + CLEAR_GAIN or found.passed_on <= 0.6
    if not (beats_first and beats_then):
        return None
    names = first.entry.model.name, then.entry.model.name
    return CascadeHint(
        task=task,
        first=names[0],
        then=names[1],
        rows=rows,
        accuracy=found.accuracy,
        passed_on=found.passed_on,
        mean_ms=first_ms + found.passed_on * then_ms,
        alone=dict(zip(names, (found.first_accuracy, found.then_accuracy), strict=True)),
    )
