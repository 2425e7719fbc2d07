"""A linear head on a text's embedding. It starts from the embeddings of the labels' own words."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import msgspec

from bakeoff.candidates import labels
from bakeoff.candidates.base import Ask, Predictor, Source, Training
from bakeoff.candidates.linear import Array, Linear
from bakeoff.errors import SetupError
from bakeoff.records import Answer, Case, Question
from bakeoff.servers.runtimes import Runtimes

if TYPE_CHECKING:
    from bakeoff.candidates.tuning import Floats

REVISION = 1  # of how a text becomes an embedding
SCALE = 20  # from the cosine with a label's words to that label's score
PENALTIES = (30.0, 2.0, 0.3, 0.05, 0.01, 0.002)
START = 0.01


class Head(Source, frozen=True, kw_only=True, tag="head"):
    linear: Linear | None = None

    @property
    def holds_text(self) -> bool:
        return self.training_rows > 0  # the weights are sums of the rows' embeddings

    def asked(self, case: Case) -> object:
        return "embedding", REVISION, self.prefix, case.text

    def reader(self, runtimes: Runtimes) -> Predictor:
        if self.onnx:
            from bakeoff.servers.onnx import Encoder

            return runtimes.get(self.model, lambda: Encoder(self.model))
        from bakeoff.servers.embeddings import Embedder

        return runtimes.get(self.model, lambda: Embedder(self.model))

    def probabilities(self, raw: Answer) -> list[float]:
        import numpy as np

        if not self.linear:
            raise SetupError(f"{self.name} has no fitted head; run and export it again.")
        embedding = np.frombuffer(raw.embedding or b"", "<f4")
        if len(embedding) != self.linear.features:
            raise self._other_model()
        return self.linear.probabilities(embedding)

    def fitted(self, training: Training, ask: Ask) -> Self:
        answers = ask(self, training.cases) if training.cases else []
        rows = [row for row, answer in enumerate(answers) if answer.ok]
        return self._fit(training, self._label_embeddings(training, ask), answers, rows)

    def held_out(self, training: Training, ask: Ask, rows: int) -> list[list[float] | None]:
        answers = ask(self, training.cases) if training.cases else []
        words = self._label_embeddings(training, ask)
        usable = [row for row, answer in enumerate(answers) if answer.ok]
        folds = training.folds
        heads = {
            fold: self._fit(training, words, answers, [row for row in usable if folds[row] != fold])
            for fold in set(folds[:rows])
        }
        return [
            heads[fold].probabilities(answer) if answer.ok else None
            for answer, fold in zip(answers[:rows], folds, strict=False)
        ]

    def _label_embeddings(self, training: Training, ask: Ask) -> list[Answer]:
        question = training.question
        cases = [Case(question=question, state=text, text=text) for text in labels.words(question)]
        answers = ask(self, cases)
        for label, answer in zip(question.labels, answers, strict=True):
            if not answer.ok:
                raise SetupError(
                    f"{self.name} gave no embedding for the label '{label}' ({answer.error}); "
                    "check that it is an embedding model."
                )
        return answers

    def _fit(
        self, training: Training, words: list[Answer], answers: Sequence[Answer], rows: list[int]
    ) -> Self:
        import numpy as np

        embeddings = [each.embedding or b"" for each in (*words, *(answers[row] for row in rows))]
        if len(set(map(len, embeddings))) > 1:
            raise self._other_model()
        vectors = np.frombuffer(b"".join(embeddings), "<f4").reshape(len(embeddings), -1)
        weights, bias = _guess(training.question, vectors[: len(words)])
        if rows:
            from bakeoff.candidates import logistic

            # Some encoders crowd all texts together, and then need larger weights.
            spread = max(float(vectors.var(axis=0).sum()), 1e-3)
            (weights, bias), _ = logistic.fit(
                vectors[len(words) :],
                np.array(training.gold)[rows],
                np.array(training.folds)[rows],
                logistic.Layer(weights, bias),
                [spread * penalty for penalty in PENALTIES],
                spread * START,
            )
        linear = Linear(Array.of(weights, "<f4"), Array.of(bias, "<f4"))
        return msgspec.structs.replace(self, linear=linear, training_rows=len(rows))

    def _other_model(self) -> SetupError:
        return SetupError(
            f"The embeddings of {self.name} have changed in size, so another model is answering; "
            "serve the one that was measured."
        )


def _guess(question: Question, words: "Floats") -> tuple["Floats", "Floats"]:
    """The weights and bias that need no row: the label whose words are nearest wins."""
    import numpy as np

    if question.type == "noul" and not question.descriptions.get("no"):
        # Every text of a table is nearer to its question than to nothing in particular. So yes
        # must be a third of the way from there to a perfect match, and is half as sure.
        return SCALE / 2 * words.T * [2 / 3, 1], SCALE / 2 * np.array([1 / 3, 0])
    return SCALE * words.T, np.zeros(len(words))
