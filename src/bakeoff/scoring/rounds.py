"""Deal the examples of some tasks into rounds, after each of which a test may look.

A round has as many examples of each task, and of each class of a balanced task, as any other.
Examples made from one text are one bet if they meet in a round; in a later round the text is old
news, and the next example takes its place. None of this depends on anyone's answers.
"""

import itertools
import math
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from bakeoff.scoring.betting import FRACTIONS, Bets
from bakeoff.scoring.stats import Floats, Ints

Scores = Sequence[Floats]  # for each task, a value for each of its leading examples


@dataclass(frozen=True)
class Examples:
    """One task's sample, in order."""

    sources: Sequence[Hashable]
    gold: Ints
    costs: Floats  # of missing each label
    balanced: bool = False

    def queues(self) -> list[Iterable[int]]:
        """What a round draws from evenly."""
        seen = np.unique(self.gold)
        if not self.balanced:
            return [range(len(self.gold))]
        # Until a label comes again, those that have not come yet may still do so.
        labels = seen if len(seen) < len(self.gold) else range(len(self.costs))
        return [np.flatnonzero(self.gold == label).tolist() for label in labels]


class Rounds:
    def __init__(self, tasks: Sequence[Examples]) -> None:
        self.tasks = tasks
        self._costs = [task.costs[task.gold] for task in tasks]
        queues = [task.queues() for task in tasks]
        self.size = math.lcm(*map(len, queues))  # examples of each task in a round
        picks, bets, crowds = _deal(tasks, queues, self.size)
        shape = (len(crowds), len(tasks), self.size)
        self._picks = np.array(picks, dtype=np.int64).reshape(shape)
        self._bets = np.array(bets, dtype=np.int64).reshape(shape)
        self._reach = np.maximum.accumulate(self._picks.max(axis=2), axis=0)
        self._looks = self._bets.max(axis=(1, 2))
        # Dividing by a task's mean cost gives every task the same weight.
        means = [costs.mean() if len(costs) else 1 for costs in self._costs]
        largest = max(task.costs.max() / mean for task, mean in zip(tasks, means, strict=True))
        shares = [costs / mean / largest for costs, mean in zip(self._costs, means, strict=True)]
        self._shares = self._dealt(shares, len(crowds)) / np.reshape(crowds, (-1, 1, 1))

    def mean(self, scores: Scores) -> float:
        """Each example counts at its cost, and each task the same."""
        pairs = zip(self._costs, scores, strict=True)
        means = [costs[: len(own)] @ own / costs[: len(own)].sum() for costs, own in pairs]
        return float(sum(means) / len(means))

    def accuracy(self, right: Scores) -> Bets:
        return self._bet_on(right, floor=0)

    def lead(self, ahead: Scores, behind: Scores) -> Bets:
        """On the examples that both have."""
        pairs = zip(ahead, behind, strict=True)
        return self._bet_on([a[: len(b)] - b[: len(a)] for a, b in pairs], floor=-1)

    def best_constant(self, right: Scores) -> tuple[list[int], Scores]:
        """For each task the label that does best on these examples, and how it does."""
        labels, scores = [], []
        for task, costs, own in zip(self.tasks, self._costs, right, strict=True):
            gold = task.gold[: len(own)]
            labels.append(int(np.bincount(gold, weights=costs[: len(own)]).argmax()))
            scores.append((gold == labels[-1]).astype(np.float64))
        return labels, scores

    def evidence_over_constants(self, right: Scores) -> float:
        """At most the evidence of a lead over any one constant answer for each task.

        The true best constant is among them, so choosing it on these rows costs no error.
        """
        bets = self.accuracy(right)
        if not (count := len(bets.looks)):
            return 0.0
        kept = np.log1p(np.outer(FRACTIONS, bets.gains))
        # A bet loses this where the constant is right on all of it, and at most its share of
        # this where the constant is right on a part, since a logarithm is concave.
        lost = (kept - np.log1p(np.outer(FRACTIONS, bets.gains - bets.weights))) / bets.weights
        log_wealth = kept.cumsum(axis=1)[:, bets.looks]
        for index, task in enumerate(self.tasks):
            losses = lost[:, self._bets[:count, index].ravel()]
            losses *= self._shares[:count, index].ravel()
            gold = task.gold[self._picks[:count, index].ravel()]
            log_wealth -= _largest_total(losses, gold)[:, self.size - 1 :: self.size]
        with np.errstate(over="ignore", under="ignore"):
            return float(np.exp(log_wealth).mean(axis=0).max())

    def _bet_on(self, scores: Scores, floor: float) -> Bets:
        count = int((self._reach < [len(own) for own in scores]).all(axis=1).sum())
        bets, shares = self._bets[:count].ravel(), self._shares[:count].ravel()
        gains = np.bincount(bets, weights=shares * self._dealt(scores, count).ravel())
        weights = np.bincount(bets, weights=shares)
        return Bets(gains, weights, self._looks[:count], floor, self.mean(scores))  # type: ignore[arg-type]

    def _dealt(self, scores: Scores, count: int) -> Floats:
        return np.stack([own[self._picks[:count, t]] for t, own in enumerate(scores)], axis=1)


def _deal(
    tasks: Sequence[Examples], queues: list[list[Iterable[int]]], size: int
) -> tuple[list[int], list[int], list[int]]:
    """Each place's example and bet, and for each round the most places that share a bet."""
    bet_of: dict[Hashable, int] = {}

    def fresh(task: Examples, queue: Iterable[int]) -> Iterable[tuple[int, Hashable]]:
        return ((n, task.sources[n]) for n in queue if task.sources[n] not in bet_of)

    draws = [
        (fresh(task, queue), size // len(own))
        for task, own in zip(tasks, queues, strict=True)
        for queue in own
    ]
    picks: list[int] = []
    bets: list[int] = []
    crowds: list[int] = []
    while True:
        drawn = [each for queue, count in draws for each in itertools.islice(queue, count)]
        if len(drawn) < size * len(tasks):
            return picks, bets, crowds
        picks += [number for number, _ in drawn]
        placed = [bet_of.setdefault(source, len(bet_of)) for _, source in drawn]
        bets += placed
        crowds.append(1 if len(set(placed)) == len(placed) else max(Counter(placed).values()))


def _largest_total(values: Floats, labels: Ints) -> Floats:
    """After each column, the largest sum so far of any one label's values. None is negative."""
    order = np.argsort(labels, kind="stable")
    running = values[:, order].cumsum(axis=1)
    before = running - values[:, order]
    totals = np.empty_like(values)
    totals[:, order] = running - before[:, np.searchsorted(labels[order], labels[order])]
    return np.maximum.accumulate(totals, axis=1)
