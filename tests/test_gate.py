"""gate, and the baseline that CI holds a run against."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import REPO, synthetic, write_csv
from msgspec.structs import replace

from bakeoff.errors import ConfigError, DataError
from bakeoff.scoring.gate import compare
from bakeoff.scoring.matching import Chosen
from bakeoff.store import folder
from benchmarks import gate_rates


def raced(results, counts):
    """Each model leaves each task after so many rows."""
    ranked = (replace(row, rank=int(row.example_id.partition(":")[2])) for row in results.rows)
    rows = [row for row in ranked if row.rank < counts[row.model, row.task]]
    return replace(results, rows=rows, manifest=replace(results.manifest, config={"race": True}))


def costed(results, costs):
    tasks = {name: replace(task, costs=costs) for name, task in results.manifest.tasks.items()}
    return replace(results, manifest=replace(results.manifest, tasks=tasks))


def test_a_changed_question_is_gated_and_a_gain_is_named(project, server):
    project.add_colours(60)
    project.infer()
    task = Path("conf/task/colours.yaml")
    task.write_text(task.read_text("utf-8").replace("What colour", "Which hue"), "utf-8")
    server.error_rate = {"alpha": 0.4}
    project.infer()
    assert project.cli("gate", "previous", "latest").startswith("REGRESSION: alpha")
    assert project.code == 1 and "on 60 paired rows" in project.out
    assert project.cli("gate", "latest", "previous").startswith("GAIN: alpha")
    assert project.code == 0 and "smallest drop" in project.out
    assert "not a results folder" in project.run("bakeoff gate latest nowhere", code=2)


def test_whatever_the_old_run_has_must_be_paired():
    old = synthetic([0.9, 0.9], 30, tasks=("t", "u"))
    for lost, message in (
        (lambda row: row.model == "m1", r"m1 \(json\) is not in the new"),
        (lambda row: (row.model, row.task) == ("m1", "u"), r"m1 \(json\) has no input of u"),
    ):
        fewer = replace(old, rows=[row for row in old.rows if not lost(row)])
        with pytest.raises(DataError, match=message):
            compare(old, fewer)
        assert not any(found.worse for found in compare(fewer, old))
        assert len(compare(old, fewer, Chosen(new_model="m0"))) == 1


def test_a_model_that_is_read_in_another_way_is_still_followed():
    found = compare(synthetic([0.9, 0.9]), synthetic([0.9, 0.6], readout="logprobs"))
    assert [(f.old.model, f.new.model, f.worse) for f in found] == [
        ("m0", "m0", False),
        ("m1", "m1", True),
    ]


def test_variants_are_paired_by_name_or_held_against_each_other():
    own, short = synthetic([0.6]), synthetic([0.9], variant="short")
    both = replace(own, rows=own.rows + short.rows)
    for chosen in (None, Chosen(new_model="m0")):
        assert [f.old == f.new for f in compare(both, both, chosen)] == [True, True]
    (found,) = compare(both, both, Chosen(new_variant="short"))
    assert (found.old.variant, found.new.variant, found.better) == (None, "short", True)
    with pytest.raises(ConfigError, match="Unknown variant 'long'; the choices are short"):
        compare(both, both, Chosen(old_variant="long"))


def test_costs_decide_whether_a_trade_is_a_regression():
    def wrong_on(rows):
        results = synthetic([1.0], 600)
        changed = (replace(row, prediction=(row.gold + 1) % 3) for row in results.rows)
        return replace(
            results, rows=[r if n in rows else results.rows[n] for n, r in enumerate(changed)]
        )

    old, new = wrong_on(range(0, 600, 6)), wrong_on(range(2, 600, 12))
    assert compare(old, new)[0].better
    (found,) = compare(old, costed(new, [1, 1, 10]))
    assert found.worse and found.change.weighted
    assert found.change.old_accuracy == pytest.approx(1 - 100 / 2400)
    assert found.change.new_accuracy == pytest.approx(1 - 500 / 2400)


def test_raced_runs_are_compared_on_the_rows_that_both_have():
    tasks, counts = ("t", "u"), {("m0", "t"): 300, ("m0", "u"): 5}
    old = raced(synthetic([0.9], 400, tasks=tasks), counts | {("m0", "t"): 400})
    found = compare(old, raced(synthetic([0.75], 400, tasks=tasks), counts))
    assert [(f.task, f.change.rows, f.worse) for f in found] == [
        (None, 305, False),
        ("t", 300, True),
        ("u", 5, False),
    ]


def test_a_race_that_stops_at_its_worst_moment_raises_few_false_alarms():
    """Over every way in which 11 rows can change by chance. The test of fixed size fails this."""

    def alarms(race):
        count, gold = 0, np.zeros(11, dtype=int)
        for lost in map(np.array, itertools.product([True, False], repeat=11)):
            stop = 1 + np.argmax(np.cumsum(2 * lost - 1) / np.sqrt(np.arange(1, 12)))
            runs = [gate_rates.as_results(gold, right, race=race) for right in (lost, ~lost[:stop])]
            count += stop > 4 and compare(*runs)[0].worse
        return count / 2**11

    assert 0 < alarms(race=True) <= 0.05 < alarms(race=False)


def test_an_even_trade_of_cheap_for_costly_rows_raises_few_false_alarms():
    assert gate_rates.rate("False alarm from `gate`, costs of 1 and 9, 100 rows", 200) <= 0.05


@pytest.mark.parametrize("race", [False, True])
def test_a_baseline_gates_as_its_folder_does(starter, race):
    counts = {("m0", "t"): 200, ("m0", "u"): 90, ("m1", "t"): 40, ("m1", "u"): 20}
    for name, accuracy, ms in (("old", 0.9, 100.0), ("new", 0.6, 150.0)):
        results = synthetic([accuracy, 0.7], lengths=(0, 9), tasks=("t", "u"), elapsed_ms=ms)
        results.rows[0] = replace(results.rows[0], ok=False, prediction=None, probabilities=None)
        folder.write(Path(name), costed(raced(results, counts), [1, 2, 3]) if race else results)
        starter.cli("baseline", name, "--out", f"{name}.json")
    expected = starter.cli("gate", "old", "new", "--max-slowdown", 1.2)
    assert "REGRESSION: m1 (json)\n" in expected and "time x1.50" in expected
    for sides in (("old.json", "new"), ("old", "new.json"), ("old.json", "new.json")):
        assert starter.cli("gate", *sides, "--max-slowdown", 1.2) == expected


def test_a_baseline_replaces_nothing_else_and_a_bad_one_is_refused(project):
    project.infer(limit=3)
    with pytest.raises(DataError, match="partial or a pilot"):
        project.cli("baseline")
    project.infer()
    with pytest.raises(DataError, match="exists and is not a baseline"):
        project.cli("baseline", "--out", "colours.csv")
    with pytest.raises(DataError, match=r"There is no baseline\.json; `bakeoff baseline`"):
        project.cli("gate", "baseline.json", "latest")
    project.cli("baseline")
    whole = Path("baseline.json").read_text("utf-8")
    for text, message in (
        ("", "is not a baseline"),
        (whole[:200], "cannot be read"),
        (whole.replace('"predictions":[', '"predictions":[7,'), "is damaged"),
        (whole.replace('_version":1', '_version":9'), "upgrade bakeoff"),
    ):
        Path("baseline.json").write_text(text, "utf-8")
        with pytest.raises(DataError, match=message):
            project.cli("gate", "baseline.json", "latest")


def test_the_recipe_for_ci_works_in_a_fresh_clone(project, server):
    rows = [[f"Secret {n} is {c}", c, f"secret{n}{c}"] for n in range(20) for c in ("red", "blue")]
    write_csv("mail.csv", [["text", "label", "sender"], *rows])
    project.add_task("mail", project.root / "mail.csv", "--id", "sender")
    project.infer(tasks=["mail"])
    project.set(tasks=["mail"])
    project.cli("baseline")
    stored = Path("baseline.json").read_text("utf-8")
    assert "secret" not in stored.lower() and len(stored) < 1000 + 50 * len(rows)
    project.commit()
    project.git("clone", "-q", ".", clone := project.root.parent / "clone")
    Path("mail.csv").unlink()
    server.error_rate = {"alpha": 0.5}
    section = (REPO / "docs" / "results.md").read_text("utf-8").partition("## In CI")[2]
    run, gate = re.findall(r"```sh\n(.*?)\n```", section, re.DOTALL)[1].splitlines()
    assert "40 answers new" in project.run(run, cwd=clone)
    assert "REGRESSION: alpha" in project.run(gate, cwd=clone, code=1)
