"""Ask for replies of given lengths, each after a prefix that no cache has seen."""

import random
import time
from typing import Any

import msgspec

from bakeoff.errors import Refused, ServerFault, SetupError, TooLong
from bakeoff.measure.conditions import Monitor
from bakeoff.measure.power import Meter
from bakeoff.records import now
from bakeoff.servers import chat
from bakeoff.servers.dialects import dialect
from bakeoff.servers.serving import Served
from bakeoff.speed import stream
from bakeoff.speed.score import Timing

COMPLETIONS = "/v1/completions"
# Ordinary pieces of every real vocabulary: past the control and byte tokens, and below its size.
TOKEN_IDS = range(1000, 20_000)
TRIES = 4
_WORDS = (
    "time", "year", "people", "way", "day", "thing", "life", "world", "school", "family", "group",
    "country", "hand", "part", "place", "week", "work", "night", "home", "water", "room", "money",
    "story", "month", "book", "eye", "job", "word", "river", "house", "light", "road",
)  # fmt: skip
_KEEP_GOING = "Write a very long story."


class Runner:
    def __init__(self, served: Served, meter: Meter) -> None:
        self._served = served
        self._meter = meter
        self._monitor = Monitor(served.model, served.pid)
        self._dialect = dialect(served.model.server.kind)
        self._random = random.Random()
        self._sizing: tuple[float, float] | None = None  # tokens with no words, and per word

    def run(self, n_prompt: int, n_gen: int) -> Timing:
        """Where the length cannot be forced, the longest of a few tries."""
        found: list[Timing] = []
        for attempt in range(TRIES):
            try:
                found.append(self._once(n_prompt, n_gen))
            except stream.TooShort:
                if attempt == TRIES - 1 and not found:
                    raise
            except TooLong as error:
                raise SetupError(
                    f"{n_prompt + n_gen:,} tokens do not fit the context window of "
                    f"{self._served.model.name} ({error}); {self._dialect.window}."
                ) from None
            except Refused as refusal:  # these prompts hold nothing of the user's
                raise SetupError(f"{refusal} It said: {refusal.detail}") from None
            if found and found[-1].n_gen >= min(n_gen, 64):
                break
        return max(found, key=lambda timing: timing.n_gen)

    def _once(self, n_prompt: int, n_gen: int) -> Timing:
        forced = self._dialect.token_ids
        if forced is None:
            fixed, per_word = self._sizing = self._sizing or self._size_text()
            words = max(3, round((n_prompt - fixed) / per_word))
            path, fields, expected = chat.CHAT, self._text(words), fixed + per_word * words
        else:
            ids = self._random.choices(TOKEN_IDS, k=n_prompt)
            path, fields, expected = (
                COMPLETIONS,
                {"prompt": ids, "temperature": 0, **forced},
                n_prompt,
            )
        self._monitor.read()
        start, before = time.perf_counter(), self._meter.joules()
        timing = stream.timed(self._served, path, fields | {"max_tokens": n_gen})
        after, seconds = self._meter.joules(), time.perf_counter() - start
        if timing.n_prompt < 0.9 * expected - 8:
            raise TooLong(f"the server silently cut the prompt to {timing.n_prompt:,} tokens")
        if forced is not None and timing.n_gen < n_gen:
            raise ServerFault(f"The stream ended after {timing.n_gen} of {n_gen} tokens.")
        return msgspec.structs.replace(
            timing,
            watts=(after - before) / seconds if after and before is not None else None,
            busy=self._monitor.read().busy,
            measured_at=now(),
        )

    def _text(self, words: int) -> dict[str, Any]:
        # As the first message, so that a template adds no system text for a cache to match.
        filler = " ".join(self._random.choices(_WORDS, k=words))
        messages = [
            {"role": "system", "content": filler},
            {"role": "user", "content": _KEEP_GOING},
        ]
        return {"messages": messages, "temperature": 0.7}

    def _size_text(self) -> tuple[float, float]:
        """Two short requests show how the server counts."""
        counts = []
        for words in (8, 136):
            body = chat.body(self._served.model, self._text(words) | {"max_tokens": 1})
            reply = self._served.client.send(chat.CHAT, msgspec.json.encode(body), stream.TIMEOUT_S)
            counts.append(chat.usage(reply.body).input_tokens or 0)
        if counts[1] <= counts[0]:
            raise SetupError("The server does not count prompt tokens, so no length can be set.")
        per_word = (counts[1] - counts[0]) / 128
        return counts[0] - 8 * per_word, per_word
