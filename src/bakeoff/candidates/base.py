"""What every kind of candidate provides, and what it is given."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import msgspec

from bakeoff.config import Model
from bakeoff.records import Answer, Case, Identity, Question
from bakeoff.servers.runtimes import Runtimes

# For warm-ups and checks. It belongs to no task and has no label.
SMOKE_TEXT = "The parcel was left at the side door at noon."


class Predictor(Protocol):
    """The one thing that decides, whether it is being measured, shown or served."""

    def decide(self, cases: Sequence[Case]) -> list[Answer]:
        """An answer depends on its case alone. Threads may share a predictor.

        A model's failure is an answer. An outage raises ServerFault, a bad set-up SetupError,
        and an input that does not fit TooLong.
        """


class Ask(Protocol):
    def __call__(self, spec: "Source", cases: Sequence[Case]) -> list[Answer]:
        """Raw answers for fitting. They are kept, so a refit asks nothing again."""


@dataclass(frozen=True)
class Training:
    """The rows that were set apart, in a random order. There may be none."""

    question: Question  # the labels, their descriptions and their costs
    cases: list[Case]
    gold: list[int]
    folds: list[int]  # near duplicates share one

    def first(self, rows: int) -> "Training":
        return Training(self.question, self.cases[:rows], self.gold[:rows], self.folds[:rows])


class Source(msgspec.Struct, frozen=True, kw_only=True, dict=True, tag_field="kind"):
    """The spec of one model: plain data, which a winner stores.

    Reading gives a raw answer, which is slow and is journalled. What was fitted is applied to it
    afterwards.
    """

    # The model's file, as plain values: what is stored must not hang on the settings' types.
    name: str
    server: dict[str, Any]
    id: str | None = None
    gguf: Any = None
    checkpoint: Any = None
    engine: dict[str, Any] = {}
    extra: dict[str, Any] = {}
    allow_thinking: bool = False
    embedding: bool = False
    onnx: Any = None
    prefix: str = ""
    tfidf: bool = False
    identity: Identity
    training_rows: int = 0  # that it was fitted on

    # Whether training rows are asked one by one and timed, like judged ones, or in batches.
    asked_singly: ClassVar[bool] = False

    @classmethod
    def of(cls, model: Model, identity: Identity, **own: Any) -> Self:
        """A spec that has not been fitted."""
        values = msgspec.to_builtins(model)
        del values["cascade"]
        return cls(**values, identity=identity, **own)

    @functools.cached_property
    def model(self) -> Model:
        values = {
            name: getattr(self, name) for name in Model.__struct_fields__ if name != "cascade"
        }
        return msgspec.convert(values, Model)

    @property
    def holds_text(self) -> bool:
        """Whether what was fitted gives away words of the training rows."""
        return False

    @property
    def window(self) -> int | None:
        """The most tokens that it reads, where that is known."""
        return self.identity.context_window

    @property
    def request_settings(self) -> dict[str, Any]:
        return {}

    @property
    def revision(self) -> str | None:
        """Names the way in which its replies are read."""
        return None

    def asked(self, case: Case) -> object:
        """All that settles the raw answer, apart from the identity. It keys the journal."""
        raise NotImplementedError

    def reader(self, runtimes: Runtimes) -> Predictor:
        """Gives raw answers, each with its time."""
        raise NotImplementedError

    def check_room(self, runtimes: Runtimes, cases: Sequence[Case]) -> None:
        """Raise TooLong before anything is measured, where that can be known."""

    def too_long(self, runtimes: Runtimes, cases: Sequence[Case]) -> list[Case]:
        """The cases that do not fit, where they can be found."""
        return []

    def can_learn_from(self, raw: Answer) -> bool:
        """Whether a stored answer holds all that fitting reads."""
        return True

    def probabilities(self, raw: Answer) -> list[float]:
        """What was fitted, applied to a raw answer that is ok."""
        raise NotImplementedError

    def fitted(self, training: Training, ask: Ask) -> Self:
        raise NotImplementedError

    def held_out(self, training: Training, ask: Ask, rows: int) -> list[list[float] | None]:
        """Probabilities of the first training rows, each from a fit without that row's fold."""
        raise NotImplementedError


def stakes(question: Question, probabilities: Sequence[float]) -> Sequence[float]:
    """The expected cost of missing each label."""
    if not question.costs:
        return probabilities
    return [p * cost for p, cost in zip(probabilities, question.costs, strict=True)]


def predict(question: Question, probabilities: Sequence[float]) -> int:
    """The label that would cost most to miss: the likeliest, where all cost the same."""
    return likeliest(question, stakes(question, probabilities))


def likeliest(question: Question, weights: Sequence[float]) -> int:
    """Ties go to yes, to the lowest level, or to the first option shown."""
    if question.type == "noul":
        return int(weights[1] >= weights[0])
    return max(question.order, key=weights.__getitem__)
