"""Hand a sweep's jobs to a Hydra launcher, and take back their results."""

import functools
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig

from bakeoff import environment
from bakeoff.errors import ServerFault
from bakeoff.measure.job import Job
from bakeoff.pipeline import jobs
from bakeoff.pipeline.jobs import Outcome


def launch(
    launcher: Any, overrides: Sequence[Sequence[str]], batches: list[list[Job]], nonce: str
) -> list[Outcome]:
    """The jobs travel with their samples, so a worker needs none of the project's files."""
    # Under `uv run`, Ray would upload the project, tables and all, and work in a throwaway copy.
    os.environ.setdefault("RAY_ENABLE_UV_RUN_RUNTIME_ENV", "0")
    launcher.task_function = functools.partial(_work, batches, nonce)
    with _surviving_losses(type(launcher).__module__):
        returns: Sequence[JobReturn] = launcher.launch(overrides, initial_job_idx=0)
    outcomes: list[Outcome] = []
    for batch, returned in zip(batches, returns, strict=True):
        if returned.status == JobStatus.COMPLETED:
            outcomes += returned.return_value
            continue
        cause = (str(returned._return_value).strip().splitlines() or [""])[-1][:300]
        error = ServerFault(f"The job of {batch[0]} was lost; a rerun resumes it. {cause}")
        outcomes += [Outcome.lost(job, error) for job in batch]
    return outcomes


def _work(batches: list[list[Job]], nonce: str, _: DictConfig) -> list[Outcome]:
    environment.load()
    return jobs.perform_in_turn(batches[HydraConfig.get().job.num], nonce)


@contextmanager
def _surviving_losses(launcher: str) -> Iterator[None]:
    """Both launchers drop every result at the first lost job, and have no hook to prevent it."""

    def guarded(wait: Any, shape: Any) -> Any:
        def call(*arguments: Any) -> Any:
            try:
                return wait(*arguments)
            except Exception as error:
                return shape(JobReturn(status=JobStatus.FAILED, _return_value=error))

        return call

    if "hydra_ray_launcher" in launcher:
        import ray
        from hydra_plugins.hydra_ray_launcher import _core

        # Only the launcher's own view of Ray is changed, since Ray calls `get` too.
        with patch.object(_core, "ray") as view:
            view.get = guarded(ray.get, lambda failed: failed)
            yield
    elif "hydra_submitit_launcher" in launcher:
        from submitit import Job as Submitted

        with patch.object(
            Submitted, "results", guarded(Submitted.results, lambda failed: [failed])
        ):
            yield
    else:
        yield
