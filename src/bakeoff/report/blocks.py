"""The parts of a report, as plain text. Each format escapes them in its own way."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Decimal
from typing import Any, TypeVar

from bakeoff.report.axes import Axis

T = TypeVar("T")
Column = tuple[str, Callable[[Any], Any]]
UNKNOWN = "–"


class Verbatim(str):
    """Text of our own making, which Markdown need not escape."""


class Command(Verbatim):
    """A command to show as code. It is built only from checked names."""


class Finding(str):
    """A paragraph whose words before the first colon stand out on the page."""


@dataclass(frozen=True)
class Table:
    headers: list[str]
    rows: list[list[str]]
    text_columns: int = 1  # the rest are numbers


@dataclass(frozen=True)
class Line:
    points: list[tuple[float, float]]
    number: int | None = None  # of the candidate whose colour it has
    style: str = ""  # a class of page.css


@dataclass(frozen=True)
class Dot:
    x: float
    y: float
    number: int
    radius: float | None = None  # None: large enough to show the number


@dataclass(frozen=True)
class Chart:
    x: Axis
    y: Axis
    lines: list[Line]
    dots: list[Dot]
    caption: str
    legend: dict[int, str]
    height: int = 250


@dataclass(frozen=True)
class Matrix:
    labels: list[str]
    counts: list[list[int]]  # gold by prediction


@dataclass(frozen=True)
class Section:
    """Markdown leaves out charts, matrices and folded sections."""

    title: str
    blocks: Sequence["Block"]
    folded: bool = False
    tone: str = ""  # the colour of a verdict


# Text is a paragraph, a list is bullets, and None is nothing.
Block = str | list[str] | Table | Chart | Matrix | Section | None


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


def goal(value: float) -> str:
    """A share that the user set, as they would write it."""
    return f"{value * 100:g}%"


def cutoff(probability: float) -> str:
    """Rounded up, as a lower one would promise too much. Near 1 it takes more digits."""
    exact = Decimal(str(probability))
    digits = max(4, 2 - (1 - exact).adjusted())
    return f"{exact.quantize(Decimal(10) ** -digits, ROUND_CEILING):f}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def points(value: float) -> str:
    return f"{round(value * 100, 1) + 0:+.1f}"


def span(interval: tuple[float, float] | None, show: Callable[[float], str] = percent) -> str:
    return UNKNOWN if interval is None else f"{show(interval[0])} to {show(interval[1])}"


def fixed(value: float | None, digits: int = 3) -> str:
    return UNKNOWN if value is None else f"{value:,.{digits}f}"


def duration(ms: float | None) -> str:
    if ms is None:
        return UNKNOWN
    if ms >= 120_000:
        return f"{ms / 60_000:,.0f} min"
    if ms >= 1000:
        return f"{ms / 1000:.{1 if ms >= 10_000 else 2}f} s"
    if ms >= 1:
        return f"{ms:.{0 if ms >= 10 else 1}f} ms"
    return f"{ms:.2f} ms"


def listed(names: Iterable[object]) -> str:
    *most, last = map(str, names)
    return f"{', '.join(most)} and {last}" if most else last
