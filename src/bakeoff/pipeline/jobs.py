"""Carry out jobs. Whatever stops one, it returns what has been measured."""

from collections.abc import Sequence
from dataclasses import dataclass

from bakeoff.console import say
from bakeoff.errors import BakeoffError, DataError, SetupError, Stopped, explain
from bakeoff.measure import interrupt, journal, machine
from bakeoff.measure.job import Job, Work
from bakeoff.measure.sighting import Sighting, sight
from bakeoff.pipeline.plan import Plan
from bakeoff.records import Manifest, Results, Sample


@dataclass(frozen=True)
class Outcome:
    results: Results
    new: int = 0
    error: BakeoffError | None = None
    sighting: Sighting | None = None

    @classmethod
    def lost(cls, job: Job, error: BakeoffError) -> "Outcome":
        manifest = Manifest(partial=True, expected_results=job.decisions)
        return cls(Results(manifest=manifest), error=error)


def jobs_of(plan: Plan, sample: Sample) -> list[Job]:
    params, one_off = plan.params, plan.one_off
    return [
        Job(plan.models[name], readout, policy, params, sample, one_off.limit, one_off.retime)
        for name in params.models
        for readout in params.readouts
        for policy in params.cache_policies
    ]


def waiting_models(jobs: Sequence[Job]) -> list[str]:
    """Models that must wait their turn on a server that holds one at a time.

    Any other model that has work to do and is not on offer stops the run before it measures.
    """
    models = {job.model.name: job.model for job in jobs if not job.model.embedded}
    sightings = {name: sight(model) for name, model in models.items()}
    in_use = {models[name].server.url for name, seen in sightings.items() if not seen.absent}
    absent = {}
    for job in jobs:
        if (seen := sightings.get(name := job.model.name)) and seen.absent and name not in absent:
            with journal.opened(name) as opened:
                if Work(job, opened, seen).pending():
                    absent[name] = seen.absent
    if any(len(a.offered) != 1 or models[n].server.url not in in_use for n, a in absent.items()):
        raise SetupError("\n".join(f"{name}: {why.reason}." for name, why in absent.items()))
    if absent:
        say(f"Not loaded yet, and so measured in a later run: {', '.join(absent)}.")
    return list(absent)


def perform(job: Job, nonce: str | None, later: int = 0) -> Outcome:
    """With no nonce, only replay the journal."""
    try:
        with interrupt.deferred(), journal.opened(job.model.name) as opened:
            work = Work(job, opened, sight(job.model))
            error = _measure(work, nonce, later) if nonce else None
            rows = work.rows()
            setup = work.setup()
            manifest = Manifest(
                partial=len(rows) < work.expected,
                expected_results=work.expected,
                setups=[setup],
                machines={} if machine.is_remote(job.model) else {setup.machine: machine.facts()},
            )
            results = Results(manifest=manifest, rows=rows, warmups=work.warmups())
            return Outcome(results, work.new, error, work.sighting)
    except (BakeoffError, OSError) as error:
        return Outcome.lost(job, _as_ours(error))


def perform_in_turn(jobs: Sequence[Job], nonce: str | None) -> list[Outcome]:
    """After the first error, the other jobs are only replayed."""
    outcomes: list[Outcome] = []
    for index, job in enumerate(jobs):
        outcomes.append(perform(job, nonce, sum(each.decisions for each in jobs[index + 1 :])))
        if outcomes[-1].error or (nonce and _unreadable(job, jobs, outcomes)):
            nonce = None
    return outcomes


def _unreadable(job: Job, jobs: Sequence[Job], outcomes: Sequence[Outcome]) -> bool:
    """Whether the model's last job has shown that none of its readouts works."""
    own = [index for index, each in enumerate(jobs) if each.model.name == job.model.name]
    return own[-1] < len(outcomes) and not any(outcomes[index].results.rows for index in own)


def _measure(work: Work, nonce: str, later: int) -> BakeoffError | None:
    try:
        interrupt.check()
        if work.pending():
            if absent := work.sighting.absent:
                raise SetupError(
                    f"Load {work.job.model.name} next, and run the same command, which keeps every "
                    f"answer so far: {absent.reason}."
                )
            work.measure(nonce, later)
        interrupt.check()
    except KeyboardInterrupt:
        return Stopped("Stopped at once; the same command resumes.")
    except (BakeoffError, OSError) as error:
        return _as_ours(error)
    return None


def _as_ours(error: BakeoffError | OSError) -> BakeoffError:
    return error if isinstance(error, BakeoffError) else DataError(explain(error))
