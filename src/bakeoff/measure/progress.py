"""Progress with an estimate of the time left, redrawn in a terminal and line by line elsewhere."""

import sys
import time


class Progress:
    def __init__(self, title: str, total: int, later: int = 0) -> None:
        """`later` decisions are still to come in this run, for other candidates."""
        self._title = title
        self._total = total
        self._later = later
        self._done = 0
        self._terminal = sys.stderr.isatty()
        self.start()

    def start(self) -> None:
        """Called again after the checks and warm-ups, which are no guide to the pace."""
        self._start = time.monotonic()
        self._due = self._start + 1

    def advance(self) -> None:
        self._done += 1
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + (0.5 if self._terminal else 10)
        pace = (now - self._start) / self._done
        left = pace * (self._total - self._done)
        line = f"{self._title}: {self._done:,}/{self._total:,}, about {_span(left)} left"
        if self._later:
            line += f" ({_span(left + pace * self._later)} in all at this pace)"
        print(
            f"\r{line:<79}" if self._terminal else f"{line}\n", end="", file=sys.stderr, flush=True
        )

    def close(self) -> None:
        if self._terminal:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def _span(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
