"""How many requests a served model gets at once.

Most servers round differently when they batch requests, so a text's answer would depend on its
neighbours. A server gets several only once it has been seen to answer them alike, and sooner.
"""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from typing import TypeVar

from bakeoff.candidates.chat.spec import Chat
from bakeoff.candidates.members import Member
from bakeoff.records import Answer, Case

T = TypeVar("T")
SEVERAL = 8
TRIAL_ROWS = 16
TRIAL_AFTER_ROWS = 48  # so that a short job is spared the trial
TRIAL_AFTER_S = 1.0
GAIN = 1.5

# By address: winners that share a server take turns at it too.
_turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)


class Flight:
    def __init__(self, spec: Member, decide: Callable[[Case], Answer], width: int | None) -> None:
        self._decide = decide
        self.width = width or 1
        self._alone = ThreadPoolExecutor(1)
        self._together = ThreadPoolExecutor(width or SEVERAL)
        self._turn = _turns[url] if (url := spec.model.server.url) else nullcontext()
        # Written probabilities are too coarse to show a change in rounding.
        written = isinstance(spec, Chat) and spec.checks.readout == "json"
        self._on_trial = not (width or written or spec.model.embedded)
        self._latest: deque[tuple[Case, Answer]] = deque(maxlen=TRIAL_ROWS)
        self._rows, self._spent_s = 0, 0.0

    def decide(self, cases: Sequence[Case]) -> list[Answer]:
        """A few at a time, so that a long batch keeps no other caller waiting for its end."""
        answers: list[Answer] = []
        while some := cases[len(answers) : len(answers) + 4 * self.width]:
            if self.width > 1:
                answers += self._together.map(self._decide, some)
            else:
                answers += self._alone.map(self._decide_alone, some)
        return answers

    def in_turn(self, work: Callable[[], T]) -> T:
        with self._turn:
            return work()

    def close(self) -> None:
        for pool in (self._alone, self._together):
            pool.shutdown(wait=False, cancel_futures=True)

    def _decide_alone(self, case: Case) -> Answer:
        with self._turn:
            answer = self._decide(case)
            if self._on_trial and answer.ok:
                self._latest.append((case, answer))
                self._rows += 1
                self._spent_s += answer.elapsed_ms / 1000
                if self._rows >= TRIAL_AFTER_ROWS and self._spent_s >= TRIAL_AFTER_S:
                    self._try_several()
        return answer

    def _try_several(self) -> None:
        cases, alone = zip(*self._latest, strict=True)
        self._on_trial = False
        self._latest.clear()
        start = time.perf_counter()
        together = list(self._together.map(self._decide, cases))
        sooner = (time.perf_counter() - start) * 1000 * GAIN < sum(a.elapsed_ms for a in alone)
        alike = [a.probabilities for a in together] == [a.probabilities for a in alone]
        # What comes out of a server's cache is quick and alike, however the server batches.
        read_again = 2 * _tokens_read(together) >= _tokens_read(alone)
        if sooner and alike and read_again:
            self.width = SEVERAL


def _tokens_read(answers: Sequence[Answer]) -> int:
    return sum(attempt.tokens_read for answer in answers for attempt in answer.attempts)
