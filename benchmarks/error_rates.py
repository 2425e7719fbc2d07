"""Seeded simulations of the stated error rates: python -m benchmarks.error_rates [TRIALS]"""

import sys
from collections.abc import Iterator

import numpy as np
from scipy.stats import norm

from bakeoff.records import Candidate, Manifest, Results, Row
from bakeoff.scoring import calibration, gate
from bakeoff.scoring.summary import Rules
from bakeoff.scoring.verdict import Contest, decide

SIZES = (20, 120, 600)
MARGIN = 0.05
OUTSIDE = MARGIN + 0.001


def correlated(random, accuracies, rows, correlation):
    """Who is right on which row, when rows have a difficulty that all candidates share."""
    own = random.normal(size=(len(accuracies), rows))
    latent = correlation**0.5 * random.normal(size=rows) + (1 - correlation) ** 0.5 * own
    return (latent < norm.ppf(accuracies)[:, None]) * 1.0


def verdict(random, correct, baseline=0.25):
    """Candidate 0 is the fastest, and each is slower than the one before."""
    count, rows = correct.shape
    contest = Contest(
        candidates=[Candidate(str(index), "json") for index in range(count)],
        correct=correct,
        weights=np.ones(rows),
        commonest=(random.random(rows) < baseline) * 1.0,
        times=np.arange(1.0, count + 1)[:, None] * np.ones(rows),
        p95_ms=[1.0] * count,
        disturbed=[False] * count,
        rows_per_task=rows,
    )
    return decide(contest, Rules(margin=MARGIN), task=None)


def wrong_proven(trials, count, rows, correlation):
    """Every candidate but the slowest is just outside the margin."""
    random = np.random.default_rng([count, rows])
    accuracies = [0.85 - OUTSIDE] * (count - 1) + [0.85]
    found = (
        verdict(random, correlated(random, accuracies, rows, correlation)) for _ in range(trials)
    )
    return np.mean([v.status == "proven" and v.model != str(count - 1) for v in found])


def wrong_proven_at_baseline(trials, count, rows):
    """No candidate is better than the commonest label."""
    random = np.random.default_rng([count, rows, 1])
    found = (
        verdict(random, correlated(random, [0.6] * count, rows, 0.9), 0.6) for _ in range(trials)
    )
    return np.mean([v.status == "proven" for v in found])


def power(trials):
    """The fastest is 3 points ahead of four others, which differ from it on a fifth of rows."""
    random = np.random.default_rng(2)
    hits = 0
    for _ in range(trials):
        best = random.random(600) < 0.8
        flips = random.random((4, 600)) < np.where(best, 0.115 / 0.8, 0.085 / 0.2)
        found = verdict(random, np.vstack([best, best ^ flips]) * 1.0)
        hits += (found.status, found.model) == ("proven", "0")
    return hits / trials


def as_results(correct):
    shared = {"readout": "json", "cache_policy": "bust-prefix", "background_words": 0, "task": "t"}
    shared |= {"gold": 1, "labels": ["no", "yes"], "ok": True, "elapsed_ms": 1.0}
    rows = [
        Row(**shared, model=str(model), example_id=str(index), prediction=int(right))
        for model, own in enumerate(correct.tolist())
        for index, right in enumerate(own)
    ]
    return Results(manifest=Manifest(), rows=rows)


def gate_alarms(trials, count, rows, drop=0.0, churn=0.1):
    """Between the runs `churn` of the rows change either way, and `drop` more go wrong."""
    random = np.random.default_rng([count, rows, 3])
    alarms = 0
    for _ in range(trials):
        old = correlated(random, [0.8] * count, rows, 0.5) > 0
        lost = np.array([[churn / 2 + drop]] + [[churn / 2]] * (count - 1))
        flips = random.random(old.shape) < np.where(old, lost / 0.8, churn / 2 / 0.2)
        alarms += any(
            found.worse for found in gate.compare(as_results(old), as_results(old ^ flips))
        )
    return alarms / trials


def threshold_misses(trials, rows, top):
    """Confidence is uniform, and accuracy rises with it in a line from 0.88 to `top`."""
    random = np.random.default_rng([rows, 4])
    misses = 0
    for _ in range(trials):
        confidence = random.random(rows)
        correct = (random.random(rows) < 0.88 + (top - 0.88) * confidence) * 1.0
        found = calibration.threshold(confidence, correct, 0.95)
        misses += found is not None and 0.88 + (top - 0.88) * (1 + found) / 2 < 0.95
    return misses / trials


def cases(trials, counts=(2, 5, 20)) -> Iterator[tuple[str, list[float], float, float]]:
    """Each claim, its rate at every size, and the range that the rates must keep to."""
    for count in counts:
        for name, correlation in (("correlated", 0.6), ("nearly identical", 0.9999)):
            rates = [wrong_proven(trials, count, rows, correlation) for rows in SIZES]
            yield f"Wrong `proven`, {count} {name} candidates", rates, 0, 0.05
        rates = [wrong_proven_at_baseline(trials, count, rows) for rows in SIZES]
        yield f"Wrong `proven`, {count} candidates at the baseline", rates, 0, 0.05
        rates = [gate_alarms(trials, count, rows) for rows in SIZES]
        yield f"False alarm from `gate`, {count} candidates", rates, 0, 0.05
    for top in (0.949, 0.97, 1.0):
        rates = [threshold_misses(trials, rows, top) for rows in SIZES]
        yield f"Threshold misses its target, best accuracy {top:.1%}", rates, 0, 0.05
    yield "`proven` with a 3-point lead, 600 rows", [power(trials)], 0.8, 1
    yield "`gate` catches a 5-point drop, 600 rows", [gate_alarms(trials, 1, 600, 0.05)], 0.8, 1


def main() -> int:
    failed = False
    print(f"| Event | {' | '.join(f'{rows} rows' for rows in SIZES)} |\n|---|--:|--:|--:|")
    for name, rates, low, high in cases(int(sys.argv[1]) if sys.argv[1:] else 1000):
        cells = [""] * (len(SIZES) - len(rates)) + [f"{rate:.1%}" for rate in rates]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        failed |= not all(low <= rate <= high for rate in rates)
    return failed


if __name__ == "__main__":
    sys.exit(main())
