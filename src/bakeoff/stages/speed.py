"""Run LocalScore's speed test."""

from bakeoff import files
from bakeoff.console import say
from bakeoff.errors import ServerFault
from bakeoff.measure import interrupt, journal
from bakeoff.measure.sighting import sight
from bakeoff.plan import Plan
from bakeoff.speed import live, session
from bakeoff.stages import fingerprints, layout


def run(plan: Plan) -> None:
    params = plan.params
    for name in [plan.only_model] if plan.only_model else params.speed_models:
        model = session.with_test_settings(plan.models[name])
        with interrupt.deferred(), journal.opened(name) as opened:
            document = session.measure(
                model,
                sight(model),
                estimate=params.speed_quick,
                reps=params.speed_reps,
                watch=live.table(name, estimate=params.speed_quick),
                journal=opened,
                trial=params.trial,
            )
        interrupt.check()
        if failure := document["bakeoff"]["failure"]:
            raise ServerFault(
                f"The speed test of {name} has no score: {failure} A rerun resumes it."
            )
        say(live.score_line(document))
        if layout.under_dvc():
            layout.check_params()
            fingerprints.update(plan.models[name], sight(plan.models[name]).identity)
            files.write_json(layout.SPEED / f"{name}.json", document)
