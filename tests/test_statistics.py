"""Metrics and tests against SciPy and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy
from sklearn import metrics as sk

from bakeoff.scoring import metrics, stats, threshold


@st.composite
def answers(draw):
    random = np.random.default_rng(draw(st.integers(0, 10_000)))
    rows, classes = draw(st.integers(1, 80)), draw(st.integers(2, 6))
    return random.dirichlet(np.ones(classes), rows), random.integers(classes, size=rows)


@given(answers())
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_metrics(case):
    probabilities, gold = case
    labels, prediction = list(range(probabilities.shape[1])), probabilities.argmax(axis=1)
    matrix = metrics.confusion(gold, prediction, len(labels))
    assert (matrix == sk.confusion_matrix(gold, prediction, labels=labels)).all()
    assert metrics.macro_f1(matrix) == pytest.approx(sk.f1_score(gold, prediction, average="macro"))
    assert metrics.nll(probabilities, gold) == pytest.approx(
        sk.log_loss(gold, probabilities, labels=labels)
    )
    assert metrics.brier(probabilities, gold, binary=len(labels) == 2) == pytest.approx(
        sk.brier_score_loss(gold, probabilities, labels=labels)
    )
    assert metrics.mae(probabilities, gold) == pytest.approx(
        sk.mean_absolute_error(gold, probabilities @ labels)
    )
    confidence, correct = probabilities.max(axis=1), (prediction == gold) * 1.0
    gaps = scipy.binned_statistic(confidence, correct - confidence, "sum", 10, (0, 1)).statistic
    assert metrics.ece(confidence, correct) == pytest.approx(np.abs(gaps).sum() / len(gold))


@given(st.integers(0, 300), st.integers(0, 300))
def test_wilson_and_mcnemar(ups, downs):
    if total := ups + downs:
        test = scipy.binomtest(ups, total, alternative="greater")
        differences = [1] * ups + [-1] * downs + [0] * 5
        assert stats.sign_flip_p(differences) == pytest.approx(test.pvalue)
        both = scipy.binomtest(ups, total)
        assert stats.two_sided_p(differences) == pytest.approx(both.pvalue)
        assert stats.wilson(ups, total) == pytest.approx(both.proportion_ci(method="wilson"))
    else:
        assert stats.sign_flip_p([0, 0]) == 1


@given(st.lists(st.integers(-3, 3), min_size=2, max_size=10))
def test_sign_flips_of_clustered_differences(differences):
    expected = scipy.permutation_test(
        (differences,), np.sum, permutation_type="samples", alternative="greater"
    )
    assert stats.sign_flip_p(differences) == pytest.approx(expected.pvalue)


@pytest.mark.parametrize("target", [0.5, 0.8, 0.95, 0.99])
def test_checkpoints_are_the_smallest_counts_that_pass(target):
    found = threshold.checkpoints(target, 20_000, 0.05)
    errors, counts = np.arange(len(found)), np.array(found)
    assert (scipy.binom.cdf(errors, counts, 1 - target) <= 0.05).all()
    assert (scipy.binom.cdf(errors, counts - 1, 1 - target) > 0.05).all()
    assert target != 0.95 or found[:3] == (59, 93, 124)


def test_a_threshold_cannot_split_rows_of_equal_confidence():
    correct = np.array([1.0] * 100 + [0.0] * 100)
    assert threshold.certify(np.full(200, 0.9), correct, 0.95, 0.05) is None
    assert threshold.certify(np.where(correct, 0.9, 0.8), correct, 0.95, 0.05) == 0.9


def test_a_perfectly_calibrated_model_shows_some_ece():
    confidence = np.random.default_rng(0).uniform(0.5, 1, 40)
    assert 0.08 < metrics.ece_if_calibrated(confidence) < 0.14
