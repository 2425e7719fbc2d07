"""A logistic layer on a chat model's label log-probabilities, fitted on training rows.

A row's `mass` is the share of the model's probability that fell on any label. A model that would
rather have written another word says something by that, so the layer sees it too.
"""

import statistics
from collections.abc import Sequence

import msgspec

from bakeoff.candidates.linear import softmax

FLOOR = 1e-4  # a stated 0 is not an impossibility, and must stay open to correction
MIN_ROWS = 10
PENALTIES = (10_000.0, 300.0, 30.0, 3.0, 0.3, 0.03)
START = 3.0

Masses = Sequence[float | None]


class Calibration(msgspec.Struct, frozen=True, omit_defaults=True):
    temperature: float
    bias: list[float]  # in label order
    # What each label's log-probability, and then that of the mass, adds to each label's score.
    matrix: list[list[float]] = []
    usual_mass: float = 1.0  # stands in where a row's is not known

    def __post_init__(self) -> None:
        labels = len(self.bias)
        fits = not self.matrix or list(map(len, self.matrix)) == [labels] * (labels + 1)
        if not (fits and self.temperature > 0):
            raise ValueError("a calibration is damaged")

    def apply(self, probabilities: Sequence[float], mass: float | None = None) -> list[float]:
        import numpy as np

        logs = np.log(np.maximum([*probabilities, mass or self.usual_mass], FLOOR))
        scores = logs[:-1] / self.temperature + self.bias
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
) -> Calibration | None:
    """None where, out of fold, it does not make the probabilities better."""
    if len(gold) < MIN_ROWS or len(set(folds)) < 2:
        return None
    import numpy as np

    from bakeoff.candidates import logistic, tuning

    usual_mass = statistics.median([mass for mass in masses if mass] or [1.0])
    filled = [mass or usual_mass for mass in masses or [None] * len(gold)]
    logs = np.log(np.maximum(np.column_stack([probabilities, filled]), FLOOR))
    labels = logs.shape[1] - 1
    # The layer sees each label's lead over the others and the mass, less what is usual.
    leads = np.eye(labels + 1)
    leads[:labels, :labels] -= 1 / labels
    usual = (logs @ leads).mean(axis=0)
    unchanged = logistic.Layer(np.eye(labels + 1, labels), np.zeros(labels))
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
    )


def held_out(
    probabilities: Sequence[Sequence[float]],
    gold: Sequence[int],
    folds: Sequence[int],
    masses: Masses = (),
) -> list[list[float]]:
    """Each row's probabilities under what `fit` gives without that row's fold."""
    masses = masses or [None] * len(gold)
    fits = {}
    for fold in set(folds):
        rows = [row for row, its_fold in enumerate(folds) if its_fold != fold]
        fits[fold] = fit(
            [probabilities[row] for row in rows],
            [gold[row] for row in rows],
            [folds[row] for row in rows],
            [masses[row] for row in rows],
        )
    return [
        calibration.apply(raw, mass) if (calibration := fits[fold]) else list(raw)
        for raw, fold, mass in zip(probabilities, folds, masses, strict=True)
    ]
