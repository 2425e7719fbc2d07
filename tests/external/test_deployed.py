"""A winner on real llama.cpp: the embedded engine, and llama-server."""

import time

import psutil
import pytest

from bakeoff import catalog
from bakeoff.deploy import Decider, flight, member, repeats
from bakeoff.errors import SetupError
from bakeoff.servers import engine, weights

pytestmark = pytest.mark.external
VANS = [f"Van {n} is {'very ' * (n % 5)}red" for n in range(24)]


@pytest.fixture
def forgetful(monkeypatch):
    """So that equal answers are the model's own."""
    monkeypatch.setattr(repeats, "KEPT", 0)


def test_answers_do_not_depend_on_what_came_before_nor_on_a_restart(starter, forgetful):
    starter.add_colours(3)
    starter.infer(models=["smollm2_135m"], cache_policies=["shared-prefix"])
    starter.cli("export", "--model", "smollm2_135m")
    texts = ["The van is red", "The van is red, or so they say", "Grass", "The van is blue"]
    with Decider("winner.json") as decider:
        answers = decider.decide_many(texts)
        assert decider.decide_many(texts[::-1]) == answers[::-1]
        (pid,) = engine.open_now()
        psutil.Process(pid).kill()
        time.sleep(0.2)
        with pytest.raises(SetupError, match="has stopped"):
            decider.check()
        time.sleep(member.RETRY_S)
        assert decider.decide(texts[1]) == answers[1]


@pytest.mark.parametrize("policy", ["shared-prefix", "bust-prefix"])
def test_a_long_text_gets_one_answer_whatever_is_in_the_engines_cache(starter, forgetful, policy):
    starter.add_colours(3)
    starter.infer(models=["smollm2_135m"], cache_policies=[policy])
    starter.cli("export", "--model", "smollm2_135m")
    with Decider("winner.json") as decider:
        start = "The van is " + "very " * 250

        def after(earlier, text):
            return decider.answers([earlier, text])[1]

        assert after(start, start).probabilities == after("Grass", start).probabilities
        # So long that, after another text, its last token is left over from the micro-batches.
        read = after("Grass", start).attempts[0].tokens_read
        text = start + "very " * ((1 - read) % engine.REPEATABLE_MICRO_BATCH)
        left_over = after("Grass", text)
        assert len(left_over.attempts) == (3 if policy == "shared-prefix" else 1)
        assert left_over.probabilities == after(f"{text}red", text).probabilities


@pytest.fixture
def on_llama_server(starter, launch, port, monkeypatch):
    """Exports a winner on a server that batches, and makes the trial of several start at once."""
    monkeypatch.setattr(flight, "TRIAL_AFTER_ROWS", flight.TRIAL_ROWS)
    monkeypatch.setattr(flight, "TRIAL_AFTER_S", 0)
    monkeypatch.setattr(flight, "GAIN", 0)  # so that only the answers can rule several out
    url, gguf = f"http://127.0.0.1:{port}", weights.verified(catalog.model("smollm2_135m"))
    flags = ["-m", gguf, "--port", port, "-c", 2048, "-np", 4, "-t", 1, "--alias", "smol"]
    launch("llama-server", *flags, ready=f"{url}/health")
    starter.add_colours(3)
    starter.cli("add-model", "real", "--url", url, "--id", "smol")

    def export(policy):
        starter.infer(models=["real"], cache_policies=[policy])
        starter.cli("export", "--model", "real")

    return export


def test_a_server_that_batches_and_caches_gives_a_repeated_text_its_first_answer(on_llama_server):
    on_llama_server("shared-prefix")
    with Decider("winner.json") as decider:
        together = decider.decide_many(VANS)
        assert [decider.decide(text) for text in VANS[:-9:-1]] == together[:-9:-1]


def test_a_server_without_its_cache_repeats_itself_after_a_new_start(on_llama_server):
    on_llama_server("bust-prefix")
    with Decider("winner.json", in_flight=1) as decider:
        first = decider.decide_many(VANS[:8])
    with Decider("winner.json", in_flight=1) as decider:
        assert decider.decide_many(VANS[7::-1]) == first[::-1]
