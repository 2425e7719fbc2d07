"""A task's wordings: its own, and its variants with their examples."""

import statistics
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from bakeoff.config import Params, Pin, Task
from bakeoff.data.sample import Example
from bakeoff.data.wording import Wording, quoted_columns
from bakeoff.records import Shot


def own_wording(task: Task, seed: int, *, by_text: bool, costs: list[float] | None) -> Wording:
    return Wording(
        name=task.name,
        type=task.type,
        question=task.question,
        text=task.text,
        quoted=quoted_columns(task.question),
        labels=task.labels,
        descriptions=task.descriptions,
        costs=costs,
        id=task.id,
        split=task.split,
        pinned=isinstance(task.file, Pin),
        shuffle_options=task.shuffle_options,
        by_text=by_text,
        seed=seed,
    )


def wordings(
    task: Task, params: Params, counts: Counter[int], training: Sequence[Example]
) -> list[Wording]:
    """`counts` are the table's rows by label."""
    own = own_wording(task, params.seed, by_text=params.learn, costs=_costs(task, counts))
    if training:  # calibration removes the bias of one order, and examples stay in the prefix
        own = replace(own, shuffle_options=False)
    found = [own]
    for name, variant in task.variants.items():
        described = own.descriptions | variant.options
        wording = replace(
            own,
            variant=name,
            shots_wanted=variant.shots,
            question=variant.question or own.question,
            descriptions={label: text for label, text in described.items() if text},
        )
        found.append(replace(wording, shots=_shots(wording, training, variant.shots)))
    return found


def _costs(task: Task, counts: Counter[int]) -> list[float] | None:
    if not task.miss_cost:
        return None
    if isinstance(task.miss_cost, dict):
        return [task.miss_cost.get(label, 1.0) for label in task.labels]
    if task.balance:  # the sample gives every label the same weight already
        return None
    most = max(counts.values())
    return [most / (counts[label] or most) for label in range(len(task.labels))]


def _shots(wording: Wording, training: Sequence[Example], each: int) -> list[Shot]:
    """The first rows of each label, those of ordinary length before the long ones."""
    if not (each and training):
        return []
    lengths = [sum(map(len, example.inputs)) for example in training]
    median = statistics.median(lengths)
    taken: Counter[int] = Counter()
    chosen = []
    for index in sorted(range(len(training)), key=lambda index: lengths[index] > median):
        example = training[index]
        taken[example.gold] += 1
        if taken[example.gold] <= each:
            case = wording.case(example.inputs, example.key)
            shot = Shot(state=case.state, question=case.question.text, label=example.gold)
            chosen.append((taken[example.gold], shot))
    # Round by round, so that the last examples, which sway a model most, are of every label.
    return [shot for _, shot in sorted(chosen, key=lambda pair: pair[0])]
