"""Metrics and tests against SciPy and scikit-learn."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special
from scipy import stats as scipy
from sklearn import metrics as sk

from bakeoff.probabilities import log_probabilities
from bakeoff.scoring import calibration, metrics, stats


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


@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 200), st.floats(-0.3, 0.3))
def test_tangos_score_uses_the_constrained_likelihood(wins, losses, ties, delta):
    def minus_log_likelihood(q):
        return -(wins * np.log(q + delta) + losses * np.log(q) + ties * np.log(1 - 2 * q - delta))

    bounds = (max(0, -delta) + 1e-12, (1 - delta) / 2 - 1e-12)
    q = optimize.minimize_scalar(minus_log_likelihood, bounds=bounds, options={"xatol": 1e-10}).x
    n = wins + losses + ties
    expected = (wins - losses - n * delta - 0.5) / np.sqrt(n * (2 * q + delta * (1 - delta)))
    differences = np.array([1.0] * wins + [-1.0] * losses + [0.0] * ties)
    assert stats.Paired.of(differences, np.ones(n)).z(delta) == pytest.approx(expected, abs=1e-4)


@pytest.mark.parametrize("target", [0.5, 0.8, 0.95, 0.99])
def test_checkpoints_are_the_smallest_counts_that_pass(target):
    found = calibration.checkpoints(target, 20_000)
    errors, counts = np.arange(len(found)), np.array(found)
    assert (scipy.binom.cdf(errors, counts, 1 - target) <= 0.05).all()
    assert (scipy.binom.cdf(errors, counts - 1, 1 - target) > 0.05).all()
    assert target != 0.95 or found[:3] == (59, 93, 124)


def test_a_threshold_cannot_split_rows_of_equal_confidence():
    correct = np.array([1.0] * 100 + [0.0] * 100)
    assert calibration.threshold(np.full(200, 0.9), correct, 0.95) is None
    assert calibration.threshold(np.where(correct, 0.9, 0.8), correct, 0.95) == 0.9


@given(answers())
def test_calibration_finds_the_optimum(case):
    probabilities, gold = case

    def loss(theta):
        scores = special.log_softmax(
            theta[0] * log_probabilities(probabilities) + theta[1:], axis=1
        )
        prior = (theta[0] - 1) ** 2 + (theta[1:] ** 2).sum()
        return prior / 2 - scores[np.arange(len(gold)), gold].sum()

    size = probabilities.shape[1]
    best = optimize.minimize(loss, np.ones(size + 1), bounds=[(0.01, None)] + [(None, None)] * size)
    fitted = calibration.fit(probabilities, gold)
    assert loss(np.array([1 / fitted.temperature, *fitted.bias])) <= best.fun + 1e-3


def test_cross_fitting_mends_a_bias_and_learns_nothing_from_noise():
    random = np.random.default_rng(0)
    honest = random.dirichlet(np.ones(3) / 2, 600)
    gold = np.array([random.choice(3, p=row) for row in honest])
    skewed = special.softmax(3 * np.log(honest) + [4, 0, 0], axis=1)
    assert metrics.nll(calibration.cross_fitted(skewed, gold), gold) < 0.7 * metrics.nll(
        skewed, gold
    )
    noise, guesses = random.dirichlet(np.ones(40), 80), random.integers(40, size=80)
    assert metrics.nll(calibration.cross_fitted(noise, guesses), guesses) > np.log(40) - 0.05


def test_a_perfectly_calibrated_model_shows_some_ece():
    confidence = np.random.default_rng(0).uniform(0.5, 1, 40)
    assert 0.08 < metrics.ece_if_calibrated(confidence) < 0.14
