"""Apply a fitted calibration. Scoring and a deployed winner share this code."""

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

FLOOR = 1e-4  # a stated 0 is not an impossibility, and must stay open to correction


def log_probabilities(probabilities: ArrayLike) -> NDArray[np.float64]:
    return np.asarray(np.log(np.maximum(probabilities, FLOOR)))


class Calibration(msgspec.Struct, frozen=True):
    temperature: float
    bias: list[float]  # in label order

    def apply(self, probabilities: ArrayLike) -> NDArray[np.float64]:
        scores = log_probabilities(probabilities) / self.temperature + self.bias
        exps = np.exp(scores - scores.max(axis=-1, keepdims=True))
        return np.asarray(exps / exps.sum(axis=-1, keepdims=True))
