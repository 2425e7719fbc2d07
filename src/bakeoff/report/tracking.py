"""Metrics and plot data for DVC."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from bakeoff import files
from bakeoff.records import Manifest
from bakeoff.report.run import Run
from bakeoff.scoring.summary import Summary


def write(folder: Path, summary: Summary, manifest: Manifest) -> None:
    """One small, flat file per candidate and length keeps `dvc metrics show` within a terminal."""
    run = Run(summary, manifest)
    for stale in (folder / "metrics").glob("*.json"):
        stale.unlink()
    for key in summary.overall:
        cells = [
            cell
            for cell in summary.cells
            if (run.name(cell), cell.background_words) == (run.name(key), key.background_words)
        ]
        parts = [*filter(None, key.candidate), *run.conditions(key), str(key.background_words)]
        figures = {
            "rows": key.total,  # a race gives each candidate its own
            "accuracy": key.macro_accuracy,
            "ece": _mean([cell.ece for cell in cells]),
            "nll": _mean([cell.nll for cell in cells]),
            "failed": key.total - key.valid,
            "p50_ms": round(key.p50_ms, 2),
            "p95_ms": round(key.p95_ms, 2),
        }
        if key.macro_weighted_accuracy is not None:
            figures["weighted"] = key.macro_weighted_accuracy
        if len(run.tasks) > 1:
            figures["tasks"] = len(key.tasks)  # a variant may belong to only some
        _write_metrics(folder, [*parts, "demo"] if summary.notice else parts, figures)
    for document in manifest.speed:
        if totals := document["results_summary"]:
            kind = "speed-estimate" if document["bakeoff"]["estimate"] else "speed"
            score = {"score": round(totals["performance_score"], 1)}
            _write_metrics(folder, [document["bakeoff"]["model"], kind], score)
    by_length = [
        {
            "candidate": run.name(k),
            "words": k.background_words,
            "accuracy": k.macro_accuracy,
            "rows": k.total,
        }
        for k in summary.overall
    ]
    files.write_json(folder / "plots" / "accuracy.json", by_length)
    bins = [
        {"candidate": run.name(cell), "confidence": confidence, "right": right, "rows": rows}
        for cell in summary.cells
        for confidence, right, rows in cell.reliability
    ]
    files.write_json(folder / "plots" / "reliability.json", bins)


def _write_metrics(folder: Path, parts: list[str], figures: Mapping[str, Any]) -> None:
    name = re.sub(r"[^\w.-]+", "_", "-".join(parts))[-200:].lstrip(".")
    rounded = {key: value and round(value, 4) for key, value in figures.items()}
    files.write_json(folder / "metrics" / f"{name}.json", rounded)


def _mean(values: list[float | None]) -> float | None:
    return None if None in values else sum(filter(None, values)) / len(values)
