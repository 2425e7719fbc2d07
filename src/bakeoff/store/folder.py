"""The measurements in a results folder."""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, TypeVar

import msgspec
from msgspec import UNSET, Meta, UnsetType
from msgspec.structs import replace

from bakeoff import files
from bakeoff.errors import DataError
from bakeoff.migrations.results import migrated
from bakeoff.records import RESULTS_VERSION, Manifest, Results, Row, Warmup, check_format
from bakeoff.store import runs

T = TypeVar("T")
SCORES = ("manifest.json", "summary.json", "report.md", "report.html", "metrics", "plots")


class _Config(msgspec.Struct):
    models: list[str] = []
    readouts: list[str] = []
    background_words: list[int] = []
    samples_per_task: int | None = None
    seed: int | None = None
    target_position: str = "middle"
    margin: Annotated[float, Meta(gt=0, lt=1)] | UnsetType = UNSET
    min_accuracy: Annotated[float, Meta(gt=0, lt=1)] | None = None
    max_p95_ms: float | None = None
    target_accuracy: Annotated[float, Meta(gt=0, lt=1)] | UnsetType = UNSET


class _Sampled(msgspec.Struct, gc=False):
    id: str


class _Tested(msgspec.Struct):
    model: str
    machine: str
    estimate: bool


class _Score(msgspec.Struct):
    performance_score: Annotated[float, Meta(ge=0)]
    avg_prompt_tps: float
    avg_gen_tps: float
    avg_ttft_ms: float


class _Speed(msgspec.Struct):
    bakeoff: _Tested
    results_summary: _Score | None


class _OpenParts(msgspec.Struct):
    """What is read from the parts of a manifest that may hold anything."""

    config: _Config | UnsetType = UNSET
    sample: list[_Sampled] = []
    speed: list[_Speed] = []


def write(folder: Path, results: Results) -> None:
    encode_lines = msgspec.json.Encoder().encode_lines
    files.write(folder / "results.jsonl", encode_lines(results.rows))
    files.write(folder / "warmups.jsonl", encode_lines(results.warmups))
    files.write_json(folder / "manifest.json", results.manifest)


def raw_manifest(folder: Path) -> dict[str, Any]:
    for name in ("manifest.json", "results.jsonl"):
        if not (folder / name).is_file():
            raise DataError(f"{folder} is not a results folder: it has no {name}.")
    return files.read_json(folder / "manifest.json", dict[str, Any])


def stored_manifest(folder: Path) -> Manifest:
    """In the version that the folder has."""
    check_format(raw_manifest(folder).get("format_version"), folder, RESULTS_VERSION)
    files.read_json(folder / "manifest.json", _OpenParts)
    return files.read_json(folder / "manifest.json", Manifest)


def read_manifest(folder: Path) -> Manifest:
    manifest = stored_manifest(folder)
    return manifest if manifest.format_version == RESULTS_VERSION else read(folder).manifest


def read(folder: Path) -> Results:
    warmups = folder / "warmups.jsonl"
    results = checked(
        folder,
        stored_manifest(folder),
        lines(folder / "results.jsonl", Row),
        list(lines(warmups, Warmup)) if warmups.is_file() else [],
    )
    if results.manifest.format_version == RESULTS_VERSION:
        return results
    return replace(results, manifest=migrated(results.manifest, results.rows))


def count_rows(folder: Path) -> int:
    """Whole lines, without reading what they say."""
    with (folder / "results.jsonl").open("rb") as file:
        return sum(line.rstrip().endswith(b"}") for line in file)


def keep_earlier_format(folder: Path) -> Path | None:
    """Before a folder is scored again, copy what an earlier release wrote and this one cannot."""
    if not (folder / "results.jsonl").is_file():
        return None
    version = stored_manifest(folder).format_version
    copy = folder / f".format-{version}"
    if version == RESULTS_VERSION or copy.exists():
        return None
    with runs.building(copy) as scratch:
        for name in SCORES:
            if (folder / name).is_dir():
                shutil.copytree(folder / name, scratch / name)
            elif (folder / name).is_file():
                shutil.copyfile(folder / name, scratch / name)
    return copy


def lines(path: Path, kind: type[T]) -> Iterator[T]:
    decode = msgspec.json.Decoder(kind).decode
    with files.decoding(path), path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            try:
                if not line.isspace():
                    yield decode(line)
            except msgspec.DecodeError as error:
                raise DataError(f"{path} is damaged at line {number}: {error}.") from None


def checked(
    folder: Path, manifest: Manifest, rows: Iterator[Row], warmups: list[Warmup]
) -> Results:
    """Refuse rows that cannot be true, and notice missing ones."""
    kept: list[Row] = []
    labels = {name: task.labels for name, task in manifest.tasks.items()}
    for name, task in manifest.tasks.items():
        if task.costs and (len(task.costs) != len(task.labels) or min(task.costs) <= 0):
            raise DataError(f"{folder / 'manifest.json'} is damaged at the costs of task {name}.")
    seen = set()
    for number, row in enumerate(rows, 1):
        shared = labels.setdefault(row.task, row.labels)
        key = (row.cell, row.example_id)
        if fault := "it repeats an earlier row" if key in seen else _fault(row, shared):
            raise DataError(f"{folder / 'results.jsonl'} is damaged at row {number}: {fault}.")
        seen.add(key)
        kept.append(replace(row, labels=shared))  # one list per task, not per row
    partial = manifest.partial or len(kept) < (manifest.expected_results or 0)
    manifest = replace(manifest, partial=partial)
    return Results(manifest=manifest, rows=kept, warmups=warmups)


def _fault(row: Row, labels: list[str]) -> str | None:
    if row.labels != labels:
        return f"its labels are not those of task {row.task}"
    if not 0 <= row.gold < len(labels) or row.elapsed_ms < 0 or (row.rank or 0) < 0:
        return "its gold label, time or rank is out of range"
    if row.option_order and sorted(row.option_order) != list(range(len(labels))):
        return "its option order does not hold each label once"
    if not row.ok:
        return None
    for prediction in (row.prediction, row.raw_prediction or 0):
        if prediction is None or not 0 <= prediction < len(labels):
            return "its prediction is not a label"
    for values in (row.probabilities or [], *filter(None, [row.raw_probabilities])):
        if len(values) != len(labels) or min(values) < 0 or abs(sum(values) - 1) > 0.01:
            return "its probabilities are not one per label, summing to 1"
    return None
