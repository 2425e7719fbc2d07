"""A task's labels and columns, as its table spells them."""

import re
import unicodedata
from collections.abc import Sequence

from bakeoff.config import Pin, Task
from bakeoff.data.tables import fold
from bakeoff.data.wording import quoted_columns
from bakeoff.errors import ConfigError
from bakeoff.files import digest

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


def input_columns(task: Task) -> list[str]:
    """The columns that the model sees: those of the text, then those that the question quotes."""
    columns = [*task.text, *quoted_columns(task.question)]
    if fold(task.label) in map(fold, columns):
        raise ConfigError(f"Task {task.name} would show the model its label column '{task.label}'.")
    for name, variant in task.variants.items():
        quoted = quoted_columns(variant.question or "")
        if others := [column for column in quoted if column not in quoted_columns(task.question)]:
            raise ConfigError(
                f"Variant {name} of {task.name} quotes {{{others[0]}}}; a variant can quote only "
                "what the task's own question does, so that both are judged on the same rows."
            )
    return columns


def tidy(task: Task, cells: Sequence[str]) -> list[str]:
    """Drop what differs between two savings of one table. A pinned file is taken as it is."""
    return list(cells if isinstance(task.file, Pin) else map(tidy_cell, cells))


def tidy_cell(cell: str) -> str:
    if "\r" in cell:
        cell = cell.replace("\r\n", "\n").replace("\r", "\n")
    return unicodedata.normalize("NFC", cell.replace("\xa0", " ").strip())
