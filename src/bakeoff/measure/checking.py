"""How a model can be read: found out before it is measured, and remembered in its journal."""

from collections.abc import Sequence

from msgspec.structs import replace

from bakeoff import files
from bakeoff.candidates.chat import capacity, preflight
from bakeoff.candidates.chat.asking import Conversation
from bakeoff.candidates.chat.reader import served
from bakeoff.candidates.chat.readouts.support import known_checks
from bakeoff.measure import interrupt, power
from bakeoff.measure.journal import revise
from bakeoff.measure.recorder import Recorder
from bakeoff.migrations import journal as earlier
from bakeoff.records import Checks, Question


def recalled(recorder: Recorder, readout: str) -> Checks | None:
    """What is known without a request."""
    if recorder.model.kind != "chat":
        return Checks(readout="head")
    known = known_checks(recorder.model, readout)
    if known and known.impossible:
        return known
    readout = known.readout if known else readout
    checks = _stored(recorder, readout)
    if not checks and readout == "auto":
        by_name = _stored(recorder, "logprobs")
        checks = None if by_name and by_name.impossible else by_name
    return checks or known


def in_doubt(recorder: Recorder, checks: Checks | None) -> bool:
    """Whether the server lacked something in an earlier run that it may have been given since."""
    if not (checks and checks.provisional and recorder.bench.asking) or recorder.sighting.absent:
        return False
    return checks not in recorder.bench.checked.values()


def check(recorder: Recorder, readout: str, policy: str, questions: Sequence[Question]) -> None:
    """Once in a run, however many entrants the model has."""
    runtimes, model, bench = recorder.start(), recorder.model, recorder.bench
    if model.kind != "chat":
        return
    settings, before = recorder.params.request, bench.checked.get(_key(recorder, readout))
    if before and not capacity.untried(preflight.spec_of(model, before, settings), questions):
        return
    bench.last_turn = None
    with recorder.naming_outages():
        up = served(model, policy, runtimes)
        checks = before or preflight.check_model(up, readout, settings, interrupt.pause)
        talk = Conversation(preflight.spec_of(model, checks, settings), up.client, interrupt.pause)
        checks = capacity.check(talk, questions)
    checks = replace(checks, power_sources=power.meter(model).sources)
    lacks = bool(checks.impossible) or capacity.may_grow(model, checks)
    found = {
        _key(recorder, checks.readout): replace(checks, provisional=lacks),
        _key(recorder, readout): checks,
    }
    recorder.journal.put_all(found)
    bench.checked |= found
    if checks.provisional:
        revise(model.name)  # so that DVC runs this stage again


def _stored(recorder: Recorder, readout: str) -> Checks | None:
    return recorder.journal.get(_key(recorder, readout), Checks) or earlier.checks(
        recorder, readout
    )


def _key(recorder: Recorder, readout: str) -> str:
    model = recorder.model
    about = (recorder.sighting.identity, model.server.url, model.extra, model.allow_thinking)
    return f"checks:{readout}:{files.digest(about, recorder.params.trial)}"
