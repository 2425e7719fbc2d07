"""Choose rows and build their inputs. Every choice is a sort by a hash, so it repeats anywhere."""

import heapq
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from bakeoff.config import Background, Params, Task
from bakeoff.console import say
from bakeoff.data import background, examples, hub, split, variants
from bakeoff.data.sample import Example, Sample
from bakeoff.data.survey import cells, survey
from bakeoff.data.wording import example_id
from bakeoff.errors import ConfigError
from bakeoff.files import sha256
from bakeoff.records import TaskInfo

T = TypeVar("T")
MAX_TOTAL_WORDS = 100_000_000
LARGE_TABLE_BYTES = 8 * 2**20


def check_balance(task: Task, size: int) -> None:
    classes = len(task.labels)
    if task.balance and size % classes:
        above = size + classes - size % classes
        raise ConfigError(
            f"samples_per_task={size} cannot be balanced over the {classes} classes of "
            f"{task.name}; use a multiple of {classes}, such as {above}."
        )


def draw(params: Params, tasks: Sequence[Task], filler: Background) -> Sample:
    parts = [_draw_task(task, params) for task in tasks]
    sample = Sample(
        examples=_in_turn(part.examples for part in parts),
        training={name: rows for part in parts for name, rows in part.training.items()},
        wordings={name: found for part in parts for name, found in part.wordings.items()},
        tasks={name: info for part in parts for name, info in part.tasks.items()},
        large=[name for part in parts for name in part.large],
    )
    return _buried(sample, params, filler) if any(params.background_words) else sample


def _draw_task(task: Task, params: Params) -> Sample:
    path, seed = hub.locate(task.file), params.seed
    found = survey(task, path, families=params.learn)
    rows = found.rows
    if params.learn:
        division = split.divide(task, rows, seed)
    else:
        division = split.Division(list(range(len(rows))))

    def judging_order(at: int) -> object:
        key = rows.keys[at]
        if params.learn:  # by the text, so that tasks on one table take the same rows
            return split.draw(seed, "sample", rows.families[at]), key
        return sha256(f"{seed}:sample:{example_id(task.name, task.split, key)}")

    def training_order(at: int) -> object:
        return split.draw(seed, "training", rows.families[at]), rows.keys[at]

    learnt = _first(task, rows, division.training, split.MAX_TRAINING_ROWS, training_order)
    for note in (*division.notes, *split.unlearnt(task, rows, learnt)):
        say(note)
    size, judgeable = _size(task, params, [rows.golds[at] for at in division.judged])
    judged = _first(task, rows, division.judged, size, judging_order)

    spellings = examples.spellings(task)
    wanted = {rows.numbers[at]: at for at in (*judged, *learnt)}
    read = {}
    for number, (*raw, _, _, present) in cells(task, path, wanted):
        at = wanted[number]
        read[at] = Example(
            id=example_id(task.name, task.split, rows.keys[at]),
            task=task.name,
            key=rows.keys[at],
            inputs=examples.tidy(task, raw),
            gold=rows.golds[at],
            baseline=spellings.get(examples.canonical(present), -1) if task.baseline else None,
        )
    chosen = [replace(read[at], rank=rank) for rank, at in enumerate(judged)]
    if task.split and not (params.race or params.learn):  # as in LocalJev's published run
        chosen.sort(key=lambda example: sha256(f"{seed}:execution:{example.id}"))
    training = [replace(read[at], fold=split.fold(seed, rows.families[at])) for at in learnt]
    counts = Counter(rows.golds)
    wordings = variants.wordings(task, params, counts, training)
    alike = len(rows) - len(division.judged) - len(division.training)
    info = TaskInfo(
        type=task.type,
        labels=task.labels,
        question_hash=examples.question_hash(task),
        source=hub.describe(task.file),
        rows=len(rows),
        left_out=found.left_out | ({"near duplicate": alike} if alike else {}),
        demo=task.demo,
        question=task.question,
        variants={each.variant: each.question for each in wordings if each.variant},
        costs=wordings[0].costs,
        balanced=task.balance,
        training_rows=len(training),
        judgeable_rows=judgeable,
        sampled_rows=len(chosen),
    )
    return Sample(
        examples=chosen,
        training={task.name: training},
        wordings={task.name: wordings},
        tasks={task.name: info},
        large=[task.name] if path.stat().st_size > LARGE_TABLE_BYTES else [],
    )


def _size(task: Task, params: Params, golds: list[int]) -> tuple[int, int]:
    """How many rows to take, and the most that could be taken."""
    size, most = params.samples_per_task, len(golds)
    if task.balance:
        counts = Counter(golds)
        most = min(counts[label] for label in range(len(task.labels))) * len(task.labels)
        if size > most and not (most and (params.race or params.learn)):
            raise ConfigError(
                f"samples_per_task={size} cannot be balanced: the rarest class of {task.name} "
                f"allows at most {most}."
            )
    if size > most and not params.race:
        say(f"{task.name}: using all {most:,} rows, fewer than the {size:,} asked for.")
    return min(size, most), most


def _first(
    task: Task, rows: split.Rows, places: list[int], size: int, order: Callable[[int], Any]
) -> list[int]:
    """The first `size` of `places` in `order`. For a balanced task they go round the labels."""
    if not task.balance:
        return heapq.nsmallest(size, places, key=order)
    classes: list[list[int]] = [[] for _ in task.labels]
    for at in places:
        classes[rows.golds[at]].append(at)
    return _in_turn(heapq.nsmallest(size, members, key=order) for members in classes)[:size]


def _in_turn(lists: Iterable[list[T]]) -> list[T]:
    return [item for round_ in itertools.zip_longest(*lists) for item in round_ if item is not None]


def _buried(sample: Sample, params: Params, filler: Background) -> Sample:
    lengths = [count for count in params.background_words if count]
    if len(sample.examples) * sum(lengths) > MAX_TOTAL_WORDS:
        raise ConfigError(
            f"{len(sample.examples):,} rows at these lengths pass the limit of {MAX_TOTAL_WORDS:,} "
            "background words in all; lower samples_per_task or background_words."
        )
    pool = background.passages(filler)
    targets = {sample.wordings[each.task][0].text_of(each.inputs) for each in sample.examples}

    def surrounded(example: Example) -> Example:
        key = f"{params.seed}:background:{example.id}"
        words = background.words(pool, targets, key, max(lengths))
        around = {n: background.halves(words[:n], params.target_position) for n in lengths}
        return replace(example, around=around)

    buried = [surrounded(example) for example in sample.examples]
    return replace(sample, examples=buried, background=hub.describe(filler.file))
