"""init and run."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from bakeoff import plan
from bakeoff.project import busy, dial, repro, template, upgrade
from bakeoff.stages import layout
from bakeoff.store import runs


def init(arguments: Namespace) -> None:
    template.create(Path(arguments.folder))


def run(arguments: Namespace) -> int:
    changes = dial.parse_settings(arguments.settings)
    template.ensure()
    if (limit := changes.pop("limit", arguments.limit)) is not None:
        _pilot(changes, arguments.preset, limit)
        return 0
    with busy.alone():
        upgrade.upgrade()
        dial.save(changes, arguments.preset)
        template.settle_git(Path.cwd())
        runs.clear_unfinished()
        before = runs.kept()
        code = repro.run()
        if not code and not runs.is_latest(layout.RESULTS):
            runs.keep(layout.RESULTS)  # nothing was to do, but `latest` must be what is printed
        if not code or runs.kept() != before:  # a stopped run keeps what it has measured
            from bakeoff.stages import report

            report.recap(runs.kept()[-1])
    return code


def _pilot(changes: dict[str, Any], preset: str | None, limit: int) -> None:
    from bakeoff.stages import infer

    with suppress(busy.Busy), busy.alone():  # a run that is going has done this
        upgrade.upgrade()
    infer.direct([plan.make(dial.applied(changes, preset) | {"limit": limit})])
