"""Checks before a model is measured: the key, thinking and the readout."""

from collections.abc import Callable

import msgspec

from bakeoff.candidates.chat.asking import SMOKE, SMOKE_STATE, Asker, Method
from bakeoff.candidates.chat.readouts import logprobs
from bakeoff.candidates.chat.readouts.support import known_checks
from bakeoff.config import Model, RequestSettings
from bakeoff.errors import Refused, SetupError, TooLong
from bakeoff.records import Checks
from bakeoff.servers import chat, identity
from bakeoff.servers.chat import Completion, Prompt
from bakeoff.servers.client import dig
from bakeoff.servers.dialects import dialect
from bakeoff.servers.serving import Served


def check_model(
    served: Served, readout: str, settings: RequestSettings, pause: Callable[[float], None]
) -> Checks:
    """Try the artificial example, which has no user's text, so the server may be quoted."""
    model = served.model

    def probe(checks: Checks, prompt: Prompt | None = None) -> Completion:
        method = Method(model, checks, settings, None)
        asker = Asker(served.client, method, pause)
        return asker.probe(prompt or next(method.steps(SMOKE, SMOKE_STATE)))

    checks = known_checks(model, readout) or Checks(readout=readout)
    try:
        if checks.readout == "systemone":
            try:
                reply = probe(checks)
            except Refused as refusal:
                if refusal.status not in (404, 405, 501):
                    raise
                why = f"its server has no /v1/systemone for it (status {refusal.status})"
                return Checks(readout="systemone", impossible=why, provisional=not model.embedded)
        else:
            user = f"{SMOKE_STATE}\n{SMOKE.text}"
            reply = probe(checks, Prompt(system="Be brief.", user=user, fields={"max_tokens": 4}))
            if reply.reasoning and not model.allow_thinking:
                raise SetupError(
                    f"{model.name} is thinking although it was asked not to; turn thinking off in "
                    f"its server, or set `allow_thinking: true` in conf/model/{model.name}.yaml."
                )
            if checks.readout != "json":
                checks = _check_logprobs(model, probe)
            if checks.impossible and readout == "auto":
                checks = Checks(readout="json", provisional=checks.provisional)
            if checks.readout == "json":
                probe(checks)
    except Refused as refusal:
        raise SetupError(
            f"{model.name}: {refusal} It said: {' '.join(refusal.detail.split())}"
        ) from None
    except TooLong:
        window = dialect(model.server.kind).window
        raise SetupError(f"Even a short input does not fit {model.name}; {window}.") from None
    return msgspec.structs.replace(
        checks,
        context_window=identity.loaded_window(served.client, model),
        quantization=identity.loaded_facts(served.client, model)["ftype"],
        counts_tokens=chat.usage(reply.body).input_tokens is not None,
    )


def _check_logprobs(model: Model, probe: Callable[[Checks], Completion]) -> Checks:
    most = dialect(model.server.kind).top_logprobs
    for count in sorted({most, *(cap for cap in (20, 10, 5) if cap < most)}, reverse=True):
        checks = Checks(readout="logprobs", top_logprobs=count)
        try:
            reply = probe(checks)
        except Refused:
            continue
        likeliest = max(
            logprobs.top_tokens(reply), key=lambda entry: dig(entry, "logprob") or 0, default=None
        )
        if reply.reasoning or "<think>" in str(dig(likeliest, "token")):
            return Checks(readout="logprobs", impossible="its replies start with thinking")
        if likeliest:
            return checks
        break
    return Checks(readout="logprobs", impossible="its server returns no logprobs", provisional=True)
