import msgspec
import pytest
from helpers import synthetic
from msgspec.structs import replace

from bakeoff.report import terminal
from bakeoff.scoring.summarise import summarise
from bakeoff.store.merge import merge


def judged(results, **manifest):
    results = replace(results, manifest=replace(results.manifest, **manifest))
    summary = summarise(results)
    return summary.verdicts[0], " ".join(terminal.render(summary, results.manifest).split())


def changed(results, model=None, **fields):
    rows = [replace(row, **fields) if model in (None, row.model) else row for row in results.rows]
    return replace(results, rows=rows)


def test_the_fastest_candidate_within_the_margin_is_proven():
    verdict, text = judged(synthetic([0.6, 0.86, 0.895, 0.9], 600))
    assert (verdict.status, verdict.model) == ("proven", "m2")
    assert "Proven: use m2 (json): 89.5% right, median 30" in text
    assert "Faster and still in contention: m1 (json)" in text and "Ruled out: m0 (json)" in text


def test_undecided_says_how_many_rows_would_settle_it_and_they_do():
    verdict, text = judged(synthetic([0.8, 0.8], 40))
    assert (
        verdict.status == "undecided" and f"samples_per_task={verdict.rows_per_task_needed}" in text
    )
    assert judged(synthetic([0.8, 0.8], verdict.rows_per_task_needed))[0].status == "proven"


def test_nothing_beats_the_commonest_label():
    verdict, text = judged(synthetic([0.2, 0.3], 300))
    assert (verdict.status, verdict.model) == ("none", None) and "commonest label (33.3%)" in text


@pytest.mark.parametrize("manifest", [{"partial": True}, {"limit": 600}])
def test_a_partial_run_or_pilot_proves_nothing(manifest):
    assert judged(synthetic([0.9, 0.5], 600), **manifest)[0].status == "undecided"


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
    verdict, _ = judged(synthetic([0.7, 0.9], 600), config=config)
    assert (verdict.status, verdict.model) == (status, model)


def test_times_under_load_do_not_decide():
    results = changed(synthetic([0.895, 0.9], 600), "m0", busy=True)
    verdict, text = judged(results)
    assert (verdict.status, verdict.model, verdict.basis) == ("proven", "m1", "quality")
    assert (
        "fastest" not in text
        and "model=m0 readout=json cache_policy=bust-prefix retime=true" in text
    )


def test_times_that_cannot_be_told_apart_are_named():
    assert "cannot be told apart" in judged(synthetic([0.9, 0.9], 600, elapsed_ms=5.0))[1]


def test_the_pareto_front():
    verdict, _ = judged(synthetic([0.7, 0.6, 0.9]))
    assert {s.model: s.pareto for s in verdict.standings} == {"m0": True, "m1": False, "m2": True}


def test_repeating_rows_across_lengths_or_tasks_narrows_no_interval():
    def intervals(results):
        return [(*s.interval, *(s.gap_interval or ())) for s in judged(results)[0].standings]

    once = synthetic([0.7, 0.8], 100)
    rows = [replace(row, text_hash=row.example_id) for row in once.rows]
    two_tasks = replace(once, rows=rows + [replace(row, task="u") for row in rows])
    for doubled in (synthetic([0.7, 0.8], 100, lengths=(0, 512)), two_tasks):
        assert intervals(doubled) == [pytest.approx(each) for each in intervals(once)]


def test_tasks_count_equally_whatever_their_size():
    both = merge([synthetic([0.9], 300, tasks=["big"]), synthetic([0.5], 30, tasks=["small"])])
    assert judged(both)[0].standings[0].accuracy == pytest.approx(0.7)


def test_demonstration_data_stays_out_of_a_users_verdict():
    own, demo = synthetic([0.9], tasks=["own"]), synthetic([0.1], tasks=["demo"])
    demo.manifest.tasks["demo"] = replace(demo.manifest.tasks["demo"], demo=True)
    assert judged(merge([own, demo]))[0].standings[0].accuracy == pytest.approx(0.9)


def test_across_machines_quality_is_compared_and_time_is_not():
    results = changed(synthetic([0.9, 0.6], 600), "m1", machine="other")
    verdict, text = judged(results)
    assert (verdict.status, verdict.model, verdict.basis) == ("proven", "m0", "quality")
    assert verdict.chosen.p50_ms is None and "different machines" in text


def test_the_effect_of_background_is_tested_on_pairs():
    buried = changed(synthetic([0.7]), background_words=512)
    (effect,) = summarise(merge([synthetic([0.9]), buried])).background_effects
    assert (effect.correct_to_wrong, effect.wrong_to_correct) == (40, 0)
    assert effect.interval[0] < effect.difference == pytest.approx(-0.2) and effect.interval[1] < 0
    assert effect.p_value == pytest.approx(2 * 0.5**40)


def test_a_model_with_one_answer_or_position_for_everything_is_called_out():
    stuck = changed(synthetic([0.5]), prediction=1, probabilities=[0.1, 0.8, 0.1])
    assert "gives the same label, “label 1”, for nearly every row" in judged(stuck)[1]
    results = synthetic([0.5])
    rows = [
        replace(r, option_order=[(r.prediction + n) % 3 for n in range(3)]) for r in results.rows
    ]
    assert "gives the option in position 1" in judged(replace(results, rows=rows))[1]
    assert "nearly every row" not in judged(results)[1]


def test_how_much_can_be_automated():
    found = summarise(synthetic([0.7], 600)).cells[0].automation
    assert found.status == "certified" and 0.68 < found.share < 0.74
    assert summarise(synthetic([1.0], 58)).cells[0].automation.status == "too_few_rows"


def test_what_is_not_known_is_null():
    nothing = changed(
        synthetic([0.5], 5), ok=False, error="timeout", prediction=None, probabilities=None
    )
    cell = msgspec.to_builtins(summarise(nothing).cells[0])
    assert cell["accuracy"] == 0 and cell["no_answer"] == {"timeout": 5}
    for name in (
        "brier",
        "nll",
        "ece",
        "macro_f1",
        "mae",
        "cached_fraction",
        "joules_per_decision",
    ):
        assert cell[name] is None
