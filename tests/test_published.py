"""Sampling and metrics against LocalJev's published run."""

import json
import shutil

import pytest
from helpers import jsonl

from bakeoff.files import sha256
from bakeoff import plan
from bakeoff.project import dial


def draw(**changes):
    return plan.make(dial.applied(changes, "localjev")).draw().examples


def test_the_public_suite_is_the_published_one(starter, published):
    ours = [
        {
            "id": example.id,
            "gold": example.gold,
            "stateHash": {str(words): sha256(state) for words, state in example.states.items()},
            **(
                {"optionOrder": [example.question.labels[i] for i in example.question.order]}
                if example.task == "ag_news"
                else {}
            ),
        }
        for example in draw()
    ]
    assert len(ours) == 120 and ours == jsonl(published / "suite.jsonl")


def test_a_larger_public_sample_keeps_the_long_inputs(starter, mirror):
    larger = {example.id: example for example in draw(samples_per_task=60)}
    targets = [example.text for example in larger.values()]
    changed = [example for example in draw() if larger[example.id] != example]
    # Only where a background passage has become a target, and must now be skipped.
    assert len(changed) < 6
    assert all(
        any(text[:60] in e.states[2048] for text in targets if text != e.text) for e in changed
    )


def test_scoring_gives_the_published_figures(starter, published):
    folder = starter.root / "theirs"
    folder.mkdir()
    shutil.copy(published / "e2b-results.jsonl", folder / "results.jsonl")
    manifest = {"expectedResults": 240, "config": {"cacheMode": "bust-prefix"}}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    starter.cli("report", folder)
    assert json.loads((folder / "manifest.json").read_text()) == manifest
    ours = json.loads((folder / "bakeoff" / "summary.json").read_text())
    theirs = json.loads((published / "e2b-summary.json").read_text())

    quality = {"macro_f1": "macroF1", "mae": "scoreMAE", "wilson": "effectiveAccuracy95Wilson"}
    quality |= {name: name for name in ("total", "valid", "correct", "brier", "nll", "ece")}
    timing = {"p50_ms": "latencyP50Ms", "p95_ms": "latencyP95Ms", "mean_ms": "latencyMeanMs"}
    timing |= {"retried": "retriedRequests", "additional_attempts": "additionalAttempts"}
    lengths = {cell["backgroundWords"]: cell for cell in theirs["cells"]}
    assert len(ours["cells"]) == 6
    for cell in ours["cells"]:
        expected = lengths[cell["background_words"]]["tasks"][cell["task"]]
        assert cell["confusion"] == expected["confusion"]
        for name, their_name in quality.items():
            assert cell[name] == pytest.approx(expected[their_name], abs=1e-9), name
    for key in ours["overall"]:
        expected = lengths[key["background_words"]]["timing"]
        assert key["total"] - key["valid"] == expected["failures"]
        for name, their_name in timing.items():
            assert key[name] == pytest.approx(expected[their_name], abs=0.001), name
    (effect,) = ours["background_effects"]
    counts = ("valid_pairs", "prediction_changed", "correct_to_wrong", "wrong_to_correct")
    assert [effect[name] for name in counts] == list(theirs["paired"].values())
