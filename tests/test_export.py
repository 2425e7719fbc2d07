import json
import shutil
from pathlib import Path

import msgspec
import pytest
from helpers import jsonl

from bakeoff.deploy import Decider, winner
from bakeoff.errors import ConfigError, DataError, SetupError
from bakeoff.store import folder


def exported(project, *words):
    project.cli("export", *words)
    return winner.load(Path("winner.json"))


def edit(change, path="winner.json"):
    stored = json.loads(Path(path).read_text("utf-8"))
    change(stored)
    Path(path).write_text(json.dumps(stored, sort_keys=True))


def test_it_prints_the_figures_on_unseen_rows_and_holds_no_row_or_path(project):
    project.add_colours(150)
    project.infer()
    project.commit()
    won = exported(project)
    (cell,) = project.read("summary.json")["cells"]
    low, high = cell["interval"]
    assert (
        f"On 150 unseen rows it was right 100.0% of the time ({low:.1%} to {high:.1%})"
        in project.out
    )
    assert "automate 100% of rows" in project.out and "words of your rows" not in project.out
    assert (won.verdict, won.threshold) == ("proven", cell["automation"]["threshold"])
    text = Path("winner.json").read_text("utf-8")
    assert "Secret" not in text and "colours.csv" not in text
    assert "winner.json" in project.git("status", "--short")


def test_a_kept_run_is_exported_as_judged_whatever_the_files_say_now(project, server):
    server.error_rate = {"beta": 1}
    project.infer()
    measured, server.requests = server.measured, []
    project.add_task("colours", "colours.csv", "--question", "Another?")
    project.cli("add-model", "alpha", "--url", server.url, "--id", "beta", "--force")
    project.cli("export")
    server.requests = []
    project.cli("decide", "winner.json", "colours.csv")
    assert sorted(server.measured, key=str) == sorted(measured, key=str)


def test_each_name_in_a_merged_folder_has_its_own_model_and_figures(project, server):
    server.error_rate = {"beta": 0.5}
    project.infer()
    project.cli("add-model", "alpha", "--url", server.url, "--id", "beta", "--force")
    rows = project.infer()
    project.cli("report", "previous", "latest", "--out", "both")
    first, second = (exported(project, "both", "--model", name) for name in ("alpha", "alpha#2"))
    assert (first.model.id, first.accuracy) == ("alpha", 1)
    assert second.model.id == "beta"
    assert second.accuracy == sum(row["prediction"] == row["gold"] for row in rows) / 12 < 1


def test_figures_and_set_up_come_from_the_same_seed_and_policy(project):
    project.infer(seed=1, cache_policies=["shared-prefix"], samples_per_task=9)
    project.infer(seed=2, cache_policies=["bust-prefix"])
    for order, expected in (
        (("previous", "latest"), (1, "shared-prefix", 9)),
        (("latest", "previous"), (2, "bust-prefix", 12)),
    ):
        project.cli("report", *order, "--out", order[0] + "-first")
        won = exported(project, order[0] + "-first", "--model", "alpha")
        assert (won.task.seed, won.model.cache_policy, won.rows) == expected


def test_figures_pooled_from_two_fits_are_refused(project):
    project.infer()
    results = folder.read(project.latest())
    (setup,) = results.manifest.setups
    results.manifest.setups.append(msgspec.structs.replace(setup, frozen="0" * 32))
    folder.write(Path("pooled"), results)
    with pytest.raises(DataError, match="several set-ups of alpha"):
        project.cli("export", "pooled")


def test_a_variant_with_examples_is_kept_out_of_git(project):
    project.add_colours(90)
    project.set(learn=True)
    project.cli("add-variant", "colours", "taught", "--shots", "1")
    project.infer()
    project.commit()
    assert exported(project, "--variant", "").task.variant is None
    won = exported(project, "--variant", "taught")
    assert len(won.task.shots) == 3 and "words of your rows" in project.out
    assert "winner.json" not in project.git("status", "--short")
    project.cli("export", "--variant", "", "--out", "tracked.json")
    project.git("add", "tracked.json")
    for out, message in (("tracked.json", "git tracks"), (project.latest() / "w.json", "sharing")):
        with pytest.raises(ConfigError, match=message):
            project.cli("export", "--variant", "taught", "--out", out)
    with pytest.raises(ConfigError, match=r"Unknown candidate 'typo'.*alpha \(logprobs, taught\)"):
        project.cli("export", "--variant", "typo")
    shutil.rmtree(".bakeoff/private")
    with pytest.raises(DataError, match="what it learnt is only in"):
        project.cli("export", "--variant", "taught")


def test_results_from_elsewhere_are_exported_only_if_the_files_prove_the_same(project, server):
    project.infer()
    kept = exported(project)
    shutil.rmtree(".bakeoff")
    assert exported(project) == kept
    project.cli("add-model", "alpha", "--url", server.url, "--id", "beta", "--force")
    with pytest.raises(DataError, match="do not give the same set-up"):
        project.cli("export")
    project.add_task("colours", "colours.csv", "--question", "Another?")
    with pytest.raises(DataError, match="task colours has changed"):
        project.cli("export")


def test_a_stopped_run_is_exported_but_no_pilot_and_no_file_is_overwritten(project):
    project.infer()
    results = folder.read(project.latest())
    for name, change in (("stopped", {"partial": True}), ("pilot", {"limit": 12})):
        manifest = msgspec.structs.replace(results.manifest, **change)
        folder.write(Path(name), msgspec.structs.replace(results, manifest=manifest))
    assert exported(project, "stopped", "--model", "alpha").rows == len(
        jsonl("pilot/results.jsonl")
    )
    with pytest.raises(DataError, match="pilot"):
        project.cli("export", "pilot")
    with pytest.raises(ConfigError, match="is no exported winner"):
        project.cli("export", "--out", "colours.csv")


def test_a_winner_may_be_moved_to_the_same_weights_and_not_edited_otherwise(project, serve):
    project.infer()
    project.cli("export")
    other = serve("ollama")
    edit(lambda w: w["model"]["server"].update(url=other.url, key_env="OTHER_KEY"))
    edit(lambda w: w.update(accuracy=1))  # for 1.0
    with Decider("winner.json") as decider:
        assert decider.decide("red")["label"] == "red" and len(other.measured) == 1
    other.digest = "d2"
    with pytest.raises(SetupError, match="different model"):
        Decider("winner.json")
    for change in (
        lambda w: w["task"].update(question="Which?"),
        lambda w: w["task"].update(costs=[1, 1, 50]),
        lambda w: w.update(threshold=0.1),
        lambda w: w["model"]["identity"].update(weights="d2"),
        lambda w: w.pop("checksum"),
    ):
        shutil.copy("winner.json", "edited.json")
        edit(change, "edited.json")
        with pytest.raises(DataError, match="it was edited"):
            Decider("edited.json")
    for change, message in (
        (lambda w: w["model"]["server"].update(url=5), "cannot be read"),
        (lambda w: w.update(format_version=99), "upgrade bakeoff"),
        (lambda w: w.clear(), "not written by"),
    ):
        edit(change)
        with pytest.raises(DataError, match=message):
            Decider("winner.json")
