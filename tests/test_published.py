"""Sampling and metrics against LocalJev's published run."""

import json
import shutil

import pytest
from helpers import drawn, jsonl

from bakeoff import plan
from bakeoff.files import sha256
from bakeoff.project import dial


def draw(**changes):
    items = drawn(plan.make(dial.applied(changes, "localjev")))
    return {
        short.example.id: (short, long) for short, long in zip(items[::2], items[1::2], strict=True)
    }


def test_the_public_suite_is_the_published_one(starter, published):
    ours = [
        {
            "id": name,
            "gold": short.example.gold,
            "stateHash": {str(item.words): sha256(item.case.state) for item in (short, long)},
            **(
                {"optionOrder": [short.wording.labels[i] for i in short.case.question.order]}
                if short.example.task == "ag_news"
                else {}
            ),
        }
        for name, (short, long) in draw().items()
    ]
    assert len(ours) == 120 and ours == jsonl(published / "suite.jsonl")


def test_a_larger_public_sample_keeps_the_long_inputs(starter, mirror):
    larger = draw(samples_per_task=60)
    targets = [short.text for short, _ in larger.values()]
    changed = [long for name, (_, long) in draw().items() if larger[name][1].case != long.case]
    # Only where a background passage has become a target, and must now be skipped.
    assert len(changed) < 6
    assert all(
        any(text[:60] in e.case.state for text in targets if text != e.text) for e in changed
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
