"""runs."""

from argparse import Namespace
from pathlib import Path

import msgspec

from bakeoff import files
from bakeoff.errors import BakeoffError
from bakeoff.report import terminal
from bakeoff.report.blocks import Table
from bakeoff.store import folder, runs


class _Verdict(msgspec.Struct):
    status: str
    model: str | None = None
    variant: str | None = None


class _Cell(msgspec.Struct):
    model: str


class _Summary(msgspec.Struct):
    """What every version of summary.json has."""

    notice: str | None
    verdicts: list[_Verdict]
    cells: list[_Cell]


def list_runs(_: Namespace) -> None:
    if not (kept := runs.kept()):
        print("No runs yet.")
        return
    aliases = dict(zip(reversed(kept), ("latest", "previous"), strict=False))
    rows = [[path.name, aliases.get(path, ""), *_about(path)] for path in kept]
    print(terminal.grid(Table(["Run", "", "State", "Models", "Verdict"], rows, text_columns=5)))


def _about(path: Path) -> list[str]:
    try:
        manifest = folder.stored_manifest(path)
        summary = files.read_json(path / "summary.json", _Summary)
        cut = folder.count_rows(path) < (manifest.expected_results or 0)
    except (BakeoffError, OSError):
        return ["unreadable", "", ""]
    words = []
    if summary.verdicts and not cut:  # or the verdict rests on rows that are gone
        verdict = summary.verdicts[0]
        words = [verdict.status, verdict.model, verdict.variant and f"({verdict.variant})"]
        words.append(summary.notice and "(demonstration data)")
    return [
        "partial" if manifest.partial or cut else "pilot" if manifest.limit else "complete",
        ", ".join(dict.fromkeys(cell.model for cell in summary.cells)),
        " ".join(filter(None, words)),
    ]
