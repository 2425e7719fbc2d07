"""Join the answers and the speed tests, and compute the metrics and verdicts."""

import platform
import subprocess
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from msgspec.structs import replace

import bakeoff
from bakeoff import codehash, files
from bakeoff.plan import Plan
from bakeoff.records import Results, now
from bakeoff.report import tracking
from bakeoff.scoring.summarise import summarise
from bakeoff.scoring.summary import Summary
from bakeoff.stages import layout
from bakeoff.store import folder


def run(plan: Plan) -> None:
    results = dated(files.read_json(layout.ANSWERS, Results))
    # From the params, never by globbing: a removed model leaves its file behind.
    paths = [layout.SPEED / f"{name}.json" for name in plan.params.speed_models]
    speed = [files.read_json(path, dict[str, Any]) for path in paths]
    layout.check_params()
    write(layout.RESULTS, replace(results, manifest=replace(results.manifest, speed=speed)))


def write(path: Path, results: Results) -> Summary:
    folder.write(path, results)
    return write_scores(path, results)


def write_scores(path: Path, results: Results) -> Summary:
    summary = summarise(results)
    files.write_json(path / "summary.json", summary)
    tracking.write(path, summary, results.manifest)
    return summary


def dated(results: Results) -> Results:
    """With the time, code and versions that they come from."""
    libraries = {name: version(name) for name in ("dvc", "hydra-core", "httpx", "numpy")}
    manifest = replace(
        results.manifest,
        created=now(),
        code={stage: codehash.of(f"bakeoff.stages.{stage}") for stage in layout.STAGES},
        git_commit=_git_commit(),
        versions={"bakeoff": bakeoff.__version__, "python": platform.python_version(), **libraries},
    )
    return replace(results, manifest=manifest)


def _git_commit() -> str | None:
    with suppress(OSError, subprocess.CalledProcessError):  # no git, or no commit yet
        found = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, check=True)
        return found.stdout.decode().strip()
    return None
