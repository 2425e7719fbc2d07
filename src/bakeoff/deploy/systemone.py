"""Jev's typed questions, answered only where they are the ones that were measured."""

from collections.abc import Mapping
from typing import Annotated, Any

import msgspec

from bakeoff.data.tables import fold
from bakeoff.data.tables.base import as_text
from bakeoff.data.wording import Wording
from bakeoff.errors import DataError


class Question(msgspec.Struct):
    type: str
    instructions: Any = None
    criteria: dict[str, Any] | list[Any] | None = None


class Request(msgspec.Struct):
    state: str | dict[str, Any] | list[Any]
    questions: Annotated[dict[str, Question], msgspec.Meta(min_length=1)]
    assets: dict[str, Any] | None = None


def measured(task: Wording) -> Question:
    """The question as a client should send it."""
    meanings = task.descriptions
    criteria: dict[str, Any] | list[Any] | None
    if task.type == "choice":
        criteria = {label: meanings.get(label) for label in task.labels}
    elif task.type == "score":
        criteria = list(task.labels)
    else:
        criteria = {str(word == "yes").lower(): text for word, text in meanings.items()} or None
    return Question(task.type, task.question, criteria)


def row(task: Wording, asked: Question, state: object) -> dict[str, Any]:
    """The columns that a request stands for. What it leaves out is taken to be as measured."""
    if asked.type != task.type:
        raise DataError(f"{task.name} is a {task.type} question.")
    if not _same_options(task, asked.criteria):
        raise DataError(f"{task.name} was measured with other options or descriptions.")
    cells = dict(state) if isinstance(state, Mapping) else {}
    if isinstance(state, str):
        cells[task.text[0]] = state
    if asked.instructions is not None:
        instructions = as_text(asked.instructions)
        cells = _quoted_in(task, instructions) | cells
        filled = task.question
        for column in task.quoted:
            filled = filled.replace(f"{{{column}}}", as_text(cells.get(column)))
        if fold(instructions) not in (fold(task.question), fold(filled)):
            raise DataError(f"{task.name} was measured with other instructions.")
    if not all(column in cells for column in task.columns):
        raise DataError(f"{task.name} needs a state with the keys {', '.join(task.columns)}.")
    return cells


def _quoted_in(task: Wording, instructions: str) -> dict[str, str]:
    """The cell that stands where the question quotes its one column."""
    if len(task.quoted) != 1 or fold(instructions) == fold(task.question):
        return {}
    before, _, after = task.question.partition(f"{{{task.quoted[0]}}}")
    return {task.quoted[0]: instructions.removeprefix(before).removesuffix(after)}


def _same_options(task: Wording, given: dict[str, Any] | list[Any] | None) -> bool:
    meanings = task.descriptions
    if given is None:
        return True
    if task.type == "score":
        return (
            isinstance(given, list)
            and len(given) == len(task.labels)
            and all(
                _among(level, label, meanings.get(label), f"{label}: {meanings.get(label)}")
                for level, label in zip(given, task.labels, strict=True)
            )
        )
    if not isinstance(given, dict):
        return False
    if task.type == "noul":
        words = {"true": "yes", "false": "no"}
        given = dict.fromkeys(task.labels) | {words.get(k, k): text for k, text in given.items()}
    return set(given) == set(task.labels) and all(
        not text or _among(text, label, meanings.get(label)) for label, text in given.items()
    )


def _among(text: object, *known: str | None) -> bool:
    return fold(as_text(text)) in [fold(each) for each in known if each]
