"""Fit TF-IDF's vocabulary and its head, a linear support vector machine from scikit-learn."""

import warnings
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_matrix
from sklearn.exceptions import ConvergenceWarning
from sklearn.svm import LinearSVC

from bakeoff.candidates import terms, tuning
from bakeoff.candidates.linear import Array, Linear
from bakeoff.candidates.tuning import Floats, Ints, Mask

MAX_TERMS = 100_000
MAX_WEIGHTS = 16_000_000  # terms times labels; each takes two bytes
MAX_VALUES = 12_000_000  # the rows' terms in all; each takes about 50 bytes while it is fitted on
MAX_WORK = 300_000_000  # those times the labels; past it, each label is fitted on some of the rows
PENALTIES = (50.0, 6.0, 1.0)
START = 1.0
USUAL_SHARPNESS = 4.0


def fit(
    words: Sequence[str], texts: Sequence[str], gold: Sequence[int], folds: Sequence[int]
) -> tuple[Array, Array, Linear, int]:
    """The vocabulary, its IDF, the head, and how many of the first rows there was room for.

    Each label's `words` are one more row of it, so that no label is ever without one.
    """
    counted = [terms.count(text) for text in words]
    room = MAX_VALUES
    for text in texts:
        counted.append(terms.count(text))
        if (room := room - len(counted[-1][0])) < 0:
            break
    rows = len(counted) - len(words)
    vocabulary, idf = _vocabulary(counted, min(MAX_TERMS, MAX_WEIGHTS // len(words)))
    values, places = zip(*(terms.weigh(*each, vocabulary, idf) for each in counted), strict=True)
    del counted
    starts = np.cumsum([0, *map(len, values)])
    matrix = csr_matrix(
        (np.concatenate(values, dtype=np.float64), np.concatenate(places, dtype=np.int32), starts),
        shape=(len(values), len(vocabulary)),
    )
    del values, places
    truth = np.array([*range(len(words)), *gold[:rows]])
    never = np.zeros(len(words), bool)
    held = [np.concatenate([never, fold]) for fold in tuning.held_folds(np.array(folds[:rows]))]

    def scores(penalty: float, fold: int) -> Floats:
        weights, bias = _solve(matrix[~held[fold]], truth[~held[fold]], penalty)
        return np.asarray(matrix[held[fold]] @ weights + bias)

    penalty, sharpness, _ = tuning.choose(scores, held, truth, PENALTIES, START, USUAL_SHARPNESS)
    weights, bias = _solve(matrix, truth, penalty)
    weights *= sharpness
    linear = Linear(Array.of(weights, "<f2"), Array.of(sharpness * bias, "<f4"))
    return Array.of(vocabulary, "<u4"), Array.of(idf, "<f4"), linear, rows


def _vocabulary(
    counted: list[tuple[terms.Terms, Ints]], most: int
) -> tuple[terms.Terms, np.typing.NDArray[np.float32]]:
    """The terms that are in most rows. Their IDF ends with that of an unknown term."""
    rows = np.zeros(terms.TERMS, np.int32)
    for found, _ in counted:
        rows[found] += 1
    seen = np.flatnonzero(rows)
    kept = np.sort(seen[np.argsort(-rows[seen], kind="stable")[:most]])
    idf = 1 + np.log((1 + len(counted)) / (1 + np.pad(rows[kept], (0, 1))))
    return kept.astype(np.uint32), idf.astype(np.float32)


def _solve(matrix: csr_matrix, gold: Ints, penalty: float) -> tuple[Floats, Floats]:
    labels = int(gold.max()) + 1
    if labels * matrix.nnz > MAX_WORK:
        each = [_against_nearest(matrix, gold == label, labels, penalty) for label in range(labels)]
        return np.hstack([weights for weights, _ in each]), np.hstack([bias for _, bias in each])
    weights, bias = _machine(matrix, gold, penalty)
    if labels == 2:  # they get one score
        return np.hstack([-weights, weights]), np.hstack([-bias, bias])
    return weights, bias


def _against_nearest(
    matrix: csr_matrix, own: Mask, labels: int, penalty: float
) -> tuple[Floats, Floats]:
    """One label against the rows that are most like its own, and a sample of the rest."""
    others = np.flatnonzero(~own)
    likeness = (matrix @ np.asarray(matrix[own].sum(axis=0)).ravel())[others]
    ranked = others[np.argsort(-likeness, kind="stable")]
    half = max(1, len(own) * MAX_WORK // (labels * matrix.nnz) // 2)
    sample = ranked[half :: len(ranked) // half + 1]
    rows = np.concatenate([np.flatnonzero(own), ranked[:half], sample])
    weights, bias = _machine(matrix[rows], own[rows], penalty)
    return weights.astype(np.float32), bias


def _machine(matrix: csr_matrix, gold: Ints | Mask, penalty: float) -> tuple[Floats, Floats]:
    machine = LinearSVC(C=1 / penalty, dual=True, tol=0.1, max_iter=30, random_state=0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.filterwarnings("ignore", "The number of unique classes")
        machine.fit(matrix, gold)
    return machine.coef_.T, machine.intercept_
