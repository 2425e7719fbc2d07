"""A version 1 journal has keys that can only be worked out from a case.

So each of its entries moves to its present key when that case is first asked for.
"""

from typing import TYPE_CHECKING

import msgspec

from bakeoff import files
from bakeoff.candidates.base import Source
from bakeoff.candidates.chat.spec import Chat
from bakeoff.records import Answer, Case, Checks

if TYPE_CHECKING:
    from bakeoff.measure.recorder import Recorder

# The hash of the code that asked, which was part of every key.
_CODE = "c5374cc99a36d7bee24b15349703724dd86197a1fbcaa5095ad4beefe3ff8b20"
_IDENTITY = (
    "server", "id", "server_version", "weights", "sees_swaps", "quantization", "context_window",
    "settings",
)  # fmt: skip
_QUESTION = ("type", "text", "labels", "order", "descriptions")


def checks(recorder: "Recorder", readout: str) -> Checks | None:
    if not (model_key := _model_key(recorder)):
        return None
    found = recorder.journal.get(f"checks:{readout}:{recorder.params.trial}:{model_key}", Checks)
    lacked = found and (found.impossible or (readout == "auto" and found.readout == "json"))
    return found and msgspec.structs.replace(found, provisional=bool(lacked))


def answer(recorder: "Recorder", spec: Source, case: Case) -> Answer | None:
    if not isinstance(spec, Chat) or case.question.shots or not (model_key := _model_key(recorder)):
        return None
    p = recorder.params
    asked = (spec.checks.readout, spec.cache_policy, p.request, p.concurrency, p.trial)
    setup_key = files.digest(model_key, *asked, recorder.machine)
    question = {name: getattr(case.question, name) for name in _QUESTION}
    key = files.digest(setup_key, case.state, question, case.seed)[:32]
    found = recorder.journal.get(key, Answer)
    return found and msgspec.structs.replace(found, prediction=None)


def _model_key(recorder: "Recorder") -> str | None:
    if recorder.journal.version != 1:
        return None
    model, seen = recorder.model, recorder.sighting
    if not (seen.identity and seen.inherits):
        return None
    told = {name: getattr(seen.identity, name) for name in _IDENTITY}
    return files.digest(told, model.server.url, model.extra, model.allow_thinking, _CODE)
