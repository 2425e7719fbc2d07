"""Quality metrics over valid answers, as pure functions on arrays."""

import numpy as np

from bakeoff.scoring.stats import Floats, Ints

BINS = 10


def confusion(gold: Ints, prediction: Ints, classes: int) -> Ints:
    """Rows are gold labels, columns predictions."""
    counts = np.bincount(gold * classes + prediction, minlength=classes * classes)
    return counts.reshape(classes, classes)


def macro_f1(matrix: Ints) -> float:
    """Over the classes that occur, as a gold label or a prediction."""
    involved = matrix.sum(axis=0) + matrix.sum(axis=1)
    return float((2 * matrix.diagonal()[involved > 0] / involved[involved > 0]).mean())


def brier(probabilities: Floats, gold: Ints, *, binary: bool) -> float:
    errors = (probabilities - (np.arange(probabilities.shape[1]) == gold[:, None])) ** 2
    return float(errors[:, 1].mean() if binary else errors.sum(axis=1).mean())


def nll(probabilities: Floats, gold: Ints) -> float:
    return float(-np.log(np.maximum(of_label(probabilities, gold), 1e-12)).mean())


def mae(probabilities: Floats, gold: Ints) -> float:
    return float(np.abs(probabilities @ np.arange(probabilities.shape[1]) - gold).mean())


def auc(yes: Floats, gold: Ints) -> float | None:
    """The chance that a true yes gets a higher probability than a true no; a tie counts half."""
    noes, yeses = np.sort(yes[gold == 0]), yes[gold == 1]
    if not (len(noes) and len(yeses)):
        return None
    below = np.searchsorted(noes, yeses, "left") + np.searchsorted(noes, yeses, "right")
    return float(below.mean() / 2 / len(noes))


def of_label(probabilities: Floats, labels: Ints) -> Floats:
    return probabilities[np.arange(len(labels)), labels]


def _bins(confidence: Floats) -> Ints:
    return np.minimum(BINS - 1, (confidence * BINS).astype(np.int64))


def ece(confidence: Floats, correct: Floats) -> float:
    gaps = np.bincount(_bins(confidence), weights=correct - confidence)
    return float(np.abs(gaps).sum() / len(confidence))


def ece_if_calibrated(confidence: Floats) -> float:
    """The mean ECE of a model that is right exactly as often as these confidences say."""
    random = np.random.default_rng(0)
    draws = min(200, max(20, 200_000 // len(confidence)))
    outcomes = (random.random((draws, len(confidence))) < confidence) - confidence
    return float(
        np.abs(outcomes @ np.eye(BINS)[_bins(confidence)]).mean(axis=0).sum() / len(confidence)
    )


def reliability(confidence: Floats, correct: Floats) -> list[tuple[float, float, int]]:
    """Mean confidence, accuracy and rows, for each bin that has any."""
    bins = _bins(confidence)
    members = [bins == index for index in np.unique(bins)]
    return [(float(confidence[m].mean()), float(correct[m].mean()), int(m.sum())) for m in members]
