"""One run's summary and manifest, with the look-ups that every part of the report shares."""

from collections.abc import Sequence
from typing import Any

from bakeoff.config import ModelKind
from bakeoff.records import Candidate, Key, Manifest, Setup, TaskInfo
from bakeoff.report.blocks import Column, Table, table
from bakeoff.scoring.summary import CellScore, Summary, Verdict

_CONDITIONS = {
    "cache_policy": "{}",
    "target_position": "target at {}",
    "concurrency": "{} at a time",
    "trial": "trial {}",
    "seed": "seed {}",
    "machine": "on {}",
}


class Run:
    def __init__(self, summary: Summary, manifest: Manifest) -> None:
        self.summary, self.manifest, self.rules = summary, manifest, summary.rules
        keys = summary.overall
        self.varied = [c for c in _CONDITIONS if len({getattr(key, c) for key in keys}) > 1]
        self.tasks = list(dict.fromkeys(cell.task for cell in summary.cells))
        self.lengths = sorted({key.background_words for key in keys})
        # With one task, the overall verdict is that task's.
        self.verdicts = [v for v in summary.verdicts if v.task or len(self.tasks) > 1]
        self._numbers = {name: n for n, name in enumerate(dict.fromkeys(map(self.name, keys)), 1)}

    def conditions(self, key: Key | Verdict) -> list[str]:
        """The settings of a cell or verdict in which this run's rows differ."""
        values = {name: getattr(key, name) for name in self.varied}
        if values.get("machine", "") is None:
            values["machine"] = "several machines"
        return [_CONDITIONS[name].format(value) for name, value in values.items()]

    def name(self, key: Key) -> str:
        """Short, and still unlike that of any other key of the same length."""
        parts = filter(None, [key.readout, key.variant, *self.conditions(key)])
        return f"{key.model} ({', '.join(parts)})"

    def number(self, key: Key) -> int:
        """What stands for it in every chart."""
        return self._numbers[self.name(key)]

    def title(self, verdict: Verdict) -> str:
        return ", ".join([verdict.task or "All tasks", *self.conditions(verdict)])

    def task(self, name: str) -> TaskInfo:
        """A folder that another program wrote may not describe its tasks."""
        return self.manifest.tasks.get(name) or TaskInfo(type="choice", labels=[])

    def setups(self, task: str | None) -> list[Setup]:
        return [s for s in self.manifest.setups if task is None or s.task in (None, task)]

    def setup(self, candidate: Candidate, task: str | None) -> Setup | None:
        return next((s for s in self.setups(task) if s.candidate == candidate), None)

    def kind(self, model: str) -> ModelKind:
        return next((s.kind for s in self.manifest.setups if s.model == model), "chat")

    def cells(self, verdict: Verdict, candidate: Candidate) -> list[CellScore]:
        """What a standing rests on, the shortest length first."""
        fixed = [c for c in self.varied if c != "machine" or verdict.machine is not None]
        found = [
            cell
            for cell in self.summary.cells
            if cell.candidate == candidate
            and verdict.task in (None, cell.task)
            and all(getattr(cell, name) == getattr(verdict, name) for name in fixed)
        ]
        return sorted(found, key=lambda cell: cell.background_words)

    def featured(self, verdict: Verdict) -> CellScore | None:
        """A task's chosen candidate, or else its most accurate, at the length that is exported."""
        if not (verdict.task and verdict.standings):
            return None
        return self.cells(verdict, (verdict.chosen or verdict.standings[0]).candidate)[0]

    def table(self, keys: Sequence[Key], *columns: Column) -> Table:
        def words(key: Any) -> str | None:
            return f"{key.background_words:,}" if self.lengths != [0] else None

        return table(keys, [("Candidate", self.name), ("Words", words), *columns])
