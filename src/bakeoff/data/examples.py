"""From a task and one row of its table to the example that a model is asked about."""

import re
import unicodedata
from collections.abc import Sequence

from bakeoff.config import Pin, Task
from bakeoff.data.tables import fold
from bakeoff.errors import ConfigError
from bakeoff.files import digest, sha256
from bakeoff.records import Example, Question

# `${x}` and `{{x}}` are plain text.
_QUOTE = re.compile(r"(?<![${])\{([\w -]+)\}(?!\})")
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0{1,2}")
YES_NO = {
    **dict.fromkeys(("no", "n", "false", "f", "0"), 0),
    **dict.fromkeys(("yes", "y", "true", "t", "1"), 1),
}


def canonical(label: str) -> str:
    """One spelling for labels that differ only in case, spacing, a full stop or a `.0`."""
    folded = fold(label)
    folded = folded.removesuffix(".") or folded
    return number[1] if (number := _WHOLE_NUMBER.fullmatch(folded)) else folded


def spellings(task: Task) -> dict[str, int]:
    """The index of the option that each canonical cell value stands for."""
    known = {canonical(code): index for index, code in enumerate(task.codes or task.labels)}
    if len(known) < len(task.labels) or "" in known:
        raise ConfigError(f"Task {task.name} has an empty option, or two that are spelt alike.")
    return YES_NO if task.type == "noul" and not task.codes else known


def question_hash(task: Task) -> str:
    return digest(
        task.type, task.question, task.text, task.labels, task.descriptions, task.shuffle_options
    )


def quoted_columns(question: str) -> list[str]:
    return list(dict.fromkeys(_QUOTE.findall(question)))


def input_columns(task: Task) -> list[str]:
    """The columns that the model sees: those of the text, then those that the question quotes."""
    columns = [*task.text, *quoted_columns(task.question)]
    if fold(task.label) in map(fold, columns):
        raise ConfigError(f"Task {task.name} would show the model its label column '{task.label}'.")
    return columns


def tidy(task: Task, cells: Sequence[str]) -> list[str]:
    """Drop what differs between two savings of one table. A pinned file is taken as it is."""
    return list(cells if isinstance(task.file, Pin) else map(_tidy_cell, cells))


def _tidy_cell(cell: str) -> str:
    if "\r" in cell:
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", cell.replace("\xa0", " ").strip())


def content_key(inputs: Sequence[str]) -> str:
    """Stands for the row number in a table that is edited, so that answers outlive edits."""
    return sha256("\x1f".join(inputs))[:16]


def example_id(task: Task, key: str) -> str:
    return f"{task.name}:{task.split}:{key}" if task.split else f"{task.name}:{key}"


def build(
    task: Task, inputs: Sequence[str], key: str, seed: int, gold: int, baseline: int | None = None
) -> Example:
    """`inputs` are the tidied cells of `input_columns`."""
    texts = dict(zip(task.text, inputs, strict=False))
    quoted = dict(zip(quoted_columns(task.question), inputs[len(task.text) :], strict=True))
    labels = task.labels
    order = list(range(len(labels)))
    if task.shuffle_options:
        order.sort(key=lambda index: sha256(f"{seed}:options:{key}:{labels[index]}"))
    identifier = example_id(task, key)
    return Example(
        id=identifier,
        task=task.name,
        question=Question(
            type=task.type,
            text=_QUOTE.sub(lambda match: quoted[match[1]], task.question),
            labels=labels,
            order=order,
            descriptions=task.descriptions,
        ),
        text="\n".join(f"{c}: {t}" for c, t in texts.items()) if len(texts) > 1 else inputs[0],
        seed=int(sha256(f"{seed}:{identifier}")[:8], 16),
        gold=gold,
        baseline=baseline,
    )
