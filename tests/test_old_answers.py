"""Which of the answers in a journal of version 1 are taken, and which are asked again."""

import json
import zlib

import pytest
from helpers import jsonl
from test_upgrade import FIXTURE, SECOND, figures
from test_upgrade import old as old
from test_upgrade import server as server

from bakeoff.measure import journal
from bakeoff.migrations.chat import read_alike
from bakeoff.project.upgrade import upgrade
from bakeoff.records import Answer, Attempt


def rewrite(**changes):
    """Change every answer of alpha's, as if 0.1.0 had been given other replies."""
    header, *lines = jsonl(journal.path_of("alpha"))
    for line in lines:
        if ":" not in line["key"]:
            attempts = [each | changes.get("attempt", {}) for each in line["value"]["attempts"]]
            line["value"] |= changes.get("answer", {}) | {"attempts": attempts}
        raw = json.dumps(line["value"]).encode()
        line["crc"] = zlib.crc32(raw, zlib.crc32(line["key"].encode()))
    journal.path_of("alpha").write_text("".join(f"{json.dumps(x)}\n" for x in [header, *lines]))
    upgrade()


def test_an_answer_with_an_unseen_label_is_asked_again(old, server):
    rewrite(answer={"probabilities": [0.0, 0.5, 0.5], "unseen_labels": 1})
    rows = old.infer()
    assert "60 answers new" in old.out and all(min(row["probabilities"]) > 0 for row in rows)
    # Only under shared-prefix were these very prompts sent before.
    timed_again = {(row["cache_policy"], len(row["attempts"])) for row in rows}
    assert timed_again == {("bust-prefix", 1), ("shared-prefix", 2)}


def test_a_time_from_a_cache_of_the_whole_prompt_is_taken_again(old, server):
    rewrite(attempt={"input_tokens": 100, "cached_tokens": 99})
    old.infer(cache_policies=["shared-prefix"])
    assert "30 answers new" in old.out


def test_with_its_server_down_a_project_replays_every_answer_in_its_old_words(old, server):
    rewrite(answer={"probabilities": [0.0, 0.5, 0.5], "unseen_labels": 1})
    server.stop()
    rows = old.infer()
    assert [row["probabilities"] for row in rows] == [[0, 0.5, 0.5]] * 60
    assert {setup["code"] for setup in old.read("manifest.json")["setups"]} == {"logprobs 1"}
    server.start()
    old.infer()
    assert "60 answers new" in old.out


def test_with_its_server_down_a_project_gives_its_old_figures(old, server):
    upgrade()
    server.stop()
    old.infer()
    assert figures(old.latest()) == figures(FIXTURE / "runs" / SECOND)


@pytest.mark.parametrize(
    ("readout", "labels", "stored", "alike"),
    [
        ("logprobs", ["science", "sports"], {"probabilities": [0.9, 0.1], "label_mass": 0.9}, True),
        (
            "logprobs",
            ["science", "sports"],
            {"probabilities": [0.9, 0.1], "label_mass": 0.4},
            False,
        ),
        ("logprobs", ["наука", "новости"], {"probabilities": [0.9, 0.1], "label_mass": 0.9}, False),
        ("logprobs", ["正面", "负面"], {"probabilities": [0.6, 0.4], "label_mass": 0.1}, True),
        ("json", "abc", {"attempts": [Attempt(finish_reason="length", output_tokens=256)]}, True),
        (
            "json",
            "a" * 40,
            {"attempts": [Attempt(finish_reason="length", output_tokens=256)]},
            False,
        ),
        ("json", "a" * 40, {"attempts": [Attempt(finish_reason="stop", output_tokens=200)]}, True),
        ("systemone", "ab", {"attempts": [Attempt(status=502), Attempt(status=200)]}, False),
    ],
)
def test_what_a_fix_may_have_changed(readout, labels, stored, alike):
    assert read_alike(readout, labels, Answer(ok=True, elapsed_ms=1, **stored)) is alike
