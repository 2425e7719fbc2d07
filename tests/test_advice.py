"""The verdict's words, and its next step."""

import shlex

import pytest
from fields import field, setup
from msgspec.structs import replace

from bakeoff.cli import main
from bakeoff.project import dial
from bakeoff.records import CascadeHint, Checks
from bakeoff.report import terminal
from bakeoff.scoring.summarise import summarise

HEADS = {"tfidf": 0.5, "minilm": 0.6}


def said(results):
    return " ".join(terminal.render(summarise(results), results.manifest).split())


def commands(results):
    lines = terminal.render(summarise(results), results.manifest).splitlines()
    return [line.strip() for line in lines if line.startswith("    ")]


def hint(accuracy, mean_ms=150.0):
    alone = {"tfidf": 0.5, "minilm": 0.6}
    figures = {"rows": 64, "accuracy": accuracy, "passed_on": 0.3, "mean_ms": mean_ms}
    return {
        "cascade_hints": [
            CascadeHint(task="t", first="tfidf", then="minilm", alone=alone, **figures)
        ]
    }


def test_the_best_of_a_poor_field_is_not_recommended():
    text = said(field({"a": 0.15, "b": 0.05}, 600, classes=77))
    assert "Proven: a (json) is the best of this field: 15.0% right on 600 rows" in text
    assert "Not good enough" in text and "below the target of 95%" in text
    assert "use a" not in text and "export" not in text


def test_a_winner_that_another_beats_is_not_called_the_best():
    text = said(field({"a": 0.8, "b": 0.81}, 2000))
    assert "Proven: a (json) is the pick of this field" in text and "best of this" not in text
    assert "b (json) was more accurate on the rows that both answered, at 201 ms" in text


def test_a_language_model_that_would_do_better_is_not_called_needless():
    accuracies = {"tfidf": 0.5, "minilm": 0.93, "big": 0.99}
    for config in ({"margin": 0.1}, {"max_p95_ms": 250}):
        text = said(field(accuracies, 2000, config=config))
        assert "Proven: minilm (json) is the pick" in text and "needed here" not in text


def test_a_mean_over_tasks_says_so_and_each_winner_gets_its_own_file():
    results = field({"a": 1.0}, tasks=["one", "two"])
    assert "100.0% right, as a mean over 2 tasks, on 600 rows" in said(results)
    assert commands(results) == [
        f"bakeoff export --task {task} --out winner-{task}.json" for task in ("one", "two")
    ]


def test_a_rare_label_is_found_only_where_there_is_an_answer():
    def changed(n, row):
        gold = int(n % 50 == 0)
        row = replace(row, gold=gold, prediction=gold, probabilities=[1.0 - gold, float(gold)])
        return replace(row, ok=False, prediction=None, probabilities=None) if n % 200 == 0 else row

    results = field({"a": 1.0}, 2000, classes=2)
    text = said(replace(results, rows=[changed(*each) for each in enumerate(results.rows)]))
    assert "It finds 75.0% of the 40 “label 1” rows" in text


def test_a_share_that_is_seen_but_not_certified_asks_for_rows():
    results = field({"tfidf": 0.4, "minilm": 0.7}, 200, task={"judgeable_rows": 900})
    # A few of its surest answers are wrong.
    surest = sorted(results.rows, key=lambda row: -max(row.probabilities))[:10]
    rows = [replace(r, prediction=(r.gold + 1) % 3) if r in surest else r for r in results.rows]
    for row in surest:
        row.probabilities[:] = [0.99 if n == (row.gold + 1) % 3 else 0.005 for n in range(3)]
    assert "of rows that it is surest of, but 200 rows" in said(replace(results, rows=rows))
    assert commands(replace(results, rows=rows)) == ["bakeoff run samples_per_task=900"]


def test_a_race_that_ended_too_soon_to_show_good_enough_is_turned_off():
    task = {"judgeable_rows": 5000, "sampled_rows": 2000}
    results = field({"tfidf": 0.3, "minilm": 0.4, "big": 0.98}, 60, task=task, config={"race": 1})
    assert commands(results) == ["bakeoff run race=false samples_per_task=600"]


def test_the_rows_to_label_include_those_that_will_be_learnt_from():
    def asked(rows):
        text = said(field(CLOSE, 40, task={"rows": rows}))
        return int(text.split("label about ")[1].split()[0].replace(",", ""))

    lacking = summarise(field(CLOSE, 40)).verdicts[-1].rows_lacking
    assert lacking <= asked(40) < 10 * lacking <= asked(400)


def test_less_than_a_round_of_a_balanced_task_is_not_called_a_close_race():
    text = said(field({"a": 1.0}, 5, classes=14, task={"balanced": True}))
    assert "too few rows to test anything" in text


def test_a_head_that_meets_the_target_needs_no_language_model():
    text = said(field({"minilm": 1.0, "big": 0.8}, 400))
    assert text.startswith("Verdict: t “Which?” Proven: use minilm (json): 100.0% right")
    assert "Good enough:" in text and "No language model is needed here." in text


def test_a_share_that_can_be_automated_is_the_certified_one():
    results = field({"tfidf": 0.5, "minilm": 0.8, "big": 0.6}, 600)
    share = next(c for c in summarise(results).cells if c.model == "minilm").automation.share
    text = said(results)
    assert f"can decide {int(100 * share)}% of rows at 95% accuracy; send the rest" in text
    assert "Proven: use" not in text and "None of the language models tried is needed" in text


def test_a_filter_that_misses_half_of_a_costly_label_says_so():
    results = field({"tfidf": 0.5, "minilm": 1.0}, 3000, classes=2, task={"costs": [1.0, 50.0]})

    def with_a_rare_label(n, row):
        gold = int(n % 50 == 0)
        given = gold if n % 100 == 0 and row.model == "minilm" else 0
        return replace(
            row, gold=gold, prediction=given, probabilities=[0.9 - 0.8 * given, 0.1 + 0.8 * given]
        )

    text = said(
        replace(results, rows=[with_a_rare_label(*each) for each in enumerate(results.rows)])
    )
    assert "Proven: minilm" in text and "It finds 50.0% of the 60 “label 1” rows" in text
    assert "export" not in text


POOR = {"tfidf": 0.2, "minilm": 0.45}
CLOSE = {"tfidf": 0.9, "minilm": 0.9}


@pytest.mark.parametrize(
    ("accuracies", "options", "command"),
    [
        ({"big": 1.0}, {}, "bakeoff export --task t"),
        ({"tfidf": 0.5, "minilm": 0.8}, {}, "bakeoff export --task t"),
        ({"a": 0.5}, {"config": {"learn": False}}, "bakeoff run learn=true models=a,tfidf,minilm"),
        ({"tfidf": 0.5}, {}, "bakeoff run models=tfidf,minilm"),
        (POOR, {"config": {"learn": False}}, "bakeoff run learn=true"),
        (POOR, {"task": {"training_rows": 60}}, "bakeoff run"),
        (POOR, {}, "bakeoff run models=tfidf,minilm,smollm2_1_7b"),
        (POOR | {"a": 0.3}, {}, "bakeoff add-variant t examples --shots 2 && bakeoff run"),
        (POOR | {"a": 0.3}, {"task": {"variants": {"examples": "Which?"}}}, "bakeoff errors"),
        (
            {"tfidf": 0.94, "minilm": 0.98},
            {"rows": 2000, "config": {"margin": 0.1}},
            "bakeoff run min_accuracy=0.95",
        ),
        (
            HEADS,
            {"manifest": hint(0.7)},
            "bakeoff add-model tfidf_then_minilm --cascade tfidf,minilm && bakeoff run",
        ),
        (HEADS, {"manifest": hint(0.61)}, "bakeoff export --task t"),
    ],
)
def test_the_next_step_is_one_command_that_parses(accuracies, options, command):
    assert commands(field(accuracies, **options)) == [command]
    for part in command.split(" && "):
        arguments = main.parse(shlex.split(part)[1:])
        dial.parse_settings(getattr(arguments, "settings", []))


def test_no_more_rows_are_suggested_than_can_be_judged():
    (command,) = commands(field(CLOSE, 40, task={"judgeable_rows": 5000}))
    wanted = int(command.removeprefix("bakeoff run samples_per_task="))
    assert 40 < wanted <= 5000 and "Proven" in said(field(CLOSE, wanted))
    assert commands(field(CLOSE, 40, task={"judgeable_rows": 50})) == [
        "bakeoff run samples_per_task=50"
    ]
    assert "Next: label about" in said(field(CLOSE, 40))
    assert not any("samples_per_task" in command for command in commands(field(CLOSE, 40)))


@pytest.mark.parametrize("name", ["a; touch x", "$(x)", "-a", "null"])
def test_no_command_is_built_from_an_unchecked_name(name):
    assert commands(field({name: 0.5})) == []
    assert commands(field({"a": 1.0}, tasks=[name])) == []
    assert commands(field({"a": 0.5}, task={"question": f"\n    {name}"})) == [
        "bakeoff run models=a,tfidf,minilm"
    ]


def test_a_stopped_run_may_be_proven_and_says_how_to_go_on():
    text = said(field({"a": 0.9, "b": 0.4}, manifest={"partial": True}))
    assert text.startswith("PARTIAL RUN: 600 decisions finished") and "Proven: a" in text
    assert "nothing here is proven" not in text and "the same command resumes it" in text


def test_the_present_system_has_a_row_and_may_be_better():
    results = field({"a": 0.6})
    text = said(replace(results, rows=[replace(row, baseline=row.gold) for row in results.rows]))
    assert "The present system is better: +40.0 points (+" in text
    assert "the present system in use 300 100.0%" in text


def test_an_impossible_candidate_is_listed_under_its_task_only():
    results = field({"a": 0.9}, 60, tasks=["few", "many"])
    refused = setup("b", task="many", checks=Checks(readout="json", impossible="too many labels"))
    manifest = replace(results.manifest, setups=[*results.manifest.setups, refused])
    before, after = said(replace(results, manifest=manifest)).split("Verdict: many")
    assert "too many labels" not in before and "b cannot use json: too many labels" in after


def test_where_background_words_hurt_the_step_is_to_leave_them_out():
    results = field(POOR, 600, lengths=(0, 48))
    hurt = [
        replace(row, prediction=0) if row.background_words and int(row.example_id[2:]) % 2 else row
        for row in results.rows
    ]
    assert commands(replace(results, rows=hurt)) == ["bakeoff run background_words=0"]
    assert commands(results) != ["bakeoff run background_words=0"]


def test_a_cascade_in_half_the_time_is_advised_if_it_is_as_accurate():
    assert "--cascade" in commands(field(HEADS, manifest=hint(0.61, mean_ms=90.0)))[0]
    assert "--cascade" not in commands(field(HEADS, manifest=hint(0.59, mean_ms=90.0)))[0]


def test_a_hints_accuracy_is_not_passed_off_as_judged():
    assert "chosen on those rows, so expect less" in said(field(HEADS, manifest=hint(0.7)))


def test_a_cascade_of_others_is_advised_only_if_it_improves_on_one_that_is_no_worse():
    assert "--cascade" in commands(field({"a": 0.59} | HEADS, 900, manifest=hint(0.7)))[0]
    assert "--cascade" not in commands(field({"a": 0.8} | HEADS, 900, manifest=hint(0.7)))[0]


def test_a_task_that_no_candidate_can_take_is_named_with_the_reason():
    results = field({"a": 0.9}, 60, tasks=["few", "many"])
    refused = setup("a", task="many", checks=Checks(readout="json", impossible="too many labels"))
    manifest = replace(results.manifest, setups=[setup("a", task="few"), refused])
    rows = [row for row in results.rows if row.task == "few"]
    text = said(replace(results, manifest=manifest, rows=rows))
    assert "a cannot use json: too many labels" in text and "such as tfidf or minilm" in text
    assert "NO VERDICT on many" in text and "Verdict: few" in text
