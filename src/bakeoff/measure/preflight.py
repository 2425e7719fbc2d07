"""Checks before a model is measured: the key, thinking, the readout and the context window."""

import bisect
import dataclasses
import string
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import msgspec

from bakeoff.config import Model, RequestSettings
from bakeoff.errors import ConfigError, Refused, ServerFault, SetupError, TooLong
from bakeoff.measure.ask import SMOKE, SMOKE_STATE, Asker, Method, shortened
from bakeoff.readouts import logprobs, written
from bakeoff.readouts.support import known_checks
from bakeoff.records import Answer, Checks, Example
from bakeoff.servers import chat, identity
from bakeoff.servers.chat import Completion, Prompt
from bakeoff.servers.client import dig
from bakeoff.servers.dialects import dialect
from bakeoff.servers.serving import Served

LISTED_ROWS = 50
_MORE_WORDS = "and so on " * 4
_LETTERS = (string.ascii_letters + " ").encode()


@dataclass(frozen=True)
class Item:
    """One decision to make."""

    example: Example
    words: int

    @property
    def state(self) -> str:
        return self.example.states[self.words]


def check_model(
    served: Served, readout: str, settings: RequestSettings, pause: Callable[[float], None]
) -> Checks:
    """Try the artificial example, which has no user's text, so the server may be quoted."""
    model = served.model

    def probe(checks: Checks, prompt: Prompt | None = None) -> Completion:
        method = Method(model, checks, settings, None)
        asker = Asker(served.client, method, pause)
        return asker.probe(prompt or next(method.steps(SMOKE, SMOKE_STATE)))

    checks = known_checks(model, readout) or Checks(readout=readout)
    try:
        if checks.readout == "systemone":
            try:
                reply = probe(checks)
            except Refused as refusal:
                if refusal.status not in (404, 405, 501):
                    raise
                why = f"its server has no /v1/systemone for it (status {refusal.status})"
                return Checks(readout="systemone", impossible=why)
        else:
            user = f"{SMOKE_STATE}\n{SMOKE.text}"
            reply = probe(checks, Prompt(system="Be brief.", user=user, fields={"max_tokens": 4}))
            if reply.reasoning and not model.allow_thinking:
                raise SetupError(
                    f"{model.name} is thinking although it was asked not to; turn thinking off in "
                    f"its server, or set `allow_thinking: true` in conf/model/{model.name}.yaml."
                )
            if checks.readout != "json":
                checks = _check_logprobs(model, probe)
            if checks.impossible and readout == "auto":
                checks = Checks(readout="json")
            if checks.readout == "json":
                probe(checks)
    except Refused as refusal:
        raise SetupError(
            f"{model.name}: {refusal} It said: {' '.join(refusal.detail.split())}"
        ) from None
    except TooLong:
        window = dialect(model.server.kind).window
        raise SetupError(f"Even a short input does not fit {model.name}; {window}.") from None
    return msgspec.structs.replace(
        checks,
        context_window=identity.loaded_window(served.client, model),
        quantization=identity.loaded_facts(served.client, model)["ftype"],
        counts_tokens=chat.usage(reply.body).input_tokens is not None,
    )


def _check_logprobs(model: Model, probe: Callable[[Checks], Completion]) -> Checks:
    most = dialect(model.server.kind).top_logprobs
    for count in sorted({most, *(cap for cap in (20, 10, 5) if cap < most)}, reverse=True):
        checks = Checks(readout="logprobs", top_logprobs=count)
        try:
            reply = probe(checks)
        except Refused:
            continue
        likeliest = max(
            logprobs.top_tokens(reply), key=lambda entry: dig(entry, "logprob") or 0, default=None
        )
        if reply.reasoning or "<think>" in str(dig(likeliest, "token")):
            return Checks(readout="logprobs", impossible="its replies start with thinking")
        if likeliest:
            return checks
        break
    return Checks(readout="logprobs", impossible="its server returns no logprobs")


class Window:
    """Makes sure that inputs reach the model whole."""

    def __init__(
        self, method: Method, size: int | None, items: Sequence[Item], fits: int = 0
    ) -> None:
        self._method = method
        self._dialect = dialect(method.model.server.kind)
        self._size = size
        self._items = items
        self._fits = fits  # the most tokens that were seen to arrive uncut

    def check_longest(self, asker: Asker) -> None:
        if self._method.checks.readout == "json":
            widest = max(
                (item.example for item in self._items), key=lambda e: len(e.question.labels)
            )
            needed = written.tokens_needed(widest.question)
            if needed > self._method.settings.max_output_tokens:
                raise ConfigError(
                    f"The json readout needs room for every option of {widest.task}; "
                    f"set request.max_output_tokens to at least {needed}."
                )
        try:
            self._test(asker, max(self._items, key=_bulk))
        except chat.Empty:  # as LM Studio answers an overflow
            raise TooLong("the server sent an empty reply") from None
        except ServerFault:
            pass  # whose failure it is gets settled when the input is asked for real

    def check_answer(self, asker: Asker, item: Item, answer: Answer) -> None:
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
                self._test(asker, item)

    def explain(self, asker: Asker, error: TooLong) -> SetupError:
        """Find every row that does not fit, by halving."""
        name = self._method.model.name
        window = f"{self._size:,}-token " if self._size else ""
        message = (
            f"An input does not fit the {window}context window of {name} ({error}), so it was not "
            f"scored; {self._dialect.window}, or lower background_words."
        )
        ranked = sorted(self._items, key=_bulk)
        longest = max(item.words for item in ranked)
        ranked = [item for item in ranked if item.words == longest]
        if self._overflows(asker, ranked[0]):
            return SetupError(message)
        first = bisect.bisect_left(ranked, True, lo=1, key=lambda i: self._overflows(asker, i))
        by_task: dict[str, list[Example]] = defaultdict(list)
        for item in ranked[first:]:
            by_task[item.example.task].append(item.example)
        for task, rows in by_task.items():
            listed = ", ".join(f"{e.id} ({len(e.text):,} characters)" for e in rows[:LISTED_ROWS])
            message += (
                f"\n{len(rows):,} rows of {task} are too long: {listed}. `max_chars: "
                f"{min(len(e.text) for e in rows) - 1}` in conf/task/{task}.yaml leaves them out "
                "for every candidate."
            )
        return SetupError(message)

    def _overflows(self, asker: Asker, item: Item) -> bool:
        try:
            self._test(asker, item)
        except (TooLong, chat.Empty):
            return True
        return False

    def _test(self, asker: Asker, item: Item) -> None:
        prompt = shortened(next(self._method.steps(item.example.question, item.state)))
        tokens = chat.usage(asker.probe(prompt).body).input_tokens
        if tokens is None:
            if self._method.checks.counts_tokens:
                raise TooLong("the server read none of it")
            if self._size and _bulk(item) > self._size:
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


def _bulk(item: Item) -> float:
    """Roughly the tokens: four letters make one, and any other byte about one."""
    question = item.example.question
    raw = f"{item.state}{question.text}{question.labels}{question.descriptions}".encode()
    others = len(raw.translate(None, _LETTERS))
    return (len(raw) - others) / 4 + others * 0.7
