"""An embedding model behind /v1/embeddings.

Each window is a request of its own, since a server rounds differently in a batch. Some servers
cut a long input without a word, so a reply counts only once the server has been seen to read
that many tokens to their end.
"""

import queue
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import Annotated, NamedTuple, Self

import msgspec
import numpy as np

from bakeoff.config import Model
from bakeoff.errors import ModelFailure, Refused, ServerFault, SetupError, TooLong
from bakeoff.records import Answer, Attempt, Case
from bakeoff.servers import faults, identity
from bakeoff.servers.client import Client, dig
from bakeoff.servers.windows import Window, average, pieces

TIMEOUT_S = 120
WINDOW_CHARACTERS = 1500
# Lengths that a server is tried with. Each is a little under a common limit.
TRIED_TOKENS = (50, 110, 230, 470, 950, 1900)
DENSE = "7;3!"  # a token for each character, in nearly every vocabulary
BLANK = "."  # servers refuse an empty input

_Vector = Annotated[list[float], msgspec.Meta(min_length=1)]


class _Reply(NamedTuple):
    vector: list[float]
    tokens: int | None


class Embedder:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._idle: queue.SimpleQueue[Client] = queue.SimpleQueue()
        self._clients = ExitStack()
        self._read_whole: dict[int, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._clients.close()

    def decide(self, cases: Sequence[Case]) -> list[Answer]:
        try:
            client = self._idle.get_nowait()
        except queue.Empty:
            client = self._clients.enter_context(identity.connect(self._model))
        try:
            return [_Call(self._model, client, self._read_whole).answer(c.text) for c in cases]
        finally:
            self._idle.put(client)


class _Call:
    """The requests for one text."""

    def __init__(self, model: Model, client: Client, read_whole: dict[int, int]) -> None:
        self.model, self.client = model, client
        self.read_whole = read_whole  # the outcome of each trial, which all calls share
        self.attempts: list[Attempt] = []
        self.lost_s = 0.0  # on the server's faults and on trying it, which is not the model's time
        self._last_s = 0.0

    def answer(self, text: str) -> Answer:
        embedding, error = None, None
        start = time.perf_counter()
        try:
            embedding = average(self._windows(text, WINDOW_CHARACTERS))
        except ModelFailure as failure:
            error = failure.cause
        return Answer(
            ok=error is None,
            error=error,
            embedding=embedding,
            elapsed_ms=round((time.perf_counter() - start - self.lost_s) * 1000, 3),
            attempts=self.attempts,
        )

    def _windows(self, text: str, most: int) -> Iterator[Window]:
        for piece in pieces(text, most):
            if vector := self._whole(self.model.prefix + (piece if piece.strip() else BLANK)):
                yield Window(np.array(vector), len(piece))
            elif len(piece) > 1:
                yield from self._windows(piece, len(piece) * 2 // 3)
            else:
                raise TooLong("the server cuts even the shortest text")

    def _whole(self, text: str) -> list[float] | None:
        """None where the text is too long for the server, or may have been cut."""
        most_tokens = len(text.encode())
        try:
            reply = self._send(text)
        except TooLong:
            return None
        except ModelFailure as failure:
            if failure.cause == "server_error" and not self._reads(most_tokens):
                return None  # a status of 500 may be a refusal
            raise
        return reply.vector if self._reads(reply.tokens or most_tokens) else None

    def _reads(self, tokens: int) -> bool:
        start = time.perf_counter()
        try:
            for size in TRIED_TOKENS:
                if size not in self.read_whole:
                    self.read_whole[size] = _Call(self.model, self.client, {}).trial(size)
                if not self.read_whole[size]:
                    return False
                if tokens <= self.read_whole[size]:
                    return True
            return False
        finally:
            self.lost_s += time.perf_counter() - start

    def trial(self, size: int) -> int:
        """The tokens in `size` dense characters, if what follows them still counts. Else 0."""
        text = (DENSE * size)[:size]
        try:
            plain, longer = self._send(text), self._send(text + " cat" * (4 + size // 50))
        except TooLong:
            return 0
        except ModelFailure as failure:
            if failure.cause == "timeout" or size == TRIED_TOKENS[0]:
                raise
            return 0
        moved = not np.allclose(plain.vector, longer.vector, rtol=1e-3, atol=1e-5)
        counted = not plain.tokens or (longer.tokens or 0) > plain.tokens
        return (plain.tokens or size) if moved and counted else 0

    def _send(self, text: str) -> _Reply:
        """The last attempt is the model's. Those before it were the server's faults."""
        start = time.perf_counter()
        try:
            return self._ride_out(text)
        finally:
            self.lost_s += time.perf_counter() - start - self._last_s
            later = any(each.kind == "first" for each in self.attempts)
            last = self.attempts.pop()
            self.attempts.append(msgspec.structs.replace(last, kind="step" if later else "first"))

    def _ride_out(self, text: str) -> _Reply:
        try:
            return faults.retrying(lambda: self._attempt(text))
        except (ServerFault, Refused) as error:
            self._check_health()
            if isinstance(error, faults.TimedOut):
                raise ModelFailure("timeout") from None
        try:  # once more, in case an outage has only just ended
            return self._attempt(text)
        except (ServerFault, Refused):
            raise ModelFailure("server_error") from None

    def _check_health(self) -> None:
        """An outage or a bad set-up ends here, and is never scored."""
        try:
            self._post(BLANK)
        except Refused as refusal:
            raise SetupError(
                f"{self.client.url} refused to embed with '{self.model.id}' (status "
                f"{refusal.status}); check that it is an embedding model. llama-server needs "
                "--embeddings and --pooling."
            ) from None

    def _attempt(self, text: str) -> _Reply:
        start = time.perf_counter()
        status, tokens = None, None
        try:
            reply = self._post(text)
            status, tokens = 200, reply.tokens
            return reply
        except (ServerFault, Refused) as error:
            status = error.status
            raise
        finally:
            self._last_s = time.perf_counter() - start
            ms = round(self._last_s * 1000, 3)
            self.attempts.append(
                Attempt(ms=ms, status=status, kind="server_fault", input_tokens=tokens)
            )

    def _post(self, text: str) -> _Reply:
        request = {**self.model.extra, "model": self.model.id, "input": text}
        content = msgspec.json.encode({k: v for k, v in request.items() if v is not None})
        try:
            body = self.client.send("/v1/embeddings", content, TIMEOUT_S).body
        except faults.Answered as fault:
            # llama-server refuses a long input with status 500.
            if "too large to process" in fault.detail or faults.says_too_long(fault.detail):
                raise TooLong("the server refused it") from None
            raise
        try:
            vector = msgspec.convert(dig(body, "data", 0, "embedding"), _Vector)
        except msgspec.ValidationError:
            raise ServerFault(f"{self.client.url} answered with no embedding.", 200) from None
        tokens = dig(body, "usage", "prompt_tokens")
        return _Reply(vector, tokens if type(tokens) is int and tokens > 0 else None)
