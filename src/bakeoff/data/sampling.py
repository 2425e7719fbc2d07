"""Choose rows and build their inputs. Every choice is a sort by SHA-256, so it repeats anywhere."""

import heapq
import itertools
from collections.abc import Sequence

import msgspec

from bakeoff.config import Background, Params, Task
from bakeoff.console import say
from bakeoff.data import background, examples, hub
from bakeoff.data.survey import Survey, cells, survey
from bakeoff.errors import ConfigError
from bakeoff.files import sha256
from bakeoff.records import Example, Sample, TaskInfo

MAX_TOTAL_WORDS = 100_000_000


def check_balance(task: Task, size: int) -> None:
    classes = len(task.labels)
    if task.balance and size % classes:
        above = size + classes - size % classes
        raise ConfigError(
            f"samples_per_task={size} cannot be balanced over the {classes} classes of "
            f"{task.name}; use a multiple of {classes}, such as {above}."
        )


def draw(params: Params, tasks: Sequence[Task], filler: Background) -> Sample:
    drawn = {task.name: _draw_task(task, params.samples_per_task, params.seed) for task in tasks}
    rounds = itertools.zip_longest(*(chosen for chosen, _ in drawn.values()))
    chosen = [example for round_ in rounds for example in round_ if example]
    if len(chosen) * sum(params.background_words) > MAX_TOTAL_WORDS:
        raise ConfigError(
            f"{len(chosen):,} rows at these lengths pass the limit of {MAX_TOTAL_WORDS:,} "
            "background words in all; lower samples_per_task or background_words."
        )
    longest = max(params.background_words)
    pool = background.passages(filler) if longest else []
    targets = {example.text for example in chosen}

    def with_states(example: Example) -> Example:
        key = f"{params.seed}:background:{example.id}"
        words = background.words(pool, targets, key, longest) if longest else []
        states = {
            count: background.state(example.text, words[:count], params.target_position)
            for count in params.background_words
        }
        return msgspec.structs.replace(example, states=states)

    return Sample(
        examples=[with_states(example) for example in chosen],
        tasks={name: info for name, (_, info) in drawn.items()},
        background=hub.describe(filler.file) if longest else {},
    )


def _draw_task(task: Task, size: int, seed: int) -> tuple[list[Example], TaskInfo]:
    path = hub.locate(task.file)
    found = survey(task, path)
    if len(found.rows) < size and not task.balance:
        say(f"{task.name}: using all {len(found.rows):,} rows, fewer than the {size:,} asked for.")
    numbers = _choose(task, found, size, seed)
    spellings = examples.spellings(task)
    chosen = []
    for number, (*raw, _, _, present) in cells(task, path):
        if number in numbers:
            key, gold, _ = found.rows[number]
            baseline = spellings.get(examples.canonical(present), -1) if task.baseline else None
            chosen.append(examples.build(task, examples.tidy(task, raw), key, seed, gold, baseline))
    chosen.sort(key=lambda example: sha256(f"{seed}:execution:{example.id}"))
    return chosen, TaskInfo(
        type=task.type,
        labels=task.labels,
        question_hash=examples.question_hash(task),
        source=hub.describe(task.file),
        rows=len(found.rows),
        left_out=found.left_out,
        demo=task.demo,
    )


def _choose(task: Task, found: Survey, size: int, seed: int) -> set[int]:
    prefix = f"{seed}:sample:{examples.example_id(task, '')}"

    def rank(number: int) -> str:
        return sha256(prefix + found.rows[number][0])

    if not task.balance:
        return set(heapq.nsmallest(size, found.rows, key=rank))
    check_balance(task, size)
    classes: list[list[int]] = [[] for _ in task.labels]
    for number, (_, gold, _) in found.rows.items():
        classes[gold].append(number)
    if size > (most := min(map(len, classes)) * len(classes)):
        raise ConfigError(
            f"samples_per_task={size} cannot be balanced: the rarest class of {task.name} "
            f"allows at most {most}."
        )
    each = size // len(classes)
    return {number for members in classes for number in heapq.nsmallest(each, members, key=rank)}
