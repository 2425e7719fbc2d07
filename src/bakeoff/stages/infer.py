"""Ask the candidates what their journals lack.

Under DVC this reads the sample and leaves the answers for `score`. Run by hand it draws its own
sample, and keeps a scored folder under runs/.
"""

from collections.abc import Callable, Sequence

import msgspec

from bakeoff import files
from bakeoff.candidates.chat.readouts.support import require_readout
from bakeoff.console import say
from bakeoff.data.sample import Sample
from bakeoff.errors import ConfigError
from bakeoff.measure import interrupt
from bakeoff.measure.session import Outcome, Run, measure
from bakeoff.plan import Plan
from bakeoff.records import Results, now
from bakeoff.stages import fingerprints, layout


def run(plan: Plan) -> None:
    if not layout.under_dvc():
        direct([plan])
        return
    started = now()
    with interrupt.deferred():
        outcome = measure([(plan, files.read_json(layout.SAMPLE, Sample))])
        if outcome.errors:
            _conclude(outcome, started)
    layout.check_params()
    for model in plan.asked:
        fingerprints.update(model, outcome.identities[model.name])
    files.write(layout.ANSWERS, msgspec.json.encode(outcome.results))


def direct(plans: Sequence[Plan], launch: Callable[[list[Run]], Outcome] | None = None) -> None:
    """One run, or all of a sweep, in one folder. Without `launch` it is measured here."""
    if len({plan.background.name for plan in plans}) > 1:
        raise ConfigError("One report cannot hold two backgrounds; give each its own run.")
    for model in {model.name: model for plan in plans for model in plan.asked}.values():
        own = [plan for plan in plans if model.name in plan.models]
        require_readout(model, [readout for plan in own for readout in plan.params.readouts])
    started = now()
    samples: dict[str, Sample] = {}
    for plan in plans:
        if plan.sampling not in samples:
            samples[plan.sampling] = plan.draw()
    runs = [(plan, samples[plan.sampling]) for plan in plans]
    if launch:
        _conclude(launch(runs), started)
        return
    with interrupt.deferred():
        _conclude(measure(runs), started)


def _conclude(outcome: Outcome, started: str) -> None:
    """Keep and show whatever was measured, then raise what stopped the run, if anything did."""
    try:
        if outcome.results.rows:
            _keep(outcome.results, started)
    except OSError as error:
        if not outcome.errors:
            raise
        say(f"The partial report could not be written: {error.strerror}.")
    for message in list(dict.fromkeys(map(str, outcome.errors)))[1:]:
        say(f"Error: {message}")
    if outcome.errors:
        raise outcome.errors[0]


def _keep(results: Results, started: str) -> None:
    from bakeoff.report import pages
    from bakeoff.stages import report, score
    from bakeoff.store import runs

    results = score.dated(results)
    with runs.building(path := runs.new_path()) as scratch:
        summary = score.write(scratch, results)
        pages.write(scratch, summary, results.manifest, results.warmups)
    report.show(path, summary, results.manifest, [row.measured_at for row in results.rows], started)
