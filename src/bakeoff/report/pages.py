"""Write report.md and report.html: what to do first, and the evidence further down."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2

from bakeoff import files, text
from bakeoff.records import Manifest, Warmup
from bakeoff.report import cautions, charts, details, provenance, standings, steps, tasks, verdicts
from bakeoff.report.blocks import Block, Chart, Command, Finding, Matrix, Section, Table, Verbatim
from bakeoff.report.run import Run
from bakeoff.scoring.summary import Summary, Verdict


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
    for kind in (Chart, Command, Finding, Matrix, Section, Table):
        environment.tests[kind.__name__.lower()] = lambda value, kind=kind: isinstance(value, kind)
    environment.filters["verbatim"] = Verbatim
    return environment.get_template(template).render(values)


def write(folder: Path, summary: Summary, manifest: Manifest, warmups: Sequence[Warmup]) -> None:
    run = Run(summary, manifest)
    warnings, notes = cautions.cautions(run), cautions.technical(run)
    speed: list[Block] = ["LocalScore's nine scenarios, measured over HTTP.", details.speed(run)]
    sections = [
        Section("Verdict", [_verdict(run, verdict) for verdict in run.verdicts]),
        Section("Before you trust the figures", [warnings]) if warnings else None,
        *(tasks.section(run, task) for task in run.tasks),
        details.background(run),
        standings.race(run),
        details.timing(run),
        Section("Speed test", speed) if manifest.speed else None,
        details.failures(run),
        *(details.probabilities(run, task) for task in run.tasks),
        Section("Technical notes", notes) if notes else None,
        provenance.section(run, warmups),
    ]
    for name in ("report.md", "report.html"):
        page = render(f"{name}.jinja", banners=cautions.banners(run), sections=sections)
        files.write(folder / name, page)


def _verdict(run: Run, verdict: Verdict) -> Section:
    chart: Block = charts.quality_and_time(run, verdict)
    if chart and verdict is not run.verdicts[0]:
        chart = Section("Accuracy against time", [chart], folded=True)
    blocks = [
        tasks.question(run, verdict.task),
        *verdicts.statements(run, verdict),
        *steps.next_step(run, verdict),
        standings.full(verdict),
        standings.key_to_columns(verdict),
        *cautions.impossible(run, verdict.task),
        chart,
    ]
    tone = "good" if verdicts.fit_to_use(run, verdict) else "doubtful" if verdict.chosen else "bad"
    return Section(run.title(verdict), blocks, tone=tone)
