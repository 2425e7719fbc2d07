"""Put one task's rows in the order of its sample, and keep each entrant's unbroken start."""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import Generic, TypeVar

import numpy as np

from bakeoff.files import sha256
from bakeoff.records import Row, TaskInfo
from bakeoff.scoring.pairing import group
from bakeoff.scoring.rounds import Examples
from bakeoff.scoring.stats import Floats

K = TypeVar("K", bound=Hashable)


class Lineup(Generic[K]):
    """An example counts for an entrant once it has a row at each of `lengths`, if any are given."""

    def __init__(
        self, entrants: Mapping[K, Sequence[Row]], info: TaskInfo, lengths: Collection[int] = ()
    ) -> None:
        whole = {key: _whole_examples(rows, lengths) for key, rows in entrants.items()}
        self.first = _in_order([own for own in whole.values() if own])  # a row of each example
        order = [row.example_id for row in self.first]
        self._answers = {
            key: [own[name] for name in itertools.takewhile(own.__contains__, order)]
            for key, own in whole.items()
        }
        labels = self.first[0].labels if self.first else info.labels
        self.examples = Examples(
            sources=[row.source for row in self.first],
            gold=np.array([row.gold for row in self.first], dtype=np.int64),
            costs=np.array(info.costs or [1.0] * max(1, len(labels))),
            balanced=info.balanced,
        )

    def count(self, key: K) -> int:
        return len(self._answers.get(key, []))

    def rows(self, key: K) -> list[Row]:
        return [row for example in self._answers.get(key, []) for row in example]

    def right(self, key: K) -> Floats:
        examples = self._answers.get(key, [])
        return np.array([sum([row.correct for row in own]) / len(own) for own in examples])

    def raw_right(self, key: K) -> Floats:
        examples = self._answers.get(key, [])
        return np.array([sum(map(raw_correct, own)) / len(own) for own in examples])

    def present(self) -> Floats | None:
        """How the system in use now does, if that is known for every example."""
        if not self.first or any(row.baseline is None for row in self.first):
            return None
        return np.array([float(row.baseline == row.gold) for row in self.first])


def raw_correct(row: Row) -> bool:
    return row.correct if row.raw_prediction is None else row.raw_prediction == row.gold


def _whole_examples(rows: Sequence[Row], lengths: Collection[int]) -> dict[str, list[Row]]:
    wanted = [row for row in rows if row.background_words in lengths] if lengths else rows
    found = group(wanted, lambda row: row.example_id)
    if len(lengths) < 2:
        return found
    return {
        name: own
        for name, own in found.items()
        if len({row.background_words for row in own}) == len(lengths)
    }


@functools.lru_cache(maxsize=2**16)
def _draw(seed: int | None, example_id: str) -> str:
    return sha256(f"{seed}:sample:{example_id}")


def _in_order(entrants: list[dict[str, list[Row]]]) -> list[Row]:
    """No order here can depend on who was right."""
    first = {name: rows[0] for own in entrants for name, rows in own.items()}
    places = {(rows[0].rank, name) for own in entrants for name, rows in own.items()}
    ranked = [(rank, name) for rank, name in places if rank is not None]
    rank_of = {name: rank for rank, name in sorted(ranked, reverse=True)}
    holders = Counter(name for own in entrants for name in own)
    by_rank = dict(ranked)
    if not len(ranked) == len(rank_of) == len(by_rank):
        # Merged runs drew different samples, so only what all of them have can be paired.
        first = {name: row for name, row in first.items() if holders[name] == len(entrants)}
    elif len(rank_of) == len(first):
        unbroken = itertools.takewhile(by_rank.__contains__, itertools.count())
        return [first[by_rank[rank]] for rank in unbroken]

    def place(row: Row) -> tuple[float, int, str]:
        name = row.example_id
        return rank_of.get(name, math.inf), -holders[name], _draw(row.seed, name)

    return sorted(first.values(), key=place)
