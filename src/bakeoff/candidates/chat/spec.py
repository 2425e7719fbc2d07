"""A chat model, read one way."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import msgspec
from msgspec.structs import replace

from bakeoff import files
from bakeoff.candidates import calibration
from bakeoff.candidates.base import Ask, Source, Training
from bakeoff.candidates.calibration import Calibration
from bakeoff.candidates.chat.asking import Method
from bakeoff.candidates.chat.reader import Reader
from bakeoff.candidates.chat.readouts import REVISIONS
from bakeoff.config import Model, Params, RequestSettings
from bakeoff.records import Answer, Case, Checks, Identity
from bakeoff.servers.runtimes import Runtimes


class Chat(Source, frozen=True, kw_only=True, tag="chat"):
    checks: Checks  # names the readout
    request: dict[str, Any]
    cache_policy: str
    salt: str  # of the references under bust-prefix
    longest_tokens: int = 0  # the longest input that was seen to arrive uncut
    calibration: Calibration | None = None

    asked_singly: ClassVar[bool] = True

    @classmethod
    def draft(
        cls, model: Model, identity: Identity, checks: Checks, params: Params, policy: str
    ) -> Self:
        return cls.of(
            model,
            identity,
            checks=checks,
            request=msgspec.structs.asdict(params.request),
            cache_policy=policy,
            salt=files.digest(params.trial, params.concurrency, params.request)[:16],
        )

    @property
    def window(self) -> int | None:
        return self.checks.context_window or self.identity.context_window

    @property
    def request_settings(self) -> dict[str, Any]:
        return self.request

    @property
    def revision(self) -> str:
        return f"{self.checks.readout} {REVISIONS[self.checks.readout]}"

    def method(self) -> Method:
        nonce = self.salt if self.cache_policy == "bust-prefix" else None
        return Method(self.model, self.checks, RequestSettings(**self.request), nonce)

    def first_request(self, case: Case) -> tuple[str, dict[str, Any]]:
        """The route and body, exactly as they are sent."""
        method = self.method()
        return method.request(next(method.steps(case.question, case.state)), case.seed)

    def asked(self, case: Case) -> object:
        method = Method(self.model, self.checks, RequestSettings(**self.request), None)
        request = method.request(next(method.steps(case.question, case.state)), case.seed)
        # One request can stand for labels in another order, and the answer is in theirs.
        labels = case.question.labels
        return request, labels, self.revision, self.cache_policy, self.request

    def reader(self, runtimes: Runtimes) -> Reader:
        return Reader(self, runtimes)

    def check_room(self, runtimes: Runtimes, cases: Sequence[Case]) -> None:
        self.reader(runtimes).check_room(cases)

    def too_long(self, runtimes: Runtimes, cases: Sequence[Case]) -> list[Case]:
        return self.reader(runtimes).too_long(cases)

    def probabilities(self, raw: Answer) -> list[float]:
        assert raw.probabilities
        return self.calibration.apply(raw.probabilities) if self.calibration else raw.probabilities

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
        found = [probabilities for probabilities, _, _ in answered.values()]
        if self.calibration and answered:
            found = calibration.held_out(*map(list, zip(*answered.values(), strict=True)))
        by_row = dict(zip(answered, found, strict=True))
        return [by_row.get(row) for row in range(len(training.cases))]

    def _answered(self, training: Training, ask: Ask) -> dict[int, tuple[list[float], int, int]]:
        """The raw probabilities, gold label and fold of each row that got an answer."""
        answers = ask(self, training.cases) if training.cases else []
        return {
            row: (answer.probabilities, training.gold[row], training.folds[row])
            for row, answer in enumerate(answers)
            if answer.probabilities
        }
