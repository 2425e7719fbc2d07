"""A version 1 winner: a task's file, a chat model, and a threshold on the raw probability."""

from typing import Any

import msgspec
from msgspec.structs import replace

from bakeoff import files
from bakeoff.candidates.base import SMOKE_TEXT
from bakeoff.config import Task
from bakeoff.data import background, variants
from bakeoff.migrations.chat import Plain, chat_of_version_1
from bakeoff.records import Case, Record


class _Stored(Record, frozen=True, kw_only=True):
    verdict: str
    accuracy: float
    task: Task
    model: Plain
    identity: Plain
    checks: Plain
    request: Plain
    cache_policy: str
    seed: int
    longest_tokens: int
    calibration: Plain | None
    threshold: float | None
    target_accuracy: float
    prompt_hash: str


def migrated(stored: dict[str, Any]) -> dict[str, Any] | None:
    """The fields of today's winner; None if it would not send the requests that were measured."""
    old = msgspec.convert(stored, _Stored)
    task = variants.own_wording(old.task, old.seed, by_text=False, costs=None)
    asking = (old.checks, old.request, old.cache_policy, old.longest_tokens)
    spec = chat_of_version_1(old.model, old.identity, *asking, old.calibration)
    # Its hash is of a row with empty cells and an empty id, sent with no reference.
    question = task.case([""] * len(task.columns)).question
    if task.shuffle_options:
        ranks = [files.sha256(f"{old.seed}:options::{label}") for label in task.labels]
        question = replace(question, order=sorted(question.order, key=ranks.__getitem__))
    case = Case(question=question, state=background.state(SMOKE_TEXT), text=SMOKE_TEXT)
    request = replace(spec, cache_policy="shared-prefix").first_request(case)
    if files.digest(request) != old.prompt_hash:
        return None
    return {
        "verdict": old.verdict,
        "accuracy": old.accuracy,
        "target_accuracy": old.target_accuracy,
        "threshold": old.threshold,
        "threshold_on": "raw_probabilities",
        "task": task,
        "model": spec,
    }
