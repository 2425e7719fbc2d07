"""Hand a sweep's runs to Ray or Slurm, and take back their results.

Hydra's launchers drop every result at the first lost job. So they give only their settings, and
the jobs go through Ray's and submitit's own calls.
"""

import functools
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import msgspec
from omegaconf import OmegaConf

from bakeoff import environment
from bakeoff.errors import BakeoffError, ConfigError, ServerFault
from bakeoff.measure import interrupt
from bakeoff.measure.session import Outcome, Run, describe, measure
from bakeoff.records import Results, Setup
from bakeoff.servers import keys
from bakeoff.store import merge, private

Work = Callable[[], tuple[Outcome, list[bytes]]]


def launch(launcher: Any, runs: Sequence[Run]) -> Outcome:
    """A run travels with its sample, so a worker needs none of the project's files."""
    # A race needs all its candidates in one place.
    runs = [
        (replace(plan, params=msgspec.structs.replace(plan.params, race=False)), sample)
        for plan, sample in runs
    ]
    claims = keys.of_project() + keys.claims([model for plan, _ in runs for model in plan.asked])
    submit = _SUBMIT.get(type(launcher).__name__)
    if not submit:
        raise ConfigError("A sweep runs here, on Ray or through submitit; choose such a launcher.")
    waits = submit(launcher, [functools.partial(_work, run, claims) for run in runs])
    parts: list[Results] = []
    errors: list[BakeoffError] = []
    for run, wait in zip(runs, waits, strict=True):
        try:
            outcome, kept = wait()
        except Exception as error:  # a worker's own error, or the cluster's for a job that it lost
            outcome, kept = _lost(run, error), []
        for content in kept:
            private.put(content)
        parts.append(outcome.results)
        errors += outcome.errors
    return Outcome(merge.merge(parts), errors)


def _work(run: Run, claims: Any) -> tuple[Outcome, list[bytes]]:
    """With the outcome come the private files that it names."""
    environment.load()
    with keys.among(claims), interrupt.deferred():
        outcome = measure([run])
    manifest = outcome.results.manifest
    names = {s.frozen for s in manifest.setups} | {task.texts for task in manifest.tasks.values()}
    return outcome, list(filter(None, map(private.get, names)))


def _lost(run: Run, error: Exception) -> Outcome:
    """Its candidates stay in the field, so that nobody is proven against only the others."""
    plan, sample = run
    p = plan.params
    shared = {
        name: getattr(p, name) for name in ("seed", "target_position", "concurrency", "trial")
    }
    setups = [
        Setup(model=model, readout=readout, cache_policy=policy, **shared)
        for model in p.models
        for readout in p.readouts
        for policy in p.cache_policies
    ]
    decisions = len(setups) * len(sample.examples[: plan.one_off.limit]) * len(p.background_words)
    manifest = msgspec.structs.replace(
        describe(plan, sample), partial=True, expected_results=decisions, setups=setups
    )
    cause = (str(error).strip().splitlines() or [""])[-1][:300]
    lost = ServerFault(f"The job of {', '.join(p.models)} was lost; a rerun resumes it. {cause}")
    return Outcome(Results(manifest=manifest), [lost])


def _on_ray(launcher: Any, works: list[Work]) -> list[Work]:
    # Under `uv run`, Ray would upload the project, tables and all, and work in a throwaway copy.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    import ray

    settings: Any = OmegaConf.to_container(launcher.ray_cfg, resolve=True)
    ray.init(**settings["init"])
    remote = ray.remote(_call).options(**settings["remote"])
    return [functools.partial(ray.get, remote.remote(work)) for work in works]


def _call(work: Work) -> tuple[Outcome, list[bytes]]:
    return work()


def _through_submitit(cluster: str, launcher: Any, works: list[Work]) -> list[Work]:
    import submitit
    from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf

    # submitit wants the cluster's name before each setting that only that cluster has.
    general = BaseQueueConf.__dataclass_fields__
    settings = {k if k in general else f"{cluster}_{k}": v for k, v in launcher.params.items()}
    timeouts = {key: settings.pop(key) for key in ["slurm_max_num_timeout"] if key in settings}
    executor = submitit.AutoExecutor(settings.pop("submitit_folder"), cluster, **timeouts)
    executor.update_parameters(**settings)
    return [job.result for job in executor.map_array(_call, works)]


_SUBMIT: dict[str, Callable[[Any, list[Work]], list[Work]]] = {
    "RayLauncher": _on_ray,
    "SlurmLauncher": functools.partial(_through_submitit, "slurm"),
    "LocalLauncher": functools.partial(_through_submitit, "local"),
}
