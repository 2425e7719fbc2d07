"""The figures of one cell, and of all tasks that share a key."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from bakeoff.records import Manifest, Row
from bakeoff.scoring import betting, metrics
from bakeoff.scoring.automation import automation
from bakeoff.scoring.figures import figures, mean
from bakeoff.scoring.lineup import Lineup, raw_correct
from bakeoff.scoring.rounds import Rounds
from bakeoff.scoring.scope import Entries, passed_on, rules_of
from bakeoff.scoring.stats import Floats, Ints, wilson
from bakeoff.scoring.summary import CellScore, Interval, Overall, Raw, YesThreshold

NEARLY_ALL = 0.9
MATRIX_LABELS = 100
MOST_CONFUSED = 20
YES_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)


def overall(rows: Sequence[Row], cells: Sequence[CellScore]) -> Overall:
    weighted = any(cell.costs for cell in cells)
    return Overall(
        **figures(rows),
        macro_accuracy=float(np.mean([cell.accuracy for cell in cells])),
        macro_weighted_accuracy=mean(c.judged_accuracy for c in cells) if weighted else None,
        tasks=[cell.task for cell in cells],
    )


def score(rows: list[Row], task: Entries, manifest: Manifest) -> CellScore:
    labels, kind, costs = rows[0].labels, task.info.type, task.info.costs
    valid = [row for row in rows if row.ok]
    gold = np.array([row.gold for row in rows])
    support = np.bincount(gold, minlength=len(labels))
    matrix = metrics.confusion(_gold(valid), _predictions(valid), len(labels))
    mistakes = Counter((row.gold, row.prediction or 0) for row in valid if not row.correct)
    confused = sorted(mistakes.items(), key=lambda each: (-each[1], each[0]))[:MOST_CONFUSED]
    lineup = Lineup({None: rows}, task.info)
    counts = figures(rows)
    weighted = _weighted([row.correct for row in rows], gold, costs)
    accuracy = counts["correct"] / len(rows)
    return CellScore(
        **counts,
        **(_of_answers(valid, matrix, kind, costs) if valid else {}),
        task=rows[0].task,
        type=kind,
        labels=labels,
        accuracy=accuracy,
        costs=costs,
        weighted_accuracy=weighted,
        interval=_interval(lineup, len(task.field), accuracy if weighted is None else weighted),
        wilson=wilson(counts["correct"], len(rows)),
        chance_accuracy=1 / len(labels),
        commonest_accuracy=float(support.max() / len(rows)),
        middle_mae=float(np.abs(gold - (len(labels) - 1) / 2).mean()) if kind == "score" else None,
        present_accuracy=mean(row.baseline == row.gold for row in rows if row.baseline is not None),
        confusion=matrix.tolist() if len(labels) <= MATRIX_LABELS else [],
        confused=[(labels[true], labels[given], count) for (true, given), count in confused],
        support=support.tolist(),
        precision=_shares(matrix.diagonal(), matrix.sum(axis=0)),
        recall=_shares(matrix.diagonal(), matrix.sum(axis=1)),
        raw=_raw(rows, valid, costs),
        passed_on=passed_on(manifest, rows),
        automation=automation(
            rows,
            lineup.rows(None),
            costs,
            target=rules_of(manifest).target_accuracy,
            limit=max(task.limit, len(lineup.first)),
            candidates=len(task.field),
        ),
    )


def _of_answers(
    valid: list[Row], matrix: Ints, kind: str, costs: list[float] | None
) -> dict[str, Any]:
    labels, gold, prediction = valid[0].labels, _gold(valid), _predictions(valid)
    probabilities = np.array([row.probabilities for row in valid])
    confidence = metrics.of_label(probabilities, prediction)
    correct = (gold == prediction).astype(np.float64)
    label, position = _habit(prediction), None
    if any(row.option_order != valid[0].option_order for row in valid):
        places = [(r.option_order or range(len(labels))).index(r.prediction or 0) for r in valid]
        position = _habit(np.array(places))
    yes_no = kind == "noul"
    return {
        "valid_accuracy": float(correct.mean()),
        "macro_f1": metrics.macro_f1(matrix),
        "brier": metrics.brier(probabilities, gold, binary=yes_no),
        "nll": metrics.nll(probabilities, gold),
        "ece": metrics.ece(confidence, correct),
        "ece_if_calibrated": metrics.ece_if_calibrated(confidence),
        "mae": metrics.mae(probabilities, gold) if kind == "score" else None,
        "reliability": metrics.reliability(confidence, correct),
        "auc": metrics.auc(probabilities[:, 1], gold) if yes_no else None,
        "thresholds": _yes_thresholds(probabilities[:, 1], gold, costs) if yes_no else [],
        "same_label": (labels[label[0]], label[1]) if label else None,
        "same_position": (position[0] + 1, position[1]) if position else None,
    }


def _interval(lineup: Lineup[None], candidates: int, figure: float) -> Interval:
    """The verdict's own where there is one length. Rows after a gap may only widen it."""
    if not lineup.first:
        return 0.0, 1.0
    bets = Rounds([lineup.examples]).accuracy([lineup.right(None)])
    low, high = bets.interval(betting.needed(candidates))
    return min(low, figure), max(high, figure)


def _raw(rows: list[Row], valid: list[Row], costs: list[float] | None) -> Raw | None:
    if all(row.raw_prediction is None and row.raw_probabilities is None for row in valid):
        return None
    right = [raw_correct(row) for row in rows]
    probabilities = np.array([row.raw_probabilities or row.probabilities for row in valid])
    given = np.array(
        [r.prediction if r.raw_prediction is None else r.raw_prediction for r in valid]
    )
    correct = (given == _gold(valid)).astype(np.float64)
    return Raw(
        accuracy=sum(right) / len(rows),
        weighted_accuracy=_weighted(right, _gold(rows), costs),
        nll=metrics.nll(probabilities, _gold(valid)),
        ece=metrics.ece(metrics.of_label(probabilities, given), correct),
    )


def _yes_thresholds(yes: Floats, gold: Ints, costs: list[float] | None) -> list[YesThreshold]:
    weights = np.array(costs or [1, 1])[gold]

    def at(least: float) -> YesThreshold:
        said = (yes >= least).astype(np.int64)
        matrix = metrics.confusion(gold, said, 2)
        false_alarms, recall = _shares(matrix[:, 1], matrix.sum(axis=1))
        return YesThreshold(
            threshold=least,
            flagged=float(said.mean()),
            recall=recall,
            precision=_shares(matrix.diagonal(), matrix.sum(axis=0))[1],
            false_alarms=false_alarms,
            accuracy=float(np.average(said == gold, weights=weights)),
        )

    in_use = costs[0] / sum(costs) if costs else 0.5
    return [at(least) for least in sorted({*YES_THRESHOLDS, in_use})]


def _weighted(right: list[bool], gold: Ints, costs: list[float] | None) -> float | None:
    return float(np.average(right, weights=np.array(costs)[gold])) if costs else None


def _gold(rows: Sequence[Row]) -> Ints:
    return np.array([row.gold for row in rows], dtype=np.int64)


def _predictions(valid: Sequence[Row]) -> Ints:
    return np.array([row.prediction for row in valid], dtype=np.int64)


def _habit(given: Ints) -> tuple[int, float] | None:
    """The value given for nearly every row, and its share."""
    value = int(np.bincount(given).argmax())
    share = float((given == value).mean())
    return (value, share) if len(given) >= 10 and share >= NEARLY_ALL else None


def _shares(parts: Ints, wholes: Ints) -> list[float | None]:
    return [float(p / w) if w else None for p, w in zip(parts, wholes, strict=True)]
