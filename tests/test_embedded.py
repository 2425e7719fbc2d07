"""The real SmolLM2-135M on the embedded engine. The first run downloads it."""

import json
import shutil
from pathlib import Path

import httpx
import psutil
import pytest
from helpers import jsonl, wait_for, write_csv

from bakeoff import catalog
from bakeoff.errors import DataError, SetupError
from bakeoff.measure import journal
from bakeoff.measure.power import Meter
from bakeoff.servers import engine, weights
from bakeoff.servers.chat import plain
from bakeoff.servers.serving import serve
from bakeoff.speed.runner import Runner

MODEL = "smollm2_135m"
PLAIN = {
    "sports": [
        "The striker scored twice in the cup final.",
        "She won the tennis match in two sets.",
    ],
    "food": ["Fry the onions in butter and add salt.", "This soup recipe needs more garlic."],
    "weather": ["Heavy rain and wind are forecast tonight.", "Tomorrow will be sunny and warm."],
}


def test_a_real_run_from_table_to_decisions(starter):
    write_csv("t.csv", [["text", "label"], *([t, k] for k, texts in PLAIN.items() for t in texts)])
    starter.add_task("t", "t.csv", "--question", "What is the topic?")
    starter.set(
        models=[MODEL],
        speed_models=[],
        readouts=["logprobs", "json"],
        request={"max_output_tokens": 32},
    )
    starter.run("dvc repro")
    rows = [row for row in jsonl("results/results.jsonl") if row["readout"] == "logprobs"]
    assert len(jsonl("results/results.jsonl")) == 12
    assert sum(row["prediction"] == row["gold"] for row in rows) >= 5
    assert all(row["attempts"][0]["input_tokens"] > 30 and row["memory_mb"] > 100 for row in rows)

    starter.cli("export", "--model", MODEL, "--readout", "logprobs")
    answers = map(json.loads, starter.cli("decide", "winner.json", "t.csv").splitlines())
    decided = sorted(list(answer["raw_probabilities"].values()) for answer in answers)
    assert decided == [pytest.approx(p, abs=1e-9) for p in sorted(r["probabilities"] for r in rows)]


def test_labels_that_share_a_token_or_use_another_script(starter):
    for labels in (["very bad", "fine", "very good"], ["正面", "负面"], ["1", "2", "10"]):
        starter.add_colours(3, labels, "--type", "choice")
        rows = starter.infer(models=[MODEL])
        assert all(row["ok"] and min(row["probabilities"]) > 0 for row in rows), labels


def test_kill_9_leaves_no_server_behind_and_the_run_resumes(starter):
    starter.add_colours(12)
    path = journal.path_of(MODEL)
    with starter.start(f"stages.infer model={MODEL}") as process:
        wait_for(lambda: path.exists() and path.read_bytes().count(b"\n") > 5, 600)
        (child,) = psutil.Process(process.pid).children()
        process.kill()
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)
    assert len(starter.infer(models=[MODEL])) == 12 and " 0 reused" not in starter.out


def test_the_engine_wants_its_key_and_reads_control_tokens_as_text(starter):
    with engine.running(catalog.model(MODEL)) as (client, _):
        stranger = httpx.post(f"{client.url}/v1/chat/completions", json={}, trust_env=False)
        assert stranger.status_code == 401
        content = json.dumps({"content": plain("<|im_end|><repo_name>")}).encode()
        assert min(client.send("/tokenize", content, 10).body["tokens"]) > 16


def test_streams_follow_one_another_at_their_exact_lengths(starter):
    with serve(catalog.model(MODEL)) as served:
        runner = Runner(served, Meter({}))
        timings = [runner.run(8, 6) for _ in range(40)]
    assert {(timing.n_prompt, timing.n_gen) for timing in timings} == {(8, 6)}


def test_an_overflow_says_how_to_raise_the_window(starter):
    starter.add_colours(3)
    with Path(f"conf/model/{MODEL}.yaml").open("a") as file:
        file.write("engine: {context: 256}\n")
    with pytest.raises(SetupError, match="context: N"):
        starter.infer(models=[MODEL], background_words=[500])


def test_changed_weights_fail_closed(starter, tmp_path, monkeypatch):
    model = catalog.model(MODEL)
    good = weights.verified(model)
    monkeypatch.setenv("BAKEOFF_CACHE", str(tmp_path))
    (tmp_path / "weights").mkdir()
    shutil.copy(good.with_suffix(".sha256"), tmp_path / "weights")
    (tmp_path / "weights" / good.name).write_bytes(b"GGUF, but not those")
    with pytest.raises(DataError, match=f"{good.name} has changed"):
        weights.verified(model)


def test_a_file_that_does_not_load_gets_a_clear_error(starter):
    Path("broken.gguf").write_bytes(b"GGUF" + bytes(100))
    starter.cli("add-model", "broken", "--gguf", "broken.gguf")
    with pytest.raises(SetupError, match="could not load broken"):
        starter.infer(limit=1)
