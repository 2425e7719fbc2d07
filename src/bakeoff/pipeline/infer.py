"""The infer stage, a direct run and a sweep."""

from collections.abc import Callable, Sequence

import msgspec

from bakeoff import files
from bakeoff.console import say
from bakeoff.errors import BakeoffError, ConfigError
from bakeoff.measure import interrupt
from bakeoff.measure.job import Job
from bakeoff.pipeline import jobs, layout, probe, publish
from bakeoff.pipeline.jobs import Outcome
from bakeoff.pipeline.plan import Plan, from_file
from bakeoff.readouts.support import require_readout
from bakeoff.records import Sample, require_one_readout

Launcher = Callable[[list[list[Job]], str], list[Outcome]]


def stage(plan: Plan) -> None:
    """One model, readout and policy of the pipeline."""
    sample = files.read_json(layout.SAMPLE, Sample)
    nonce = files.read_json(layout.invocation(), layout.Invocation).nonce
    whole = from_file()
    everything = jobs.jobs_of(whole, sample)
    (job,) = jobs.jobs_of(plan, sample)
    layout.check_params()
    waiting = jobs.waiting_models(everything)
    with interrupt.deferred():
        if job.model.name in waiting:
            # DVC stops at this stage, so measure now what the server does have loaded.
            outcomes = jobs.perform_in_turn(_served_first(everything, waiting), nonce)
            _conclude([(whole, sample)], outcomes)
            raise ConfigError(f"{job.model.name} has only just been loaded; run `dvc repro` again.")
        outcome = jobs.perform(job, nonce, _decisions_after(job, everything))
        if outcome.error:
            stop = Outcome(publish.nothing(), outcome.new, outcome.error)
            _conclude([(whole, sample)], [stop, *jobs.perform_in_turn(everything, None)])
    (setup,) = outcome.results.manifest.setups
    if len(whole.params.readouts) == 1:
        require_one_readout(setup.model, [setup.checks])
    if setup.checks and setup.checks.impossible:
        say(f"{job} is not possible: {setup.checks.impossible}.")
    say(f"{job}: {publish.tally(outcome.new, len(outcome.results.rows))}")
    assert outcome.sighting
    layout.check_params()
    layout.check_unchanged("model", setup.model, probe.of_model(job.model, outcome.sighting))
    output = layout.answers(job.model.name, job.readout, job.policy)
    files.write(output, msgspec.json.encode(outcome.results))


def direct(plans: Sequence[Plan], launch: Launcher | None = None) -> None:
    """One run, or all of a sweep, in one folder. Without `launch` the jobs run here, in turn."""
    if len({plan.background.name for plan in plans}) > 1:
        raise ConfigError("One report cannot hold two backgrounds; give each its own run.")
    for name in dict.fromkeys(name for plan in plans for name in plan.params.models):
        own = [plan for plan in plans if name in plan.params.models]
        require_readout(own[0].models[name], [r for plan in own for r in plan.params.readouts])
    drawn: dict[str, Sample] = {}
    sampled = []
    for plan in plans:
        p = plan.params
        key = files.digest(
            p.tasks, p.samples_per_task, p.seed, p.background_words, p.target_position
        )
        drawn[key] = drawn.get(key) or plan.draw()
        sampled.append((plan, drawn[key]))
    batches = [jobs.jobs_of(plan, sample) for plan, sample in sampled]
    nonce = layout.Invocation().nonce
    if launch:
        _conclude(sampled, launch(batches, nonce))
        return
    everything = [job for batch in batches for job in batch]
    ordered = _served_first(everything, jobs.waiting_models(everything))
    with interrupt.deferred():
        _conclude(sampled, jobs.perform_in_turn(ordered, nonce))


def _served_first(everything: list[Job], waiting: list[str]) -> list[Job]:
    return sorted(everything, key=lambda job: job.model.name in waiting)


def _decisions_after(job: Job, everything: Sequence[Job]) -> int:
    names = list(map(str, everything))
    return job.decisions * (len(names) - 1 - names.index(str(job)))


def _conclude(sampled: Sequence[tuple[Plan, Sample]], outcomes: Sequence[Outcome]) -> None:
    """Keep and show whatever was measured, then raise what stopped the run, if anything did."""
    errors: list[BakeoffError] = [outcome.error for outcome in outcomes if outcome.error]
    results = publish.assemble(sampled, [outcome.results for outcome in outcomes])
    try:
        publish.require_readouts(results)
    except BakeoffError as error:
        errors.append(error)
        results = publish.as_partial(results)
    if results.rows:
        try:
            publish.keep(results, sum(outcome.new for outcome in outcomes))
        except OSError as error:
            if not errors:
                raise
            say(f"The partial report could not be written: {error.strerror}.")
    for message in list(dict.fromkeys(map(str, errors)))[1:]:
        say(f"Error: {message}")
    if errors:
        raise errors[0]
