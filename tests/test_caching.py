"""No time comes from a server's cache of the whole prompt, and no answer changes for it."""

import json
import shutil

import pytest
from chatting import case, spec_of
from chatting import on as on
from fake_server import Raw, is_measured, target_of, text_of
from helpers import jsonl

from bakeoff.candidates.chat import caching
from bakeoff.measure import journal
from bakeoff.measure.conditions import Monitor

WORD_MS = 1
LEAST_MS = 8 * WORD_MS  # the words of a row and its question, which are never shared


def sensitive(request, reply):
    """As with a real model, any other word in the prompt moves the probabilities a little."""
    for entry in reply["choices"][0].get("logprobs", {}).get("content", []):
        entry["top_logprobs"][1]["logprob"] -= sum(text_of(request).encode()) % 97 / 1000


@pytest.fixture(params=[(p, r) for p in ("shared-prefix", "bust-prefix") for r in (False, True)])
def cached(request, starter, on):
    policy, reports = request.param
    server = on("vllm", cache=[], reports_cache=reports, word_s=WORD_MS / 1000, script=sensitive)
    starter.set(cache_policies=[policy], samples_per_task=3, request={"warmups": 1})
    return server


def answers(rows):
    assert min(row["elapsed_ms"] for row in rows) >= LEAST_MS
    return {row["example_id"]: row["probabilities"] for row in rows}


def test_a_prompt_that_was_sent_before_is_timed_afresh_with_the_same_answer(
    starter, cached, monkeypatch
):
    first = answers(starter.infer())
    assert len(cached.measured) == 3, "a first run sends nothing twice"
    tokens = starter.read("summary.json")["cells"][0]["input_tokens"]

    shutil.rmtree(".bakeoff")
    real = Monitor.read
    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "read", lambda self: type(real(self))(on_battery=True))
        rows = starter.infer()
    assert answers(rows) == first
    assert [attempt["kind"] for attempt in rows[0]["attempts"]] == ["untimed", "first"]
    assert starter.read("summary.json")["cells"][0]["input_tokens"] <= tokens + 3

    assert answers(starter.infer(retime=True)) == first and len(cached.measured) == 15
    starter.cli(
        "add-model", "twin", "--url", cached.url.replace("127.0.0.1", "localhost"), "--id", "alpha"
    )
    assert answers(starter.infer(models=["twin"])) == first


def test_a_second_trial_is_timed_afresh_although_nothing_is_remembered(starter, cached, tmp_path):
    starter.infer()
    shutil.rmtree(tmp_path / "locks" / "sent")
    assert len(answers(starter.infer(trial=2))) == 3


def test_what_decide_has_sent_is_timed_afresh_and_judged_as_it_answered(starter, cached):
    starter.infer(samples_per_task=1)
    starter.cli("export", "--model", "alpha")
    before = len(cached.measured)
    decided = list(
        map(json.loads, starter.cli("decide", "winner.json", "colours.csv").splitlines())
    )
    assert len(cached.measured) == before + 12
    given = [list(answer["probabilities"].values()) for answer in decided]
    assert all(each in given for each in answers(starter.infer()).values())


def test_a_request_that_is_sent_again_after_a_fault_is_timed_afresh(starter, cached):
    def once(request, reply):
        if is_measured(request) and target_of(request) not in failed:
            failed.add(target_of(request))
            return Raw(500)
        return sensitive(request, reply)

    failed, cached.script = set(), once
    rows = starter.infer()
    assert [a["kind"] for a in rows[0]["attempts"]] == ["server_fault", "untimed", "first"]
    journal.path_of("alpha").unlink()
    assert answers(rows) == answers(starter.infer())


def test_a_server_that_reports_no_use_of_its_cache_is_asked_once(starter, on):
    server = on("vllm", script=lambda _, reply: reply["usage"].update(cached_tokens=0))
    starter.infer()
    starter.infer(trial=2)
    assert len(server.measured) == 24


def test_a_long_shared_prefix_is_not_taken_for_the_whole_prompt(starter, on):
    server = on("llamacpp", cache=[], reports_cache=True)
    starter.add_colours(120)
    starter.set(learn=True)
    starter.cli("add-variant", "colours", "shown", "--shots", 12)
    starter.infer(variant="shown", samples_per_task=6)
    attempts = [a for row in jsonl(starter.latest() / "results.jsonl") for a in row["attempts"]]
    assert all(a["cached_tokens"] > 0.95 * a["input_tokens"] for a in attempts)
    assert len({text_of(request) for request in server.measured}) == len(server.measured)
    assert [attempt["kind"] for attempt in attempts] == ["first"] * 6


def test_the_memory_of_prompts_is_bounded_and_holds_no_text(server, monkeypatch, tmp_path):
    monkeypatch.setattr(caching, "FILE_BYTES", 32)
    spec, cases = spec_of(server), [case(text=f"Secret {n}") for n in range(2000)]
    assert not any(caching.note(spec, each) for each in cases)
    assert caching.note(spec, cases[-1])
    # The files fill unevenly, so a few of the oldest may still be known.
    assert sum(caching.note(spec, each) for each in cases[:100]) < 50
    kept = b"".join(path.read_bytes() for path in (tmp_path / "locks" / "sent").iterdir())
    assert len(kept) <= 256 * 32 and b"Secret" not in kept


def test_a_memory_that_cannot_be_written_counts_every_prompt_as_sent(server, tmp_path):
    (tmp_path / "locks").write_text("a file in the way")
    assert caching.note(spec_of(server), case())
