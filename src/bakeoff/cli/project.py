"""init and run."""

import os
import signal
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from bakeoff import plan
from bakeoff.project import dial, template
from bakeoff.stages import layout


def init(arguments: Namespace) -> None:
    template.create(Path(arguments.folder))


def run(arguments: Namespace) -> int:
    changes = dial.parse_settings(arguments.settings)
    template.ensure()
    if (limit := changes.pop("limit", arguments.limit)) is not None:
        from bakeoff.stages import infer

        infer.direct([plan.make(dial.applied(changes, arguments.preset) | {"limit": limit})])
        return 0
    dial.save(changes, arguments.preset)
    template.settle_git(Path.cwd())
    from bakeoff.store import runs

    before = runs.kept()
    code = _repro()
    kept = [path for path in runs.kept() if path not in before]
    if kept or not code:
        from bakeoff.stages import report

        # A stopped run has only its kept folder, and a run with nothing to do keeps none.
        report.recap(kept[-1] if kept else layout.RESULTS.resolve())
    return code


def _repro() -> int:
    # The stages call `python`, which must be this one even where no environment is activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    environment = {**os.environ, "PATH": path, "DVC_NO_ANALYTICS": "1"}
    if os.name == "posix":
        environment["SHELL"] = "/bin/sh"  # a user's shell may reorder PATH as it starts
    # Progress and errors come on standard error; the rest is DVC's chatter.
    command = [sys.executable, "-m", "dvc", "repro"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as dvc:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the running stage gets it, and stops well
        return min(abs(dvc.wait()), 1)
