"""Read a results folder written by LocalJev's bake-off."""

from pathlib import Path

import msgspec

from bakeoff import files
from bakeoff.config import TaskType
from bakeoff.errors import DataError
from bakeoff.records import Attempt, Manifest, Results, Row, TaskInfo
from bakeoff.store import folder

_TASKS = {
    "ag_news": TaskInfo(
        type="choice", labels=["world", "sports", "business", "science_technology"]
    ),
    "boolq": TaskInfo(type="noul", labels=["no", "yes"]),
    "sst5": TaskInfo(
        type="score", labels=["very negative", "negative", "neutral", "positive", "very positive"]
    ),
}


class _Attempt(msgspec.Struct, rename="camel"):
    ms: float | None = None
    status: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cached_tokens: int | None = None
    backend_seconds: float | None = None
    finish_reason: str | None = None
    reasoning_characters: int | None = None
    request_hash: str | None = None
    response_hash: str | None = None


class _Answer(msgspec.Struct):
    type: TaskType


class _Row(msgspec.Struct, rename="camel"):
    model: str
    background_words: int
    task: str
    example_id: str
    gold: int
    ok: bool
    elapsed_ms: float
    labels: list[str] = []
    state_hash: str | None = None
    answer: _Answer | None = None
    probabilities: list[float] | None = None
    prediction: int | None = None
    attempts: list[_Attempt] = []
    attempt_count: int = 0


class _Config(msgspec.Struct, rename="camel"):
    cache_mode: str = "unknown"
    seed: int | None = None


class _Manifest(msgspec.Struct, rename="camel"):
    config: _Config | None = None
    expected_results: int | None = None
    limit: int | None = None


def wrote(path: Path) -> bool:
    return "format_version" not in folder.raw_manifest(path)


def read(path: Path) -> Results:
    theirs = files.read_json(path / "manifest.json", _Manifest)
    config = theirs.config or _Config()
    rows = list(folder.lines(path / "results.jsonl", _Row))
    tasks = {row.task: _TASKS[row.task] for row in rows if row.task in _TASKS}
    for row in rows:
        if row.task not in tasks and row.answer and row.labels:
            tasks[row.task] = TaskInfo(type=row.answer.type, labels=row.labels)
    if strange := {row.task for row in rows} - set(tasks):
        raise DataError(f"{path} does not say what kind of task {min(strange)} is.")
    # Nothing says which machine it was, so its times are ranked with no other folder's.
    machine = f"localjev-{files.file_sha256(path / 'results.jsonl')[:8]}"
    converted = (
        Row(
            model=row.model,
            readout="json",
            cache_policy=config.cache_mode,
            background_words=row.background_words,
            seed=config.seed,
            machine=machine,
            task=row.task,
            example_id=row.example_id,
            gold=row.gold,
            labels=tasks[row.task].labels,
            state_hash=row.state_hash,
            ok=row.ok,
            error=None if row.ok else "failed",  # their message may quote the input
            probabilities=row.probabilities,
            prediction=row.prediction,
            elapsed_ms=row.elapsed_ms,
            attempts=[
                Attempt(**msgspec.structs.asdict(attempt), kind="corrective" if index else "first")
                for index, attempt in enumerate(row.attempts or [_Attempt()] * row.attempt_count)
            ],
        )
        for row in rows
    )
    manifest = Manifest(expected_results=theirs.expected_results, limit=theirs.limit, tasks=tasks)
    return folder.checked(path, manifest, converted, [])
