"""`bakeoff add-task`."""

import re
import unicodedata
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from bakeoff import catalog
from bakeoff.config import MAX_OPTIONS, Task, parse
from bakeoff.console import say
from bakeoff.data import examples, hub, tables
from bakeoff.data.survey import survey
from bakeoff.errors import ConfigError, DataError
from bakeoff.project import dial
from bakeoff.project.models import stored_path
from bakeoff.scoring import stats

# As production would run a task.
OWN_SETTINGS = {
    "background_words": [0],
    "cache_policies": ["shared-prefix"],
    "samples_per_task": 600,
}
DISAGREEMENT = 0.2  # the share of rows on which two candidates are taken to differ
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def add(path: Path, given: dict[str, Any]) -> None:
    """`given` holds the task's keys as the command line had them."""
    values = {key: value for key, value in given.items() if value}
    table = hub.locate(values["file"])
    values["file"] = stored_path(table)
    kind = {"yesno": "noul"}.get(values.get("type", ""), values.get("type"))
    if not values.get("options") and kind != "noul":
        columns = [*values["text"], values["label"]]
        labels = _labels(table, columns, values.get("encoding", "utf-8-sig"))
        kind = kind or _infer_type(labels)
        if kind != "noul":
            values["options"] = _in_order(labels, kind)
    values = {"type": None} | values | {"type": kind or "score"}
    task = parse(Task, values | {"name": path.stem}, "the task")

    found = survey(task, table)
    counts = Counter(gold for _, gold, _ in found.rows.values())
    classes = ", ".join(f"{label} {counts[index]:,}" for index, label in enumerate(task.labels))
    say(f"{task.name}: a {task.type} task of {len(found.rows):,} rows ({classes}).")
    for cause, count in found.left_out.items():
        say(f"Left out, {cause}: {count:,}.")

    current = catalog.read_yaml(catalog.PARAMS)
    others = [name for name in current["tasks"] if name != task.name]
    real = [name for name in others if not catalog.task(name).demo]
    changes: dict[str, Any] = {"tasks": [*real, task.name]}
    if real != others:
        say("Your task replaces the starter's: demonstration data stays out of your verdict.")
        changes |= {} if real else OWN_SETTINGS
    rows = min(len(found.rows), (current | changes)["samples_per_task"])
    gap = stats.smallest_gap(rows, DISAGREEMENT * rows, stats.ALPHA / 2)
    reach = f"a gap of about {gap * 100:.0f} points" if gap else "no gap"
    say(f"{rows:,} rows can settle {reach} between two models that differ on a fifth of rows.")
    dial.write_file(path, values)
    dial.save(changes)


def _labels(table: Path, columns: list[str], encoding: str) -> dict[str, str]:
    """Each canonical label with its commonest spelling."""
    spellings: dict[str, Counter[str]] = defaultdict(Counter)
    for cell, count in Counter(row[-1] for _, row in tables.read(table, columns, encoding)).items():
        if key := examples.canonical(cell):
            spellings[key][key if _NUMBER.fullmatch(key) else _spelling(cell)] += count
        if len(spellings) > MAX_OPTIONS:
            raise DataError(f"Column '{columns[-1]}' has over {MAX_OPTIONS} labels, the limit.")
    if len(spellings) < 2:
        found = ", ".join(spellings) or "none"
        raise DataError(f"Column '{columns[-1]}' needs at least two labels; found {found}.")
    return {
        key: max(sorted(own, reverse=True), key=own.__getitem__) for key, own in spellings.items()
    }


def _spelling(cell: str) -> str:
    return " ".join(unicodedata.normalize("NFC", cell).split())


def _infer_type(labels: dict[str, str]) -> str:
    if {examples.YES_NO.get(key) for key in labels} == {0, 1}:
        return "noul"
    if not all(_NUMBER.fullmatch(key) for key in labels):
        return "choice"
    if any(set(labels) == {str(start + n) for n in range(len(labels))} for start in (0, 1)):
        return "score"
    raise ConfigError(
        f"The labels {', '.join(sorted(labels)[:20])} could be levels or names; "
        "give --type score or --type choice."
    )


def _in_order(labels: dict[str, str], kind: str) -> list[str]:
    if all(_NUMBER.fullmatch(key) for key in labels):
        return sorted(labels, key=lambda key: (float(key), key))
    if kind == "score":
        raise ConfigError(f"Give --levels, lowest first, from {', '.join(labels.values())}.")
    return [labels[key] for key in sorted(labels)]
