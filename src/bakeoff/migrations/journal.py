"""A version 1 journal has keys that can only be worked out from a case.

So each of its entries moves to its present key when that case is first asked for, unless
a fix since then changes that answer or its time.
"""

from typing import TYPE_CHECKING

import msgspec

from bakeoff import files
from bakeoff.candidates.base import Source
from bakeoff.candidates.chat import caching
from bakeoff.candidates.chat.recipe import Recipe
from bakeoff.candidates.chat.spec import Chat
from bakeoff.migrations.chat import read_alike
from bakeoff.records import Answer, Case, Checks
from bakeoff.servers.dialects import dialect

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
    if not found:
        return None
    if recorder.sighting.absent:
        return msgspec.structs.replace(found, quirks={"recipe": msgspec.to_builtins(Recipe())})
    row = dialect(recorder.model.server.kind)
    lacked = found.impossible or (readout == "auto" and found.readout == "json")
    # With no prefill, one may be possible now, or the logprobs may have been noise.
    unled = found.readout == "logprobs" and row.prefill is None
    return msgspec.structs.replace(found, provisional=bool(lacked or unled))


def answer(recorder: "Recorder", spec: Source, case: Case) -> Answer | None:
    if not isinstance(spec, Chat) or case.question.shots or not (model_key := _model_key(recorder)):
        return None
    p = recorder.params
    asked = (spec.checks.readout, spec.cache_policy, p.request, p.concurrency, p.trial)
    setup_key = files.digest(model_key, *asked, recorder.machine)
    question = {name: getattr(case.question, name) for name in _QUESTION}
    key = files.digest(setup_key, case.state, question, case.seed)[:32]
    if not (found := recorder.journal.get(key, Answer)):
        return None
    if spec.cache_policy == "shared-prefix":  # under bust-prefix its references were random
        caching.note(spec, case)
        if caching.may_have_served(spec, case, found.attempts, noted=False):
            return None
    if spec.recipe != Recipe() and not _still_holds(spec, case, found):
        return None
    return msgspec.structs.replace(found, prediction=None)


def _still_holds(spec: Chat, case: Case, found: Answer) -> bool:
    if spec.checks.quirks:  # its requests are no longer those that were sent
        return False
    return read_alike(spec.checks.readout, case.question.labels, found)


def _model_key(recorder: "Recorder") -> str | None:
    if recorder.journal.version != 1:
        return None
    model, seen = recorder.model, recorder.sighting
    if not (seen.identity and seen.inherits):
        return None
    told = {name: getattr(seen.identity, name) for name in _IDENTITY}
    return files.digest(told, model.server.url, model.extra, model.allow_thinking, _CODE)
