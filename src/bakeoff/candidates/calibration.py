"""A logistic layer on a chat model's label log-probabilities, fitted on training rows."""

from collections.abc import Sequence

import msgspec

from bakeoff.candidates.linear import softmax

FLOOR = 1e-4  # a stated 0 is not an impossibility, and must stay open to correction
MIN_ROWS = 10
PENALTIES = (10_000.0, 300.0, 30.0, 3.0, 0.3, 0.03)
START = 3.0


class Calibration(msgspec.Struct, frozen=True, omit_defaults=True):
    temperature: float
    bias: list[float]  # in label order
    # What each label's log-probability adds to each label's score. Empty, it adds nothing.
    matrix: list[list[float]] = []

    def __post_init__(self) -> None:
        sizes = {len(self.matrix), *map(len, self.matrix)} if self.matrix else {len(self.bias)}
        if self.temperature <= 0 or sizes != {len(self.bias)}:
            raise ValueError("a calibration is damaged")

    def apply(self, probabilities: Sequence[float]) -> list[float]:
        import numpy as np

        logs = np.log(np.maximum(probabilities, FLOOR))
        scores = logs / self.temperature + self.bias
        if self.matrix:
            scores += np.einsum("f,fl->l", logs, self.matrix)
        calibrated: list[float] = softmax(scores).tolist()
        return calibrated


def rows_wanted(labels: int) -> int:
    return min(max(64, 16 * labels), 256)


def fit(
    probabilities: Sequence[Sequence[float]], gold: Sequence[int], folds: Sequence[int]
) -> Calibration | None:
    """None where, out of fold, it does not make the probabilities better."""
    if len(gold) < MIN_ROWS or len(set(folds)) < 2:
        return None
    import numpy as np

    from bakeoff.candidates import logistic, tuning

    logs = np.log(np.maximum(probabilities, FLOOR))
    labels = logs.shape[1]
    # The layer sees each label's lead over the others, less its usual lead.
    centring = np.eye(labels) - 1 / labels
    usual = (logs @ centring).mean(axis=0)
    unchanged = logistic.Layer(np.eye(labels), np.zeros(labels))
    (weights, bias), losses = logistic.fit(
        logs @ centring - usual, np.array(gold), np.array(folds), unchanged, PENALTIES, START
    )
    if losses.mean() >= tuning.log_losses(logs, np.array(gold)).mean():
        return None
    return Calibration(
        temperature=1.0,
        bias=(bias - usual @ weights).tolist(),
        matrix=(centring @ weights - np.eye(labels)).tolist(),
    )


def held_out(
    probabilities: Sequence[Sequence[float]], gold: Sequence[int], folds: Sequence[int]
) -> list[list[float]]:
    """Each row's probabilities under what `fit` gives without that row's fold."""
    fits = {}
    for fold in set(folds):
        rows = [row for row, its_fold in enumerate(folds) if its_fold != fold]
        fits[fold] = fit(
            [probabilities[row] for row in rows],
            [gold[row] for row in rows],
            [folds[row] for row in rows],
        )
    return [
        calibration.apply(raw) if (calibration := fits[fold]) else list(raw)
        for raw, fold in zip(probabilities, folds, strict=True)
    ]
