"""Make one decision: send a readout's requests, ride out the server's faults, and time it."""

import hashlib
import re
import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from bakeoff.candidates.base import SMOKE_TEXT
from bakeoff.candidates.chat.readouts import READOUTS
from bakeoff.candidates.chat.readouts.base import Allowance, Reading, Steps
from bakeoff.config import Model, RequestSettings
from bakeoff.errors import ModelFailure, ServerFault, TooLong
from bakeoff.files import sha256
from bakeoff.records import Answer, Attempt, Checks, Question
from bakeoff.servers import chat
from bakeoff.servers.chat import Completion, Prompt
from bakeoff.servers.client import BACK_OFF_S, Client, Reply, TimedOut
from bakeoff.servers.dialects import dialect

# For warm-ups and checks. It belongs to no task and has no label.
SMOKE_STATE = f"TARGET:\n{SMOKE_TEXT}\nEND TARGET"
SMOKE = Question(
    type="noul", text="Is a time of day mentioned?", labels=["no", "yes"], order=[0, 1]
)


def new_nonce() -> str:
    return secrets.token_hex(16)


@dataclass(frozen=True)
class Method:
    """Everything that turns a question into requests."""

    model: Model
    checks: Checks
    settings: RequestSettings
    nonce: str | None  # None under shared-prefix

    def steps(self, question: Question, state: str) -> Steps:
        allowance = Allowance(
            max_output_tokens=self.settings.max_output_tokens,
            corrective_retries=self.settings.corrective_retries,
            top_logprobs=self.checks.top_logprobs,
            prefill=dialect(self.model.server.kind).prefill is not None,
        )
        return READOUTS[self.checks.readout](question, state, allowance)

    def request(self, prompt: Prompt, seed: int, attempt: int = 0) -> tuple[str, dict[str, Any]]:
        reference = ""
        if self.nonce:
            unique = sha256(f"{self.nonce}:{attempt}:{prompt.system}:{prompt.user}")
            reference = f"{unique[:8]} (irrelevant reference)\n"
        # Above temperature 0, a retry with the same seed would tend to repeat the mistake.
        seed += attempt if prompt.kind == "corrective" else 0
        return chat.request(
            self.model,
            prompt,
            reference=reference,
            temperature=self.settings.temperature,
            seed=seed,
        )


@dataclass
class _Sent:
    """An attempt, kept raw until the clock has stopped."""

    kind: Any
    content: bytes
    seconds: float = 0
    status: int | None = None
    reply: Reply | None = None
    completion: Completion | None = None


class Asker:
    def __init__(
        self, client: Client, method: Method, pause: Callable[[float], None] = time.sleep
    ) -> None:
        self.client = client
        self.method = method
        self._pause = pause
        self._sent: list[_Sent] = []
        self.lost_s = 0.0  # of the latest decision: the server's time, not the model's

    def ask(self, question: Question, state: str, seed: int) -> Answer:
        """A model's failure is an answer. An outage raises ServerFault, a bad set-up SetupError."""
        self._sent, self.lost_s = [], 0.0
        reading, error = None, None
        start = time.perf_counter()
        try:
            reading = self._read(question, state, seed)
        except ModelFailure as failure:
            error = failure.cause
        except ServerFault:
            if self.method.nonce:  # this will be asked again, and must not meet its own cache
                self.method = replace(self.method, nonce=new_nonce())
            raise
        elapsed = time.perf_counter() - start - self.lost_s
        return Answer(
            ok=reading is not None,
            error=error,
            probabilities=reading.probabilities if reading else None,
            label_mass=reading.label_mass if reading else None,
            unseen_labels=reading.unseen_labels if reading else None,
            elapsed_ms=round(elapsed * 1000, 3),
            attempts=[self._record(sent) for sent in self._sent],
        )

    @property
    def transcript(self) -> list[tuple[bytes, bytes | None]]:
        """The requests and replies of the latest decision."""
        return [(sent.content, sent.reply.raw if sent.reply else None) for sent in self._sent]

    def probe(self, prompt: Prompt) -> Completion:
        """One request outside any measurement. Its own reference keeps it from warming a cache."""
        for wait_s in BACK_OFF_S:
            try:
                return self._probe_once(prompt)
            except TimedOut:
                raise
            except ServerFault as fault:
                self._pause(max(wait_s, fault.wait_s))
        return self._probe_once(prompt)

    def _probe_once(self, prompt: Prompt) -> Completion:
        path, body = replace(self.method, nonce=new_nonce()).request(prompt, seed=0)
        return self._post(path, _Sent(prompt.kind, msgspec.json.encode(body)))

    def _read(self, question: Question, state: str, seed: int) -> Reading:
        steps = self.method.steps(question, state)
        try:
            prompt = next(steps)
            while True:
                prompt = steps.send(self._send(prompt, seed))
        except StopIteration as done:
            reading: Reading = done.value
            return reading

    def _send(self, prompt: Prompt, seed: int) -> Completion:
        faults = 0
        while True:
            path, body = self.method.request(prompt, seed, len(self._sent))
            self._sent.append(sent := _Sent(prompt.kind, msgspec.json.encode(body)))
            start = time.perf_counter()
            try:
                completion = self._post(path, sent)
            except ServerFault as fault:
                sent.seconds, sent.status = time.perf_counter() - start, fault.status
                timed_out = isinstance(fault, TimedOut)
                if timed_out or faults >= len(BACK_OFF_S):
                    self._check_health()
                else:
                    self._pause(max(BACK_OFF_S[faults], fault.wait_s))
                self.lost_s += time.perf_counter() - start
                # A healthy server gets one more try, in case an outage has only just ended.
                if timed_out or faults > len(BACK_OFF_S):
                    self.lost_s -= sent.seconds
                    raise ModelFailure("timeout" if timed_out else "server_error") from None
                sent.kind = "server_fault"
                faults += 1
            else:
                sent.seconds = time.perf_counter() - start
                _check_room(completion, body)
                return completion

    def _post(self, path: str, sent: _Sent) -> Completion:
        sent.reply = self.client.send(path, sent.content, self.method.settings.timeout_s)
        sent.status = 200
        sent.completion = chat.completion(self.method.model, path, sent.reply.body)
        return sent.completion

    def _check_health(self) -> None:
        self._probe_once(shortened(next(self.method.steps(SMOKE, SMOKE_STATE))))

    def _record(self, sent: _Sent) -> Attempt:
        body = sent.reply.body if sent.reply else {}
        usage = chat.usage(body)
        return Attempt(
            ms=round(sent.seconds * 1000, 3),
            status=sent.status,
            kind=sent.kind,
            input_tokens=usage.input_tokens,
            output_tokens=usage.output_tokens,
            cached_tokens=usage.cached_tokens,
            backend_seconds=usage.backend_seconds,
            finish_reason=chat.finish_reason(body),
            reasoning_characters=len(sent.completion.reasoning) if sent.completion else None,
            warning=_warning_code(sent.reply.warning) if sent.reply else None,
            request_hash=hashlib.sha256(sent.content).hexdigest(),
            response_hash=hashlib.sha256(sent.reply.raw).hexdigest() if sent.reply else None,
        )


def shortened(prompt: Prompt) -> Prompt:
    """The same input, with next to no output."""
    if prompt.system is None:
        return prompt
    return replace(prompt, fields={"max_tokens": 1})


def _check_room(completion: Completion, body: dict[str, Any]) -> None:
    if chat.finish_reason(completion.body) == "length" and body.get("max_tokens", 1) > 1:
        written = chat.usage(completion.body).output_tokens
        if written is not None and written < body["max_tokens"] - 8 and completion.text[-1:] != "}":
            raise TooLong("the window filled up during the reply")


def _warning_code(header: str | None) -> str | None:
    """Only the number of a Warning header, since its text may echo the input."""
    if not header:
        return None
    return code[0] if (code := re.match(r"\d{3}\b", header)) else "warning"
