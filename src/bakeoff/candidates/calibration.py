"""A logistic layer on a chat model's label log-probabilities, fitted on training rows.

A model that would rather have written "Tech" than any label says something by that. So the layer
also sees a row's `mass`, which is the share of the probability that fell on labels, and the other
`words` that the model thought likely.
"""

import statistics
from collections import defaultdict
from collections.abc import Mapping, Sequence

import msgspec

from bakeoff.candidates.linear import softmax

FLOOR = 1e-4  # a stated 0 is not an impossibility, and must stay open to correction
MIN_ROWS = 10
PENALTIES = (10_000.0, 300.0, 30.0, 3.0, 0.3, 0.03)
START = 3.0
MAX_WORDS = 256

Masses = Sequence[float | None]
Words = Mapping[int, float] | None


class Calibration(msgspec.Struct, frozen=True, omit_defaults=True):
    temperature: float
    bias: list[float]  # in label order
    # What the log-probability of each label, the mass and each word adds to each label's score.
    matrix: list[list[float]] = []
    usual_mass: float = 1.0  # stands in where a row's is not known
    words: list[int] = []

    def __post_init__(self) -> None:
        labels = len(self.bias)
        fits = not self.matrix or list(map(len, self.matrix)) == [labels] * (
            labels + 1 + len(self.words)
        )
        if not (fits and self.temperature > 0):
            raise ValueError("a calibration is damaged")

    def apply(
        self, probabilities: Sequence[float], mass: float | None = None, words: Words = None
    ) -> list[float]:
        import numpy as np

        seen = [*probabilities, mass or self.usual_mass, *_of(self.words, words)]
        logs = np.log(np.maximum(seen, FLOOR))
        scores = logs[: len(self.bias)] / self.temperature + self.bias
        if self.matrix:
            scores += np.einsum("f,fl->l", logs, self.matrix)
        calibrated: list[float] = softmax(scores).tolist()
        return calibrated


def rows_wanted(labels: int) -> int:
    return min(max(64, 16 * labels), 256)


def fit(
    probabilities: Sequence[Sequence[float]],
    gold: Sequence[int],
    folds: Sequence[int],
    masses: Masses = (),
    words: Sequence[Words] = (),
) -> Calibration | None:
    """None where, out of fold, it does not make the probabilities better."""
    if len(gold) < MIN_ROWS or len(set(folds)) < 2:
        return None
    import numpy as np

    from bakeoff.candidates import logistic, tuning

    usual_mass = statistics.median([mass for mass in masses if mass] or [1.0])
    filled = [mass or usual_mass for mass in masses or [None] * len(gold)]
    vocabulary = _likeliest(words)
    others = [_of(vocabulary, own) for own in words or [None] * len(gold)]
    logs = np.log(np.maximum(np.column_stack([probabilities, filled, others]), FLOOR))
    labels, inputs = len(probabilities[0]), logs.shape[1]
    # The layer sees each label's lead over the others and the rest, less what is usual.
    leads = np.eye(inputs)
    leads[:labels, :labels] -= 1 / labels
    usual = (logs @ leads).mean(axis=0)
    unchanged = logistic.Layer(np.eye(inputs, labels), np.zeros(labels))
    (weights, bias), losses = logistic.fit(
        logs @ leads - usual, np.array(gold), np.array(folds), unchanged, PENALTIES, START
    )
    if losses.mean() >= tuning.log_losses(logs[:, :labels], np.array(gold)).mean():
        return None
    return Calibration(
        temperature=1.0,
        bias=(bias - usual @ weights).tolist(),
        matrix=(leads @ weights - unchanged.weights).tolist(),
        usual_mass=usual_mass,
        words=vocabulary,
    )


def held_out(
    probabilities: Sequence[Sequence[float]],
    gold: Sequence[int],
    folds: Sequence[int],
    masses: Masses = (),
    words: Sequence[Words] = (),
) -> list[list[float]]:
    """Each row's probabilities under what `fit` gives without that row's fold."""
    masses, words = masses or [None] * len(gold), words or [None] * len(gold)
    fits = {}
    for fold in set(folds):
        rows = [row for row, its_fold in enumerate(folds) if its_fold != fold]
        fits[fold] = fit(
            [probabilities[row] for row in rows],
            [gold[row] for row in rows],
            [folds[row] for row in rows],
            [masses[row] for row in rows],
            [words[row] for row in rows],
        )
    return [
        calibration.apply(raw, mass, own) if (calibration := fits[fold]) else list(raw)
        for raw, fold, mass, own in zip(probabilities, folds, masses, words, strict=True)
    ]


def _likeliest(words: Sequence[Words]) -> list[int]:
    """The root favours a word that is often fairly likely over one that is once certain."""
    totals: dict[int, float] = defaultdict(float)
    for own in words:
        for word, probability in (own or {}).items():
            totals[word] += probability**0.5
    return sorted(totals, key=lambda word: (-totals[word], word))[:MAX_WORDS]


def _of(vocabulary: Sequence[int], words: Words) -> list[float]:
    return [words.get(word, 0.0) if words else 0.0 for word in vocabulary]
