"""`bakeoff add-task`."""

import itertools
import math
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from bakeoff import catalog, files
from bakeoff.config import MAX_OPTIONS, Params, Task, parse
from bakeoff.console import say
from bakeoff.data import examples, hub, split, survey
from bakeoff.data.wording import quoted_columns
from bakeoff.errors import DataError, some
from bakeoff.project import dial, labels, variants
from bakeoff.scoring import stats

JUDGED_ROWS = 2000
# As production would run a task.
OWN_SETTINGS = {
    "background_words": [0],
    "cache_policies": ["shared-prefix"],
    "samples_per_task": JUDGED_ROWS,
    "learn": True,
    "race": True,
}
DISAGREEMENT = 0.2  # the share of rows on which two candidates are taken to differ
_MOST_SPELLINGS = 50 * MAX_OPTIONS
_PACKED_ROWS = 500


def add(
    path: Path, given: dict[str, Any], levels: Sequence[str] = (), costs: Sequence[str] = ()
) -> None:
    """`given` holds the task's keys as the command line had them."""
    miss_cost = labels.parse_costs(costs)
    values = {key: value for key, value in given.items() if value}
    table = hub.locate(values["file"])
    values["file"] = _relative(table)
    kind = values.pop("type", None)

    def parsed() -> Task:
        return parse(Task, {"type": "noul"} | values | {"name": path.stem}, "the task")

    entries, options = _read(parsed(), table, "noul" if kind == "yesno" else kind, list(levels))
    found = {"options": options.names, "codes": options.codes}
    values = {"type": options.type} | values | {key: each for key, each in found.items() if each}
    if isinstance(miss_cost, str):
        values["miss_cost"] = miss_cost
    elif miss_cost:
        values["miss_cost"] = labels.costs_by_option(parsed(), miss_cost)
    surveyed = survey.judge(parsed(), table, entries)
    values["train_share"] = _train_share(parsed(), surveyed)
    task = parsed()

    _describe(task, surveyed)
    for note in options.notes:
        say(note)
    current = catalog.read_yaml(catalog.PARAMS)
    changes = _settings(task, current)
    _describe_division(task, surveyed, current | changes)
    if kept := variants.carried_over(path, values):
        values["variants"] = kept
    dial.write_file(path, values)
    dial.save(changes)


def _relative(table: Path) -> str:
    """To the project, so that a clone finds the table that lies in or beside it."""
    root = files.root()
    if table.is_relative_to(root) and ".." not in table.parts:
        return table.relative_to(root).as_posix()
    real = table.parent.resolve() / table.name
    if real.drive != root.drive:
        return str(real)
    return Path(os.path.relpath(real, root.resolve())).as_posix()


def _read(
    task: Task, path: Path, kind: str | None, levels: list[str]
) -> tuple[Iterator[survey.Entry], labels.Options]:
    """The one pass over the table. `task` has its columns, and no options yet."""
    packed: list[bytes] = []  # in a quarter of the memory
    cells: Counter[str] = Counter()
    with survey.opened(task, path) as table:
        found = survey.entries(task, table)
        while batch := list(itertools.islice(found, _PACKED_ROWS)):
            packed.append(msgspec.msgpack.encode(batch))
            cells.update(entry[1] for entry in batch)
            if len(cells) > _MOST_SPELLINGS:
                raise labels.too_many(task.label)
    entries = _unpacked(packed)
    for note in table.notes:
        say(f"{path}, {note}.")
    if table.headerless and not levels:
        _refuse_header_as_row(path, msgspec.msgpack.decode(packed[0])[0], cells)
    classes = table.class_names.get(table.positions[-3], [])
    try:
        return entries, labels.options(task.label, labels.spelt(cells), kind, levels, classes)
    except DataError as error:
        if problems := survey.unreadable_in(entries):  # their labels may be the missing ones
            raise DataError("\n".join([f"{error} These rows cannot be read:", *problems])) from None
        raise


def _refuse_header_as_row(path: Path, first: survey.Entry, cells: Counter[str]) -> None:
    number, label, *_ = first
    rare = [cell for cell, count in cells.items() if count == 1 and cell]
    if label in rare and (len(rare) == 1 or examples.canonical(label) in ("label", "class")):
        raise DataError(
            f"{path}, line {number} may be a header, since no other row has its label "
            f"'{label[:40]}'. If it is, give the columns by name; if not, list the labels with "
            "--type and --levels."
        )


def _unpacked(packed: list[bytes]) -> Iterator[survey.Entry]:
    """Lets go of each batch, so that a large table is not held twice."""
    packed.reverse()
    while packed:
        yield from msgspec.msgpack.decode(packed.pop())


def _train_share(task: Task, found: survey.Survey) -> float:
    """Half, or more where that still leaves enough rows to judge on."""
    count = len(found.rows)
    if not quoted_columns(task.question):  # near duplicates count once; a set would take more room
        families = np.sort(np.array(found.rows.families, "S8").view(np.uint64))
        count = 1 + int(np.count_nonzero(np.diff(families)))
    judged = min(0.5, JUDGED_ROWS / count)
    return round(1 - judged, 1 - math.floor(math.log10(judged)))


def _describe(task: Task, found: survey.Survey) -> None:
    counts = Counter(found.rows.golds)
    classes = [f"{label} {counts[index]:,}" for index, label in enumerate(task.labels)]
    say(f"{task.name}: a {task.type} task of {len(found.rows):,} rows ({some(classes)}).")
    for cause, count in found.left_out.items():
        say(f"Left out, {cause}: {count:,}.")


def _settings(task: Task, current: dict[str, Any]) -> dict[str, Any]:
    listed = parse(Params, current, str(catalog.PARAMS)).tasks
    others = [name for name in listed if name != task.name]
    real = [name for name in others if not catalog.task(name).demo]
    changes: dict[str, Any] = {"tasks": [*real, task.name]}
    if real != others:
        say("Your task replaces the starter's: demonstration data stays out of your verdict.")
        changes |= {} if real else OWN_SETTINGS
    return changes


def _describe_division(task: Task, found: survey.Survey, settings: dict[str, Any]) -> None:
    params = parse(Params, settings, str(catalog.PARAMS))
    judged = len(found.rows)
    if params.learn:
        division = split.divide(task, found.rows, params.seed)
        judged, training = len(division.judged), len(division.training)
        if training:
            most = split.MAX_TRAINING_ROWS
            used = f", of which {most:,} are used" if training > most else ""
            alike = len(found.rows) - judged - training
            twins = f" Near duplicates of those, not judged again: {alike:,}." if alike else ""
            say(
                f"{training:,} rows are set apart for learning (train_share {task.train_share})"
                f"{used}, and {judged:,} others are for judging.{twins}"
            )
        for note in (*division.notes, *split.unlearnt(task, found.rows, division.training)):
            say(note)
    else:
        say("All rows are for judging; with `bakeoff run learn=true` candidates learn from a part.")
    rows = min(judged, params.samples_per_task)
    gap = stats.smallest_gap(rows, DISAGREEMENT * rows, stats.ALPHA / 2)
    reach = f"a gap of about {gap * 100:.0f} points" if gap else "no gap"
    say(f"{rows:,} rows can settle {reach} between two models that differ on a fifth of rows.")
