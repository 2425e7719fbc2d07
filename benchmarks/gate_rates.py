"""How often `gate` errs under a race or costs: python -m benchmarks.gate_rates [TRIALS]

Each case is a function from a random generator to whether the event happened.
"""

import sys
import zlib
from functools import partial

import numpy as np

from bakeoff.records import Manifest, Results, Row, TaskInfo
from bakeoff.scoring import gate

LABELS = ["no", "yes"]
RARE, COSTS = 0.1, [1.0, 9.0]  # so the two labels weigh the same


def as_results(gold, right, *, race=False, costs=None):
    shared = {"model": "m", "readout": "json", "cache_policy": "bust-prefix", "task": "t"}
    shared |= {"background_words": 0, "labels": LABELS, "ok": True, "elapsed_ms": 1.0}
    rows = [
        Row(**shared, example_id=str(n), rank=n, gold=label, prediction=label if hit else 1 - label)
        for n, (label, hit) in enumerate(zip(gold.tolist(), right.tolist(), strict=False))
    ]
    tasks = {"t": TaskInfo(type="noul", labels=LABELS, costs=costs)}
    return Results(manifest=Manifest(config={"race": race}, tasks=tasks), rows=rows)


def two_runs(random, rows, drop=0.0, churn=0.2):
    """`churn` of the rows change either way, and `drop` more go wrong."""
    old = random.random(rows) < 0.8
    flips = random.random(rows) < np.where(old, (churn / 2 + drop) / 0.8, churn / 2 / 0.2)
    return random.integers(2, size=rows), old, old ^ flips


def raced(random, rows=1000, *, gain=False):
    """Nothing has changed, and the race stops the new run just where it looks most changed."""
    gold, old, new = two_runs(random, rows)
    lead = np.cumsum(old * 1 - new) * (-1 if gain else 1)
    stop = 20 + np.argmax((lead / np.sqrt(np.cumsum(old != new) + 1))[19:])
    (found,) = gate.compare(as_results(gold, old), as_results(gold, new[:stop], race=True))
    return found.better if gain else found.worse


def traded(random, rows):
    """The new run loses many cheap rows, and wins the same weight in a few costly ones."""
    gold = (random.random(rows) < RARE) * 1
    changed = random.random(rows) < 0.1
    runs = (~changed | (gold == 0), ~changed | (gold == 1))
    return gate.compare(*(as_results(gold, right, costs=COSTS) for right in runs))[0].worse


def dropped(random, rows, drop):
    gold, *runs = two_runs(random, rows, drop, churn=0.1)
    return gate.compare(*(as_results(gold, right, race=True) for right in runs))[0].worse


def stated_drop(random, rows, costs=None):
    """The drop that a quiet gate says that it would catch."""

    def finding(drop):
        gold, *runs = two_runs(random, rows, drop, churn=0.1)
        return gate.compare(*(as_results(gold, r, race=True, costs=costs) for r in runs))[0]

    return finding(finding(0).change.smallest_drop).worse


FALSE_ALARMS = {
    "False alarm from `gate`, a race that stops at the worst of 1,000 rows": raced,
    "False gain from `gate`, a race that stops at the best of 1,000 rows": partial(
        raced, gain=True
    ),
    "False alarm from `gate`, costs of 1 and 9, 100 rows": partial(traded, rows=100),
    "False alarm from `gate`, costs of 1 and 9, 600 rows": partial(traded, rows=600),
}
CATCHES = {
    "A raced `gate` catches a 7-point drop, 600 rows": partial(dropped, rows=600, drop=0.07),
    "A raced `gate` catches the drop that it states, 60 rows": partial(stated_drop, rows=60),
    "A raced `gate` catches the drop that it states, 600 rows": partial(stated_drop, rows=600),
    "The same with costs, 600 rows": partial(stated_drop, rows=600, costs=COSTS),
}


def rate(name, trials):
    random = np.random.default_rng(zlib.crc32(name.encode()))
    return sum((FALSE_ALARMS | CATCHES)[name](random) for _ in range(trials)) / trials


def main() -> int:
    failed = False
    print("| Event | Rate |\n|---|--:|")
    for name in FALSE_ALARMS | CATCHES:
        found = rate(name, int(sys.argv[1]) if sys.argv[1:] else 2000)
        print(f"| {name} | {found:.1%} |", flush=True)
        failed |= found > 0.05 if name in FALSE_ALARMS else found < 0.8
    return failed


if __name__ == "__main__":
    sys.exit(main())
