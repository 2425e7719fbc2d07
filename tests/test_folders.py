"""Results folders: rescoring, merging, gating, and the stored format."""

import json
import re
import shutil
from pathlib import Path

import pytest
from helpers import jsonl, synthetic
from msgspec.structs import replace

from bakeoff.errors import DataError
from bakeoff.measure import journal
from bakeoff.records import Answer
from bakeoff.store import folder

FORMAT_1 = Path(__file__).parent / "format_1"


def test_rescoring_needs_no_server_and_changes_no_figure(project, server):
    project.infer(background_words=[0, 20])
    before = project.read("summary.json")
    server.stop()
    (project.latest() / "summary.json").unlink()
    project.cli("report", "latest")
    assert project.read("summary.json") == before


def test_merging_counts_a_shared_row_once_and_keeps_other_weights_apart(project, server):
    project.infer(samples_per_task=6)
    project.infer()
    project.cli("report", "previous", "latest", "--out", "both")
    assert len(jsonl("both/results.jsonl")) == 12
    server.digest = "d2"
    project.infer()
    project.cli("report", "both", "latest")
    cells = project.read("summary.json")["cells"]
    assert [(cell["model"], cell["total"]) for cell in cells] == [("alpha", 12), ("alpha#2", 12)]


def test_a_sweep_over_two_addresses_pools_nothing(project, server, serve):
    project.run(f"stages.infer -m model=alpha model.url={server.url},{serve('ollama').url}")
    assert [row["model"] for row in project.rows()] == ["alpha"] * 12 + ["alpha#2"] * 12


def test_a_merge_neither_mixes_gold_labels_nor_overwrites_results(starter):
    results = synthetic([0.9], 10)
    folder.write(Path("a"), results)
    folder.write(Path("b"), replace(results, rows=[replace(row, gold=0) for row in results.rows]))
    with pytest.raises(DataError, match="disagree on the gold label"):
        starter.cli("report", "a", "b")
    with pytest.raises(DataError, match="holds other results"):
        starter.cli("report", "a", "--out", "b")


@pytest.mark.parametrize(
    ("old", "new"), [("{", "{{"), ('"gold":1', '"gold":7'), ("t:1", "t:0"), ("[0.", "[9.")]
)
def test_a_damaged_row_is_refused_with_its_number(starter, old, new):
    folder.write(Path("a"), synthetic([0.9], 3))
    lines = Path("a/results.jsonl").read_text().splitlines(keepends=True)
    lines[1] = lines[1].replace(old, new)
    Path("a/results.jsonl").write_text("".join(lines))
    with pytest.raises(DataError, match=r"damaged at (line|row) 2"):
        starter.cli("report", "a")


def test_missing_rows_make_a_folder_partial(project):
    project.infer()
    path = project.latest() / "results.jsonl"
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))
    assert "PARTIAL RUN: 11 of 12" in project.cli("report", "latest")


def test_gate_exit_codes_and_the_list_of_runs(project, server):
    project.add_colours(60)
    project.infer()
    server.error_rate = {"alpha": 0.4}
    project.infer(trial=2)
    assert "REGRESSION" in project.run("bakeoff gate previous latest", code=1)
    assert "smallest drop" in project.run("bakeoff gate latest previous")
    assert "not a results folder" in project.run("bakeoff gate latest nowhere", code=2)
    _, first, second = project.cli("runs").splitlines()
    assert "previous" in first and project.latest().name in second and "latest" in second


def test_a_folder_of_format_1_opens_whole(starter):
    starter.cli("report", FORMAT_1 / "results", "--out", "again")
    stored_rows = jsonl(FORMAT_1 / "results" / "results.jsonl")
    for then, now in zip(stored_rows, jsonl("again/results.jsonl"), strict=True):
        assert now | then == now
    stored = json.loads((FORMAT_1 / "results" / "summary.json").read_text("utf-8"))["cells"]
    rescored = json.loads(Path("again/summary.json").read_text("utf-8"))["cells"]
    for then, now in zip(stored, rescored, strict=True):
        for name in ("total", "correct", "brier", "nll", "ece", "p50_ms"):
            assert now[name] == pytest.approx(then[name])


def test_a_journal_of_format_1_opens_whole(starter):
    journal.path_of("m").parent.mkdir()
    shutil.copy(FORMAT_1 / "journal.jsonl", journal.path_of("m"))
    stored = [line for line in jsonl(FORMAT_1 / "journal.jsonl")[1:] if ":" not in line["key"]]
    with journal.opened("m") as opened:
        found = [opened.get(line["key"], Answer).probabilities for line in stored]
    assert found and found == [line["value"]["probabilities"] for line in stored]


def test_a_newer_format_is_refused(project):
    project.infer()
    for path in (project.latest() / "manifest.json", journal.path_of("alpha")):
        text = re.sub(r'"format_version": ?\d+', '"format_version":99', path.read_text("utf-8"))
        path.write_text(text, "utf-8")
    for command in (("report", "latest"), ("run", "--limit", 1)):
        with pytest.raises(DataError, match=r"format version 99.*upgrade bakeoff"):
            project.cli(*command)
