"""From results to their summary."""

from collections import defaultdict

from bakeoff.errors import DataError
from bakeoff.records import Key, Results
from bakeoff.scoring import background, cells, contests
from bakeoff.scoring.pairing import group
from bakeoff.scoring.scope import Entries, rules_of
from bakeoff.scoring.summary import CellScore, Summary
from bakeoff.scoring.verdict import decide

DEMO = (
    "The starter tasks are model-labelled demonstration data. For a real measurement run the "
    "public preset (bakeoff run --preset public), or add your own table."
)


def summarise(results: Results) -> Summary:
    manifest = results.manifest
    if not results.rows:
        raise DataError("There are no results to score.")
    scopes = [scope for scope in contests.scopes(results) if scope.conditions_have_rows]
    entries: dict[tuple[object, ...], Entries] = {}
    for scope in scopes:
        for name, task in scope.tasks.items():  # the first has the field of every machine
            entries.setdefault((name, *map(scope.key.get, contests.CONDITIONS)), task)
    by_cell = group(results.rows, lambda row: row.cell)
    scores: dict[Key, list[CellScore]] = defaultdict(list)
    for (key, name), own in by_cell.items():
        task = entries[(name, *(getattr(key, each) for each in contests.CONDITIONS))]
        scores[key].append(cells.score(own, task, manifest))
    return Summary(
        partial=manifest.partial,
        notice=DEMO if any(task.demo for task in manifest.tasks.values()) else None,
        rules=rules_of(manifest),
        verdicts=[decide(scope) for scope in scopes],
        cells=[score for own in scores.values() for score in own],
        overall=[
            cells.overall([row for s in own for row in by_cell[key, s.task]], own)
            for key, own in scores.items()
        ],
        background_effects=background.effects(results),
    )
