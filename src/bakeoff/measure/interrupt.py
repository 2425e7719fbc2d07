"""Ctrl-C as a request to stop after the decision in flight. A second one stops at once."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bakeoff.errors import Stopped

_asked_at: list[float] = []


def check() -> None:
    if _asked_at:
        raise Stopped("Stopped on request; the same command resumes.")


def pause(seconds: float) -> None:
    end = time.monotonic() + seconds
    while (left := end - time.monotonic()) > 0:
        check()
        time.sleep(min(left, 0.1))


@contextmanager
def deferred() -> Iterator[None]:
    # Only the main thread can have signal handlers.
    in_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, _note) for n in (signal.SIGINT, signal.SIGTERM) if in_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _note(*_: object) -> None:
    _asked_at.append(time.monotonic())
    # A wrapper such as `uv run` may pass on a signal that we have just had ourselves.
    if _asked_at[-1] - _asked_at[0] > 0.5:
        raise KeyboardInterrupt
