"""A fast candidate first, and a slow one only where the first is unsure."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from bakeoff.candidates.base import Predictor, Training, predict, stakes
from bakeoff.candidates.members import Member
from bakeoff.records import Answer, Case, Question, Record

TRAINING_ROWS = 256  # on which the threshold is chosen; the second member must answer each
ALWAYS = 2.0  # a threshold that no confidence reaches

HeldOut = Sequence[list[float] | None]


class Cascade(Record, frozen=True, kw_only=True, tag="cascade", tag_field="kind"):
    name: str
    first: Member
    then: Member
    threshold: float  # below this confidence, a row is passed on
    training_rows: int = 0

    @property
    def holds_text(self) -> bool:
        return self.first.holds_text or self.then.holds_text

    def passes_on(self, case: Case, first: Answer) -> bool:
        return confidence(case.question, first.probabilities) < self.threshold

    def joined(self, first: Answer, then: Answer | None) -> Answer:
        """The answer of whichever member decided, at the cost of both."""
        if then is None:
            return replace(first, decided_by=self.first.name)
        return replace(
            then,
            decided_by=self.then.name,
            elapsed_ms=round(first.elapsed_ms + then.elapsed_ms, 3),
            attempts=first.attempts + then.attempts,
            wall_ms=_both(first.wall_ms, then.wall_ms),
            joules=_both(first.joules, then.joules),
            memory_mb=_both(first.memory_mb, then.memory_mb),
            busy=then.busy or first.busy,
            on_battery=then.on_battery or first.on_battery,
        )


@dataclass(frozen=True)
class CascadePredictor:
    spec: Cascade
    first: Predictor
    then: Predictor

    def decide(self, cases: Sequence[Case]) -> list[Answer]:
        """If the second member cannot be reached this raises: an unsure guess is no answer."""
        firsts = self.first.decide(cases)
        unsure = [i for i, case in enumerate(cases) if self.spec.passes_on(case, firsts[i])]
        seconds = self.then.decide([cases[i] for i in unsure]) if unsure else []
        passed_on = dict(zip(unsure, seconds, strict=True))
        return [self.spec.joined(first, passed_on.get(i)) for i, first in enumerate(firsts)]


@dataclass(frozen=True)
class Choice:
    """A threshold, and what it gave on the training rows."""

    threshold: float
    passed_on: float
    accuracy: float
    first_accuracy: float
    then_accuracy: float


def choose(training: Training, first: HeldOut, then: HeldOut) -> Choice:
    """The least passing on that reaches the best accuracy on these rows, under the costs."""
    question = training.question
    weights = [question.costs[gold] if question.costs else 1.0 for gold in training.gold]

    def earned(answers: HeldOut) -> list[float]:
        return [
            weight / sum(weights) if found and predict(question, found) == gold else 0.0
            for found, gold, weight in zip(answers, training.gold, weights, strict=True)
        ]

    sure = [confidence(question, probabilities) for probabilities in first]
    by_first, by_then = earned(first), earned(then)
    levels = sorted(set(sure))
    between = [(low + high) / 2 for low, high in itertools.pairwise(levels)]
    choices = [
        Choice(
            threshold,
            passed_on=sum(level < threshold for level in sure) / len(sure),
            accuracy=sum((by_then if s < threshold else by_first)[i] for i, s in enumerate(sure)),
            first_accuracy=sum(by_first),
            then_accuracy=sum(by_then),
        )
        for threshold in sorted({0.0, *(max(0.0, each) for each in between), ALWAYS})
    ]
    return max(choices, key=lambda choice: round(choice.accuracy, 9))  # the first of equals


def confidence(question: Question, probabilities: list[float] | None) -> float:
    """The answer's share of all that is at stake. No answer is below every threshold."""
    if not probabilities:
        return -1.0
    if not question.costs:
        return max(probabilities)
    at_stake = stakes(question, probabilities)
    return max(at_stake) / sum(at_stake)


def _both(one: float | None, other: float | None) -> float | None:
    return None if one is None or other is None else one + other
