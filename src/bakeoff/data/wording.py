"""How a row becomes a case. Measuring, `show` and `decide` all go through this."""

import re
from collections.abc import Sequence

from bakeoff.config import TaskType
from bakeoff.data import background
from bakeoff.files import sha256
from bakeoff.records import Case, Question, Record, Shot

# `${x}` and `{{x}}` are plain text.
_QUOTE = re.compile(r"(?<![${])\{([\w -]+)\}(?!\})")


def quoted_columns(question: str) -> list[str]:
    return list(dict.fromkeys(_QUOTE.findall(question)))


def content_key(inputs: Sequence[str]) -> str:
    """Stands for the row number in a table that is edited, so that answers outlive edits."""
    return sha256("\x1f".join(inputs))[:16]


def example_id(task: str, split: str | None, key: str) -> str:
    return f"{task}:{split}:{key}" if split else f"{task}:{key}"


class Wording(Record, frozen=True, kw_only=True):
    """A task, or one variant of it, without its table. A winner stores it."""

    name: str  # the task's
    variant: str | None = None
    type: TaskType
    question: str
    text: list[str]  # columns
    quoted: list[str] = []  # the columns that the task's own question quotes
    labels: list[str]
    descriptions: dict[str, str] = {}
    costs: list[float] | None = None
    shots: list[Shot] = []
    shots_wanted: int = 0  # of each label
    id: str | None = None  # the column of the user's own ids
    split: str | None = None
    pinned: bool = False  # its cells are taken as they are, not tidied
    shuffle_options: bool = False
    by_text: bool = False  # the option order and seed follow from a row's text, not from its id
    seed: int

    @property
    def columns(self) -> list[str]:
        return [*self.text, *self.quoted]

    def text_of(self, inputs: Sequence[str]) -> str:
        if len(self.text) == 1:
            return inputs[0]
        return "\n".join(f"{name}: {cell}" for name, cell in zip(self.text, inputs, strict=False))

    def case(
        self, inputs: Sequence[str], key: str | None = None, before: str = "", after: str = ""
    ) -> Case:
        """`inputs` are the tidied cells of `columns`, and `key` is the row's own id."""
        if self.by_text or not key:
            key = content_key(inputs)
        quoted = dict(zip(self.quoted, inputs[len(self.text) :], strict=True))
        order = list(range(len(self.labels)))
        if self.shuffle_options:
            order.sort(key=lambda index: sha256(f"{self.seed}:options:{key}:{self.labels[index]}"))
        question = _QUOTE.sub(lambda match: background.disarm(quoted[match[1]]), self.question)
        text = self.text_of(inputs)
        return Case(
            question=self._question(question, order),
            state=background.state(text, before, after),
            text="\n".join(filter(None, (*quoted.values(), before, text, after))),
            seed=int(sha256(f"{self.seed}:{example_id(self.name, self.split, key)}")[:8], 16),
        )

    def general_question(self) -> Question:
        """The question apart from any row."""
        return self._question(self.question, list(range(len(self.labels))))

    def _question(self, text: str, order: list[int]) -> Question:
        return Question(
            type=self.type,
            text=text,
            labels=self.labels,
            order=order,
            descriptions=self.descriptions,
            costs=self.costs,
            shots=self.shots,
        )
