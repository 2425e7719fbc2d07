"""From results to their summary."""

from collections import defaultdict

import msgspec
from msgspec.structs import replace

from bakeoff.errors import DataError
from bakeoff.records import Key, Results
from bakeoff.scoring import background, cells, contests
from bakeoff.scoring.pairing import group
from bakeoff.scoring.summary import CellScore, Rules, Summary

DEMO = (
    "The starter tasks are model-labelled demonstration data. For a real measurement run the "
    "public preset (bakeoff run --preset public), or add your own table."
)


def summarise(results: Results) -> Summary:
    manifest, rows = results.manifest, results.rows
    if not rows:
        raise DataError("There are no results to score.")
    rules = msgspec.convert(manifest.config, Rules)
    by_cell = group(rows, lambda row: row.cell)
    scores: dict[Key, list[CellScore]] = defaultdict(list)
    for (key, task), own in by_cell.items():
        task_type = manifest.tasks[task].type if task in manifest.tasks else "choice"
        scores[key].append(cells.score(own, task_type, rules.target_accuracy))
    demo = {name for name, task in manifest.tasks.items() if task.demo}
    complete = not (manifest.partial or manifest.limit)
    sizes: dict[str | None, int] = {name: t.rows for name, t in manifest.tasks.items() if t.rows}
    verdicts = [
        replace(v, rows_available=sizes.get(v.task, min(sizes.values(), default=None)))
        for v in contests.verdicts(rows, rules, complete=complete, demo=demo)
    ]
    return Summary(
        partial=manifest.partial,
        notice=DEMO if demo else None,
        rules=rules,
        verdicts=verdicts,
        cells=[score for own in scores.values() for score in own],
        overall=[
            cells.overall([row for s in own for row in by_cell[key, s.task]], own)
            for key, own in scores.items()
        ],
        background_effects=background.effects(rows),
    )
