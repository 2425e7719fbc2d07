"""Each verdict and its field, as plain text."""

import shutil
import textwrap

from bakeoff.records import Manifest
from bakeoff.report import cautions, details, standings, steps, tasks, verdicts
from bakeoff.report.blocks import Command, Table
from bakeoff.report.run import Run
from bakeoff.scoring.summary import Summary, Verdict
from bakeoff.text import printable


def render(summary: Summary, manifest: Manifest) -> str:
    run = Run(summary, manifest)
    parts = [_wrap(banner, "") for banner in cautions.banners(run)]
    parts += [_verdict(run, verdict) for verdict in run.verdicts]
    if manifest.speed:
        parts.append(grid(details.speed(run)))
    # What holds for several verdicts is said once.
    notes = [standings.unequal_rows(verdict) for verdict in run.verdicts if verdict.task]
    notes += [standings.saving(v) for v in run.verdicts[:1] if len(v.standings) > 1]
    notes += cautions.cautions(run)
    parts.append("\n".join(_wrap(f"- {n}", "", "  ") for n in dict.fromkeys(notes) if n))
    return printable("\n\n".join(filter(None, parts)))


def _verdict(run: Run, verdict: Verdict) -> str:
    said = [
        tasks.question(run, verdict.task),
        *verdicts.statements(run, verdict),
        *steps.next_step(run, verdict),
    ]
    lines = [f"Verdict: {run.title(verdict)}"]
    lines += [f"    {s}" if isinstance(s, Command) else _wrap(s, "  ") for s in said if s]
    if verdict.task and verdict.standings:
        lines += ["", textwrap.indent(grid(standings.brief(run, verdict)), "  ")]
    lines += [_wrap(note, "  ") for note in cautions.impossible(run, verdict.task)]
    return "\n".join(lines)


def grid(table: Table) -> str:
    rows = [[printable(c).replace("\n", " ") for c in row] for row in (table.headers, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(width) if index < table.text_columns else cell.rjust(width)
            for index, (cell, width) in enumerate(zip(row, widths, strict=True))
        ).rstrip()
        for row in rows
    )


def _wrap(text: str, indent: str, hanging: str = "") -> str:
    text = text.replace("\n", " ")  # a user's line break must not start a line of ours
    if not (width := shutil.get_terminal_size((0, 0)).columns):
        return indent + text
    return textwrap.fill(
        text,
        min(width, 100),
        initial_indent=indent,
        subsequent_indent=indent + hanging,
        break_on_hyphens=False,
    )
