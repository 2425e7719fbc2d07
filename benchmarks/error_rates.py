"""Seeded simulations of the stated error rates: python -m benchmarks.error_rates [TRIALS]

Each case is a function from a random generator to whether the error happened. The truth is put
on the very edge of each claim, where an error is likeliest.
"""

import sys
import zlib
from functools import partial

import numpy as np

from bakeoff.records import Manifest, Results, TaskInfo
from bakeoff.scoring import betting, contests, gate, threshold
from bakeoff.scoring.rounds import Rounds
from benchmarks import simulated
from benchmarks.simulated import MARGIN, examples, luck, right

ROWS = 1000
BEST = 0.8
EDGE = BEST - MARGIN
RARE, COSTS = 0.2, (1, 4)  # so the two labels weigh the same


class EveryLook(Rounds):
    """Lets no later figure withdraw a test, so one look at the end sees what any look could."""

    def mean(self, scores):
        return 1.0


def wrongly_proven(tasks, scores):
    """Every candidate but the last is a whole margin behind it."""
    proven = simulated.judge(EveryLook(tasks), scores).proven
    return any(i < len(scores[0]) - 1 for i in proven)


def behind(random, count, correlation=simulated.CORRELATION):
    scores = right(luck(random, count, ROWS, correlation), [EDGE] * (count - 1) + [BEST])
    return wrongly_proven([examples(random.integers(4, size=ROWS))], [scores])


def raced(random, count):
    scores = [right(luck(random, count, 600), [EDGE] * (count - 1) + [BEST])]
    looks = simulated.race(simulated.four_labels(random, 600), scores)
    return any(i < count - 1 for judge in looks for i in judge.proven)


def at_baseline(random, count, shares, costs):
    gold = random.choice(len(shares), p=shares, size=ROWS)
    best = np.max(np.multiply(shares, costs)) / np.dot(shares, costs)
    scores = right(luck(random, count, ROWS, 0.95), [best] * count)
    return bool(simulated.judge(EveryLook([examples(gold, costs)]), [scores]).proven)


def at_min_accuracy(random):
    scores = [right(luck(random, 5, ROWS, 0.95), [BEST] * 5)]
    rounds = EveryLook([examples(random.integers(4, size=ROWS))])
    return bool(simulated.judge(rounds, scores, min_accuracy=BEST).proven)


def shared_texts(random, shuffled):
    """Four tasks in which a text is just as hard, and whose gaps differ."""
    draws, tasks, scores = luck(random, 3, 600), [], []
    for shift in (-0.1, -0.05, 0.05, 0.1):
        texts = random.permutation(600) if shuffled else np.arange(600)
        tasks.append(examples(random.integers(4, size=600), sources=texts.tolist()))
        scores.append(right(draws[:, texts], [EDGE + shift, EDGE - shift, BEST]))
    return wrongly_proven(tasks, scores)


def some_shared_texts(random):
    """One task has only the other's hard texts, in the same order."""
    hard = random.random(4 * ROWS) < 0.4
    draws, texts = luck(random, 3, len(hard)), [np.arange(ROWS), np.flatnonzero(hard)[:ROWS]]
    fast = [EDGE + np.where(hard[texts[0]], -0.24, 0.16), np.full(ROWS, EDGE)]
    return wrongly_proven(
        [examples(random.integers(4, size=ROWS), sources=own.tolist()) for own in texts],
        [
            right(draws[:, own], [accuracy, accuracy, np.full(ROWS, BEST)])
            for own, accuracy in zip(texts, fast, strict=True)
        ],
    )


def lengths(random):
    text = luck(random, 3, ROWS)
    each = [
        right(0.9**0.5 * text + 0.1**0.5 * random.normal(size=text.shape), accuracies)
        for accuracies in ([EDGE + 0.1] * 2 + [BEST], [EDGE - 0.1] * 2 + [BEST])
    ]
    return wrongly_proven([examples(random.integers(4, size=ROWS))], [np.mean(each, axis=0)])


def balanced(random, classes):
    """The fast candidates are far ahead on the classes that come first in a round."""
    tasks, scores = [], []
    for count in classes:
        gold = np.arange(ROWS) % count
        texts = [(count, n) for n in range(ROWS)]
        tilt = np.linspace(0.2, -0.2, count)[gold]
        tasks.append(examples(gold, [1] * count, texts, balanced=True))
        scores.append(right(luck(random, 3, ROWS), [EDGE + tilt, EDGE + tilt, BEST - tilt]))
    return wrongly_proven(tasks, scores)


def costly_task(random, draws, shift=0.0):
    """Without the costs, the fast candidates would be far ahead."""
    gold = (random.random(draws.shape[1]) < RARE) * 1
    fast = EDGE + shift + np.where(gold, -0.15, 0.15)
    return gold, right(draws, [fast] * (len(draws) - 1) + [np.full(len(gold), BEST)])


def costs(random, beside_another):
    shift = -0.1 if beside_another else 0
    gold, scores = costly_task(random, luck(random, 3, ROWS), shift)
    if not beside_another:
        return wrongly_proven([examples(gold, COSTS)], [scores])
    other = examples(random.integers(4, size=ROWS), sources=range(ROWS, 2 * ROWS))
    plain = right(luck(random, 3, ROWS), [EDGE - shift] * 2 + [BEST])
    return wrongly_proven([examples(gold, COSTS), other], [scores, plain])


def as_rows(scores, gold, task="t", words=0):
    shared = {"readout": "json", "cache_policy": "bust-prefix", "labels": ["no", "yes"]}
    return [
        simulated.result(
            task,
            rank,
            words,
            **shared,
            model=str(model),
            gold=label,
            prediction=label if is_right else 1 - label,
            elapsed_ms=1.0 + model,
        )
        for model, own in enumerate(scores.tolist())
        for rank, (label, is_right) in enumerate(zip(gold.tolist(), own, strict=True))
    ]


def from_rows(random):
    """Three tasks with costs that repeat each other at two lengths, read as the sample grows."""
    gold, scores = costly_task(random, luck(random, 2, 200))
    tasks = dict.fromkeys("abc", TaskInfo(type="noul", labels=["no", "yes"], costs=list(COSTS)))
    rows = [
        row for task in tasks for words in (0, 48) for row in as_rows(scores, gold, task, words)
    ]
    for size in (50, 100, 200):
        so_far = Results(manifest=Manifest(tasks=tasks), rows=[r for r in rows if r.rank < size])
        if 0 in next(contests.scopes(so_far)).judge.proven:
            return True
    return False


def interval_misses(random):
    bets = simulated.four_labels(random, ROWS).accuracy(right(luck(random, 1, ROWS), [BEST]))
    low, high = bets.interval(betting.needed(1))
    return not low < BEST < high


def threshold_misses(random, top, candidates=4):
    """For any candidate at any size. Accuracy rises with confidence, in a line from 0.88."""
    for _ in range(candidates):
        confidence = random.random(ROWS)
        correct = (random.random(ROWS) < 0.88 + (top - 0.88) * confidence) * 1.0
        for rows in threshold.sizes(ROWS):
            size, level = threshold.plan(rows, ROWS, candidates)
            found = threshold.certify(confidence[:size], correct[:size], 0.95, level)
            if found is not None and 0.88 + (top - 0.88) * (1 + found) / 2 < 0.95:
                return True
    return False


def gate_alarms(random, count, rows, drop=0.0, churn=0.1):
    """Between the runs `churn` of the rows change either way, and `drop` more go wrong."""
    old = right(luck(random, count, rows), [BEST] * count) > 0
    flips = random.random(old.shape) < np.where(old, (churn / 2 + drop) / BEST, churn / 2 / 0.2)
    gold = np.ones(rows, dtype=int)
    runs = (Results(manifest=Manifest(), rows=as_rows(run, gold)) for run in (old, old ^ flips))
    return any(found.worse for found in gate.compare(*runs))


def head_is_proven(random):
    """Two heads and two chat models on a small table."""
    scores = [right(luck(random, 4, 300), [0.72, 0.88, 0.55, 0.65])]
    *_, last = simulated.race(simulated.four_labels(random, 300), scores, [1, 3, 100, 300])
    return last.winner() == 1


def threshold_is_useful(random, rows):
    """A calibrated candidate that is right 90% of the time, one of four."""
    confidence = 1 - 0.7 * random.beta(1 / 3, 2, rows)
    correct = (random.random(rows) < confidence) * 1.0
    found = threshold.certify(confidence, correct, 0.95, threshold.plan(rows, rows, 4)[1])
    return found is not None and (confidence >= found).mean() >= 0.5


WRONG_PROVEN = {
    **{f"{n} correlated candidates": partial(behind, count=n) for n in (2, 5, 20)},
    **{
        f"{n} near-identical candidates": partial(behind, count=n, correlation=0.9999)
        for n in (2, 20)
    },
    "3 candidates in a race of 600 rows": partial(raced, count=3),
    **{
        f"{n} candidates at the baseline": partial(
            at_baseline, count=n, shares=(0.6, 0.3, 0.1), costs=(1, 1, 1)
        )
        for n in (2, 20)
    },
    "5 candidates at a baseline with costs": partial(
        at_baseline, count=5, shares=(0.9, 0.1), costs=(1, 15)
    ),
    "5 candidates at `min_accuracy`": at_min_accuracy,
    "4 tasks with the same texts in the same order": partial(shared_texts, shuffled=False),
    "4 tasks with the same texts in other orders": partial(shared_texts, shuffled=True),
    "a task that has only some of another's texts": some_shared_texts,
    "2 lengths": lengths,
    "a balanced sample of 10 classes": partial(balanced, classes=[10]),
    "2 balanced tasks, of 4 and 5 classes": partial(balanced, classes=[4, 5]),
    "a label in five that costs 4": partial(costs, beside_another=False),
    "the same beside a task without costs": partial(costs, beside_another=True),
    "costs, shared texts and lengths, from result rows": from_rows,
}
ERRORS = {
    **{f"Wrong `proven`: {name}": case for name, case in WRONG_PROVEN.items()},
    "An accuracy's interval misses": interval_misses,
    **{
        f"A threshold misses 95%, best accuracy {top:.1%}": partial(threshold_misses, top=top)
        for top in (0.949, 0.97, 1.0)
    },
    "False alarm from `gate`, 3 candidates, 300 rows": partial(gate_alarms, count=3, rows=300),
}
POWER = {
    "A race of 300 rows proves a head that is 16 points ahead": head_is_proven,
    **{
        f"A 90% candidate is certified for half its rows or more, {rows:,} rows": partial(
            threshold_is_useful, rows=rows
        )
        for rows in (300, 2000)
    },
    "`gate` catches a 5-point drop, 600 rows": partial(gate_alarms, count=1, rows=600, drop=0.05),
}


def rate(name, trials):
    random = np.random.default_rng(zlib.crc32(name.encode()))
    return sum(bool((ERRORS | POWER)[name](random)) for _ in range(trials)) / trials


def main() -> int:
    trials, failed = int(sys.argv[1]) if sys.argv[1:] else 2000, False
    print("| Event | Rate |\n|---|--:|")
    for name in ERRORS | POWER:
        found = rate(name, trials)
        print(f"| {name} | {found:.1%} |", flush=True)
        failed |= name in ERRORS and found > 0.05
    return failed


if __name__ == "__main__":
    sys.exit(main())
