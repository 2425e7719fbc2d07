"""Ctrl-C as a request to stop after the decision in flight. A second one stops at once."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from bakeoff.command import ECHO_S
from bakeoff.errors import Stopped

_asked_at: list[float] = []


def asked() -> bool:
    return bool(_asked_at)


def check() -> None:
    if asked():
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
    if _asked_at[-1] - _asked_at[0] > ECHO_S:
        raise KeyboardInterrupt
