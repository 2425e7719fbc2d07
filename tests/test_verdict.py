import msgspec
import pytest
from helpers import synthetic
from msgspec.structs import replace
from scored import about, by_model, changed, keep, overall, sample

from bakeoff.records import Checks, Manifest, Results, Setup
from bakeoff.scoring.contests import verdicts
from bakeoff.scoring.summarise import summarise
from bakeoff.store.merge import merge

LATE = Setup(model="late", readout="json", cache_policy="bust-prefix")


def test_the_fastest_candidate_within_the_margin_is_proven():
    verdict = overall(synthetic([0.6, 0.86, 0.895, 0.9], 600))
    assert (verdict.status, verdict.model) == ("proven", "m2")
    states = [(s.model, s.state, s.beaten_by) for s in verdict.standings]
    assert states == [
        ("m3", "proven", None),
        ("m2", "proven", None),
        ("m1", "in contention", None),
        ("m0", "ruled out", "m3 (json)"),
    ]


def test_undecided_says_how_many_rows_would_settle_it_and_they_do():
    verdict = overall(synthetic([0.8, 0.8], 40))
    assert (verdict.status, verdict.reason) == ("undecided", "rows")
    assert 40 < verdict.rows_per_task_needed <= 200
    assert overall(synthetic([0.8, 0.8], verdict.rows_per_task_needed)).status == "proven"


def test_no_more_rows_are_suggested_than_can_be_judged():
    results = synthetic([0.8, 0.8], 40)
    verdict = overall(about(results, {"rows": 5000, "judgeable_rows": 50}))
    assert verdict.rows_per_task_needed is None and verdict.rows_available == 50
    assert verdict.rows_lacking == overall(results).rows_per_task_needed - 50


def test_nothing_beats_the_commonest_label():
    verdict = overall(synthetic([0.2, 0.3], 300))
    assert (verdict.status, verdict.reason, verdict.model) == ("none", "baseline", None)
    assert verdict.commonest_accuracy == pytest.approx(1 / 3)


def test_a_stopped_run_may_be_proven_and_a_pilot_never():
    results = synthetic([0.9, 0.5], 200)
    assert overall(about(results, partial=True)).status == "proven"
    assert overall(about(results, limit=200)).reason == "incomplete"


@pytest.mark.parametrize("task", [None, "t"])
def test_a_candidate_without_rows_is_a_rival_unless_it_is_impossible(task):
    results, late = synthetic([0.9, 0.5], 200), replace(LATE, task=task)
    verdict = overall(about(results, partial=True, setups=[late]))
    assert (verdict.status, verdict.reason, verdict.model) == ("undecided", "incomplete", "m0")
    assert verdict.waiting == ["late (json)"]
    assert verdict.chosen.interval[0] < overall(results).chosen.interval[0]
    unable = replace(late, checks=Checks(readout="json", impossible="too many labels"))
    assert overall(about(results, partial=True, setups=[unable])) == overall(results)


def test_without_rows_there_is_no_verdict():
    assert verdicts(Results(manifest=Manifest())) == []
    assert verdicts(keep(sample([0.9], 5), lambda row: False)) == []
    one_task = verdicts(keep(sample([0.9], 5, tasks="tu"), lambda row: row.task == "t"))
    assert [(v.task, len(v.standings)) for v in one_task] == [(None, 0), ("t", 1), ("u", 0)]


def test_only_the_unbroken_start_of_whole_examples_is_tested():
    whole = sample([0.9, 0.5], 100, lengths=(0, 48))
    gap = keep(whole, lambda row: row.rank != 30)
    assert [s.rows for s in overall(gap).standings] == [30, 30]
    half = keep(whole, lambda r: (r.model, r.rank, r.background_words) != ("m1", 40, 48))
    assert [s.rows for s in overall(half).standings] == [100, 40]
    short_only = overall(about(keep(whole, lambda row: row.background_words == 0), partial=True))
    assert (short_only.status, short_only.standings) == ("undecided", [])


def test_finished_runs_are_compared_at_the_lengths_that_they_share():
    whole = sample([0.9, 0.5], 100, lengths=(0, 48))
    verdict = overall(keep(whole, lambda row: row.model == "m0" or row.background_words == 0))
    assert (verdict.status, verdict.background_words) == ("proven", [0])
    apart = keep(whole, lambda row: (row.model == "m0") == (row.background_words == 0))
    assert overall(apart).reason == "unpaired"


def test_the_order_in_which_rows_were_stored_changes_nothing():
    results = synthetic([0.8, 0.75], 150)
    by_outcome = replace(results, rows=sorted(results.rows, key=lambda row: not row.correct))
    assert [s.interval for s in overall(by_outcome).standings] == [
        s.interval for s in overall(results).standings
    ]


def test_merged_samples_of_a_changed_table_are_paired_by_example():
    whole = sample([0.9, 0.5], 100)
    later = [replace(r, rank=r.rank - 1) for r in whole.rows if r.model == "m1" and r.rank]
    verdict = overall(replace(whole, rows=[r for r in whole.rows if r.model == "m0"] + later))
    assert verdict.status == "proven" and [s.rows for s in verdict.standings] == [99, 99]


def test_a_candidate_that_left_early_is_compared_on_its_rows_and_shrinks_nobody_elses():
    results = keep(sample([0.9, 0.88, 0.4], 400), lambda row: row.model != "m2" or row.rank < 40)
    found = by_model(overall(results))
    assert [(s.rows, s.gap_rows) for s in found.values()] == [(400, 400), (400, 400), (40, 40)]
    early = [row for row in results.rows if row.rank < 40]
    right = {name: sum(row.correct for row in early if row.model == name) for name in found}
    assert found["m2"].gap == pytest.approx((right["m2"] - right[next(iter(found))]) / 40)


@pytest.mark.parametrize("seed", range(12))
def test_intervals_agree_with_the_tests(seed):
    results = sample([0.7 + seed / 60, 0.85], 250, seed=seed, min_accuracy=0.7, margin=0.04)
    summary = summarise(results)
    cells = {cell.model: cell for cell in summary.cells}
    for standing in summary.verdicts[0].standings:
        assert standing.interval[0] <= standing.accuracy <= standing.interval[1]
        assert cells[standing.model].interval == standing.interval
        if gap := standing.gap_interval:
            assert gap[0] <= standing.gap <= gap[1]
            assert (standing.state == "proven") == (gap[0] >= -0.04 and standing.interval[0] >= 0.7)
            assert (standing.state == "ruled out") == (gap[1] <= -0.04)


@pytest.mark.parametrize(("target", "word"), [(0.7, "yes"), (0.85, "unknown"), (0.95, "no")])
def test_being_good_enough_is_a_separate_statement(target, word):
    verdict = overall(about(synthetic([0.85], 400), config={"target_accuracy": target}))
    assert (verdict.status, verdict.good_enough) == ("proven", word)


@pytest.mark.parametrize(
    ("config", "status", "model"),
    [
        ({"min_accuracy": 0.8}, "proven", "m1"),
        ({"min_accuracy": 0.895}, "undecided", "m1"),
        ({"min_accuracy": 0.95}, "none", None),
        ({"max_p95_ms": 150}, "proven", "m0"),
        ({"max_p95_ms": 50}, "none", None),
        ({"margin": 0.3}, "proven", "m0"),
    ],
)
def test_requirements(config, status, model):
    verdict = overall(about(synthetic([0.7, 0.9], 600), config=config))
    assert (verdict.status, verdict.model) == (status, model)


def test_fastest_goes_by_the_mean():
    results = synthetic([0.9, 0.9], 200)
    rows = [replace(r, elapsed_ms=5e3) if n < 20 else r for n, r in enumerate(results.rows)]
    verdict = overall(replace(results, rows=rows))
    assert verdict.model == "m1" and by_model(verdict)["m0"].p50_ms < verdict.chosen.p50_ms


@pytest.mark.parametrize("cause", ["busy", "on_battery"])
@pytest.mark.parametrize(
    ("disturbed", "fast_ms", "model", "basis"),
    [
        ("m0", 100.0, "m0", "quality and time"),  # it was faster even so
        ("m1", 100.0, "m1", "quality"),
        ("m1", 2.0, "m0", "quality and time"),
        (None, 2.0, "m0", "quality and time"),
    ],
)
def test_a_disturbance_voids_only_what_it_could_have_changed(
    cause, disturbed, fast_ms, model, basis
):
    results = changed(synthetic([0.895, 0.9], 400), "m0", elapsed_ms=fast_ms)
    verdict = overall(changed(results, disturbed, **{cause: True}))
    assert (verdict.status, verdict.model, verdict.basis) == ("proven", model, basis)


def test_a_miss_of_max_p95_under_load_dismisses_no_rival():
    results = changed(synthetic([0.7, 0.9], 300), "m1", busy=True)
    verdict = overall(about(results, config={"max_p95_ms": 150}))
    assert (verdict.status, verdict.reason, verdict.model) == ("undecided", "timing", "m1")


def test_times_that_cannot_be_told_apart():
    tied = overall(synthetic([0.9, 0.9], 200, elapsed_ms=5.0))
    assert [s.time_tied for s in tied.standings] == [False, True]
    assert not any(s.time_tied for s in overall(synthetic([0.9, 0.9], 200)).standings)


def test_the_pareto_front():
    verdict = overall(synthetic([0.7, 0.6, 0.9]))
    assert {s.model: s.pareto for s in verdict.standings} == {"m0": True, "m1": False, "m2": True}


def test_repeating_rows_across_lengths_or_tasks_narrows_no_interval():
    def widths(rows):
        standings = overall(replace(once, rows=rows)).standings
        ranges = [s.interval for s in standings] + [standings[1].gap_interval]
        return [high - low for low, high in ranges]

    once = about(sample([0.7, 0.8], 100), config={}, setups=[])
    longer = [replace(row, background_words=512) for row in once.rows]
    assert widths(once.rows + longer) == pytest.approx(widths(once.rows))
    for copies in (
        [replace(row, task="u") for row in once.rows],
        [replace(row, task="u", rank=99 - row.rank) for row in once.rows],
        [replace(row, example_id=f"again {row.rank}", rank=100 + row.rank) for row in once.rows],
    ):
        pairs = zip(widths(once.rows + copies), widths(once.rows), strict=True)
        assert all(twice >= single for twice, single in pairs)
    others = [replace(row, task="u", text_hash=f"other {row.rank}") for row in once.rows]
    assert widths(once.rows + others)[0] < 0.8 * widths(once.rows)[0]


def test_a_balanced_sample_is_read_only_after_whole_rounds():
    results = about(synthetic([1.0], 60, classes=60), {"balanced": True})
    rows = [replace(row, rank=rank) for rank, row in enumerate(results.rows)]
    assert overall(replace(results, rows=rows)).status == "proven"
    assert overall(replace(results, rows=rows[:59])).chosen.interval == (0, 1)


def test_tasks_count_equally_whatever_their_size():
    both = merge([synthetic([0.9], 300, tasks=["big"]), synthetic([0.5], 30, tasks=["small"])])
    assert overall(both).standings[0].accuracy == pytest.approx(0.7)


def test_demonstration_data_stays_out_of_a_users_verdict():
    own, demo = synthetic([0.9], tasks=["own"]), synthetic([0.1], tasks=["demo"])
    both = merge([own, about(demo, {"demo": True})])
    assert overall(both).standings[0].accuracy == pytest.approx(0.9)


def test_a_variant_is_a_candidate_on_its_task_only():
    results = synthetic([0.6], tasks=["t", "u"])
    variant = changed(synthetic([0.9]), variant="short").rows
    everything, t, u = verdicts(replace(results, rows=results.rows + variant))
    assert (t.status, t.variant, u.variant) == ("proven", "short", None)
    assert everything.unpaired == ["m0 (json, short)"] and len(u.standings) == 1


def test_across_machines_quality_is_compared_and_time_is_not():
    verdict = overall(changed(synthetic([0.9, 0.6], 600), "m1", machine="other"))
    assert (verdict.status, verdict.model, verdict.basis) == ("proven", "m0", "quality")
    assert verdict.chosen.mean_ms is verdict.chosen.p50_ms is None


def test_the_present_system_has_a_standing_and_is_no_rival():
    results = synthetic([0.7], 300)
    rows = [replace(r, baseline=r.gold if n % 10 else -1) for n, r in enumerate(results.rows)]
    verdict = overall(replace(results, rows=rows))
    present = verdict.present
    assert verdict.status == "proven" and (present.accuracy, present.rows) == (0.9, 300)
    assert 0.8 < present.interval[0] < 0.9 < present.interval[1] < 0.96
    assert verdict.present_gap == pytest.approx(-0.2) == -present.gap
    assert verdict.present_gap_interval == tuple(-end for end in reversed(present.gap_interval))


@pytest.mark.parametrize("buried", [0.7, 0.84, 0.86, 0.87, 0.9, 0.94, 1])
def test_the_interval_of_a_background_effect_agrees_with_its_p(buried):
    long = changed(synthetic([buried]), background_words=512)
    (effect,) = summarise(merge([synthetic([0.9]), long])).background_effects
    low, high = effect.interval
    assert effect.wrong_to_correct - effect.correct_to_wrong == round((buried - 0.9) * 200)
    assert low <= effect.difference <= high and effect.difference == pytest.approx(buried - 0.9)
    assert (effect.p_value <= 0.05) == (not low < 0 < high)
    assert buried != 0.7 or effect.p_value < 1e-9


def test_what_is_not_known_is_null():
    nothing = changed(
        synthetic([0.5], 5), ok=False, error="timeout", prediction=None, probabilities=None
    )
    cell = msgspec.to_builtins(summarise(nothing).cells[0])
    assert cell["accuracy"] == 0 and cell["no_answer"] == {"timeout": 5}
    unknown = "brier nll ece macro_f1 mae cached_fraction joules_per_decision raw auc passed_on"
    assert [name for name in unknown.split() if cell[name] is not None] == []
