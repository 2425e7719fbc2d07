"""The timed loop: decide each item once, and hand every answer on at once."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

import msgspec

from bakeoff.errors import ServerFault
from bakeoff.measure import interrupt
from bakeoff.measure.conditions import Monitor
from bakeoff.measure.power import Meter
from bakeoff.records import Answer, now

T = TypeVar("T")
FAULTS_IN_A_ROW = 5
BOOKKEEPING_S = 0.02  # a call that outlasts its decision by more has sent other requests too


class _Ledger:
    """Splits wall time and energy evenly among the decisions that are in flight together."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._in_flight = 0
        self._then: tuple[float, float | None] = (0.0, None)
        self._seconds = self._joules = 0.0

    def mark(self, change: int) -> tuple[float, float, float | None]:
        """The time, and what one decision that never left would have been charged by now."""
        (then, joules_then), self._then = self._then, (time.perf_counter(), self._meter.joules())
        moment, joules = self._then
        if self._in_flight:
            self._seconds += (moment - then) / self._in_flight
            self._joules += ((joules or 0) - (joules_then or 0)) / self._in_flight
        self._in_flight += change
        return moment, self._seconds, None if joules is None else self._joules


def _models_part(answer: Answer, seconds: float) -> float:
    """Of the `seconds` that a call took. The rest went on the server's faults and our checks."""
    off_the_clock = any(attempt.kind in ("server_fault", "untimed") for attempt in answer.attempts)
    if off_the_clock or seconds - answer.elapsed_ms / 1000 > BOOKKEEPING_S:
        return min(1.0, answer.elapsed_ms / 1000 / seconds)
    return 1.0


def run(
    items: Sequence[T],
    decide: Callable[[T], Answer],
    keep: Callable[[T, Answer], None],
    concurrency: int,
    monitor: Monitor,
    meter: Meter,
) -> None:
    """An item that meets an outage goes to the back."""
    queue = deque(items)
    ledger = _Ledger(meter)
    shared = threading.Lock()
    errors: list[BaseException] = []
    faults = 0

    def measured(item: T) -> Answer:
        with shared:
            start, seconds_before, joules_before = ledger.mark(+1)
        try:
            answer = decide(item)
        finally:
            with shared:
                end, seconds, joules = ledger.mark(-1)
                conditions = monitor.read()
        models_part = _models_part(answer, end - start)
        used = None if joules is None or joules_before is None else joules - joules_before
        return msgspec.structs.replace(
            answer,
            wall_ms=round((seconds - seconds_before) * models_part * 1000, 3),
            joules=None if used is None else used * models_part,
            measured_at=now(),
            **vars(conditions),
        )

    def work() -> None:
        nonlocal faults
        try:
            while not errors:
                with shared:
                    if not queue:
                        return
                    item = queue.popleft()
                interrupt.check()
                try:
                    keep(item, measured(item))
                    faults = 0
                except ServerFault:
                    queue.append(item)
                    if (faults := faults + 1) >= FAULTS_IN_A_ROW:
                        raise
        except BaseException as error:
            errors.append(error)

    helpers = [threading.Thread(target=work, daemon=True) for _ in range(concurrency - 1)]
    for helper in helpers:
        helper.start()
    work()
    if not any(isinstance(error, KeyboardInterrupt) for error in errors):
        for helper in helpers:
            helper.join()
    if errors:
        raise errors[0]
