"""What one verdict covers: some tasks under one set of conditions, and the field that has them."""

import functools
from dataclasses import dataclass
from typing import Any

import msgspec

from bakeoff.records import Candidate, Manifest, Row, TaskInfo
from bakeoff.scoring.judge import Contest, Judge
from bakeoff.scoring.lineup import Lineup
from bakeoff.scoring.rounds import Rounds
from bakeoff.scoring.summary import Rules
from bakeoff.scoring.timing import Timing


def task_info(manifest: Manifest, task: str) -> TaskInfo:
    return manifest.tasks.get(task) or TaskInfo(type="choice", labels=[])


def rules_of(manifest: Manifest) -> Rules:
    return msgspec.convert(manifest.config, Rules)


def passed_on(manifest: Manifest, rows: list[Row]) -> float | None:
    """The share of a cascade's rows that its second member decided."""
    members = next((s.members for s in manifest.setups if s.model == rows[0].model), [])
    return sum(row.decided_by == members[-1] for row in rows) / len(rows) if members else None


@dataclass(frozen=True, kw_only=True)
class Entries:
    """One task's candidates and their rows."""

    info: TaskInfo
    field: list[Candidate]
    has_rows: list[Candidate]  # usable or not
    lineup: Lineup[Candidate]
    lengths: list[int]
    limit: int  # the examples in its sample


@dataclass(frozen=True)
class Scope:
    manifest: Manifest
    key: dict[str, Any]  # the conditions, the machine and the task, as a verdict names them
    tasks: dict[str, Entries]
    conditions_have_rows: bool

    @functools.cached_property
    def everyone(self) -> list[Candidate]:
        return list(dict.fromkeys(c for task in self.tasks.values() for c in task.field))

    @functools.cached_property
    def field(self) -> list[Candidate]:
        """Those that are entered for every task."""
        return [c for c in self.everyone if all(c in task.field for task in self.tasks.values())]

    def rows(self, candidate: Candidate) -> list[list[Row]]:
        return [task.lineup.rows(candidate) for task in self.tasks.values()]

    @functools.cached_property
    def judge(self) -> Judge:
        tasks = self.tasks.values()
        rounds = Rounds([task.lineup.examples for task in tasks])
        limit = min(task.limit for task in tasks)
        contest = Contest(
            rounds=rounds,
            right=[[task.lineup.right(c) for task in tasks] for c in self.field],
            timings=[Timing.of(own) if all(own) else None for own in map(self.rows, self.field)],
            limit=limit,
            one_machine=self.key["machine"] is not None,
            pilot=bool(self.manifest.limit),
        )
        return Judge(contest, rules_of(self.manifest))
