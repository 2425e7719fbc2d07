"""One pass over a task's table: which rows can be used, and what is wrong with the others."""

import ast
import functools
import itertools
import json
import warnings
from array import array
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from bakeoff.config import Pin, Task
from bakeoff.data import examples, split, tables
from bakeoff.data.tables.base import as_text
from bakeoff.data.wording import content_key
from bakeoff.errors import ConfigError, DataError, some

LISTED_ROWS = 50
_UNREADABLE = "unreadable"
_EMPTY = "empty text"
_TOO_LONG = "too long"
_LONGEST_LIST = 10_000  # characters in a cell that is tried as a list of labels

# All that a row comes to before the labels are known: its number, its label cell, its key, its
# family, its own id, and what is wrong with it or "".
Entry = tuple[int, str, str, bytes, str, str]


@dataclass(frozen=True)
class Survey:
    """The usable rows, without their text, so that a large table stays on disk."""

    rows: split.Rows
    left_out: dict[str, int]


def opened(task: Task, path: Path) -> AbstractContextManager[tables.Table]:
    """Its columns are the inputs, then the label, id and baseline, which default to the label."""
    extras = [task.label, task.id or task.label, task.baseline or task.label]
    return tables.opened(path, examples.input_columns(task) + extras, task.encoding)


def cells(task: Task, path: Path, numbers: Container[int]) -> Iterator[tuple[int, list[str]]]:
    """The cells of those columns, for the rows with these numbers."""
    spellings = examples.spellings(task)
    with opened(task, path) as table:
        for number, row, problem in table.rows:
            if number in numbers and not problem:
                wanted = [row[position] for position in table.positions]
                if (baseline := wanted[-1]).startswith("["):
                    listed = _labels(baseline, spellings)
                    wanted[-1] = listed[0] if len(listed) == 1 else baseline
                yield number, wanted


def survey(task: Task, path: Path, families: bool = True) -> Survey:
    """Families take a fifth of the time, and only learning needs them."""
    with opened(task, path) as table:
        return judge(task, path, entries(task, table, families))


def entries(task: Task, table: tables.Table, families: bool = True) -> Iterator[Entry]:
    """Needs no option of the task, so that add-task can find them in the same pass."""
    *input_positions, label_at, id_at, _ = table.positions
    if label_at in input_positions:
        raise ConfigError(f"Task {task.name} would show the model its label column '{task.label}'.")
    text_columns = len(task.text)
    tidy = str if isinstance(task.file, Pin) else examples.tidy_cell
    for position, (number, row, problem) in enumerate(table.rows):
        inputs = [tidy(row[at]) for at in input_positions]
        texts = inputs[:text_columns]
        if problem or not any(texts):
            yield number, "", "", b"", "", problem or _EMPTY
            continue
        too_long = task.max_chars and sum(map(len, texts)) > task.max_chars
        yield (
            number,
            row[label_at][:_LONGEST_LIST],
            str(position) if task.split else content_key(inputs),
            split.family(texts) if families else b"",
            row[id_at].strip() if task.id else "",
            _TOO_LONG if too_long else "",
        )


def labels_in(cell: str) -> list[str]:
    """Labelling tools save a list even where a row has one label: `["spam"]` or `['spam']`."""
    text = cell.strip()
    if text.startswith("[") and text.endswith("]"):
        for parse in (json.loads, ast.literal_eval):
            try:
                with warnings.catch_warnings(action="ignore"):
                    value = parse(text)
                if isinstance(value, list):
                    return list(dict.fromkeys(filter(str.strip, map(as_text, value))))
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                pass
    return [cell] if text else []


def _labels(cell: str, spellings: dict[str, int]) -> list[str]:
    return [cell] if examples.canonical(cell) in spellings else labels_in(cell)


def judge(task: Task, path: Path, found: Iterable[Entry]) -> Survey:
    spellings = examples.spellings(task)

    @functools.lru_cache(2**14)
    def gold_of(cell: str) -> int | str:
        """The option, or why there is none."""
        if len(listed := _labels(cell, spellings)) != 1:
            return "several labels" if listed else "empty label"
        return spellings.get(examples.canonical(listed[0]), "unknown label")

    numbers = array("q")
    golds: dict[str, int] = {}  # by key, in the table's order
    families: list[bytes] = []
    ids: dict[str, None] = {}
    by_id = task.id and not task.split
    problems: dict[str, list[str]] = defaultdict(list)
    left_out: Counter[str] = Counter()
    disputed: dict[str, list[int]] = defaultdict(list)

    for number, label, key, family, own_id, problem in found:
        if problem == _EMPTY:
            problems[problem].append(str(number))
        elif problem and problem != _TOO_LONG:
            problems[_UNREADABLE].append(problem)
        elif isinstance(gold := gold_of(label), str):
            shown = f" ({label.strip()[:40]!r})" if gold != "empty label" else ""
            problems[gold].append(f"{number}{shown}")
        elif problem:
            left_out[problem] += 1
        elif key in golds:
            if golds[key] == gold:
                left_out["repeated"] += 1
            else:
                disputed[key].append(number)
        elif by_id and (not own_id or own_id in ids):
            problems["empty or repeated id"].append(str(number))
        else:
            numbers.append(number)
            golds[key] = gold
            families.append(family)
            if by_id:
                ids[own_id] = None

    if disputed:
        first = {key: number for key, number in zip(golds, numbers, strict=True) if key in disputed}
        for key, others in disputed.items():
            problems["one text with two labels"] += map(str, [first[key], *others])
    kept = bytes(key not in disputed for key in golds)
    rows = split.Rows(
        array("q", itertools.compress(numbers, kept)),
        list(itertools.compress(ids if by_id else golds, kept)),
        list(itertools.compress(golds.values(), kept)),
        list(itertools.compress(families, kept)),
    )
    if problems and not (task.skip_invalid and rows):
        raise DataError(_listing(task, path, problems))
    if not rows:
        raise DataError(f"{path} has no usable rows for task {task.name}.")
    return Survey(rows, {**left_out, **{cause: len(each) for cause, each in problems.items()}})


def _listing(task: Task, path: Path, problems: dict[str, list[str]]) -> str:
    lines = [f"{path} has rows that cannot be scored:"]
    for cause, found in problems.items():
        if cause == _UNREADABLE:
            lines += _unreadable(found)
        else:
            lines.append(f"  {cause}: row {some(found, LISTED_ROWS)}")
    if "unknown label" in problems:
        lines.append(f"The labels of task {task.name} are {some(task.codes or task.labels)}.")
    if task.skip_invalid:
        lines.append("That leaves no usable rows.")
    else:
        lines.append(
            "Correct them, or leave them out for every candidate with `skip_invalid: true` in "
            f"conf/task/{task.name}.yaml (--skip-invalid for add-task)."
        )
    return "\n".join(lines)


def unreadable_in(found: Iterable[Entry]) -> list[str]:
    return _unreadable([entry[-1] for entry in found if entry[-1] not in ("", _EMPTY, _TOO_LONG)])


def _unreadable(problems: list[str]) -> list[str]:
    """The first few in full, and where the others are. Each starts with `line N` or `row N`."""
    lines = [f"  {problem}" for problem in problems[:5]]
    if others := [problem.split()[1].rstrip(":") for problem in problems[5:]]:
        lines.append(f"  {_UNREADABLE} too: row {some(others, LISTED_ROWS)}")
    return lines
