"""The score and report stages, and the folder that every run keeps."""

import platform
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec.structs import replace

import bakeoff
from bakeoff import codehash, files
from bakeoff.pipeline import layout
from bakeoff.pipeline.plan import Plan
from bakeoff.records import Manifest, Results, Sample, Warmup, now, require_one_readout
from bakeoff.store import folder, merge, runs

if TYPE_CHECKING:
    from bakeoff.scoring.summary import Summary


def nothing() -> Results:
    return Results(manifest=Manifest())


def as_partial(results: Results) -> Results:
    return replace(results, manifest=replace(results.manifest, partial=True))


def tally(new: int, total: int) -> str:
    return f"{new:,} answers new, {total - new:,} reused."


def require_readouts(results: Results) -> None:
    setups = results.manifest.setups
    for model in dict.fromkeys(setup.model for setup in setups):
        require_one_readout(model, [setup.checks for setup in setups if setup.model == model])


def assemble(sampled: Sequence[tuple[Plan, Sample]], parts: Sequence[Results]) -> Results:
    """The jobs' results, under a manifest that says how they came about."""
    described = [Results(manifest=_describe(plan, sample)) for plan, sample in sampled]
    results = merge.merge([*parts, *described])
    manifest = replace(
        results.manifest,
        created=now(),
        code={stage: codehash.of(*code) for stage, code in codehash.STAGES.items()},
        git_commit=_git_commit(),
        versions=_versions(),
    )
    return replace(results, manifest=manifest)


def write_scores(path: Path, results: Results) -> "Summary":
    from bakeoff.report import tracking
    from bakeoff.scoring.summarise import summarise

    summary = summarise(results)
    files.write_json(path / "summary.json", summary)
    tracking.write(path, summary, results.manifest)
    return summary


def write_reports(
    path: Path, summary: "Summary", manifest: Manifest, warmups: list[Warmup]
) -> None:
    from bakeoff.report import pages, terminal

    pages.write(path, summary, manifest, warmups)
    print(terminal.render(summary, manifest), flush=True)


def keep(results: Results, new: int) -> None:
    path = runs.new_path()
    with runs.building(path) as scratch:
        folder.write(scratch, results)
        write_reports(scratch, write_scores(scratch, results), results.manifest, results.warmups)
    _sign_off(path, new, len(results.rows))


def score(plan: Plan) -> None:
    params = plan.params
    # From the params, never by globbing: a removed model leaves its files behind.
    parts = [
        files.read_json(layout.answers(model, readout, policy), Results)
        for model in params.models
        for readout in params.readouts
        for policy in params.cache_policies
    ]
    results = assemble([(plan, files.read_json(layout.SAMPLE, Sample))], parts)
    require_readouts(results)
    speed = [
        files.read_json(layout.SPEED / f"{m}.json", dict[str, Any]) for m in params.speed_models
    ]
    results = replace(results, manifest=replace(results.manifest, speed=speed))
    layout.check_params()
    folder.write(layout.RESULTS, results)
    write_scores(layout.RESULTS, results)


def report() -> None:
    from bakeoff.report import pages
    from bakeoff.scoring.summary import Summary

    latest = layout.RESULTS
    summary = files.read_json(latest / "summary.json", Summary)
    warmups = list(folder.lines(latest / "warmups.jsonl", Warmup))
    pages.write(latest, summary, folder.read_manifest(latest), warmups)
    with runs.building(path := runs.new_path()) as scratch:
        shutil.copytree(latest, scratch, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    recap(path)


class _Dated(msgspec.Struct, gc=False):
    measured_at: str


def recap(path: Path) -> None:
    """Print the verdict of a folder that the pipeline wrote, and what this invocation added."""
    from bakeoff.report import terminal
    from bakeoff.scoring.summary import Summary

    summary = files.read_json(path / "summary.json", Summary)
    started = files.read_json(layout.invocation(), layout.Invocation).started
    new = [row.measured_at >= started for row in folder.lines(path / "results.jsonl", _Dated)]
    print(terminal.render(summary, folder.read_manifest(path)))
    _sign_off(path, sum(new), len(new))


def _sign_off(path: Path, new: int, total: int) -> None:
    print(f"\n{tally(new, total)}\nResults, with report.html: {path}")


def _describe(plan: Plan, sample: Sample) -> Manifest:
    listed = [
        {
            "id": example.id,
            "gold": example.gold,
            "option_order": example.question.order,
            "state_hash": {str(words): files.sha256(s) for words, s in example.states.items()},
        }
        for example in sample.examples[: plan.one_off.limit]
    ]
    return Manifest(
        limit=plan.one_off.limit,
        config=msgspec.to_builtins(plan.params),
        tasks=sample.tasks,
        background=sample.background,
        sample=listed,
    )


def _git_commit() -> str | None:
    with suppress(OSError, subprocess.CalledProcessError):  # no git, or no commit yet
        found = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, check=True)
        return found.stdout.decode().strip()
    return None


def _versions() -> dict[str, str]:
    from importlib.metadata import version

    libraries = {name: version(name) for name in ("dvc", "hydra-core", "httpx", "numpy")}
    return {"bakeoff": bakeoff.__version__, "python": platform.python_version(), **libraries}
