"""Line rows up across candidates, with the source text as the independent unit."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TypeVar

import numpy as np

from bakeoff.records import Row
from bakeoff.scoring.stats import Floats, Ints
from bakeoff.scoring.summary import DISTURBED_SHARE

K = TypeVar("K", bound=Hashable)
R = TypeVar("R")


def group(rows: Iterable[R], key: Callable[[R], K]) -> dict[K, list[R]]:
    groups = defaultdict(list)
    for row in rows:
        groups[key(row)].append(row)
    return dict(groups)


def disturbed(rows: Sequence[Row]) -> bool:
    watched = [
        bool(row.busy or row.on_battery)
        for row in rows
        if row.busy is not None or row.on_battery is not None
    ]
    return sum(watched) > DISTURBED_SHARE * len(watched)


class Sources:
    """Averages values over each source text. Every task has the same weight in all."""

    def __init__(self, rows: Sequence[Row]) -> None:
        lengths = Counter((row.task, row.example_id) for row in rows)
        examples = Counter(task for task, _ in lengths)
        index: dict[str, int] = {}
        self._source = np.array([index.setdefault(row.source, len(index)) for row in rows])
        self._share = np.array([1 / lengths[r.task, r.example_id] / examples[r.task] for r in rows])
        self._totals = np.bincount(self._source, weights=self._share)
        self.weights: Floats = self._totals / self._totals.max()
        self.rows_per_task = max(examples.values())

    def average(self, values: Sequence[float]) -> Floats:
        return np.bincount(self._source, weights=self._share * values) / self._totals

    def count(self, values: Sequence[int]) -> Ints:
        return np.bincount(self._source, weights=values).round().astype(np.int64)
