"""The verdict and the main table, as plain text."""

import shutil
import textwrap

from bakeoff.records import Manifest
from bakeoff.report import cautions, sections, verdicts
from bakeoff.report.blocks import Command, Table
from bakeoff.report.names import Names
from bakeoff.scoring.summary import Summary
from bakeoff.text import printable


def render(summary: Summary, manifest: Manifest) -> str:
    names = Names(summary)
    parts = [_wrap(banner, "") for banner in cautions.banners(summary, manifest)]
    said: set[str] = set()
    for verdict in verdicts.shown(summary):
        notes = [verdicts.headline(verdict, summary.rules), *verdicts.details(verdict)]
        # How to retime is the same for every task, so it is said once.
        notes = [n for n in notes if n not in said or not (isinstance(n, Command) or n[-1] == ":")]
        said.update(notes)
        lines = (
            f"    {note}" if isinstance(note, Command) else _wrap(note, "  ") for note in notes
        )
        parts.append("\n".join([f"Verdict: {verdicts.title(verdict, names)}", *lines]))
    parts.append(grid(sections.overview(summary, names)))
    if manifest.speed:
        parts.append(grid(sections.speed(manifest.speed).tables[0]))
    if notes := cautions.cautions(summary, manifest, names):
        parts.append("\n".join(_wrap(f"- {note}", "", "  ") for note in notes))
    return printable("\n\n".join(parts))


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
    if not (width := shutil.get_terminal_size((0, 0)).columns):
        return indent + text
    return textwrap.fill(
        text,
        min(width, 100),
        initial_indent=indent,
        subsequent_indent=indent + hanging,
        break_on_hyphens=False,
    )
