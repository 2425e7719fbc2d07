"""Deal the examples of some tasks into rounds, after each of which a test may look.

A round has as many examples of each task, and of each class of a balanced task, as any other.
Examples that several tasks made from one text are one bet if they meet in a round. Once a text
comes back in a later round, the tasks count as one, however many there are. None of this depends
on anyone's answers.
"""

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from bakeoff.scoring.betting import FRACTIONS, Bets
from bakeoff.scoring.stats import Floats, Ints

Scores = Sequence[Floats]  # for each task, a value for each of its leading examples
JOINED_SHARE = 2 / 3  # of the error rate of several tasks goes to looks before a text comes back


@dataclass(frozen=True)
class Examples:
    """One task's sample, in order."""

    sources: Sequence[Hashable]
    gold: Ints
    costs: Floats  # of missing each label
    balanced: bool = False

    def queues(self) -> list[Ints]:
        """What a round draws from evenly. Of the examples with one text, only the first counts."""
        first = dict(zip(reversed(self.sources), reversed(range(len(self.gold))), strict=True))
        numbers = np.array(sorted(first.values()), dtype=np.int64)
        if not self.balanced:
            return [numbers]
        seen = np.unique(self.gold)
        # Until a label comes again, those that have not come yet may still do so.
        labels = seen if len(seen) < len(self.gold) else range(len(self.costs))
        return [numbers[self.gold[numbers] == label] for label in labels]


class Rounds:
    """Arrays here are indexed by round, task, and place in the round."""

    def __init__(self, tasks: Sequence[Examples]) -> None:
        self.tasks = tasks
        self._costs = [task.costs[task.gold] for task in tasks]
        queues = [task.queues() for task in tasks]
        self.size = math.lcm(*map(len, queues))  # examples of each task in a round
        count = min(len(queue) * len(own) // self.size for own in queues for queue in own)
        self._picks = np.stack([self._deal(own, count) for own in queues], axis=1)
        self._reach = self._picks.max(axis=2)
        # Dividing by a task's mean cost gives every task the same weight.
        means = [costs.mean() if len(costs) else 1 for costs in self._costs]
        largest = max(task.costs.max() / mean for task, mean in zip(tasks, means, strict=True))
        shares = [costs / mean / largest for costs, mean in zip(self._costs, means, strict=True)]
        self._apart = np.arange(self._picks.size).reshape(self._picks.shape)
        self._shares = self._dealt(shares, count)
        self._joined: Ints = self._apart
        self._joined_shares = self._shares
        if len(tasks) > 1:
            self._join()

    def _deal(self, queues: list[Ints], count: int) -> Ints:
        each = self.size // len(queues)
        return np.hstack([queue[: count * each].reshape(count, each) for queue in queues])

    def _join(self) -> None:
        sources = [
            [task.sources[n] for task, own in zip(self.tasks, picks, strict=True) for n in own]
            for picks in self._picks.tolist()
        ]
        bets = _one_bet_a_text(sources)
        self._joined = np.array(bets, dtype=np.int64).reshape(-1, len(self.tasks), self.size)
        crowds = [max(Counter(own).values()) for own in bets]  # no bet may weigh more than 1
        self._joined_shares = self._shares[: len(bets)] / np.reshape(crowds, (-1, 1, 1))

    def _layout(self, count: int) -> tuple[Ints, Floats, int, float]:
        """For so many rounds: each place's bet and weight, then the bets' series and credit."""
        tasks = len(self.tasks)
        if count <= len(self._joined):
            credit = JOINED_SHARE if tasks > 1 else 1
            return self._joined[:count], self._joined_shares[:count], 1, credit
        # However p-values depend on each other, e times their geometric mean is a p-value.
        return self._apart[:count], self._shares[:count], tasks, (1 - JOINED_SHARE) / math.e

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
        places, shares, _, _ = self._layout(count)
        for index, task in enumerate(self.tasks):
            losses = lost[:, places[:, index].ravel()] * shares[:, index].ravel()
            gold = task.gold[self._picks[:count, index].ravel()]
            log_wealth -= _largest_total(losses, gold)[:, self.size - 1 :: self.size]
        with np.errstate(over="ignore", under="ignore"):
            return bets.credit * float(np.exp(log_wealth / bets.series).mean(axis=0).max())

    def _bet_on(self, scores: Scores, floor: float) -> Bets:
        count = int((self._reach < [len(own) for own in scores]).all(axis=1).sum())
        bets, shares, series, credit = self._layout(count)

        def by_bet(values: Floats) -> Floats:
            return np.bincount(bets.ravel(), weights=values.ravel()).astype(np.float64)

        gains, looks = by_bet(shares * self._dealt(scores, count)), bets.max(axis=(1, 2))
        return Bets(gains, by_bet(shares), looks, floor, self.mean(scores), series, credit)

    def _dealt(self, scores: Scores, count: int) -> Floats:
        return np.stack([own[self._picks[:count, t]] for t, own in enumerate(scores)], axis=1)


def _one_bet_a_text(sources: list[list[Hashable]]) -> list[list[int]]:
    """The bet of each place in each round, until a text comes back from an earlier round."""
    bet_of: dict[Hashable, int] = {}
    rounds = []
    for texts in sources:
        if not bet_of.keys().isdisjoint(texts):
            break
        rounds.append([bet_of.setdefault(text, len(bet_of)) for text in texts])
    return rounds


def _largest_total(values: Floats, labels: Ints) -> Floats:
    """After each column, the largest sum so far of any one label's values. None is negative."""
    order = np.argsort(labels, kind="stable")
    running = values[:, order].cumsum(axis=1)
    before = running - values[:, order]
    totals = np.empty_like(values)
    totals[:, order] = running - before[:, np.searchsorted(labels[order], labels[order])]
    return np.maximum.accumulate(totals, axis=1)
