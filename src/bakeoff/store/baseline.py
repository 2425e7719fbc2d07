"""What `gate` needs of a run, as one small file. It holds no text, and ids only as hashes."""

from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import msgspec

from bakeoff import files
from bakeoff.errors import DataError
from bakeoff.records import Key, Manifest, Record, Results, Row, TaskInfo, check_format, key_of
from bakeoff.scoring.pairing import disturbed, group

VERSION = 1
FAILED, NOT_ASKED = -1, -2

Index = Annotated[int, msgspec.Meta(ge=0)]


class _Cell(Record, frozen=True, kw_only=True):
    key: Key
    disturbed: bool
    predictions: list[Annotated[int, msgspec.Meta(ge=NOT_ASKED)]]  # of its sample's first inputs
    ms: list[Annotated[float, msgspec.Meta(ge=0)]]


class _Sample(Record, frozen=True, kw_only=True):
    """A task's inputs at one length, and every candidate's answers on them."""

    task: str
    inputs: list[tuple[str, str | None, Index, Index | None, Index]]  # id, input, text, rank, gold
    cells: list[_Cell]


class Baseline(Record, frozen=True, kw_only=True):
    baseline_version: int = VERSION
    race: bool
    tasks: dict[str, TaskInfo]
    samples: list[_Sample]


def of(results: Results) -> Baseline:
    texts: dict[str, int] = defaultdict(lambda: len(texts))  # only which rows share one matters
    samples = []
    alike = group(results.rows, lambda r: (r.task, r.background_words, r.target_position, r.seed))
    tasks = {}
    for (task, *_), rows in alike.items():
        examples = {row.example_id: row for row in sorted(rows, key=lambda row: row.rank or 0)}
        inputs = [
            (files.sha256(name)[:10], _short(row.state_hash), texts[row.source], row.rank, row.gold)
            for name, row in examples.items()
        ]
        places = {name: number for number, name in enumerate(examples)}
        cells = [_cell(key, own, places) for key, own in group(rows, key_of).items()]
        samples.append(_Sample(task=task, inputs=inputs, cells=cells))
        info = results.manifest.tasks.get(task) or TaskInfo(type="choice", labels=[])
        tasks[task] = TaskInfo(
            type=info.type, labels=rows[0].labels, costs=info.costs, balanced=info.balanced
        )
    return Baseline(race=bool(results.manifest.config.get("race")), tasks=tasks, samples=samples)


def _short(state_hash: str | None) -> str | None:
    return state_hash and state_hash[:6]


def _cell(key: Key, rows: list[Row], places: dict[str, int]) -> _Cell:
    length = 1 + max(places[row.example_id] for row in rows)
    predictions, ms = [NOT_ASKED] * length, [0.0] * length
    for row in rows:
        predictions[places[row.example_id]] = (row.prediction or 0) if row.ok else FAILED
        ms[places[row.example_id]] = float(f"{row.elapsed_ms:.3g}")
    return _Cell(key=key, disturbed=disturbed(rows), predictions=predictions, ms=ms)


def as_results(baseline: Baseline) -> Results:
    rows = [
        Row(
            **msgspec.structs.asdict(cell.key),
            task=sample.task,
            labels=baseline.tasks[sample.task].labels,
            example_id=name,
            state_hash=state,
            text_hash=str(text),
            rank=rank,
            gold=gold,
            ok=prediction != FAILED,
            prediction=None if prediction == FAILED else prediction,
            elapsed_ms=ms,
            busy=cell.disturbed,
        )
        for sample in baseline.samples
        for cell in sample.cells
        for (name, state, text, rank, gold), prediction, ms in zip(
            sample.inputs, cell.predictions, cell.ms, strict=False
        )
        if prediction != NOT_ASKED
    ]
    manifest = Manifest(config={"race": baseline.race}, tasks=baseline.tasks)
    return Results(manifest=manifest, rows=rows)


def write(path: Path, baseline: Baseline) -> None:
    if path.exists() and path.stat().st_size and not _is_one(path):
        raise DataError(f"{path} exists and is not a baseline; choose another --out.")
    files.write(path, msgspec.json.encode(baseline) + b"\n")


def read(path: Path) -> Baseline:
    if not _is_one(path):
        raise DataError(f"{path} is not a baseline; `bakeoff baseline` writes one.")
    check_format(files.read_json(path, dict[str, Any])["baseline_version"], path, VERSION)
    baseline = files.read_json(path, Baseline)
    if not all(_is_sound(sample, baseline.tasks.get(sample.task)) for sample in baseline.samples):
        raise DataError(f"{path} is damaged; write it again with `bakeoff baseline`.")
    return baseline


def _is_one(path: Path) -> bool:
    """By its start, which also tells a damaged one from a large table."""
    with path.open("rb") as file:
        return b'"baseline_version"' in file.read(100)


def _is_sound(sample: _Sample, task: TaskInfo | None) -> bool:
    if (
        not task
        or len(task.costs or task.labels) != len(task.labels)
        or min(task.costs or [1]) <= 0
    ):
        return False
    labels = [gold for *_, gold in sample.inputs] + [p for c in sample.cells for p in c.predictions]
    whole = (len(cell.ms) == len(cell.predictions) <= len(sample.inputs) for cell in sample.cells)
    return all(whole) and all(label < len(task.labels) for label in labels)
