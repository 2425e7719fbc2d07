"""What can be said of any set of rows: counts, times, tokens and conditions."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import asdict

from bakeoff.records import Row, key_of


def figures(rows: Sequence[Row]) -> dict[str, Any]:
    total, correct = len(rows), sum(row.correct for row in rows)
    valid = sum(row.ok for row in rows)
    times = np.array([row.elapsed_ms for row in rows])
    quantiles = np.quantile(times, [0.05, 0.25, 0.5, 0.75, 0.95]).tolist()
    # A decision that was asked again for its time is not counted twice.
    numbered = [(n, a) for n, row in enumerate(rows) for a in row.attempts if a.kind != "untimed"]
    attempts = [attempt for _, attempt in numbered]
    retries = [number for number, attempt in numbered if attempt.kind == "corrective"]
    retried = len(set(retries))
    cacheable = [a for a in attempts if a.cached_tokens is not None and a.input_tokens]
    cached = sum(a.cached_tokens or 0 for a in cacheable)
    wall_ms, joules = mean(row.wall_ms for row in rows), mean(row.joules for row in rows)
    battery = mean(row.on_battery for row in rows)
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
        "additional_attempts": len(retries),
        "server_faults": sum(a.kind == "server_fault" for a in attempts),
        "input_tokens": _per_row((number, a.input_tokens) for number, a in numbered),
        "output_tokens": _per_row((number, a.output_tokens) for number, a in numbered),
        "cached_fraction": cached / sum(a.input_tokens or 0 for a in cacheable)
        if cacheable
        else None,
        "reasoning_rows": len({number for number, a in numbered if a.reasoning_characters}),
        "warning_rows": len({number for number, a in numbered if a.warning}),
        "label_mass": mean(row.label_mass for row in rows),
        "rows_with_unseen_labels": sum(bool(row.unseen_labels) for row in rows),
        "joules_per_decision": joules or None,
        "joules_per_correct": joules * total / correct if joules and correct else None,
        "other_load": mean(row.other_load for row in rows),
        "busy_share": mean(row.busy for row in rows),
        "on_battery": None if battery is None else battery > 0,
        "peak_memory_mb": max((row.memory_mb for row in rows if row.memory_mb), default=None),
        "measured": (days[0], days[-1]) if days else None,
    }


def _per_row(counts: Iterable[tuple[int, int | None]]) -> float | None:
    """The mean total of the rows, given by number, that have any count."""
    known = [(number, count) for number, count in counts if count is not None]
    return sum(count for _, count in known) / len(dict(known)) if known else None


def mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
