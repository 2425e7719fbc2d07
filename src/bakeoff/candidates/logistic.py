"""Logistic regression that starts from a guess, which scikit-learn's cannot.

A fitted layer is a multiple of the guess plus a penalised correction. With few rows the guess
decides, unless they show that it deserves no trust, and with many the rows do.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from threadpoolctl import threadpool_limits

from bakeoff.candidates import tuning
from bakeoff.candidates.tuning import Floats, Ints

MAX_STEPS = 100
TOLERANCE = 5e-4  # a step that gains less than this share of the loss ends a fit
TRUST_PENALTY = 4.0  # around 1
BIAS_PENALTY = 1.0  # so that a label with no row stays possible


class Layer(NamedTuple):
    weights: Floats  # a row for each feature, a column for each label
    bias: Floats

    def scores(self, features: Floats) -> Floats:
        return np.asarray(features @ self.weights + self.bias)


def fit(
    features: Floats,
    gold: Ints,
    folds: Ints,
    guess: Layer,
    penalties: Sequence[float],
    start: float,
) -> tuple[Layer, Floats]:
    """The layer under the best of `penalties`, and the losses of the rows that chose it."""
    features = features.astype(np.float32, copy=False)
    guess = Layer(guess.weights.astype(np.float32), guess.bias.astype(np.float32))
    with threadpool_limits(1):  # BLAS rounds differently with more threads
        axes = _principal_axes(features - features.mean(axis=0))
        held = tuning.held_folds(folds)
        problems = [_Problem(features[~rows], gold[~rows], guess, axes) for rows in held]

        def scores(penalty: float, fold: int) -> Floats:
            return problems[fold].solve(penalty).scores(features[held[fold]])

        penalty, sharpness, losses = tuning.choose(scores, held, gold, penalties, start)
        problems.clear()
        weights, bias = _Problem(features, gold, guess, axes).solve(penalty)
    return Layer(sharpness * weights, sharpness * bias), losses


def _principal_axes(centred: Floats) -> Floats:
    rows, features = centred.shape
    smaller = centred.T @ centred if rows > features else centred
    return np.asarray(np.linalg.svd(smaller, full_matrices=False)[2].T)


class _Problem:
    """Solved along the features' principal axes, each rescaled, which takes far fewer steps.

    Its unknowns are one vector: the trust in the guess, the bias, and the correction.
    """

    def __init__(self, features: Floats, gold: Ints, guess: Layer, axes: Floats) -> None:
        self.guess, self.axes = guess, axes
        self.at_gold = np.arange(len(gold)), gold
        self.mean = features.mean(axis=0)
        self.turned = (features - self.mean) @ axes
        self.guessed = guess.scores(features)
        self.guessed -= self.guessed.mean(axis=1, keepdims=True)

    def solve(self, penalty: float) -> Layer:
        rows, labels = self.guessed.shape
        curvature = 0.2 / labels  # about that of a row's loss, in one label's score
        curvatures = [
            np.full(1, curvature * np.square(self.guessed).sum() + TRUST_PENALTY),
            np.full(labels, curvature * rows + BIAS_PENALTY),
            np.repeat(curvature * np.square(self.turned).sum(axis=0) + penalty, labels),
        ]
        units = 1 / np.sqrt(np.concatenate(curvatures))

        def rescaled(point: Floats) -> tuple[float, Floats]:
            loss, slope = self._loss_and_slope(point * units, penalty)
            return loss, slope * units

        first = np.zeros(len(units))
        first[0] = 1 / units[0]
        options = {"maxiter": MAX_STEPS, "ftol": TOLERANCE, "maxcor": 6}
        found = minimize(rescaled, first, jac=True, method="L-BFGS-B", options=options)
        trust, bias, correction = self._split(found.x * units)
        correction = self.axes @ correction
        return Layer(
            trust * self.guess.weights + correction,
            trust * self.guess.bias + bias - self.mean @ correction,
        )

    def _split(self, unknowns: Floats) -> tuple[float, Floats, Floats]:
        labels = len(self.guess.bias)
        rest = unknowns[1:].astype(np.float32)
        return float(unknowns[0]), rest[:labels], rest[labels:].reshape(-1, labels)

    def _loss_and_slope(self, unknowns: Floats, penalty: float) -> tuple[float, Floats]:
        trust, bias, correction = self._split(unknowns)
        scores = self.turned @ correction
        scores += trust * self.guessed
        scores += bias
        scores -= scores.max(axis=1, keepdims=True)
        loss = -scores[self.at_gold].sum(dtype=np.float64)
        # Smaller numbers would be denormal, on which a processor is many times slower.
        errors = np.exp(np.maximum(scores, -40, out=scores), out=scores)
        totals = errors.sum(axis=1, keepdims=True)
        errors /= totals
        errors[self.at_gold] -= 1
        loss += np.log(totals).sum(dtype=np.float64)
        loss += TRUST_PENALTY * (trust - 1) ** 2 / 2 + BIAS_PENALTY * (bias @ bias) / 2
        loss += penalty * np.square(correction).sum(dtype=np.float64) / 2
        slopes = [
            [np.vdot(errors, self.guessed) + TRUST_PENALTY * (trust - 1)],
            errors.sum(axis=0) + BIAS_PENALTY * bias,
            (self.turned.T @ errors + penalty * correction).ravel(),
        ]
        return float(loss), np.concatenate(slopes)
