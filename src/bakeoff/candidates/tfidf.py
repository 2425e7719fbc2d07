"""A linear head on a text's words and characters. It needs no download, and decides with numpy."""

import functools
import time
from collections.abc import Sequence
from typing import Self

import msgspec

from bakeoff import files
from bakeoff.candidates import labels
from bakeoff.candidates.base import Ask, Predictor, Source, Training
from bakeoff.candidates.linear import Array, Linear
from bakeoff.errors import SetupError
from bakeoff.records import Answer, Case, Identity
from bakeoff.servers.runtimes import Runtimes

REVISION = 1  # of how a fitted head reads a text


def identity() -> Identity:
    return Identity(server="tfidf", id="tfidf", sees_swaps=True)


class Classifier(msgspec.Struct, frozen=True):
    vocabulary: Array  # the terms' hashes, in rising order
    idf: Array  # of each of them, and then of an unknown term
    linear: Linear

    def __post_init__(self) -> None:
        size = self.linear.features
        if not size or self.vocabulary.shape != [size] or self.idf.shape != [size + 1]:
            raise ValueError("a head is damaged: its weights and its vocabulary do not match")

    def probabilities(self, text: str) -> list[float]:
        from bakeoff.candidates import terms

        weighed = terms.weigh(*terms.count(text), self.vocabulary.values, self.idf.values)
        return self.linear.probabilities(*weighed)

    def decide(self, cases: Sequence[Case]) -> list[Answer]:
        answers = []
        for case in cases:
            start = time.perf_counter()
            probabilities = self.probabilities(case.text)
            elapsed_ms = round((time.perf_counter() - start) * 1000, 4)
            answers.append(Answer(ok=True, probabilities=probabilities, elapsed_ms=elapsed_ms))
        return answers


class Tfidf(Source, frozen=True, kw_only=True, tag="tfidf"):
    classifier: Classifier | None = None

    @property
    def holds_text(self) -> bool:
        return self.training_rows > 0  # a hash confirms a guessed word

    @functools.cached_property
    def digest(self) -> str:
        return files.digest(self.classifier)

    def asked(self, case: Case) -> object:
        return "tfidf", REVISION, self.digest, case.text

    def reader(self, runtimes: Runtimes) -> Predictor:
        if not self.classifier:
            raise SetupError(f"{self.name} has no fitted head; run and export it again.")
        self.classifier.probabilities("")  # so that no answer's time includes an import
        return self.classifier

    def probabilities(self, raw: Answer) -> list[float]:
        return raw.probabilities or []

    def fitted(self, training: Training, ask: Ask) -> Self:
        classifier, rows = _fit(training, range(len(training.cases)))
        return msgspec.structs.replace(self, classifier=classifier, training_rows=rows)

    def held_out(self, training: Training, ask: Ask, rows: int) -> list[list[float] | None]:
        folds = training.folds[:rows]
        found: list[list[float] | None] = [None] * len(folds)
        for fold in set(folds):
            others = [row for row, its_fold in enumerate(training.folds) if its_fold != fold]
            classifier, _ = _fit(training, others)
            for row, its_fold in enumerate(folds):
                if its_fold == fold:
                    found[row] = classifier.probabilities(training.cases[row].text)
        return found


def _fit(training: Training, rows: Sequence[int]) -> tuple[Classifier, int]:
    from bakeoff.candidates import svm

    vocabulary, idf, linear, used = svm.fit(
        labels.words(training.question),
        [training.cases[row].text for row in rows],
        [training.gold[row] for row in rows],
        [training.folds[row] for row in rows],
    )
    return Classifier(vocabulary, idf, linear), used
