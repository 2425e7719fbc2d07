"""Send a readout's requests, find out whose fault a failure is, and time the model's part."""

import hashlib
import re
import secrets
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import msgspec

from bakeoff.candidates.chat import artificial
from bakeoff.candidates.chat.readouts import tokens
from bakeoff.candidates.chat.readouts.base import Reading
from bakeoff.errors import ModelFailure, Refused, ServerFault, SetupError, TooLong
from bakeoff.records import Answer, Attempt, Case
from bakeoff.servers import chat, engine, faults
from bakeoff.servers.chat import Completion, Prompt
from bakeoff.servers.client import Client, Reply
from bakeoff.servers.dialects import dialect
from bakeoff.servers.faults import Answered, Loading, OutOfMemory, TimedOut

if TYPE_CHECKING:
    from bakeoff.candidates.chat.spec import Chat

# What LocalJev says under status 502 and 503.
_INVALID_OUTPUT = re.compile(r"output remained invalid|(invalid|malformed).model.output", re.I)
_REFUSED_UPSTREAM = re.compile(r"backend returned HTTP (400|413|422)")


@dataclass
class Exchange:
    """An attempt, kept raw until the clock has stopped."""

    kind: Any
    request: bytes
    seconds: float = 0
    status: int | None = None
    reply: Reply | None = None
    completion: Completion | None = None
    complaint: str = ""  # the server's words, which may echo the input and are never stored


class Conversation:
    """The requests about one case. Nothing in it outlasts them."""

    def __init__(self, spec: "Chat", client: Client, pause: Callable[[float], None]) -> None:
        self.spec, self.client, self._pause = spec, client, pause
        self.exchanges: list[Exchange] = []  # of the latest answer
        self._lost_s = 0.0  # the server's time, not the model's
        self._code: str | None = None

    def answer(self, case: Case, *, unique: bool = False) -> Answer:
        """A model's failure is an answer. An outage raises ServerFault, a bad set-up SetupError.

        With `unique` the prompts hold a random reference: good for a time, not for an answer.
        """
        self.exchanges, self._lost_s = [], 0.0
        self._code = _random_code() if unique else None
        reading, error = None, None
        start = time.perf_counter()
        try:
            reading = self._read(case)
        except ModelFailure as failure:
            error = failure.cause
        elapsed = time.perf_counter() - start - self._lost_s
        if error == "no_logprobs":
            self._require_logprobs()
        return Answer(
            ok=reading is not None,
            error=error,
            probabilities=reading.probabilities if reading else None,
            label_mass=reading.label_mass if reading else None,
            words=reading.words if reading else None,
            unseen_labels=reading.unseen_labels if reading else None,
            elapsed_ms=round(elapsed * 1000, 3),
            attempts=[_attempt(exchange) for exchange in self.exchanges],
        )

    def check(self, prompt: Prompt) -> Completion:
        """One request outside any measurement. Its own reference keeps it from warming a cache."""
        return faults.retrying(lambda: self._check_once(prompt), self._pause)

    def blame_row(self, case: Case) -> None:
        """After a refusal. It returns only if the server takes any other text of that length."""
        harmless = artificial.like(case)
        with suppress(ModelFailure):
            self.check(one_token(self.spec.first_prompt(harmless)))
        try:
            self.check(one_token(self.spec.first_prompt(artificial.padded(harmless, case))))
        except Refused:
            raise TooLong("the server refuses any text of that length") from None
        except ModelFailure:
            pass

    def _read(self, case: Case) -> Reading:
        steps, step = self.spec.steps(case), 0
        try:
            completion = self._send_first(case, next(steps))
            while True:
                step += 1
                completion = self._send(case, steps.send(completion), step)
        except StopIteration as done:
            reading: Reading = done.value
            return reading

    def _send_first(self, case: Case, prompt: Prompt) -> Completion:
        """The engine's reply is the same whatever the request before it left in the cache."""
        completion = self._send(case, prompt, 0)
        model, policy = self.spec.model, self.spec.cache_policy
        if not (model.on_engine and policy == "shared-prefix"):
            return completion
        read = _attempt(self.exchanges[-1]).tokens_read
        if not engine.ended_on_lone_token(model.engine, policy, read):
            return completion
        # A prompt with another ending drops this one's last tokens, which are then read together.
        again = replace(prompt, kind="step")
        self._send(case, replace(shortened(again), user=prompt.user.rstrip()[:-8]), 0)
        return self._send(case, again, 0)

    def _send(self, case: Case, prompt: Prompt, step: int) -> Completion:
        """Only the last attempt is the model's time."""
        tried: list[Exchange] = []

        def attempt() -> Completion:
            start = time.perf_counter()
            if tried:
                tried[-1].kind = "server_fault"
                self._code = self._code and _random_code()
            path, body = self.spec.rendered(prompt, case.seed, step, self._code)
            tried.append(exchange := Exchange(prompt.kind, msgspec.json.encode(body)))
            self.exchanges.append(exchange)
            try:
                return _whole(self._post(path, exchange), body)
            finally:
                exchange.seconds = time.perf_counter() - start

        start = time.perf_counter()
        try:
            return self._ride_out(attempt)
        except Refused:
            self.blame_row(case)
            raise ModelFailure("refused") from None
        finally:
            if tried:
                self._lost_s += time.perf_counter() - start - tried[-1].seconds

    def _ride_out(self, attempt: Callable[[], Completion]) -> Completion:
        try:
            return faults.retrying(attempt, self._pause)
        except (Loading, OutOfMemory):
            raise
        except ServerFault as fault:
            with suppress(ModelFailure):  # a server that can answer wrongly is there
                self._check_once(shortened(self.spec.first_prompt(artificial.YES_OR_NO)))
            if isinstance(fault, TimedOut):
                raise ModelFailure("timeout") from None
        try:  # a healthy server gets one more try, in case an outage has only just ended
            return attempt()
        except (Loading, OutOfMemory):
            raise
        except ServerFault as fault:
            raise ModelFailure(
                "timeout" if isinstance(fault, TimedOut) else "server_error"
            ) from None

    def _check_once(self, prompt: Prompt) -> Completion:
        path, body = self.spec.rendered(prompt, 0, 0, _random_code())
        return self._post(path, Exchange(prompt.kind, msgspec.json.encode(body)))

    def _post(self, path: str, exchange: Exchange) -> Completion:
        model = self.spec.model
        try:
            exchange.reply = self.client.send(path, exchange.request, self.spec.settings.timeout_s)
            exchange.status = 200
            exchange.completion = chat.completion(model, path, exchange.reply.body)
        except (Answered, Refused) as error:
            exchange.status, exchange.complaint = error.status, error.detail
            if dialect(model.server.kind).bridge and _INVALID_OUTPUT.search(error.detail):
                raise ModelFailure("invalid_output") from None
            if dialect(model.server.kind).bridge and _REFUSED_UPSTREAM.search(error.detail):
                problem = f"The server behind {self.client.url} refused a request."
                raise Refused(problem, detail=error.detail) from None
            raise
        except ServerFault as fault:
            exchange.status = fault.status
            raise
        return exchange.completion

    def _require_logprobs(self) -> None:
        if not tokens.listed(self.check(self.spec.first_prompt(artificial.YES_OR_NO))):
            raise SetupError("The server has stopped returning logprobs; use the json readout.")


def shortened(prompt: Prompt) -> Prompt:
    """The same input, with nothing asked of the output."""
    return replace(prompt, fields={"max_tokens": 1})


def one_token(prompt: Prompt) -> Prompt:
    return replace(prompt, fields=prompt.fields | {"max_tokens": 1})


def _random_code() -> str:
    return secrets.token_hex(4)


def _whole(completion: Completion, body: dict[str, Any]) -> Completion:
    if body.get("max_tokens", 1) > 1 and chat.finish_reason(completion.body) == "length":
        written = chat.usage(completion.body).output_tokens
        if written is not None and written < body["max_tokens"] - 8 and completion.text[-1:] != "}":
            raise TooLong("the window filled up during the reply")
    return completion


def _attempt(exchange: Exchange) -> Attempt:
    reply, completion = exchange.reply, exchange.completion
    body = completion.body if completion else reply.body if reply else {}
    usage = chat.usage(body)
    return Attempt(
        ms=round(exchange.seconds * 1000, 3),
        status=exchange.status,
        kind=exchange.kind,
        input_tokens=usage.input_tokens,
        output_tokens=usage.output_tokens,
        cached_tokens=usage.cached_tokens,
        backend_seconds=usage.backend_seconds,
        finish_reason=chat.finish_reason(body),
        reasoning_characters=len(completion.reasoning) if completion else None,
        warning=_warning_code(reply.warning) if reply else None,
        request_hash=hashlib.sha256(exchange.request).hexdigest(),
        response_hash=hashlib.sha256(reply.raw).hexdigest() if reply else None,
    )


def _warning_code(header: str | None) -> str | None:
    """Only the number of a Warning header, since its text may echo the input."""
    if not header:
        return None
    return code[0] if (code := re.match(r"\d{3}\b", header)) else "warning"
