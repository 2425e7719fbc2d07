"""Write report.md and report.html."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from bakeoff import files, text
from bakeoff.records import Manifest, Warmup
from bakeoff.report import cautions, sections, verdicts
from bakeoff.report.blocks import Command, Table, Verbatim, percent, table
from bakeoff.report.names import Names
from bakeoff.scoring.summary import CellScore, Summary

MATRIX_CLASSES = 12  # larger matrices get no numbers in their squares
MAX_DIAGRAMS = 60  # past this, each candidate is drawn at its shortest length only


def render(template: str, **values: Any) -> str:
    html = ".html" in template
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=html,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Every value is escaped, so that a template cannot forget to.
        finalize=None
        if html
        else lambda v: v if isinstance(v, Verbatim) else text.markdown(str(v)),
    )
    environment.tests["command"] = lambda value: isinstance(value, Command)
    environment.filters["verbatim"] = Verbatim
    return environment.get_template(template).render(values)


def write(folder: Path, summary: Summary, manifest: Manifest, warmups: Sequence[Warmup]) -> None:
    names = Names(summary)
    tasks: dict[str, list[CellScore]] = {}
    for cell in summary.cells:
        tasks.setdefault(cell.task, []).append(cell)
    content = {
        "names": names,
        "banners": cautions.banners(summary, manifest),
        "verdicts": [verdicts.section(v, summary.rules, names) for v in verdicts.shown(summary)],
        "cautions": cautions.cautions(summary, manifest, names),
        "accuracy": sections.accuracy(summary, names),
        "timing": sections.timing(summary, names),
        "speed": sections.speed(manifest.speed) if manifest.speed else None,
        "failures": sections.failures(summary, names),
        "tasks": [(sections.task(name, cells, names), cells) for name, cells in tasks.items()],
        "classes": sections.classes,
        "per_class": sections.per_class,
        "provenance": sections.provenance(summary, manifest, warmups),
        "matrix_classes": MATRIX_CLASSES,
    }
    files.write(folder / "report.md", render("report.md.jinja", **content))
    figures = _figures(summary, names)
    files.write(folder / "report.html", render("report.html.jinja", **content, **figures))


def _figures(summary: Summary, names: Names) -> dict[str, Any]:
    from bakeoff.report import charts

    series = {
        name: n for n, name in enumerate(dict.fromkeys(map(names.series, summary.overall)), 1)
    }
    numbered = [(series[names.series(key)], key) for key in summary.overall]
    lines = {n: [key for number, key in numbered if number == n] for n in series.values()}
    shortest = min(key.background_words for key in summary.overall)
    drawn = [
        cell
        for cell in summary.cells
        if cell.valid and (len(summary.cells) <= MAX_DIAGRAMS or cell.background_words == shortest)
    ]
    with charts.style():
        trade_offs = []
        for verdict in verdicts.shown(summary):
            conditions = names.conditions(verdict)
            standings = {
                number: standing
                for standing in verdict.standings
                for number, key in numbered
                if key.candidate == standing.candidate and names.conditions(key) == conditions
            }
            plot = (
                charts.quality_and_time(standings, verdict.commonest_accuracy)
                if standings
                else None
            )
            trade_offs.append((plot, sorted(standings)))
        reliability = charts.Reliability()
        diagrams = {id(cell): reliability.draw(cell, series[names.series(cell)]) for cell in drawn}
        return {
            "series": {number: name for name, number in series.items()},
            "colours": charts.COLOURS,
            "trade_offs": trade_offs,
            "by_length": charts.by_length(lines) if summary.background_effects else None,
            "latencies": charts.latencies(
                sorted(numbered, key=lambda p: (p[0], p[1].background_words))
            ),
            "diagram_of": lambda cell: diagrams.get(id(cell)),
            "squares": _squares,
            "percent": percent,
            "confusions": _commonest_confusions,
        }


def _squares(cell: CellScore) -> list[tuple[int, int, int]]:
    """Row, column and shade of each square that is not empty. The faintest must still show."""
    return [
        (gold, given, round(25 + 75 * count / sum(row)))
        for gold, row in enumerate(cell.confusion, 1)
        for given, count in enumerate(row, 1)
        if count
    ]


def _commonest_confusions(cell: CellScore) -> Table:
    found = [
        (count, cell.labels[gold], cell.labels[given])
        for gold, row in enumerate(cell.confusion)
        for given, count in enumerate(row)
        if count and gold != given
    ]
    return table(
        sorted(found, key=lambda each: -each[0])[:8],
        [("Gold", lambda c: c[1]), ("Taken for", lambda c: c[2]), ("Rows", lambda c: c[0])],
        text_columns=2,
    )
