"""Fit a temperature and a bias per label, and certify a confidence threshold."""

import functools

import numpy as np

from bakeoff.probabilities import Calibration, log_probabilities
from bakeoff.scoring.stats import ALPHA, Floats, Ints

FOLDS = 5
MIN_ROWS = 20
MAX_TEMPERATURE = 100


def fit(probabilities: Floats, gold: Ints) -> Calibration:
    """Newton's method on the log loss, with a unit Gaussian prior around "change nothing"."""
    logs = log_probabilities(probabilities)
    truth = np.eye(logs.shape[1])[gold]
    prior = np.zeros(1 + logs.shape[1])  # the inverse temperature, then the biases
    prior[0] = 1

    def evaluate(theta: Floats) -> tuple[float, Floats]:
        scores = theta[0] * logs + theta[1:]
        scores -= scores.max(axis=1, keepdims=True)
        totals = (exps := np.exp(scores)).sum(axis=1, keepdims=True)
        loss = np.log(totals).sum() - (scores * truth).sum() + ((theta - prior) ** 2).sum() / 2
        return float(loss), exps / totals

    theta = prior
    loss, p = evaluate(theta)
    for _ in range(50):
        centred = logs - (p * logs).sum(axis=1, keepdims=True)
        gradient = np.append(((p - truth) * logs).sum(), (p - truth).sum(axis=0)) + theta - prior
        hessian = np.eye(len(theta))
        hessian[0, 0] += (p * centred**2).sum()
        hessian[0, 1:] = hessian[1:, 0] = (p * centred).sum(axis=0)
        hessian[1:, 1:] += np.diag(p.sum(axis=0)) - p.T @ p
        step = np.linalg.solve(hessian, gradient)
        if theta[0] <= 1 / MAX_TEMPERATURE and step[0] > 0:  # at the bound: move the biases alone
            step = np.append(0, np.linalg.solve(hessian[1:, 1:], gradient[1:]))
        if gradient @ step < 1e-6:
            break
        for size in 0.5 ** np.arange(20):
            trial = theta - size * step
            trial[0] = max(trial[0], 1 / MAX_TEMPERATURE)
            if (tried := evaluate(trial))[0] < loss:
                theta, (loss, p) = trial, tried
                break
    return Calibration(temperature=float(1 / theta[0]), bias=theta[1:].tolist())


def cross_fitted(probabilities: Floats, gold: Ints) -> Floats:
    """Each row's probabilities under a calibration that was fitted without it."""
    folds = np.random.default_rng(0).permutation(len(gold)) % FOLDS
    result = np.empty_like(probabilities)
    for held in (folds == fold for fold in range(FOLDS)):
        result[held] = fit(probabilities[~held], gold[~held]).apply(probabilities[held])
    return result


def threshold(confidence: Floats, correct: Floats, target: float) -> float | None:
    """The lowest confidence above which accuracy is shown, at 95%, to reach `target`.

    Thresholds are tested from the strictest down and the first failure ends the search, so the
    error rate needs no correction.
    """
    order = np.argsort(-confidence, kind="stable")
    falling, errors = confidence[order], np.cumsum(1 - correct[order])
    rows = len(falling)
    needed = checkpoints(target, rows)
    certified = None
    for count in [count for count in (*needed, rows) if count >= rows / 4 and needed]:
        above = int(np.searchsorted(-falling, -falling[count - 1], side="right"))  # with its ties
        wrong = round(errors[above - 1])
        if wrong >= len(needed) or above < needed[wrong]:
            break
        certified = float(falling[count - 1])
    return certified


@functools.lru_cache(maxsize=64)
def checkpoints(target: float, rows: int) -> tuple[int, ...]:
    """The fewest rows, up to `rows`, that certify `target` with 0, 1, 2... errors."""
    found: list[int] = []
    miss = 1 - target
    at_most, exactly = 1.0, 1.0  # the chances of at most, and of exactly, len(found) errors
    for n in range(1, rows + 1):
        errors = len(found)
        at_most -= exactly * miss
        exactly *= target * n / (n - errors)
        if at_most <= ALPHA:
            found.append(n)
            exactly *= (n - errors) / (errors + 1) * miss / target
            at_most += exactly
    return tuple(found)
