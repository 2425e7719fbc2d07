"""init, run, add-model and add-task."""

import csv
import os
import signal
import subprocess
import sys
from argparse import Namespace
from pathlib import Path

from bakeoff import files
from bakeoff.errors import ConfigError
from bakeoff.pipeline import layout, plan
from bakeoff.project import dial, template


def init(arguments: Namespace) -> None:
    template.create(Path(arguments.folder))


def run(arguments: Namespace) -> int:
    changes = dial.parse_settings(arguments.settings)
    template.ensure()
    if (limit := changes.pop("limit", arguments.limit)) is not None:
        from bakeoff.pipeline import infer

        infer.direct([plan.make(dial.applied(changes, arguments.preset) | {"limit": limit})])
        return 0
    dial.save(changes, arguments.preset)
    template.settle_git(Path.cwd())
    from bakeoff.store import folder, runs

    before = runs.kept()
    if code := _repro():
        return code
    if runs.kept() == before:  # nothing changed, so the report stage did not print the verdict
        from bakeoff.pipeline.publish import pipeline_tally
        from bakeoff.report import terminal
        from bakeoff.scoring.summary import Summary

        summary = files.read_json(layout.RESULTS / "summary.json", Summary)
        print(f"{terminal.render(summary, folder.read_manifest(layout.RESULTS))}\n")
        print(pipeline_tally())
    print(f"Report: {(layout.RESULTS / 'report.html').resolve()}")
    return 0


def _repro() -> int:
    # The stages call `python`, which must be this one even where no environment is activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    environment = {**os.environ, "PATH": path, "DVC_NO_ANALYTICS": "1"}
    if os.name == "posix":
        environment["SHELL"] = "/bin/sh"  # a user's shell may reorder PATH as it starts
    with subprocess.Popen([sys.executable, "-m", "dvc", "repro", "-q"], env=environment) as dvc:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the running stage gets it, and stops well
        return min(abs(dvc.wait()), 1)


def add_model(arguments: Namespace) -> None:
    from bakeoff.project import models

    if arguments.gguf and (arguments.url or arguments.id):
        raise ConfigError("Give either --gguf, or --url and --id.")
    template.ensure()
    path = dial.new_file("model", arguments.name, replace=arguments.force)
    if arguments.gguf:
        values = models.embedded(arguments.gguf)
    else:
        values = models.served(arguments.url, arguments.id, arguments.server, arguments.key_env)
        files.say(f"{arguments.name} is '{values['id']}' on a server of kind {values['server']}.")
    models.add(path, values)


def add_task(arguments: Namespace) -> None:
    from bakeoff.project import tasks

    template.ensure()
    path = dial.new_file("task", arguments.name, replace=arguments.force)
    keys = ("type", "question", "file", "text", "label", "id", "baseline")
    values = {
        key: getattr(arguments, key) for key in (*keys, "skip_invalid", "max_chars", "encoding")
    }
    levels = next(csv.reader([arguments.levels or ""], skipinitialspace=True), [])
    tasks.add(path, values | {"options": [level.strip() for level in levels]})
