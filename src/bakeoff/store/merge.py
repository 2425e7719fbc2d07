"""Join results without pooling things that differ."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from msgspec.structs import replace

from bakeoff import files
from bakeoff.errors import DataError
from bakeoff.records import Manifest, Results, Row, Setup, TaskInfo
from bakeoff.store import completeness, folder, localjev, naming
from bakeoff.store.naming import place

T = TypeVar("T")
JUDGING = ("margin", "min_accuracy", "max_p95_ms", "target_accuracy")
SWITCHES = ("learn", "race")


def load(path: Path) -> Results:
    return localjev.read(path) if localjev.wrote(path) else folder.read(path)


def merge(parts: Sequence[Results]) -> Results:
    """A row that several parts have counts once, in its latest measurement."""
    if len(parts) == 1:
        return parts[0]
    parts = _with_known_readouts(naming.tell_apart(parts))
    manifests = [part.manifest for part in parts]
    tasks, rows = _tasks(manifests), _rows(parts)
    unfinished = completeness.unfinished(parts)
    missing = completeness.missing_rows(unfinished, rows) if unfinished else 0
    hints = {(h.task, h.first, h.then): h for each in manifests for h in each.cascade_hints}
    manifest = replace(
        manifests[-1],
        partial=missing != 0,
        limit=next((part.manifest.limit for part in unfinished if part.manifest.limit), None),
        expected_results=None if missing is None else len(rows) + missing,
        config=_config(manifests),
        tasks=tasks,
        sample=_distinct(each for manifest in manifests for each in manifest.sample),
        setups=_setups(manifests),
        speed=_distinct(each for manifest in manifests for each in manifest.speed),
        cascade_hints=list(hints.values()),
        machines={name: facts for each in manifests for name, facts in each.machines.items()},
    )
    warmups = _distinct(warmup for part in parts for warmup in part.warmups)
    return Results(manifest=manifest, rows=rows, warmups=warmups)


def _rows(parts: Sequence[Results]) -> list[Row]:
    rows: dict[Hashable, Row] = {}
    facts: dict[Hashable, object] = {}
    for row in (row for part in parts for row in part.rows):
        where = (row.task, row.example_id, row.background_words, row.target_position, row.seed)
        for what, key, value in (
            ("labels", row.task, row.labels),
            ("gold label", where[:2], row.gold),
            ("input", where, row.state_hash),
        ):
            if value is not None and facts.setdefault(key, value) != value:
                raise DataError(
                    f"These results cannot be merged: they disagree on the {what} of "
                    f"{row.example_id}; run both with the same table and background."
                )
        earlier = rows.setdefault(slot := (row.cell, row.example_id), row)
        if earlier is not row and _age(row) >= _age(earlier):
            rows[slot] = row
    return list(rows.values())


def _age(row: Row) -> tuple[str, bool]:
    """Of two copies of one measurement, that which knows its rank is the later."""
    return row.measured_at or "", row.rank is not None


def _setups(manifests: Sequence[Manifest]) -> list[Setup]:
    """For each candidate and task, the latest of those that know the most."""

    def knowledge(setup: Setup) -> tuple[bool, str, bool, bool]:
        return bool(setup.frozen), setup.code or "", bool(setup.checks), bool(setup.identity)

    setups: dict[Hashable, Setup] = {}
    for setup in (setup for manifest in manifests for setup in manifest.setups):
        if knowledge(setup) >= knowledge(setups.get(place(setup), setup)):
            setups[place(setup)] = setup
    return list(setups.values())


def _with_known_readouts(parts: Sequence[Results]) -> list[Results]:
    """A run that stopped before it reached a model lists it as `auto`. Another may know better."""
    found: dict[Hashable, list[str]] = defaultdict(list)
    for manifest in (part.manifest for part in parts):
        named = manifest.config.get("readouts", ())
        for setup in manifest.setups:
            if "auto" in named and setup.checks:
                readouts = found[place(replace(setup, readout="auto"))]
                readouts.insert(len(readouts) if setup.readout in named else 0, setup.readout)

    def known(setup: Setup) -> Setup:
        readouts = found.get(place(setup))
        return replace(setup, readout=readouts[0]) if readouts else setup

    return [
        replace(part, manifest=replace(part.manifest, setups=[*map(known, part.manifest.setups)]))
        for part in parts
    ]


def _distinct(items: Iterable[T]) -> list[T]:
    return list({files.digest(item): item for item in items}.values())


def _config(manifests: Sequence[Manifest]) -> dict[str, Any]:
    """The settings that all parts share. Lists are joined; how to judge is the last part's."""
    by_key = defaultdict(list)
    for manifest in manifests:
        for key, value in manifest.config.items():
            by_key[key].append(value)
    merged: dict[str, Any] = {}
    for key, values in by_key.items():
        if all(isinstance(value, list) for value in values):
            merged[key] = _distinct(item for value in values for item in value)
        elif key in SWITCHES:
            merged[key] = any(values)
        elif key in JUDGING or len(_distinct(values)) == 1:
            merged[key] = values[-1]
    return merged


def _tasks(manifests: Sequence[Manifest]) -> dict[str, TaskInfo]:
    by_name = defaultdict(list)
    for manifest in manifests:
        for name, task in manifest.tasks.items():
            by_name[name].append(task)
    return {name: _task(name, own) for name, own in by_name.items()}


def _task(name: str, tasks: Sequence[TaskInfo]) -> TaskInfo:
    """As the part that knows the most, and then has the largest sample, describes it."""
    stated = [task for task in tasks if task.question]
    for fault, values in (
        ("asks two questions", {task.question_hash for task in tasks} - {None}),
        ("has two sets of labels", {tuple(task.labels) for task in tasks}),
        ("has two sets of miss costs", {tuple(task.costs or ()) for task in tasks}),
        ("is balanced in only some of them", {task.balanced for task in stated}),
    ):
        if len(values) > 1:
            raise DataError(
                f"These results cannot be merged: task {name} {fault}; "
                "compare them with `bakeoff gate`, or run every model on the task as it is now."
            )
    known = max(
        reversed(stated or tasks),
        key=lambda task: (bool(task.question_hash), task.sampled_rows or 0),
    )
    variants = {variant: question for task in tasks for variant, question in task.variants.items()}
    return replace(known, variants=variants)
