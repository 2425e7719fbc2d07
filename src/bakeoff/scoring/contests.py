"""Sort rows into the comparisons that are fair, and get a verdict on each."""

from collections.abc import Iterator, Sequence
from typing import Any

from bakeoff.records import Candidate, Manifest, Results, Row, Setup
from bakeoff.scoring.lineup import Lineup
from bakeoff.scoring.pairing import group
from bakeoff.scoring.scope import Entries, Scope, task_info
from bakeoff.scoring.summary import Verdict
from bakeoff.scoring.verdict import decide

CONDITIONS = ("cache_policy", "target_position", "concurrency", "trial", "seed")


def verdicts(results: Results) -> list[Verdict]:
    """For each set of conditions that has a row: the overall verdict, then each task's."""
    return [decide(scope) for scope in scopes(results) if scope.conditions_have_rows]


def scopes(results: Results, *, racing: bool = False) -> Iterator[Scope]:
    manifest = results.manifest
    unfinished = racing or manifest.partial
    for key, rows, setups in _comparable(results):
        by_task = group(rows, lambda row: row.task)
        fields = _fields(manifest, by_task, setups, unfinished)
        tasks = {
            task: _entries(manifest, task, field, unfinished) for task, field in fields.items()
        }
        real = {task: own for task, own in tasks.items() if not own.info.demo}
        if tasks:
            yield Scope(manifest, {**key, "task": None}, real or tasks, bool(rows))
        for task, own in tasks.items():
            yield Scope(manifest, {**key, "task": task}, {task: own}, bool(rows))


def _comparable(results: Results) -> Iterator[tuple[dict[str, Any], list[Row], list[Setup]]]:
    """Quality is compared across machines; each that ran several candidates also stands alone."""

    def conditions(record: Row | Setup) -> tuple[object, ...]:
        return (
            record.cache_policy,
            record.target_position,
            record.concurrency,
            record.trial,
            record.seed,
        )

    rows = group(results.rows, conditions)
    setups = group((s for s in results.manifest.setups if not s.impossible), conditions)
    for values in dict.fromkeys([*rows, *setups]):
        key = dict(zip(CONDITIONS, values, strict=True))
        alike, planned = rows.get(values, []), setups.get(values, [])
        machines = group(alike, lambda row: row.machine)
        if len(machines) < 2:
            yield {**key, "machine": (alike or planned)[0].machine}, alike, planned
            continue
        yield {**key, "machine": None}, alike, planned
        for machine, own in machines.items():
            if len({row.candidate for row in own}) > 1:
                yield {**key, "machine": machine}, own, [s for s in planned if s.machine == machine]


def _fields(
    manifest: Manifest, by_task: dict[str, list[Row]], setups: Sequence[Setup], unfinished: bool
) -> dict[str, dict[Candidate, list[Row]]]:
    """Each task's candidates with their rows, even those that have none yet."""
    fields = {task: group(rows, lambda row: row.candidate) for task, rows in by_task.items()}
    answered = {candidate for field in fields.values() for candidate in field}
    for setup in setups:
        if setup.task:
            tasks = [setup.task]
        elif unfinished or setup.candidate not in answered:
            tasks = list(manifest.tasks)
        else:  # finished runs of different tasks, merged: its rows say which were its own
            tasks = []
        for task in tasks:
            fields.setdefault(task, {}).setdefault(setup.candidate, [])
    order = dict.fromkeys([*manifest.tasks, *fields])
    return {task: fields[task] for task in order if task in fields}


def _entries(
    manifest: Manifest,
    task: str,
    field: dict[Candidate, list[Row]],
    unfinished: bool,
) -> Entries:
    seen = [{row.background_words for row in own} for own in field.values() if own]
    lengths = set.intersection(*seen) if seen else set()
    if unfinished:  # a length that someone has yet to reach still counts
        lengths = set(manifest.config.get("background_words", ())) or set().union(*seen)
    info = task_info(manifest, task)
    # Candidates with no length in common have no input in common.
    lineup = Lineup(field if lengths else {}, info, lengths)
    drawn = info.sampled_rows
    if unfinished and not drawn and (asked := manifest.config.get("samples_per_task")):
        drawn = min(asked, info.judgeable_rows or info.rows or asked)
    return Entries(
        info=info,
        field=list(field),
        lineup=lineup,
        lengths=sorted(lengths),
        limit=drawn or len(lineup.first),
        has_rows=[candidate for candidate, own in field.items() if own],
    )
