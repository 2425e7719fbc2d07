"""How many of a cell's rows could be decided without a person, and how well."""

from collections.abc import Sequence

import numpy as np

from bakeoff.records import Row
from bakeoff.scoring import threshold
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
    once = {row.source: row for row in reversed(in_order[:size])}
    tested = _answers([row for row in once.values() if row.ok])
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
    certified = None if found is None else point(found)
    lacking = "too_few_rows" if len(tested[0]) < fewest else "not_certified"
    return Automation(
        target=target,
        status="certified" if certified else lacking,  # type: ignore[arg-type]
        rows_needed=fewest,
        threshold=found,
        share=certified.share if certified else None,
        accuracy=certified.accuracy if certified else None,
        rows=len(once),
        curve=[point(least) for least in reversed(steps.tolist())],
    )


def _answers(valid: Sequence[Row]) -> tuple[Floats, Floats]:
    """The probability of each prediction, and whether it was right."""
    confidence = [(row.probabilities or [])[row.prediction or 0] for row in valid]
    return np.array(confidence), np.array([float(row.correct) for row in valid])
