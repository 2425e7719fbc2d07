"""Progress with the time left: a live table in a terminal, and plain lines in a log."""

import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from bakeoff.console import say

if TYPE_CHECKING:
    from rich.live import Live
    from rich.table import Table

REDRAW_S = 0.5
LOG_S = 10


class Progress:
    def __init__(self) -> None:
        self.later = 0  # decisions that come after this turn, where that is known
        self._at_most_s = 0.0  # what is left if everyone still in the race answers every row
        self._terminal = sys.stderr.isatty()
        self._live: Live | None = None
        self._table: list[list[str]] = []
        self._line = self._title = ""
        self._done = self._total = 0
        self._start = self._due = self._table_due = time.monotonic()

    def begin(self, title: str, total: int) -> None:
        """Called after the checks and warm-ups, which are no guide to the pace."""
        self._title, self._total, self._done = title, total, 0
        self._start = time.monotonic()
        self._due = max(self._due, self._start + (0 if self._terminal else 1))

    def advance(self, count: int = 1) -> None:
        self._done += count
        if (now := time.monotonic()) < self._due:
            return
        self._due = now + (REDRAW_S if self._terminal else LOG_S)
        pace = (now - self._start) / self._done
        left = pace * (self._total - self._done)
        line = f"{self._title}: {self._done:,}/{self._total:,}, about {_span(left)} left"
        if self.later:
            line += f" ({_span(left + pace * self.later)} in all at this pace)"
        elif self._at_most_s:
            line += f" (the race: at most {_span(self._at_most_s)})"
        self.note(line)

    def note(self, line: str) -> None:
        if line == self._line:
            return
        self._line = line
        if self._terminal:
            self._draw()
        else:
            say(line)

    def wants_standings(self) -> bool:
        """Not in a run that only replays, nor more often than they can be read."""
        return bool(self._total) and time.monotonic() >= self._table_due

    def standings(self, table: list[list[str]], at_most_s: float) -> None:
        """The race after a round. The first row is the header."""
        self._table, self._at_most_s = table, at_most_s
        if self._terminal:
            self._draw()
        else:
            self._table_due = time.monotonic() + LOG_S
            say("\n".join(f"  {name}: {', '.join(cells)}" for name, *cells in table[1:]))

    def close(self) -> None:
        if self._live:
            self._live.stop()

    def _draw(self) -> None:
        from rich.console import Console, Group
        from rich.live import Live
        from rich.text import Text

        if not self._live:
            # Drawn only between decisions: a thread of its own would get into their times.
            self._live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)
            self._live.start()
        parts = [_grid(self._table)] if self._table else []
        self._live.update(Group(*parts, Text(self._line)), refresh=True)


def _grid(table: Sequence[list[str]]) -> "Table":
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for index, header in enumerate(table[0]):
        grid.add_column(header, justify="right" if 0 < index < len(table[0]) - 1 else "left")
    for row in table[1:]:
        grid.add_row(*map(Text, row))
    return grid


def _span(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
