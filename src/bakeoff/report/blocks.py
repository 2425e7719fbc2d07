"""The parts of a report, as plain text. Each format escapes them in its own way."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

T = TypeVar("T")
UNKNOWN = "–"


class Verbatim(str):
    """Text of our own making, which Markdown need not escape."""


class Command(Verbatim):
    """A command to show as code. It is built only from checked names."""


@dataclass(frozen=True)
class Table:
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # the rest are numbers


@dataclass(frozen=True)
class Section:
    title: str
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    status: str = ""  # of a verdict


def table(
    items: Iterable[T], columns: Sequence[tuple[str, Callable[[T], Any]]], text_columns: int = 1
) -> Table:
    """Columns in which nothing is known are left out."""
    items = list(items)
    cells = [
        [UNKNOWN if (v := read(item)) is None else str(v) for item in items] for _, read in columns
    ]
    shown = [i for i, own in enumerate(cells) if i < text_columns or set(own) - {UNKNOWN, ""}]
    rows = [list(row) for row in zip(*(cells[i] for i in shown), strict=True)]
    return Table([columns[i][0] for i in shown], rows, text_columns)


def percent(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:.1%}"


def points(value: float) -> str:
    return f"{round(value * 100, 1) + 0:+.1f}"


def span(interval: tuple[float, float] | None, show: Callable[[float], str] = percent) -> str:
    return UNKNOWN if interval is None else f"{show(interval[0])} to {show(interval[1])}"


def fixed(value: float | None, digits: int = 3) -> str:
    return UNKNOWN if value is None else f"{value:,.{digits}f}"


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    return f"{ms / 1000:,.2f} s" if ms >= 1000 else f"{ms:.{0 if ms >= 10 else 1}f} ms"


def listed(names: Iterable[object]) -> str:
    *most, last = map(str, names)
    return f"{', '.join(most)} and {last}" if most else last
