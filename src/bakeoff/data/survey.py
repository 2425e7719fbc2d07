"""One pass over a task's table: which rows can be used, and what is wrong with the others."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from bakeoff.config import Task
from bakeoff.data import examples, split, tables
from bakeoff.errors import DataError

LISTED_ROWS = 50


@dataclass(frozen=True)
class Survey:
    """The usable rows, without their text, so that a large table stays on disk."""

    rows: dict[int, tuple[str, int, bytes]]  # row number: key, gold label, family
    left_out: dict[str, int]


def cells(task: Task, path: Path) -> Iterator[tuple[int, list[str]]]:
    """Each row's inputs, then its label, id and baseline, which default to the label."""
    extras = [task.label, task.id or task.label, task.baseline or task.label]
    return tables.read(path, examples.input_columns(task) + extras, task.encoding)


def survey(task: Task, path: Path) -> Survey:
    spellings = examples.spellings(task)
    label_of = functools.cache(lambda cell: spellings.get(examples.canonical(cell)))
    rows: dict[int, tuple[str, int, bytes]] = {}
    first_with_text: dict[str, int] = {}
    ids: set[str] = set()
    problems: dict[str, list[str]] = defaultdict(list)
    left_out: Counter[str] = Counter()
    disputed: dict[int, list[int]] = defaultdict(list)

    for position, (number, (*raw, label, own_id, _)) in enumerate(cells(task, path)):
        inputs = examples.tidy(task, raw)
        texts = inputs[: len(task.text)]
        if not any(texts):
            problems["empty text"].append(str(number))
        elif not label.strip():
            problems["empty label"].append(str(number))
        elif (gold := label_of(label)) is None:
            problems["unknown label"].append(f"{number} ({label.strip()[:40]!r})")
        elif task.max_chars and sum(map(len, texts)) > task.max_chars:
            left_out["too long"] += 1
        elif task.split:
            rows[number] = (str(position), gold, split.family(texts))
        elif (first := first_with_text.get(key := examples.content_key(inputs))) is not None:
            if rows[first][1] == gold:
                left_out["repeated"] += 1
            else:
                disputed[first].append(number)
        elif task.id and (not own_id.strip() or own_id.strip() in ids):
            problems["empty or repeated id"].append(str(number))
        else:
            first_with_text[key] = number
            if task.id:
                ids.add(key := own_id.strip())
            rows[number] = (key, gold, split.family(texts))

    for first, others in disputed.items():
        del rows[first]
        problems["one text with two labels"] += map(str, [first, *others])
    if problems and not task.skip_invalid:
        raise DataError(_listing(task, path, problems))
    if not rows:
        raise DataError(f"{path} has no usable rows for task {task.name}.")
    return Survey(rows, {**left_out, **{cause: len(found) for cause, found in problems.items()}})


def _listing(task: Task, path: Path, problems: dict[str, list[str]]) -> str:
    lines = [f"{path} has rows that cannot be scored:"]
    for cause, found in problems.items():
        more = f" and {len(found) - LISTED_ROWS:,} more" if len(found) > LISTED_ROWS else ""
        lines.append(f"  {cause}: row {', '.join(found[:LISTED_ROWS])}{more}")
    if "unknown label" in problems:
        lines.append(f"The labels of task {task.name} are {', '.join(task.codes or task.labels)}.")
    lines.append(
        "Correct them, or leave them out for every candidate with `skip_invalid: true` in "
        f"conf/task/{task.name}.yaml (--skip-invalid for add-task)."
    )
    return "\n".join(lines)
