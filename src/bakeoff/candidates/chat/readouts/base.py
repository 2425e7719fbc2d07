"""What all readouts share.

A readout is a generator: it yields a prompt, is sent the reply, and at last returns a reading.
It does no input or output, so measuring, `show` and `decide` all run the same code.
"""

from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Literal

from bakeoff.candidates.chat.recipe import Recipe
from bakeoff.records import Question
from bakeoff.servers.chat import Completion, Prompt


@dataclass(frozen=True)
class Reading:
    probabilities: list[float]  # in label order, summing to 1
    label_mass: float | None = None
    unseen_labels: int | None = None
    words: dict[int, float] | None = None


Steps = Generator[Prompt, Completion, Reading]


def shown(question: Question, recipe: Recipe) -> list[str]:
    """Each label with its description, in label order."""
    meanings = question.descriptions
    return [
        recipe.described.format(label=label, meaning=meanings[label])
        if meanings.get(label)
        else label
        for label in question.labels
    ]


def problem(values: Sequence[object], count: int) -> Literal["count", "range", "zero"] | None:
    """Why `values` are not `count` probabilities."""
    if len(values) != count:
        return "count"
    if not all(isinstance(v, int | float) and type(v) is not bool and 0 <= v <= 1 for v in values):
        return "range"
    return None if count == 1 or any(values) else "zero"


def in_label_order(question: Question, values: Sequence[float]) -> list[float]:
    """Normalise one probability of yes, or one number per option as the model saw them."""
    if len(values) == 1:
        return [1.0 - values[0], float(values[0])]
    total = sum(values)
    return [value / total for _, value in sorted(zip(question.order, values, strict=True))]
