"""Make sure that inputs reach the model whole."""

import bisect
import dataclasses
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

from bakeoff.candidates.chat.artificial import bulk
from bakeoff.candidates.chat.asking import Conversation, shortened
from bakeoff.candidates.chat.readouts import written
from bakeoff.config import Model
from bakeoff.errors import ModelFailure, Refused, ServerFault, TooLong
from bakeoff.records import Answer, Case, Identity
from bakeoff.servers import chat, identity
from bakeoff.servers.client import Client
from bakeoff.servers.dialects import dialect

if TYPE_CHECKING:
    from bakeoff.candidates.chat.spec import Chat

_MORE_WORDS = "and so on " * 4


def size_now(client: Client, model: Model) -> int | None:
    """The window of a model that is loaded, as far as its server tells."""
    if (size := identity.loaded_window(client, model)) or model.embedded:
        return size
    told = identity.told(client, model)
    return told.context_window if isinstance(told, Identity) else None


def reply_tokens(spec: "Chat", case: Case) -> int:
    return written.output_limit(case.question, spec) if spec.checks.readout == "json" else 0


class Window:
    """What it remembers only saves tests: it can change no answer."""

    def __init__(self, spec: "Chat", *, may_change: bool = False) -> None:
        self._spec = spec
        self._dialect = dialect(spec.model.server.kind)
        self._size = spec.window
        self._look_at = 0.0 if may_change else float("inf")
        # The most that was seen to arrive uncut.
        self._tokens, self._bulk = spec.longest_tokens, 0.0

    def check_length(self, case: Case) -> None:
        """All that can be done where a server counts no tokens."""
        if self._size and not self._spec.checks.counts_tokens and bulk(case) > self._size:
            raise TooLong("by its length; the server counts no tokens")

    def check_longest(self, talk: Conversation, cases: Sequence[Case]) -> None:
        # Whose failure it is gets settled when the input is asked for real.
        with suppress(ServerFault):
            self._test(talk, max(cases, key=bulk))

    def check_answer(self, talk: Conversation, case: Case, answer: Answer) -> None:
        """Our idea of the longest input can be wrong, so test any count that a cut could give."""
        if not self._dialect.cuts_silently:
            return
        if time.monotonic() >= self._look_at:
            self._size = size_now(talk.client, self._spec.model) or self._size
            self._look_at = time.monotonic() + identity.RECHECK_S
            self.check_length(case)
        counted = [each for each in answer.attempts if each.kind != "server_fault"]
        if not counted or not (tokens := counted[0].input_tokens):
            return
        if any(
            a.kind == "corrective" and (a.input_tokens or tokens) < tokens - 16 for a in counted
        ):
            raise TooLong("a corrective retry was cut")
        # Servers cut to the whole window, or to a few tokens more than half of it.
        telling = self._size and (tokens >= self._size - 4 or 0 <= tokens - self._size // 2 <= 4)
        longer = bulk(case) > self._bulk if self._dialect.bridge else tokens > self._tokens
        if longer or telling:
            self._test(talk, case)

    def too_long(self, talk: Conversation, cases: Sequence[Case]) -> list[Case]:
        """Every case that does not fit, found by halving."""
        ranked = sorted(cases, key=bulk)
        return ranked[bisect.bisect_left(ranked, True, key=lambda c: self._overflows(talk, c)) :]

    def _overflows(self, talk: Conversation, case: Case) -> bool:
        try:
            self._test(talk, case)
        except TooLong:
            return True
        return False

    def _test(self, talk: Conversation, case: Case) -> None:
        self.check_length(case)
        try:
            tokens = self._count(talk, case)
        except chat.Empty:  # as LM Studio answers an overflow
            raise TooLong("the server sent an empty reply") from None
        except Refused:
            talk.blame_row(case)
            return
        except ModelFailure:
            return
        needed = tokens + reply_tokens(self._spec, case)
        if tokens and self._size and needed > self._size and not self._dialect.bridge:
            raise TooLong(f"it takes {needed:,} tokens with its reply")
        self._tokens, self._bulk = max(self._tokens, tokens), max(self._bulk, bulk(case))

    def _count(self, talk: Conversation, case: Case) -> int:
        """Where a server may cut silently, the count must grow with the input."""
        prompt = shortened(self._spec.first_prompt(case))
        tokens = chat.usage(talk.check(prompt).body).input_tokens or 0
        if not tokens and self._spec.checks.counts_tokens:
            raise TooLong("the server read none of it")
        if not (tokens and self._dialect.cuts_silently):
            return tokens
        longer = dataclasses.replace(prompt, user=_MORE_WORDS + prompt.user)
        grown = chat.usage(talk.check(longer).body).input_tokens or 0
        # A bridge's count also falls when it needs fewer retries.
        if grown == tokens or (grown < tokens and not self._dialect.bridge):
            raise TooLong(f"the server silently cut it to {grown:,} tokens")
        return grown
