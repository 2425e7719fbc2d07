"""How many of a cell's rows could be decided without a person, and how well."""

import itertools
import math
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from bakeoff.records import Row
from bakeoff.scoring import threshold
from bakeoff.scoring.pairing import group
from bakeoff.scoring.stats import Floats
from bakeoff.scoring.summary import Automation, CurvePoint

CURVE_POINTS = 20


def automation(
    rows: Sequence[Row],
    in_order: Sequence[Row],
    costs: list[float] | None,
    *,
    target: float,
    limit: int,
    candidates: int,
) -> Automation:
    """`in_order` is the unbroken start of a sample of `limit` rows, which alone can certify."""
    size, level = threshold.plan(len(in_order), limit, candidates)
    # A text counts once, and a row without an answer is never automated.
    once = [own[0] for own in group(in_order[:size], lambda row: row.source).values()]
    chances = np.array([costs[row.gold] / max(costs) if costs else 1 for row in once])
    drawn = itertools.compress(once, threshold.by_cost(chances))
    tested = _answers([row for row in drawn if row.ok])
    found = threshold.certify(*tested, target, level)
    fewest = threshold.fewest_rows(target, level)
    valid = [row for row in rows if row.ok]
    confidence, correct = _answers(valid)
    weights = np.array([costs[row.gold] for row in valid]) if costs else None

    def point(least: float) -> CurvePoint:
        kept = confidence >= least
        return CurvePoint(
            threshold=least,
            share=float(kept.sum() / len(rows)),
            accuracy=float(correct[kept].mean()),
            rows=int(kept.sum()),
            weighted_accuracy=None
            if weights is None
            else float(np.average(correct[kept], weights=weights[kept])),
        )

    shares = np.arange(CURVE_POINTS) / CURVE_POINTS
    steps = np.unique(np.quantile(confidence, shares, method="higher")) if valid else np.empty(0)
    uncertified = Automation(
        target=target,
        status="too_few_rows" if len(tested[0]) < fewest else "not_certified",
        rows_needed=math.ceil(fewest / chances.mean()) if once else fewest,
        rows=len(once),
        curve=[point(least) for least in reversed(steps.tolist())],
    )
    if found is None:
        return uncertified
    seen = point(found)
    share, accuracy = seen.share, seen.judged_accuracy
    return replace(uncertified, status="certified", threshold=found, share=share, accuracy=accuracy)


def _answers(valid: Sequence[Row]) -> tuple[Floats, Floats]:
    """The probability of each prediction, and whether it was right."""
    confidence = [(row.probabilities or [])[row.prediction or 0] for row in valid]
    return np.array(confidence), np.array([float(row.correct) for row in valid])
