"""Results folders: rescoring, damage, and the stored format."""

import copy
import functools
import json
import operator
import re
import shutil
from pathlib import Path

import pytest
from helpers import jsonl, synthetic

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


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("{", "{{"),
        ('"gold":1', '"gold":7'),
        ("t:1", "t:0"),
        ("[0.", "[9."),
        ('order":null', 'order":[1]'),
    ],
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
    assert "complete" in project.cli("runs")
    path = project.latest() / "results.jsonl"
    path.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))
    assert "partial" in project.cli("runs") and "proven" not in project.out
    assert "PARTIAL RUN: 11 of 12" in project.cli("report", "latest")


def places(value, path=()):
    """Of every value in a JSON document, looking at the first item of each list."""
    yield path
    inner = dict(enumerate(value[:1])) if isinstance(value, list) else value
    for key in inner if isinstance(inner, dict) else ():
        yield from places(inner[key], (*path, key))


def test_no_damage_to_a_folder_ends_in_a_traceback(starter):
    run = Path("runs/1")
    shutil.copytree(max((FORMAT_1 / "project" / "runs").iterdir()), whole := Path("whole"))
    manifest = json.loads((whole / "manifest.json").read_text("utf-8"))
    damages = [(path.name, text) for path in whole.glob("*.json*") for text in ("", "{}", "[1")]
    for *parents, last in filter(None, places(manifest)):
        if len(parents) < 2 or "results_summary" in parents:
            damaged = copy.deepcopy(manifest)
            functools.reduce(operator.getitem, parents, damaged)[last] = [None]
            damages.append(("manifest.json", json.dumps(damaged)))
    refused = 0
    shutil.copytree(whole, run)
    for name, text in damages:
        (run / name).write_text(text, "utf-8")
        assert "latest" in starter.cli("runs")
        try:
            starter.cli("report", "latest", whole, "--out", "both")
            shutil.rmtree("both")
        except DataError:
            refused += 1
        shutil.copy(whole / name, run)
    assert 20 < refused < len(damages)


def test_keys_of_a_later_release_are_passed_over(starter):
    folder.write(Path("a"), results := synthetic([0.9], 3))
    for name in ("manifest.json", "results.jsonl"):
        text = Path("a", name).read_text("utf-8")
        Path("a", name).write_text(re.sub('"(type|ok|ms|limit)":', r'"later":1,\g<0>', text))
    assert folder.read(Path("a")) == results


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
