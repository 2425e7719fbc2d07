import itertools

import pytest
from msgspec.structs import replace
from scored import about, by_model, keep, overall, race, sample

from bakeoff.records import Candidate
from bakeoff.scoring.contests import verdicts
from bakeoff.scoring.schedule import wanted
from bakeoff.scoring.summarise import summarise
from benchmarks import race as benchmark


def rows_of(results):
    return {model: standing.rows for model, standing in by_model(overall(results)).items()}


def test_a_cheap_head_is_proven_on_every_task_and_slow_models_leave_early():
    whole = sample([0.7, 0.9, 0.5, 0.6], 300, times=[1, 3, 100, 300], tasks="tu", lengths=(0, 48))
    results, rounds = race(whole)
    assert set(rounds[0].values()) == {20} and len(rounds[0]) == 8
    for verdict in verdicts(results):
        assert (verdict.status, verdict.model) == ("proven", "m1")
        assert verdict.saving.spent_ms < 0.25 * verdict.saving.full_ms
        found = by_model(verdict)
        assert found["m1"].left is None and found["m1"].rows == 300 * len(verdict.tasks)
        assert {found[model].left for model in ("m2", "m3")} <= {"slower", "ruled out"}
        assert (
            found["m0"].left in ("hopeless", "ruled out") and found["m0"].beaten_by == "m1 (json)"
        )
    assert overall(results).saving.decisions == len(results.rows)
    assert overall(results).saving.full_decisions == len(whole.rows)


def test_a_winner_answers_rows_for_its_threshold_only_where_they_are_cheap():
    cheap = race(sample([0.9, 0.5], 2000, times=[1, 500]))[0]
    assert rows_of(cheap)["m0"] == 2000 and summarise(cheap).cells[0].automation.share > 0.6
    dear = race(sample([0.9, 0.5], 2000, times=[400, 500]))[0]
    assert rows_of(dear)["m0"] < 100 and overall(dear).chosen.left == "proven"


def test_a_model_added_later_is_raced_against_stored_answers():
    whole = sample([0.9, 0.6, 0.5], 500, times=[1, 500, 900])
    two = about(keep(whole, lambda row: row.model != "m2"), setups=whole.manifest.setups[:2])
    have = {key: rows for asked in race(two)[1] for key, rows in asked.items()}
    results, rounds = race(whole, have=have)
    assert {candidate.model for asked in rounds for candidate, _ in asked} == {"m2"}
    assert overall(results).status == "proven"


def test_turns_are_long_beside_what_they_cost_to_start():
    whole, slow = sample([0.85, 0.85], 2000), Candidate("m1", "json")
    _, rounds = race(whole, {slow: 50_000})
    totals = [asked[slow, "t"] for asked in rounds if (slow, "t") in asked]
    assert all(b - a >= 100 for a, b in itertools.pairwise(totals)) and totals[1:]
    assert len(totals) < sum((slow, "t") in asked for asked in race(whole)[1]) / 2


@pytest.mark.parametrize(("rival_ms", "growth"), [(2, 1.3), (2000, 1.05)])
def test_dear_rows_come_in_smaller_steps(rival_ms, growth):
    _, rounds = race(sample([0.8, 0.8], 2000, times=[1, rival_ms]))
    totals = [asked[key] for asked in rounds for key in asked if key[0].model == "m1"]
    first, second, *_ = (rows for rows in totals if rows >= 100)
    assert second / first == pytest.approx(growth, abs=0.01)


def test_a_field_at_the_baseline_ends_early():
    results, _ = race(sample([0.25] * 4, 2000))
    assert overall(results).status != "proven" and len(results.rows) < 0.2 * 8000
    assert {(s.left, s.beaten_by) for s in overall(results).standings} == {("hopeless", "baseline")}


def test_where_nothing_can_be_proven_there_is_still_a_fair_guess():
    results, _ = race(sample([0.3, 0.6, 0.8], 2000, min_accuracy=0.99))
    leader = overall(results).standings[0]
    assert (leader.model, leader.rows) == ("m2", 100) and rows_of(results)["m0"] < 50


def test_one_slow_row_does_not_dismiss_a_candidate():
    whole = sample([0.9, 0.6, 0.95], 300, times=[10, 20, 900], max_p95_ms=50)
    rows = [replace(r, elapsed_ms=1e3) if n == 3 else r for n, r in enumerate(whole.rows)]
    verdict = overall(race(replace(whole, rows=rows))[0])
    assert (verdict.status, verdict.model) == ("proven", "m0")
    assert (by_model(verdict)["m2"].left, by_model(verdict)["m2"].rows) == ("too slow", 20)


def test_a_balanced_sample_grows_by_whole_rounds():
    whole = about(sample([0.83, 0.8], 1000), {"balanced": True})
    rows = [
        replace(r, gold=r.rank % 4, prediction=(r.rank + r.prediction - r.gold) % 4)
        for r in whole.rows
    ]
    results, rounds = race(replace(whole, rows=rows))
    assert all(rows % 4 == 0 for asked in rounds for rows in asked.values()) and len(rounds) > 3
    assert overall(results).status == "proven"


@pytest.mark.parametrize("rows", [1, 7])
def test_a_tiny_table_is_asked_once(rows):
    results, rounds = race(sample([0.9, 0.9], rows))
    assert len(rounds) == 1 and len(results.rows) == 2 * rows


def test_a_half_finished_example_is_asked_for_again():
    whole = sample([0.9], 100, lengths=(0, 48))
    stopped = keep(whole, lambda row: row.rank < 20 and (row.rank, row.background_words) != (7, 48))
    assert wanted(stopped, {}) == {(Candidate("m0", "json"), "t"): 20}


def test_a_race_costs_a_small_share_of_a_fixed_sample():
    accuracies, times, (_, target) = benchmark.FIELDS[0]
    share, proven = benchmark.races(20, accuracies, times, 2000)
    assert share <= target + benchmark.SLACK and proven >= 0.9
