"""A chat model's raw answers, through one connection per thread."""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from msgspec.structs import replace

from bakeoff.candidates.chat import caching
from bakeoff.candidates.chat.asking import Conversation
from bakeoff.candidates.chat.window import Window
from bakeoff.config import Model
from bakeoff.measure import interrupt
from bakeoff.records import Answer, Case
from bakeoff.servers.runtimes import Runtimes
from bakeoff.servers.serving import Served, serve

if TYPE_CHECKING:
    from bakeoff.candidates.chat.spec import Chat


def served(model: Model, policy: str, runtimes: Runtimes) -> Served:
    return runtimes.get(model, lambda: serve(model, runtimes.slots, policy=policy), policy)


class Reader:
    def __init__(self, spec: "Chat", runtimes: Runtimes) -> None:
        self._spec, self._runtimes = spec, runtimes
        self._served = served(spec.model, spec.cache_policy, runtimes)
        self._own = threading.local()
        # A run has just looked at the window. A winner's may have been made smaller since.
        window = Window(spec, may_change=not runtimes.timed)
        how = (spec.checks, spec.request, spec.recipe, spec.cache_policy, "window")
        self._window = runtimes.get(spec.model, lambda: nullcontext(window), *how)

    def decide(self, cases: Sequence[Case]) -> list[Answer]:
        return [self._decide(self._conversation(), case) for case in cases]

    def overheard(self, case: Case, listen: Callable[[bytes, bytes | None], None]) -> None:
        """Decide one case, and hand on every request and reply, also if it ends in an error."""
        talk = self._conversation()
        try:
            self._decide(talk, case)
        finally:
            for each in talk.exchanges:
                said = each.reply.raw.decode(errors="replace") if each.reply else each.complaint
                listen(each.request, talk.client.redact(said).encode(errors="replace") or None)

    def check_room(self, cases: Sequence[Case]) -> None:
        self._window.check_longest(self._conversation(), cases)

    def too_long(self, cases: Sequence[Case]) -> list[Case]:
        return self._window.too_long(self._conversation(), cases)

    def _decide(self, talk: Conversation, case: Case) -> Answer:
        spec = self._spec
        self._window.check_length(case)
        noted = caching.note(spec, case)
        answer = talk.answer(case)
        self._window.check_answer(talk, case, answer)
        if not (
            self._runtimes.timed and caching.may_have_served(spec, case, answer.attempts, noted)
        ):
            return answer
        # The answer stays the one that `decide` gives. Only the time is taken again.
        timed = talk.answer(case, unique=True)
        untimed = [
            each if each.kind == "server_fault" else replace(each, kind="untimed")
            for each in answer.attempts
        ]
        return replace(answer, elapsed_ms=timed.elapsed_ms, attempts=untimed + timed.attempts)

    def _conversation(self) -> Conversation:
        if not hasattr(self._own, "client"):
            how = (self._spec.cache_policy, threading.get_ident())
            self._own.client = self._runtimes.get(self._spec.model, self._served.client.twin, *how)
        return Conversation(self._spec, self._own.client, interrupt.pause)
