"""Logistic regression that starts from a guess, which scikit-learn's cannot.

    scores = features @ (trust * guess + correction) + bias

The correction is penalised, so with few rows the guess decides, and with many the rows do.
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
BIAS_PENALTY = 1.0  # around 0, so that a label with no row stays possible


class Layer(NamedTuple):
    trust: float
    correction: Floats
    bias: Floats

    def scores(self, features: Floats, guess: Floats) -> Floats:
        return np.asarray(features @ (self.trust * guess + self.correction) + self.bias)


def fit(
    features: Floats,
    guess: Floats,
    gold: Ints,
    folds: Ints,
    penalties: Sequence[float],
    start: float,
) -> tuple[Layer, Floats]:
    """The layer under the best of `penalties`, and the losses of the rows that chose it."""
    features, guess = features.astype(np.float32), guess.astype(np.float32)
    with threadpool_limits(1):  # BLAS rounds differently with more threads
        held = tuning.held_folds(folds)
        axes = np.linalg.svd(features - features.mean(axis=0), full_matrices=False)[2].T
        problems = [_Problem(features[~rows], guess, gold[~rows], axes) for rows in held]
        layers: dict[tuple[float, int], Layer] = {}

        def scores(penalty: float, fold: int) -> Floats:
            near = [layer for (_, its_fold), layer in layers.items() if its_fold == fold]
            layers[penalty, fold] = problems[fold].solve(penalty, near[-1] if near else None)
            return layers[penalty, fold].scores(features[held[fold]], guess)

        penalty, sharpness, losses = tuning.choose(scores, held, gold, penalties, start)
        problems.clear()
        layer = _Problem(features, guess, gold, axes).solve(penalty, layers.get((penalty, 0)))
    return Layer(
        sharpness * layer.trust, sharpness * layer.correction, sharpness * layer.bias
    ), losses


class _Problem:
    """Solved along the features' principal axes, each rescaled, which takes far fewer steps."""

    def __init__(self, features: Floats, guess: Floats, gold: Ints, axes: Floats) -> None:
        self.gold, self.axes = gold, axes
        self.mean = features.mean(axis=0)
        self.turned = (features - self.mean) @ axes
        self.guessed = features @ guess
        self.guessed -= self.guessed.mean(axis=1, keepdims=True)

    def solve(self, penalty: float, near: Layer | None) -> Layer:
        rows, labels = self.guessed.shape
        picked = np.arange(rows), self.gold
        curvature = 0.2 / labels  # about that of a row's loss, in one label's score
        units = (
            np.concatenate(
                [
                    [curvature * np.square(self.guessed).sum() + TRUST_PENALTY],
                    np.full(labels, curvature * rows + BIAS_PENALTY),
                    np.repeat(curvature * np.square(self.turned).sum(axis=0) + penalty, labels),
                ]
            )
            ** -0.5
        )

        def split(point: Floats) -> tuple[float, Floats, Floats]:
            values = (point * units).astype(np.float32)
            return (
                float(values[0]),
                values[1 : 1 + labels],
                values[1 + labels :].reshape(-1, labels),
            )

        def loss_and_slope(point: Floats) -> tuple[float, Floats]:
            trust, bias, correction = split(point)
            scores = self.turned @ correction
            scores += trust * self.guessed
            scores += bias
            scores -= scores.max(axis=1, keepdims=True)
            loss = -scores[picked].sum(dtype=np.float64)
            # Smaller numbers would be denormal, on which a processor is many times slower.
            errors = np.exp(np.maximum(scores, -40, out=scores), out=scores)
            totals = errors.sum(axis=1, keepdims=True)
            errors /= totals
            errors[picked] -= 1
            loss += np.log(totals).sum(dtype=np.float64)
            loss += TRUST_PENALTY * (trust - 1) ** 2 / 2 + BIAS_PENALTY * (bias @ bias) / 2
            loss += penalty * np.square(correction).sum(dtype=np.float64) / 2
            slopes = [
                [np.vdot(errors, self.guessed) + TRUST_PENALTY * (trust - 1)],
                errors.sum(axis=0) + BIAS_PENALTY * bias,
                (self.turned.T @ errors + penalty * correction).ravel(),
            ]
            return float(loss), np.concatenate(slopes) * units

        first = np.zeros(len(units))
        first[0] = near.trust if near else 1
        if near:
            first[1 : 1 + labels] = near.bias + self.mean @ near.correction
            first[1 + labels :] = (self.axes.T @ near.correction).ravel()
        options = {"maxiter": MAX_STEPS, "ftol": TOLERANCE, "maxcor": 6}
        found = minimize(
            loss_and_slope, first / units, jac=True, method="L-BFGS-B", options=options
        )
        trust, bias, correction = split(found.x)
        correction = self.axes @ correction
        return Layer(trust, correction, bias - self.mean @ correction)
