"""An embedding model behind /v1/embeddings.

Each window is a request of its own, since a server rounds differently in a batch. Some servers
cut a long input without a word, so a reply counts only once the server has been seen to read
that many tokens to their end.
"""

import queue
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import NamedTuple, Self

import msgspec
import numpy as np

from bakeoff.config import Model
from bakeoff.errors import ModelFailure, Refused, ServerFault, SetupError, TooLong
from bakeoff.records import Answer, Attempt, Case
from bakeoff.servers.client import BACK_OFF_S, Client, TimedOut, dig
from bakeoff.servers.windows import Window, average, pieces

TIMEOUT_S = 120
WINDOW_CHARACTERS = 1500
# Lengths that a server is tried with. Each is a little under a common limit.
TRIED_TOKENS = (50, 110, 230, 470, 950, 1900)
DENSE = "7;3!"  # a token for each character, in nearly every vocabulary
BLANK = "."  # servers refuse an empty input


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
            server = self._model.server
            client = self._clients.enter_context(Client(str(server.url), server.key_env))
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
                return None  # some servers refuse with status 500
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
        faults = 0
        while True:
            start = time.perf_counter()
            try:
                reply = self._post(text)
            except ServerFault as fault:
                seconds = time.perf_counter() - start
                timed_out = isinstance(fault, TimedOut)
                if timed_out or faults >= len(BACK_OFF_S):
                    self._post(BLANK)  # an outage ends here, and is never scored
                else:
                    time.sleep(max(BACK_OFF_S[faults], fault.wait_s))
                self.lost_s += time.perf_counter() - start
                ms = round(seconds * 1000, 3)
                # A healthy server gets one more try, in case an outage has only just ended.
                if timed_out or faults > len(BACK_OFF_S):
                    self.lost_s -= seconds
                    self.attempts.append(Attempt(ms=ms, status=fault.status))
                    raise ModelFailure("timeout" if timed_out else "server_error") from None
                self.attempts.append(Attempt(ms=ms, status=fault.status, kind="server_fault"))
                faults += 1
            else:
                ms = round((time.perf_counter() - start) * 1000, 3)
                later = any(each.kind == "first" for each in self.attempts)
                attempt = Attempt(
                    ms=ms, status=200, kind="step" if later else "first", input_tokens=reply.tokens
                )
                self.attempts.append(attempt)
                return reply

    def _post(self, text: str) -> _Reply:
        request = {"model": self.model.id, **self.model.extra, "input": text}
        try:
            body = self.client.send("/v1/embeddings", msgspec.json.encode(request), TIMEOUT_S).body
        except Refused as refusal:
            raise SetupError(
                f"{self.client.url} refused to embed with '{self.model.id}' (status "
                f"{refusal.status}); check that it is an embedding model, and start llama-server "
                "with --embeddings and --pooling."
            ) from None
        try:
            vector = msgspec.convert(dig(body, "data", 0, "embedding"), list[float])
        except msgspec.ValidationError:
            vector = []
        if not vector:
            raise ServerFault(f"{self.client.url} answered with no embedding.", 200)
        tokens = dig(body, "usage", "prompt_tokens")
        return _Reply(vector, tokens if type(tokens) is int and tokens > 0 else None)
