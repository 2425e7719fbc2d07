"""Checks before a model is measured: how it can be read, and what requests must allow for."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import msgspec
from msgspec.structs import replace

from bakeoff.candidates.chat import artificial, window
from bakeoff.candidates.chat.asking import Conversation
from bakeoff.candidates.chat.readouts import tokens
from bakeoff.candidates.chat.readouts.support import known_checks
from bakeoff.candidates.chat.recipe import CURRENT
from bakeoff.candidates.chat.spec import Chat
from bakeoff.config import Model, RequestSettings
from bakeoff.console import say
from bakeoff.errors import ModelFailure, Refused, SetupError, TooLong
from bakeoff.records import Checks, Identity
from bakeoff.servers import chat, faults, identity, templates
from bakeoff.servers.chat import Completion, Quirks
from bakeoff.servers.dialects import REMEDIES, dialect
from bakeoff.servers.serving import Served

LEAST_LABEL_MASS = 0.05  # SmolLM2-135M puts 0.3 on "yes" and "no"; a control token leaves 0.000001


def spec_of(model: Model, checks: Checks, settings: RequestSettings) -> Chat:
    """For requests that measure nothing."""
    return Chat.of(
        model,
        Identity(server="", id=""),
        checks=checks,
        request=msgspec.structs.asdict(settings),
        cache_policy="bust-prefix",
        salt="",
    )


def check_model(
    served: Served, readout: str, settings: RequestSettings, pause: Callable[[float], None]
) -> Checks:
    """Try the artificial example, which has no user's text, so the server may be quoted."""
    model, trying = served.model, _Trying(served, settings, pause)
    known = known_checks(model, readout)
    try:
        checks = trying.readout(known.readout if known else readout)
    except Refused as refusal:
        raise SetupError(
            f"{model.name}: {refusal} It said: {' '.join(refusal.detail.split())}"
        ) from None
    except TooLong:
        advice = dialect(model.server.kind).window
        raise SetupError(f"Even a short input does not fit {model.name}; {advice}.") from None
    if checks.caution:
        say(f"{model.name}: {checks.caution}.")
    return replace(
        checks,
        context_window=window.size_now(served.client, model),
        quantization=identity.loaded_facts(served.client, model)["ftype"],
    )


class _Trying:
    """Each readout is tried with its own prompt, since a lead changes how a model begins."""

    def __init__(
        self, served: Served, settings: RequestSettings, pause: Callable[[float], None]
    ) -> None:
        self._served, self._settings, self._pause = served, settings, pause
        self._model, self._dialect = served.model, dialect(served.model.server.kind)

    def readout(self, name: str) -> Checks:
        ways = {"json": self._json, "logprobs": self._logprobs, "systemone": self._systemone}
        if name != "auto":
            return ways[name]()
        if self._dialect.systemone_first and not (checks := self._systemone()).impossible:
            return checks
        try:
            if not self._dialect.top_logprobs:
                return self._json()
            checks = self._logprobs()
            if checks.impossible:
                return replace(self._json(), provisional=checks.provisional)
            return checks
        except Refused as refusal:  # a decision model may have no chat route
            with suppress(Refused):
                if self._dialect.systemone and not (checks := self._systemone()).impossible:
                    return checks
            raise refusal from None

    def _systemone(self) -> Checks:
        try:
            return self._send(Checks(readout="systemone"))[0]
        except ModelFailure:
            return Checks(readout="systemone")
        except Refused as refusal:
            # oMLX and Ollama have the route, and answer 400 for a model that it cannot read.
            if refusal.status not in (404, 405, 501, 400 if self._dialect.chat else None):
                raise
            why = f"its server has no /v1/systemone for it (status {refusal.status})"
            return Checks(readout="systemone", impossible=why, provisional=not self._model.embedded)

    def _json(self) -> Checks:
        checks, reply = self._adapted(Checks(readout="json"))
        if reply.reasoning:
            self._require_leave_to_think()
        return checks

    def _logprobs(self) -> Checks:
        checks = Checks(readout="logprobs", top_logprobs=self._dialect.top_logprobs)
        if not self._dialect.raw:
            checks = self._with_labels(checks)
            why = "its server refuses one for this model" if "no_prefill" in checks.quirks else None
        else:
            try:
                quirks = templates.learn(self._model, Quirks(), self._post)
            except templates.Unknown as unknown:
                why = str(unknown)
            else:
                raw = self._with_labels(replace(checks, quirks=msgspec.to_builtins(quirks)))
                if not (why := raw.impossible):
                    return raw
            checks = self._with_labels(checks)
        if why and not checks.impossible:
            caution = f"it is read with no prefill, which costs small models accuracy, since {why}"
            return replace(checks, caution=caution)
        return checks

    def _with_labels(self, checks: Checks) -> Checks:
        """Logprobs are of use only if the reply is likely to begin with a label."""
        checks, reply = self._most_tokens(checks)
        found = tokens.listed(reply)
        likeliest = max(found, key=lambda token: token.probability).text if found else ""
        if reply.reasoning or "<think>" in likeliest:
            if "template" not in checks.quirks:
                self._require_leave_to_think()
            return Checks(readout="logprobs", impossible="its replies start with thinking")
        if not found:
            why = "its server returns no logprobs"
            return Checks(readout="logprobs", impossible=why, provisional=True)
        labels = tuple(artificial.YES_OR_NO.question.labels)
        matches = tokens.match(found, labels, CURRENT.logprobs)
        if sum(match.probability for match in matches) < LEAST_LABEL_MASS:
            return Checks(readout="logprobs", impossible="its replies do not begin with a label")
        return checks

    def _most_tokens(self, checks: Checks) -> tuple[Checks, Completion]:
        most = checks.top_logprobs
        for count in sorted({most, *(cap for cap in (20, 10, 5) if cap < most)}, reverse=True):
            with suppress(Refused):
                return self._adapted(replace(checks, top_logprobs=count))
        # If it is not the logprobs that are refused, this raises with the reason.
        return self._adapted(Checks(readout="json"))

    def _adapted(self, checks: Checks) -> tuple[Checks, Completion]:
        """Allow for each refusal that has a remedy, until the request is taken."""
        remedies = list(REMEDIES)
        while True:
            try:
                return self._send(checks)
            except (Refused, faults.Answered) as error:
                fitting = [r for r in remedies if re.search(r[0], error.detail, re.IGNORECASE)]
                if not fitting or isinstance(error, faults.OutOfMemory):
                    raise
                remedies.remove(fitting[0])
                quirks = checks.quirks | fitting[0][1]
                if "fields" in quirks:
                    quirks["fields"] = checks.quirks.get("fields", {}) | quirks["fields"]
                checks = replace(checks, quirks=quirks)

    def _send(self, checks: Checks) -> tuple[Checks, Completion]:
        spec = spec_of(self._model, checks, self._settings)
        talk = Conversation(spec, self._served.client, self._pause)
        reply = talk.check(spec.first_prompt(artificial.YES_OR_NO))
        return replace(checks, counts_tokens=chat.usage(reply.body).input_tokens is not None), reply

    def _post(self, path: str, body: dict[str, Any]) -> dict[str, Any]:
        client, content = self._served.client, msgspec.json.encode(body)
        timeout_s = self._settings.timeout_s
        return faults.retrying(lambda: client.send(path, content, timeout_s).body, self._pause)

    def _require_leave_to_think(self) -> None:
        if not self._model.allow_thinking:
            name = self._model.name
            raise SetupError(
                f"{name} is thinking although it was asked not to; turn thinking off in its "
                f"server, or set `allow_thinking: true` in conf/model/{name}.yaml."
            )
