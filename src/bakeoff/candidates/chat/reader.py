"""A chat model's raw answers, through one connection per thread."""

import threading
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING

from bakeoff.candidates.chat.asking import Asker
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
        self._method = spec.method()
        self._served = served(spec.model, spec.cache_policy, runtimes)
        self._own = threading.local()
        window = Window(self._method, spec.window, spec.longest_tokens)
        self._window = runtimes.get(spec.model, lambda: nullcontext(window), spec.checks, "window")

    def decide(self, cases: Sequence[Case]) -> list[Answer]:
        asker = self._asker()
        answers = []
        for case in cases:
            answers.append(asker.ask(case.question, case.state, case.seed))
            self._window.check_answer(asker, case, answers[-1])
        return answers

    def overheard(self, case: Case, listen: Callable[[bytes, bytes | None], None]) -> None:
        """Decide one case, and hand on every request and reply, also if it ends in an error."""
        try:
            self.decide([case])
        finally:
            for request, reply in self._asker().transcript:
                said = reply and self._served.client.redact(reply.decode(errors="replace")).encode()
                listen(request, said)

    def check_room(self, cases: Sequence[Case]) -> None:
        self._window.check_longest(self._asker(), cases)

    def too_long(self, cases: Sequence[Case]) -> list[Case]:
        return self._window.too_long(self._asker(), cases)

    def _asker(self) -> Asker:
        if not hasattr(self._own, "asker"):
            how = (self._spec.cache_policy, threading.get_ident())
            client = self._runtimes.get(self._spec.model, self._served.client.twin, *how)
            self._own.asker = Asker(client, self._method, interrupt.pause)
        asker: Asker = self._own.asker
        return asker
