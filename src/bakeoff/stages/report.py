"""Write both reports, keep a copy of the results under runs/, and print the verdict."""

from collections.abc import Sequence
from pathlib import Path

import msgspec

from bakeoff import files
from bakeoff.plan import Plan
from bakeoff.records import Manifest, Warmup
from bakeoff.report import pages, terminal
from bakeoff.scoring.summary import Summary
from bakeoff.stages import layout
from bakeoff.store import folder, runs


def run(_: Plan) -> None:
    latest = layout.RESULTS
    summary = files.read_json(latest / "summary.json", Summary)
    warmups = list(folder.lines(latest / "warmups.jsonl", Warmup))
    pages.write(latest, summary, folder.read_manifest(latest), warmups)
    recap(runs.keep(latest))


def show(
    path: Path, summary: Summary, manifest: Manifest, measured: Sequence[str | None], since: str
) -> None:
    """The verdict, and how many of the answers were `measured` in this invocation."""
    new = sum((moment or "") >= since for moment in measured)
    print(terminal.render(summary, manifest))
    print(f"\n{new:,} answers new, {len(measured) - new:,} reused.")
    print(f"Results, with report.html: {path}", flush=True)


class _Dated(msgspec.Struct, gc=False):
    measured_at: str | None = None


def recap(path: Path) -> None:
    """Show a folder that the pipeline wrote."""
    summary = files.read_json(path / "summary.json", Summary)
    started = files.read_json(layout.invocation(), layout.Invocation).started
    measured = [row.measured_at for row in folder.lines(path / "results.jsonl", _Dated)]
    show(path, summary, folder.read_manifest(path), measured, started)
