"""The report's plots, as inline SVG that takes its ink and colours from the page."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator, PercentFormatter

from bakeoff.report.blocks import duration
from bakeoff.scoring.summary import CellScore, Overall, Standing

# Stand-ins that are swapped for the page's CSS variables, so that dark mode needs no second plot.
_INK, _GRID, _PAPER = "#010101", "#020202", "#030303"
COLOURS = 10
_VARIABLES = {_INK: "ink", _GRID: "line", _PAPER: "paper"} | {
    f"#0404{index:02}": f"c{index}" for index in range(COLOURS)
}
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "bakeoff",
    "text.parse_math": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.facecolor": "none",
    "figure.facecolor": "none",
    "axes.edgecolor": _GRID,
    "grid.color": _GRID,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    **dict.fromkeys(("text.color", "axes.labelcolor", "xtick.color", "ytick.color"), _INK),
}
WIDTH = 4.6  # inches: still legible when a phone shrinks it


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the browser draws the text
        yield


def quality_and_time(standings: dict[int, Standing], commonest: float | None) -> Markup:
    """Keys are the numbers that the page's legend gives the candidates."""
    axes = _axes(3.1, "Median time per decision", "Accuracy")
    front = sorted((s.p50_ms or 0, s.accuracy) for s in standings.values() if s.pareto)
    axes.plot([x for x, _ in front], [y for _, y in front], color=_INK, lw=0.7, ls=":")
    if commonest is not None:
        axes.axhline(commonest, color=_INK, lw=0.7, ls="--")
    times = [max(standing.p50_ms or 0, 0.01) for standing in standings.values()]
    for time, (number, standing) in zip(times, standings.items(), strict=True):
        axes.plot([time, time], standing.interval, color=_colour(number), lw=1.5, alpha=0.6)
        _badge(axes, time, standing.accuracy, number)
    _time_axis(axes, min(times), max(times))
    _accuracy_axis(axes)
    return _svg(axes)


def by_length(series: dict[int, list[Overall]]) -> Markup:
    axes = _axes(3.1, "Background words", "Mean accuracy over tasks")
    lengths = sorted({key.background_words for keys in series.values() for key in keys})
    for rank, (number, keys) in enumerate(series.items()):
        nudge = 0.3 * (
            (rank + 0.5) / len(series) - 0.5
        )  # keeps equal scores from hiding each other
        line = sorted((lengths.index(k.background_words) + nudge, k.macro_accuracy) for k in keys)
        axes.plot([x for x, _ in line], [y for _, y in line], "o-", color=_colour(number), ms=3)
        _badge(axes, *line[-1], number)
    axes.set_xticks(range(len(lengths)), [f"{words:,}" for words in lengths])
    axes.margins(0.1)
    _accuracy_axis(axes)
    return _svg(axes)


def latencies(rows: Sequence[tuple[int, Overall]]) -> Markup:
    axes = _axes(0.7 + 0.24 * len(rows), "Time per decision", "", left=1.25)
    for y, (number, key) in enumerate(rows):
        low, lower, median, upper, high = (max(ms, 0.01) for ms in key.quantiles_ms)
        axes.plot([low, high], [y, y], color=_colour(number), lw=1)
        axes.plot([lower, upper], [y, y], color=_colour(number), lw=8, solid_capstyle="butt")
        axes.plot(median, y, "|", color=_INK, ms=11)
    axes.set_yticks(range(len(rows)), [f"{n} · {key.background_words:,} words" for n, key in rows])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    every = [max(ms, 0.01) for _, key in rows for ms in key.quantiles_ms]
    _time_axis(axes, min(every), max(every))
    return _svg(axes)


class Reliability:
    """One figure, drawn again for every cell, since building axes is the slow part."""

    def __init__(self) -> None:
        self._axes = axes = _axes(2.5, "Confidence", "Share right", width=2.7)
        axes.plot([0, 1], [0, 1], color=_INK, lw=0.7, ls="--")
        ticks, labels = [0, 0.5, 1], ["0", "50%", "100%"]
        axes.set_xticks(ticks, labels)
        axes.set_yticks(ticks, labels)
        axes.set(xlim=(-0.06, 1.06), ylim=(-0.06, 1.06))

    def draw(self, cell: CellScore, number: int) -> Markup:
        confidence, right, counts = zip(*cell.reliability, strict=True)
        sizes = [8 + 160 * count / cell.valid for count in counts]
        drawn = [
            *self._axes.plot(confidence, right, color=_colour(number), lw=1),
            self._axes.scatter(confidence, right, sizes, _colour(number), zorder=3),
        ]
        svg = _svg(self._axes)
        for artist in drawn:
            artist.remove()
        return svg


def _axes(height: float, x: str, y: str, *, width: float = WIDTH, left: float = 0.65) -> Axes:
    figure = Figure(figsize=(width, height))
    axes = figure.add_axes(
        (left / width, 0.45 / height, 1 - (left + 0.2) / width, 1 - 0.55 / height)
    )
    axes.set(xlabel=x, ylabel=y)
    # Fixed places spare Matplotlib from measuring every label.
    axes.xaxis.set_label_coords(0.5, -0.27 / (height - 0.55))
    axes.yaxis.set_label_coords(-0.47 / (width - left - 0.2), 0.5)
    axes.set_title("", y=1)
    return axes


def _colour(number: int) -> str:
    return f"#0404{(number - 1) % COLOURS:02}"


def _badge(axes: Axes, x: float, y: float, number: int) -> None:
    axes.plot(x, y, "o", color=_colour(number), ms=13, zorder=3)
    axes.text(
        x, y, str(number), color=_PAPER, size=7.5, ha="center", va="center_baseline", zorder=3
    )


def _accuracy_axis(axes: Axes) -> None:
    low, high = axes.get_ylim()
    axes.set_ylim(max(low - 0.03, -0.04), min(high + 0.03, 1.04))
    axes.locator_params(axis="y", nbins=5, steps=[1, 2, 5, 10])
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))


def _time_axis(axes: Axes, low: float, high: float) -> None:
    if high > 8 * low:
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if high < 300 * low else (1,)))
        axes.xaxis.set_minor_locator(NullLocator())
        axes.set_xlim(low / 1.4, high * 1.4)
    else:
        axes.set_xlim(0, high * 1.15)
        axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda ms, _: duration(ms) if ms else "0"))


def _svg(axes: Axes) -> Markup:
    figure, text = axes.get_figure(), io.StringIO()
    assert isinstance(figure, Figure)
    FigureCanvasSVG(figure).print_svg(
        text, metadata=dict.fromkeys(("Date", "Type", "Format", "Creator"))
    )  # type: ignore[no-untyped-call]
    svg = text.getvalue()
    svg = re.sub(
        r"#0[1-4]0[1-4]\d\d", lambda m: f"var(--{_VARIABLES[m[0]]})", svg[svg.index("<svg") :]
    )
    svg = re.sub(
        r' xmlns(:xlink)?="[^"]*"|<style.*?</style>|(?<=<g) id="[^"]*"|font-family: [^;"]*;?',
        "",
        svg,
    )
    return Markup(svg)
