"""The race as it stands, for whoever is watching."""

from collections.abc import Sequence

from bakeoff.records import Manifest
from bakeoff.report.blocks import duration, percent
from bakeoff.scoring.summary import Verdict


def table(verdicts: Sequence[Verdict], manifest: Manifest) -> tuple[list[list[str]], float]:
    """A row for each candidate on each task, and the seconds left if none of them drops out."""
    lines = [["Candidate", "Rows", "Accuracy", "A decision", "Standing"]]
    lengths, left_ms = len(manifest.config["background_words"]), 0.0
    for verdict in verdicts:
        if not verdict.task:
            continue
        limit = manifest.tasks[verdict.task].sampled_rows or 0
        where = f" on {verdict.task}" if len(manifest.tasks) > 1 else ""
        for each in verdict.standings:
            figures = [
                f"{each.rows:,} rows",
                f"{percent(each.accuracy)} right",
                duration(each.mean_ms),
            ]
            lines.append([f"{each.candidate}{where}", *figures, each.state])
            if each.state != "ruled out":
                left_ms += (limit - each.rows) * lengths * (each.mean_ms or 0)
    return lines, left_ms / 1000
