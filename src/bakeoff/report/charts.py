"""What each chart shows. chart.html.jinja draws it."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence

from bakeoff.report import axes
from bakeoff.report.blocks import Chart, Dot, Line, counted, goal
from bakeoff.report.run import Run
from bakeoff.scoring.summary import CellScore, Verdict


def quality_and_time(run: Run, verdict: Verdict) -> Chart | None:
    timed = [(s, s.mean_ms) for s in verdict.standings if s.mean_ms is not None]
    if not timed:
        return None
    target, constant = run.rules.target_accuracy, verdict.commonest_accuracy or 0
    x = axes.times("Mean time a decision", [ms for _, ms in timed])
    ends = [end for standing, _ in timed for end in standing.interval]
    y = axes.shares(_accuracy(verdict.weighted), [target, constant, *ends])
    front = sorted((ms, standing.accuracy) for standing, ms in timed if standing.pareto)
    lines = [
        _level(x, target, "target"),
        _level(x, constant, "dashed"),
        Line(front, None, "dotted"),
    ]
    dots, legend = [], {}
    for standing, ms in timed:
        number = run.number(run.cells(verdict, standing.candidate)[0])
        lines.append(Line([(ms, end) for end in standing.interval], number, "faint"))
        dots.append(Dot(ms, standing.accuracy, number))
        legend[number] = f"{standing.candidate}, {counted(standing.rows, 'row')}"
    caption = (
        f"Up and to the left is better. Bars are 95% intervals. The green line is the target of "
        f"{goal(target)}, the dashed one is always giving the same answer, and the dotted one "
        "joins those that nobody beats on both counts."
    )
    return Chart(x, y, lines, dots[::-1], caption, legend)


def automation(run: Run, cell: CellScore) -> Chart:
    found, number = cell.automation, run.number(cell)
    curve = [(point.share, point.judged_accuracy) for point in found.curve]
    x = axes.shares("Share of rows automated, the surest first", [0, 1])
    title = f"{_accuracy(cell.costs)} on those rows"
    y = axes.shares(title, [found.target, 1, *(right for _, right in curve)])
    lines = [_level(x, found.target, "target"), Line(curve, number)]
    caption = f"As seen on these rows. The green line is the target of {goal(found.target)}."
    if found.share:
        lines.append(Line([(found.share, y.low), (found.share, y.high)], None, "dashed"))
        caption += " The dashed one is the share that is certified, which allows for chance."
    dots = [Dot(share, right, number, 3) for share, right in curve]
    return Chart(x, y, lines, dots, caption, _legend(run, [cell]), height=200)


def by_length(run: Run, cells: Sequence[CellScore]) -> Chart:
    series = defaultdict(list)
    for cell in cells:
        series[run.number(cell)].append(cell)
    lines = []
    for rank, (number, own) in enumerate(series.items()):
        nudge = 0.4 * ((rank + 0.5) / len(series) - 0.5)  # equal scores must not hide each other
        found = [(run.lengths.index(c.background_words) + nudge, c.judged_accuracy) for c in own]
        lines.append(Line(sorted(found), number))
    pairs = list(zip(series, lines, strict=True))
    dots = [Dot(*point, number, 3) for number, line in pairs for point in line.points]
    dots += [Dot(*line.points[-1], number) for number, line in pairs]
    x = axes.steps("Background words", [f"{words:,}" for words in run.lengths])
    y = axes.shares(_accuracy(cells[0].costs), [cell.judged_accuracy for cell in cells])
    caption = "Each line follows one candidate's own rows."
    return Chart(x, y, lines, dots, caption, _legend(run, cells))


def latencies(run: Run) -> Chart:
    keys = sorted(run.summary.overall, key=lambda k: (run.number(k), k.background_words))
    lines, dots = [], []
    for row, key in enumerate(reversed(keys)):
        low, lower, median, upper, high = key.quantiles_ms
        lines.append(Line([(low, row), (high, row)], run.number(key)))
        lines.append(Line([(lower, row), (upper, row)], run.number(key), "thick"))
        dots.append(Dot(median, row, run.number(key)))
    x = axes.times("Time a decision", [ms for key in keys for ms in key.quantiles_ms])
    if len(run.lengths) > 1:
        y = axes.steps("Background words", [f"{k.background_words:,}" for k in reversed(keys)])
    else:
        y = axes.steps("", [""] * len(keys))
    caption = (
        "The line runs from 5% to 95% of decisions, the bar from 25% to 75%, and the number "
        "stands at the median."
    )
    legend = {run.number(key): run.name(key) for key in keys}
    return Chart(x, y, lines, dots, caption, legend, height=24 * len(keys))


def reliability(run: Run, cell: CellScore) -> Chart:
    number = run.number(cell)
    curve = [(confidence, right) for confidence, right, _ in cell.reliability]
    dots = [
        Dot(confidence, right, number, round(2 + 7 * math.sqrt(rows / cell.valid), 1))
        for confidence, right, rows in cell.reliability
    ]
    return Chart(
        axes.shares("Probability of the answer", [0, 1]),
        axes.shares("Share right", [0, 1]),
        [Line([(0, 0), (1, 1)], None, "dashed"), Line(curve, number)],
        dots,
        "Dots below the diagonal are overconfident. Larger dots hold more rows.",
        _legend(run, [cell]),
        height=180,
    )


def _accuracy(weighted: object) -> str:
    return "Weighted accuracy" if weighted else "Accuracy"


def _level(x: axes.Axis, value: float, style: str) -> Line:
    return Line([(x.low, value), (x.high, value)], None, style)


def _legend(run: Run, cells: Iterable[CellScore]) -> dict[int, str]:
    return {run.number(cell): f"{run.name(cell)}, {counted(cell.total, 'row')}" for cell in cells}
