"""Costs, raw figures, cascades and what can be automated."""

import numpy as np
import pytest
from helpers import synthetic
from msgspec.structs import replace
from scored import about, by_model, changed, keep, sample
from sklearn import metrics as sk

from bakeoff.records import Setup
from bakeoff.scoring.summarise import summarise


def abuse_filter(costs=None, rows=1500):
    """One row in twelve is abuse. The filter catches most, with more false alarms than hits."""
    random = np.random.default_rng(0)
    results = synthetic([1], rows, labels=["no", "yes"])
    gold = (random.random(rows) < 1 / 12) * 1
    yes = 1 / (1 + np.exp(2.4 + 2 - 2 * (random.normal(size=rows) + 2 * gold)))
    made = [
        replace(row, gold=label, probabilities=[1 - p, p], prediction=int(p > 1 / 11))
        for row, label, p in zip(results.rows, gold.tolist(), yes.tolist(), strict=True)
    ]
    return about(replace(results, rows=made), {"type": "noul", "costs": costs})


def test_a_useful_filter_beats_always_saying_no_only_at_its_costs():
    assert summarise(abuse_filter()).verdicts[0].reason == "baseline"
    results = abuse_filter([1, 10])
    summary = summarise(results)
    verdict, cell = summary.verdicts[0], summary.cells[0]
    gold, given = np.array([(row.gold, row.prediction) for row in results.rows]).T
    weights = np.where(gold, 10, 1)
    expected = sk.accuracy_score(gold, given, sample_weight=weights)
    assert verdict.status == "proven" and verdict.weighted
    assert verdict.chosen.accuracy == pytest.approx(expected) == cell.weighted_accuracy
    assert verdict.chosen.plain_accuracy == pytest.approx(cell.accuracy)
    assert verdict.commonest_accuracy == pytest.approx(np.average(gold == 0, weights=weights))
    assert summarise(abuse_filter([1, 30])).verdicts[0].commonest_labels == {"t": "yes"}


def test_the_figures_of_a_yes_no_task():
    results = abuse_filter([1, 10])
    (cell,) = summarise(results).cells
    gold, yes = np.array([(row.gold, row.probabilities[1]) for row in results.rows]).T
    assert cell.auc == pytest.approx(sk.roc_auc_score(gold, yes))
    for line in cell.thresholds[:-2]:
        assert line.recall == pytest.approx(sk.recall_score(gold, yes >= line.threshold))
        assert line.precision == pytest.approx(sk.precision_score(gold, yes >= line.threshold))
    in_use = next(line for line in cell.thresholds if line.threshold == 1 / 11)
    assert (in_use.recall, in_use.precision) == (cell.recall[1], cell.precision[1])
    assert in_use.accuracy == pytest.approx(cell.weighted_accuracy)


def test_a_threshold_does_not_automate_the_misses_of_a_costly_label():
    results = abuse_filter(rows=3000)
    rows = [replace(r, gold=int(n % 40 == 0)) for n, r in enumerate(results.rows)]
    always_no = changed(replace(results, rows=rows), prediction=0, probabilities=[0.97, 0.03])
    assert summarise(always_no).cells[0].automation.share == 1
    costly = summarise(about(always_no, {"costs": [1, 10]})).cells[0]
    assert costly.automation.status == "not_certified"


def test_how_much_can_be_automated():
    found = summarise(synthetic([0.7], 600)).cells[0].automation
    assert found.status == "certified" and 0.68 < found.share < 0.74 and found.accuracy > 0.95
    assert [point.share for point in found.curve] == pytest.approx(np.arange(1, 21) / 20)
    assert (found.curve[0].accuracy, found.curve[-1].accuracy) == (1, 0.7)
    few = summarise(synthetic([1.0], 58)).cells[0].automation
    assert few.status == "too_few_rows"
    assert summarise(synthetic([1.0], few.rows_needed)).cells[0].automation.share == 1


def test_a_threshold_pays_for_the_choice_of_winner_and_of_rows():
    def automation(results):
        return summarise(results).cells[0].automation

    alone, field = sample([0.9], 800), sample([0.9, 0.5, 0.5], 800)
    stopped = automation(keep(field, lambda row: row.rank < 450))
    assert automation(alone).rows_needed < automation(field).rows_needed < stopped.rows_needed
    assert stopped.rows == 400


def test_a_repeated_text_certifies_nothing_more():
    same = changed(synthetic([1.0], 200), text_hash="one")
    assert summarise(same).cells[0].automation.status == "too_few_rows"


def test_the_final_answers_are_judged_and_the_raw_ones_stand_beside_them():
    fitted, raw = synthetic([0.9]), synthetic([0.4])
    rows = [
        replace(row, raw_prediction=before.prediction, raw_probabilities=before.probabilities)
        for row, before in zip(fitted.rows, raw.rows, strict=True)
    ]
    summary, (before,) = summarise(replace(fitted, rows=rows)), summarise(raw).cells
    (cell,), chosen = summary.cells, summary.verdicts[0].chosen
    assert replace(cell, raw=None) == summarise(fitted).cells[0]
    assert (cell.raw.accuracy, cell.raw.nll, cell.raw.ece) == (0.4, before.nll, before.ece)
    assert (chosen.accuracy, chosen.raw_accuracy) == (0.9, 0.4)


def test_the_share_that_a_cascade_passes_on():
    results = synthetic([0.9, 0.8])
    rows = [replace(r, decided_by="a" if n % 4 else "b") for n, r in enumerate(results.rows)]
    setup = Setup(model="m0", readout="json", cache_policy="bust-prefix", members=["a", "b"])
    summary = summarise(about(replace(results, rows=rows), setups=[setup]))
    assert [cell.passed_on for cell in summary.cells] == [0.25, None]
    assert by_model(summary.verdicts[0])["m0"].passed_on == 0.25


def test_a_thousand_labels_give_their_commonest_confusions_and_no_matrix():
    results = synthetic([0.8], 100, classes=1000)
    rows = [replace(r, gold=7, prediction=9) if n < 5 else r for n, r in enumerate(results.rows)]
    summary = summarise(replace(results, rows=rows))
    (cell,) = summary.cells
    assert cell.confusion == [] and cell.confused[0] == ("label 7", "label 9", 5)
    assert summary.verdicts[0].status == "proven" and cell.support[7] == 6


def test_one_answer_or_position_for_everything_is_noticed():
    results = synthetic([0.5])
    stuck = changed(results, prediction=1, probabilities=[0.1, 0.8, 0.1])
    assert summarise(stuck).cells[0].same_label == ("label 1", 1)
    rows = [
        replace(r, option_order=[(r.prediction + n) % 3 for n in range(3)]) for r in results.rows
    ]
    assert summarise(replace(results, rows=rows)).cells[0].same_position == (1, 1)
    (cell,) = summarise(results).cells
    assert cell.same_label is cell.same_position is None
