"""A chat model, read one way."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import msgspec
from msgspec.structs import replace

from bakeoff import files
from bakeoff.candidates import calibration
from bakeoff.candidates.base import Ask, Source, Training
from bakeoff.candidates.calibration import Calibration, Words
from bakeoff.candidates.chat.reader import Reader
from bakeoff.candidates.chat.readouts import READOUTS
from bakeoff.candidates.chat.readouts.base import Steps
from bakeoff.candidates.chat.recipe import CURRENT, Recipe
from bakeoff.config import Model, Params, RequestSettings
from bakeoff.records import Answer, Case, Checks, Identity
from bakeoff.servers import chat
from bakeoff.servers.chat import Prompt, Quirks
from bakeoff.servers.dialects import dialect
from bakeoff.servers.runtimes import Runtimes

Request = tuple[str, dict[str, Any]]  # the route and the body
# A row as calibration takes it: probabilities, gold, fold, label mass and words.
_Answered = tuple[list[float], int, int, float | None, Words]


class Chat(Source, frozen=True, kw_only=True, tag="chat"):
    checks: Checks  # names the readout
    request: dict[str, Any]
    cache_policy: str
    salt: str  # of the references under bust-prefix
    trial: int = 1
    recipe: Recipe = CURRENT
    longest_tokens: int = 0  # the longest input that was seen to arrive uncut
    calibration: Calibration | None = None

    asked_singly: ClassVar[bool] = True

    @classmethod
    def draft(
        cls, model: Model, identity: Identity, checks: Checks, params: Params, policy: str
    ) -> Self:
        quirks = msgspec.to_builtins(msgspec.convert(checks.quirks, Quirks))
        return cls.of(
            model,
            identity,
            checks=replace(checks, quirks=quirks),
            request=msgspec.structs.asdict(params.request),
            cache_policy=policy,
            salt=files.digest(params.trial, params.concurrency, params.request)[:16],
            trial=params.trial,
            # A model that can only be replayed keeps the recipe that its answers came from.
            recipe=msgspec.convert(checks.quirks.get("recipe", CURRENT), Recipe),
        )

    @functools.cached_property
    def settings(self) -> RequestSettings:
        return RequestSettings(**self.request)

    @functools.cached_property
    def quirks(self) -> Quirks:
        return msgspec.convert(self.checks.quirks, Quirks)

    @functools.cached_property
    def prefills(self) -> bool:
        return chat.prefills(self.model, self.quirks)

    @property
    def window(self) -> int | None:
        return self.checks.context_window or self.identity.context_window

    @property
    def request_settings(self) -> dict[str, Any]:
        return self.request

    @property
    def revision(self) -> str:
        return f"{self.checks.readout} {getattr(self.recipe, self.checks.readout).revision}"

    def steps(self, case: Case) -> Steps:
        return READOUTS[self.checks.readout](case, self)

    def first_prompt(self, case: Case) -> Prompt:
        return next(self.steps(case))

    def first_request(self, case: Case) -> Request:
        """Exactly as it is sent."""
        return self.rendered(self.first_prompt(case), case.seed, 0)

    def reference(self, prompt: Prompt, step: int) -> str | None:
        """Under bust-prefix no two prompts begin alike, yet the same one is always sent alike."""
        if self.cache_policy != "bust-prefix":
            return None
        asked = (prompt.system, prompt.shots, prompt.user, prompt.questions)
        return files.digest(self.salt, step, asked)[:8]

    def rendered(self, prompt: Prompt, seed: int, step: int, code: str | None = None) -> Request:
        """The request for a decision's `step`. A `code` takes the place of its own reference."""
        if code and self.cache_policy == "bust-prefix":
            code = files.digest(code, step)[:8]
        if code := code or self.reference(prompt, step):
            line = self.recipe.reference.format(code=code)
            if self.cache_policy == "bust-prefix":
                # A repeated text would still be cached, and a cache changes the rounding.
                fields = prompt.fields | dialect(self.model.server.kind).no_cache
                prompt = dataclasses.replace(prompt, system=line + prompt.system, fields=fields)
            else:
                prompt = dataclasses.replace(prompt, user=line + prompt.user)
        # Above temperature 0, a retry with the same seed would tend to repeat the mistake.
        return self._bare(prompt, seed + step if prompt.kind == "corrective" else seed)

    def asked(self, case: Case) -> object:
        request = self._bare(self.first_prompt(case), case.seed)
        # One request can stand for labels in another order, and the answer is in theirs.
        labels = case.question.labels
        return request, labels, self.revision, self.cache_policy, self.request

    def _bare(self, prompt: Prompt, seed: int) -> Request:
        temperature = self.settings.temperature
        return chat.request(self.model, self.quirks, prompt, temperature=temperature, seed=seed)

    def reader(self, runtimes: Runtimes) -> Reader:
        return Reader(self, runtimes)

    def check_room(self, runtimes: Runtimes, cases: Sequence[Case]) -> None:
        self.reader(runtimes).check_room(cases)

    def too_long(self, runtimes: Runtimes, cases: Sequence[Case]) -> list[Case]:
        return self.reader(runtimes).too_long(cases)

    def can_learn_from(self, raw: Answer) -> bool:
        """An answer that 0.1.0 stored has no words."""
        keeps_words = self.checks.readout == "logprobs" and self.recipe.logprobs.least_word
        return not (keeps_words and raw.ok and raw.words is None)

    def probabilities(self, raw: Answer) -> list[float]:
        assert raw.probabilities
        if not self.calibration:
            return raw.probabilities
        return self.calibration.apply(raw.probabilities, raw.label_mass, raw.words)

    def fitted(self, training: Training, ask: Ask) -> Self:
        training = training.first(calibration.rows_wanted(len(training.question.labels)))
        answered = self._answered(training, ask)
        if not answered:
            return self
        fitted = calibration.fit(*map(list, zip(*answered.values(), strict=True)))
        return replace(self, calibration=fitted, training_rows=len(training.cases))

    def held_out(self, training: Training, ask: Ask, rows: int) -> list[list[float] | None]:
        training = training.first(rows)
        answered = self._answered(training, ask)
        found = [each[0] for each in answered.values()]
        if self.calibration and answered:
            found = calibration.held_out(*map(list, zip(*answered.values(), strict=True)))
        by_row = dict(zip(answered, found, strict=True))
        return [by_row.get(row) for row in range(len(training.cases))]

    def _answered(self, training: Training, ask: Ask) -> dict[int, _Answered]:
        """The rows that got an answer."""
        answers = ask(self, training.cases) if training.cases else []
        return {
            row: (
                answer.probabilities,
                training.gold[row],
                training.folds[row],
                answer.label_mass,
                answer.words,
            )
            for row, answer in enumerate(answers)
            if answer.probabilities
        }
