"""The figures of one cell, and of all tasks that share a key."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import asdict

from bakeoff.records import Row, key_of
from bakeoff.scoring import calibration, metrics
from bakeoff.scoring.stats import ALPHA, Floats, Ints, wilson
from bakeoff.scoring.summary import Automation, CellScore, Fitted, Overall

NEARLY_ALL = 0.9


def overall(rows: Sequence[Row], cells: Sequence[CellScore]) -> Overall:
    return Overall(
        **_figures(rows),
        macro_accuracy=float(np.mean([cell.accuracy for cell in cells])),
        tasks=[cell.task for cell in cells],
    )


def score(rows: Sequence[Row], task_type: str, target_accuracy: float) -> CellScore:
    rows = sorted(rows, key=lambda row: row.example_id)  # so that folds ignore the order of asking
    labels = rows[0].labels
    valid = [row for row in rows if row.ok]
    every_gold = np.array([row.gold for row in rows])
    gold = np.array([row.gold for row in valid], dtype=np.int64)
    prediction = np.array([row.prediction for row in valid], dtype=np.int64)
    probabilities = np.array([row.probabilities for row in valid]).reshape(-1, len(labels))
    confidence = metrics.of_label(probabilities, prediction)
    correct = (gold == prediction).astype(np.float64)
    matrix = metrics.confusion(gold, prediction, len(labels))
    ordered = task_type == "score"
    figures = _figures(rows)
    quality: dict[str, Any] = {}
    if valid:
        positions = [(r.option_order or range(len(labels))).index(r.prediction or 0) for r in valid]
        shuffled = any(row.option_order != rows[0].option_order for row in rows)
        label, position = _habit(prediction), _habit(np.array(positions))
        quality = {
            "valid_accuracy": float(correct.mean()),
            "macro_f1": metrics.macro_f1(matrix),
            "brier": metrics.brier(probabilities, gold, binary=task_type == "noul"),
            "nll": metrics.nll(probabilities, gold),
            "ece": metrics.ece(confidence, correct),
            "ece_if_calibrated": metrics.ece_if_calibrated(confidence),
            "mae": metrics.mae(probabilities, gold) if ordered else None,
            "reliability": metrics.reliability(confidence, correct),
            "calibrated": _fitted(probabilities, gold, len(rows)),
            "same_label": (labels[label[0]], label[1]) if label else None,
            "same_position": (position[0] + 1, position[1]) if position and shuffled else None,
        }
    return CellScore(
        **figures,
        **quality,
        task=rows[0].task,
        type=task_type,
        labels=labels,
        accuracy=figures["correct"] / len(rows),
        wilson=wilson(figures["correct"], len(rows)),
        chance_accuracy=1 / len(labels),
        commonest_accuracy=float(np.bincount(every_gold).max() / len(rows)),
        middle_mae=float(np.abs(every_gold - (len(labels) - 1) / 2).mean()) if ordered else None,
        present_accuracy=_mean(
            row.baseline == row.gold for row in rows if row.baseline is not None
        ),
        confusion=matrix.tolist(),
        precision=_shares(matrix.diagonal(), matrix.sum(axis=0)),
        recall=_shares(matrix.diagonal(), matrix.sum(axis=1)),
        automation=_automation(confidence, correct, len(rows), target_accuracy),
    )


def _habit(given: Ints) -> tuple[int, float] | None:
    """The value given for nearly every row, and its share."""
    value = int(np.bincount(given).argmax())
    share = float((given == value).mean())
    return (value, share) if len(given) >= 10 and share >= NEARLY_ALL else None


def _fitted(probabilities: Floats, gold: Ints, total: int) -> Fitted | None:
    if len(gold) < calibration.MIN_ROWS:
        return None
    after = calibration.cross_fitted(probabilities, gold)
    correct = (after.argmax(axis=1) == gold).astype(np.float64)
    final = calibration.fit(probabilities, gold)
    return Fitted(
        accuracy=float(correct.sum() / total),
        nll=metrics.nll(after, gold),
        ece=metrics.ece(after.max(axis=1), correct),
        temperature=final.temperature,
        bias=final.bias,
    )


def _automation(confidence: Floats, correct: Floats, total: int, target: float) -> Automation:
    needed = math.ceil(math.log(ALPHA) / math.log(target))
    if len(confidence) < needed:
        return Automation(target=target, status="too_few_rows", rows_needed=needed)
    if (threshold := calibration.threshold(confidence, correct, target)) is None:
        return Automation(target=target, status="not_certified", rows_needed=needed)
    share = float((confidence >= threshold).sum() / total)
    return Automation(
        target=target, status="certified", rows_needed=needed, threshold=threshold, share=share
    )


def _figures(rows: Sequence[Row]) -> dict[str, Any]:
    total, correct = len(rows), sum(row.correct for row in rows)
    valid = sum(row.ok for row in rows)
    times = np.array([row.elapsed_ms for row in rows])
    quantiles = np.quantile(times, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist()
    attempts = [attempt for row in rows for attempt in row.attempts]
    retries = [sum(a.kind == "corrective" for a in row.attempts) for row in rows]
    retried = total - retries.count(0)
    cacheable = [a for a in attempts if a.cached_tokens is not None and a.input_tokens]
    cached = sum(a.cached_tokens or 0 for a in cacheable)
    wall_ms, joules = _mean(row.wall_ms for row in rows), _mean(row.joules for row in rows)
    battery = _mean(row.on_battery for row in rows)
    days = sorted({row.measured_at[:10] for row in rows if row.measured_at})
    return asdict(key_of(rows[0])) | {
        "total": total,
        "valid": valid,
        "correct": correct,
        "wrong": valid - correct,
        "no_answer": dict(Counter(row.error or "failed" for row in rows if not row.ok)),
        "coverage": valid / total,
        "p50_ms": quantiles[2],
        "p95_ms": quantiles[4],
        "mean_ms": float(times.mean()),
        "quantiles_ms": quantiles,
        "decisions_per_second": 1000 / wall_ms if wall_ms else None,
        "retried": retried,
        "retry_rate": retried / total,
        "additional_attempts": sum(retries),
        "server_faults": sum(a.kind == "server_fault" for a in attempts),
        "input_tokens": _mean(_sum([a.input_tokens for a in row.attempts]) for row in rows),
        "output_tokens": _mean(_sum([a.output_tokens for a in row.attempts]) for row in rows),
        "cached_fraction": cached / sum(a.input_tokens or 0 for a in cacheable)
        if cacheable
        else None,
        "reasoning_rows": sum(any(a.reasoning_characters for a in row.attempts) for row in rows),
        "warning_rows": sum(any(a.warning for a in row.attempts) for row in rows),
        "label_mass": _mean(row.label_mass for row in rows),
        "rows_with_unseen_labels": sum(bool(row.unseen_labels) for row in rows),
        "joules_per_decision": joules or None,
        "joules_per_correct": joules * total / correct if joules and correct else None,
        "other_load": _mean(row.other_load for row in rows),
        "busy_share": _mean(row.busy for row in rows),
        "on_battery": None if battery is None else battery > 0,
        "peak_memory_mb": max((row.memory_mb for row in rows if row.memory_mb), default=None),
        "measured": (days[0], days[-1]) if days else None,
    }


def _sum(values: list[int | None]) -> int | None:
    return None if values.count(None) == len(values) else sum(filter(None, values))


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None


def _shares(parts: Ints, wholes: Ints) -> list[float | None]:
    return [float(p / w) if w else None for p, w in zip(parts, wholes, strict=True)]
