"""Metrics and tests against SciPy and scikit-learn."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats as scipy
from sklearn import metrics as sk

from bakeoff.scoring import betting, metrics, stats, threshold
from bakeoff.scoring.rounds import Rounds
from benchmarks import error_rates
from benchmarks.simulated import examples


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


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), min_size=2, max_size=40))
def test_auc(rows):
    yes, gold = np.array(rows).T
    expected = sk.roc_auc_score(gold, yes) if len(set(gold)) == 2 else None
    assert metrics.auc(yes / 5, gold) == pytest.approx(expected)


def test_the_evidence_is_the_highest_mean_wealth_so_far():
    random = np.random.default_rng(0)
    gold, (ahead, behind) = (
        random.integers(2, size=80),
        (random.random((2, 80)) < [[0.9], [0.7]]) * 1.0,
    )
    wealth, highest = np.ones(8), 0
    for label, lead in zip(gold, ahead - behind, strict=True):
        wealth *= 1 + betting.FRACTIONS * (1, 4)[label] / 4 * (lead + 0.05) / 0.95
        highest = max(highest, wealth.mean())
    bets = Rounds([examples(gold, (1, 4))]).lead([ahead], [behind])
    assert bets.evidence(-0.05) == pytest.approx(highest)


def test_every_sequence_of_twelve_rows_together_keeps_the_error_rate():
    rounds, chance = error_rates.EveryLook([examples([0] * 12)]), 0
    for rows in itertools.product((0.0, 1.0), repeat=12):
        if rounds.accuracy([np.array(rows)]).evidence(0.4) >= 20:
            chance += 0.4 ** sum(rows) * 0.6 ** (12 - sum(rows))
    assert 0 < chance <= 0.05


@given(st.integers(0, 10_000), st.sampled_from(["same", "others", "shuffled"]))
def test_the_baseline_is_tested_against_every_constant_answer(seed, texts):
    random = np.random.default_rng(seed)
    second = {"same": range(40), "others": range(40, 80), "shuffled": random.permutation(40)}[texts]
    golds = random.integers(3, size=(2, 40))
    tasks = [examples(golds[0], (1, 2, 3)), examples(golds[1], (1, 1, 1), second)]
    rounds, right = error_rates.EveryLook(tasks), (random.random((2, 40)) < 0.8) * 1.0
    each = [
        rounds.lead(right, (golds == np.array(labels)[:, None]) * 1.0).evidence(0)
        for labels in itertools.product(range(3), repeat=2)
    ]
    found = rounds.evidence_over_constants(right)
    assert found <= min(each) * (1 + 1e-9)
    assert texts == "same" or found >= min(each) / 4


def test_a_pass_that_later_rows_contradict_is_withdrawn():
    rounds, right = Rounds([examples([0] * 100)]), np.array([1.0] * 30 + [0.0] * 70)
    assert rounds.accuracy([right[:50]]).evidence(0.5) > 1000
    assert rounds.accuracy([right]).evidence(0.5) == 0


@pytest.mark.parametrize("name", error_rates.ERRORS)
def test_the_error_rates_hold_in_a_quick_simulation(name):
    slow = any(word in name for word in ("20 ", "race", "result rows", "gate"))
    assert error_rates.rate(name, 40 if slow else 100) <= 0.05


def test_a_small_table_is_enough_for_a_head_that_is_far_ahead():
    assert error_rates.rate(next(iter(error_rates.POWER)), 20) >= 0.9
