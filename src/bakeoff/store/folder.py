"""The measurements in a results folder."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from bakeoff import files
from bakeoff.errors import DataError
from bakeoff.records import RESULTS_VERSION, Manifest, Results, Row, Warmup, check_format

T = TypeVar("T")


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


def read_manifest(folder: Path) -> Manifest:
    check_format(raw_manifest(folder).get("format_version"), folder, RESULTS_VERSION)
    return files.read_json(folder / "manifest.json", Manifest)


def read(folder: Path) -> Results:
    manifest = read_manifest(folder)
    warmups = folder / "warmups.jsonl"
    return checked(
        folder,
        manifest,
        lines(folder / "results.jsonl", Row),
        list(lines(warmups, Warmup)) if warmups.is_file() else [],
    )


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
    labels: dict[str, list[str]] = {}
    seen = set()
    for number, row in enumerate(rows, 1):
        shared = labels.setdefault(row.task, row.labels)
        key = (row.cell, row.example_id)
        if fault := "it repeats an earlier row" if key in seen else _fault(row, shared):
            raise DataError(f"{folder / 'results.jsonl'} is damaged at row {number}: {fault}.")
        seen.add(key)
        kept.append(msgspec.structs.replace(row, labels=shared))  # one list per task, not per row
    partial = manifest.partial or len(kept) < (manifest.expected_results or 0)
    manifest = msgspec.structs.replace(manifest, partial=partial)
    return Results(manifest=manifest, rows=kept, warmups=warmups)


def _fault(row: Row, labels: list[str]) -> str | None:
    if row.labels != labels:
        return f"its labels are not those of task {row.task}"
    if not 0 <= row.gold < len(labels) or row.elapsed_ms < 0:
        return "its gold label or time is out of range"
    if not row.ok:
        return None
    if row.prediction is None or not 0 <= row.prediction < len(labels):
        return "its prediction is not a label"
    values = row.probabilities or []
    if len(values) != len(labels) or min(values) < 0 or abs(sum(values) - 1) > 0.01:
        return "its probabilities are not one per label, summing to 1"
    return None
