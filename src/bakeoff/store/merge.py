"""Join results without pooling things that differ."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from bakeoff import files
from bakeoff.errors import DataError
from bakeoff.records import Key, Manifest, Results, Row, Setup, TaskInfo
from bakeoff.store import folder, localjev

JUDGING = ("margin", "min_accuracy", "max_p95_ms", "target_accuracy")


def load(path: Path) -> Results:
    return localjev.read(path) if localjev.wrote(path) else folder.read(path)


def merge(parts: Sequence[Results]) -> Results:
    """A row that several parts have counts once, in its latest measurement."""
    if len(parts) == 1:
        return parts[0]
    parts = _tell_apart(parts)
    manifests = [part.manifest for part in parts]
    tasks = _tasks(manifests)
    rows: dict[tuple[tuple[Key, str], str], Row] = {}
    facts: dict[Any, Any] = {}
    for row in (row for part in parts for row in part.rows):
        where = (row.task, row.example_id, row.background_words, row.target_position, row.seed)
        for what, key, value in (
            ("labels", row.task, row.labels),
            ("gold label", where[:2], row.gold),
            ("input", where, row.state_hash),
        ):
            if value is not None and facts.setdefault(key, value) != value:
                raise DataError(
                    f"These results cannot be merged: they disagree on the {what} of "
                    f"{row.example_id}; run both with the same table and background."
                )
        earlier = rows.setdefault(slot := (row.cell, row.example_id), row)
        if (row.measured_at or "") > (earlier.measured_at or ""):
            rows[slot] = row

    def union(field: str) -> Any:
        return _distinct([item for manifest in manifests for item in getattr(manifest, field)])

    missing = sum(max(0, (part.manifest.expected_results or 0) - len(part.rows)) for part in parts)
    manifest = replace(
        manifests[-1],
        partial=any(manifest.partial for manifest in manifests),
        limit=next((manifest.limit for manifest in manifests if manifest.limit), None),
        expected_results=len(rows) + missing,
        config=_config(manifests),
        tasks=tasks,
        sample=union("sample"),
        setups=union("setups"),
        speed=union("speed"),
        machines={name: facts for each in manifests for name, facts in each.machines.items()},
    )
    warmups = _distinct([warmup for part in parts for warmup in part.warmups])
    return Results(manifest=manifest, rows=list(rows.values()), warmups=warmups)


def _distinct(items: list[Any]) -> list[Any]:
    return list({files.digest(item): item for item in items}.values())


def _config(manifests: Sequence[Manifest]) -> dict[str, Any]:
    """The settings that all parts share. Lists are joined; how to judge is the last part's."""
    configs = [manifest.config for manifest in manifests if manifest.config]
    merged = {}
    for key in configs[-1] if configs else ():
        values = [config[key] for config in configs if key in config]
        if isinstance(values[-1], list):
            merged[key] = _distinct([item for value in values for item in value])
        elif key in JUDGING or len(_distinct(values)) == 1:
            merged[key] = values[-1]
    return merged


def _tasks(manifests: Sequence[Manifest]) -> dict[str, TaskInfo]:
    tasks: dict[str, TaskInfo] = {}
    for name, task in (item for manifest in manifests for item in manifest.tasks.items()):
        known = tasks.get(name, task)
        if len({known.question_hash, task.question_hash} - {None}) > 1:
            raise DataError(f"These results cannot be merged: task {name} asks two questions.")
        tasks[name] = task if task.question_hash else known
    return tasks


def _tell_apart(parts: Sequence[Results]) -> list[Results]:
    """Where one name stood for other weights or settings, the later ones become `name#2`, ..."""
    variants: dict[str, list[dict[object, str]]] = defaultdict(list)
    renamed = []
    for part in parts:
        traits: dict[str, dict[object, str]] = defaultdict(dict)
        for setup in part.manifest.setups:
            if setup.identity:
                traits[setup.model] |= _traits(setup)
        names = {}
        for model, own in traits.items():
            known = variants[model]
            agrees = (all(seen.get(key, v) == v for key, v in own.items()) for seen in known)
            index = next((i for i, same in enumerate(agrees) if same), len(known))
            if index == len(known):
                known.append({})
            known[index] |= own
            if index:
                names[model] = f"{model}#{index + 1}"
        renamed.append(_rename(part, names) if names else part)
    return renamed


def _traits(setup: Setup) -> dict[object, str]:
    """What must agree everywhere, and what must agree on one machine."""
    assert setup.identity
    identity = setup.identity
    return {
        None: files.digest(identity.id, identity.quantization, setup.request, setup.extra_hash),
        "code": str(setup.code),
        ("machine", setup.machine): files.digest(identity, setup.url_hash),
        **({"weights": str(identity.weights)} if identity.server in ("embedded", "ollama") else {}),
    }


def _rename(part: Results, names: dict[str, str]) -> Results:
    def under_new_names(records: list[Any]) -> list[Any]:
        return [replace(record, model=names.get(record.model, record.model)) for record in records]

    return Results(
        manifest=replace(part.manifest, setups=under_new_names(part.manifest.setups)),
        rows=under_new_names(part.rows),
        warmups=under_new_names(part.warmups),
    )
