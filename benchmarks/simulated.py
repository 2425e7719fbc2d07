"""Made-up candidates whose true accuracies are known, for the simulations."""

import numpy as np
from scipy.special import ndtri

from bakeoff.records import Row
from bakeoff.scoring.judge import Contest, Judge
from bakeoff.scoring.rounds import Examples, Rounds
from bakeoff.scoring.schedule import next_round
from bakeoff.scoring.summary import Rules
from bakeoff.scoring.timing import Timing

MARGIN = 0.05
CORRELATION = 0.6


def luck(random, candidates, rows, correlation=CORRELATION):
    """Standard normal draws, a row for each candidate. Rows have a difficulty that all share."""
    own = random.normal(size=(candidates, rows))
    return correlation**0.5 * random.normal(size=rows) + (1 - correlation) ** 0.5 * own


def right(draws, accuracies):
    """`accuracies` has one for each candidate, or one for each candidate and row."""
    return (draws < ndtri(np.reshape(accuracies, (len(draws), -1)))) * 1.0


def examples(gold, costs=(1, 1, 1, 1), sources=None, balanced=False):
    sources = range(len(gold)) if sources is None else sources
    return Examples(list(sources), np.asarray(gold), np.array(costs, dtype=float), balanced)


def judge(rounds, scores, rows=None, times=None, **rules):
    """`scores` has an array for each task. Candidate 0 is the fastest unless `times` are given."""
    count, limit = scores[0].shape
    rows = [limit] * count if rows is None else rows
    timings = [
        Timing(mean_ms=ms, p50_ms=ms, p95_ms=ms, least_ms=ms, least_p95_ms=ms) if n else None
        for ms, n in zip(times or range(1, count + 1), rows, strict=True)
    ]
    answered = [[task[i, :n] for task in scores] for i, n in enumerate(rows)]
    contest = Contest(rounds=rounds, right=answered, timings=timings, limit=limit)
    return Judge(contest, Rules(margin=MARGIN, **rules))


def race(rounds, scores, times=None):
    """The judge after every round, to the last."""
    rows = [0] * len(scores[0])
    while asked := next_round(judge(rounds, scores, rows, times)):
        rows = [asked.get(i, n) for i, n in enumerate(rows)]
        yield judge(rounds, scores, rows, times)


def four_labels(random, rows):
    return Rounds([examples(random.integers(4, size=rows))])


def result(task, rank, words, **fields):
    """A valid answer. Examples of one rank have the same text in every task."""
    example = {"task": task, "example_id": f"{task}:{rank}", "text_hash": f"text {rank}"}
    return Row(**example, **fields, rank=rank, background_words=words, ok=True)
