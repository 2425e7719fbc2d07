"""Make sure that inputs reach the model whole."""

import bisect
import dataclasses
import string
from collections.abc import Sequence

from bakeoff.candidates.chat.asking import Asker, Method, shortened
from bakeoff.candidates.chat.readouts import written
from bakeoff.errors import ConfigError, ServerFault, TooLong
from bakeoff.records import Answer, Case
from bakeoff.servers import chat
from bakeoff.servers.dialects import dialect

_MORE_WORDS = "and so on " * 4
_LETTERS = (string.ascii_letters + " ").encode()


class Window:
    def __init__(self, method: Method, size: int | None, fits: int = 0) -> None:
        self._method = method
        self._dialect = dialect(method.model.server.kind)
        self._size = size
        self._fits = fits  # the most tokens that were seen to arrive uncut

    def check_longest(self, asker: Asker, cases: Sequence[Case]) -> None:
        if self._method.checks.readout == "json":
            widest = max(cases, key=lambda e: len(e.question.labels))
            needed = written.tokens_needed(widest.question)
            if needed > self._method.settings.max_output_tokens:
                raise ConfigError(
                    f"The json readout needs room for every option of this task; "
                    f"set request.max_output_tokens to at least {needed}."
                )
        try:
            self._test(asker, max(cases, key=_bulk))
        except chat.Empty:  # as LM Studio answers an overflow
            raise TooLong("the server sent an empty reply") from None
        except ServerFault:
            pass  # whose failure it is gets settled when the input is asked for real

    def check_answer(self, asker: Asker, case: Case, answer: Answer) -> None:
        """Our idea of the longest input can be wrong, so test any count that a cut could give."""
        if not self._dialect.cuts_silently:
            return
        for attempt in answer.attempts:
            tokens = attempt.input_tokens or 0
            # Servers cut to the whole window, or to a few tokens more than half of it.
            telling = self._size and (
                tokens >= self._size - 4 or 0 <= tokens - self._size // 2 <= 4
            )
            if (
                attempt.kind == "corrective"
                and tokens < (answer.attempts[0].input_tokens or 0) - 16
            ):
                raise TooLong("a corrective retry was cut")
            if attempt.kind == "first" and (tokens > self._fits or telling):
                self._test(asker, case)

    def too_long(self, asker: Asker, cases: Sequence[Case]) -> list[Case]:
        """Every case that does not fit, found by halving."""
        ranked = sorted(cases, key=_bulk)
        return ranked[bisect.bisect_left(ranked, True, key=lambda c: self._overflows(asker, c)) :]

    def _overflows(self, asker: Asker, case: Case) -> bool:
        try:
            self._test(asker, case)
        except (TooLong, chat.Empty):
            return True
        return False

    def _test(self, asker: Asker, case: Case) -> None:
        prompt = shortened(next(self._method.steps(case.question, case.state)))
        tokens = chat.usage(asker.probe(prompt).body).input_tokens
        if tokens is None:
            if self._method.checks.counts_tokens:
                raise TooLong("the server read none of it")
            if self._size and _bulk(case) > self._size:
                raise TooLong("by its length; the server counts no tokens")
            return
        if self._dialect.cuts_silently:
            longer = dataclasses.replace(prompt, user=_MORE_WORDS + prompt.user)
            grown = chat.usage(asker.probe(longer).body).input_tokens or 0
            if grown <= tokens:
                raise TooLong(f"the server silently cut it to {grown:,} tokens")
            tokens = grown
        writes = self._method.checks.readout == "json"
        reply = self._method.settings.max_output_tokens if writes else 0
        if self._size and tokens + reply > self._size:
            raise TooLong(f"it takes {tokens + reply:,} tokens with its reply")
        self._fits = max(self._fits, tokens)


def _bulk(case: Case) -> float:
    """Roughly the tokens: four letters make one, and any other byte about one."""
    question = case.question
    raw = f"{case.state}{question.text}{question.labels}{question.descriptions}".encode()
    others = len(raw.translate(None, _LETTERS))
    return (len(raw) - others) / 4 + others * 0.7
