"""Choose a penalty and a sharpness by the log loss of training rows that a fit has not seen."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]

ENOUGH_ROWS = 1000  # held out; more folds would cost more fits and change little


class Trial(NamedTuple):
    penalty: float
    sharpness: float  # multiplies the scores, so that their softmax is honest
    losses: Floats  # of each row that was held out


def held_folds(folds: Ints) -> list[Mask]:
    """The folds to hold out in turn. None, where that would leave nothing to fit on."""
    held: list[Mask] = []
    if len(names := np.unique(folds)) > 1:
        for name in names:
            if np.sum(held) < ENOUGH_ROWS:
                held.append(folds == name)
    return held


def choose(
    scores: Callable[[float, int], Floats],
    held: list[Mask],
    gold: Ints,
    penalties: Sequence[float],
    start: float,
    sharpness: float = 1,
) -> Trial:
    """Walk from `start` along `penalties` for as long as the loss falls.

    `scores(penalty, i)` are those of the rows `held[i]`, from a fit on the others.
    """
    if not held:
        return Trial(start, sharpness, np.zeros(0))
    truth = np.concatenate([gold[rows] for rows in held])

    def attempt(penalty: float) -> Trial:
        found = np.concatenate([scores(penalty, fold) for fold in range(len(held))])
        factor = _sharpness(found, truth, sharpness)
        return Trial(penalty, factor, log_losses(factor * found, truth))

    best = attempt(start)
    at = penalties.index(start)
    for onward in (penalties[at + 1 :], penalties[:at][::-1]):
        for penalty in onward:
            if (trial := attempt(penalty)).losses.sum() >= best.losses.sum():
                break
            best = trial
        if best.penalty != start:
            break
    return best


def log_losses(scores: Floats, gold: Ints) -> Floats:
    shifted = scores - scores.max(axis=1, keepdims=True)
    return np.asarray(np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(gold)), gold])


def _sharpness(scores: Floats, gold: Ints, usual: float) -> float:
    """The prior keeps a few rows that all came out right from being taken for certainty."""

    def loss(log_factor: float) -> float:
        factor = usual * float(np.exp(log_factor))
        prior = 2 * max(log_factor, 0) ** 2 + min(log_factor, 0) ** 2 / 2
        return float(log_losses(factor * scores, gold).sum(dtype=np.float64)) + prior

    found = minimize_scalar(loss, bounds=(-6, 3), method="bounded", options={"xatol": 0.005})
    return usual * float(np.exp(found.x))
