"""A winner on real llama.cpp: the embedded engine, and llama-server."""

import time

import psutil
import pytest

from bakeoff import catalog
from bakeoff.deploy import Decider, flight, member
from bakeoff.errors import SetupError
from bakeoff.servers import engine, weights

pytestmark = pytest.mark.external


def test_answers_do_not_depend_on_what_came_before_nor_on_a_restart(starter):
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


def test_a_server_that_batches_gives_each_text_its_lone_answer(starter, launch, port, monkeypatch):
    monkeypatch.setattr(flight, "TRIAL_AFTER_ROWS", flight.TRIAL_ROWS)
    monkeypatch.setattr(flight, "TRIAL_AFTER_S", 0)
    monkeypatch.setattr(flight, "GAIN", 0)  # so that only the answers can rule several out
    url, gguf = f"http://127.0.0.1:{port}", weights.verified(catalog.model("smollm2_135m"))
    flags = ["-m", gguf, "--port", port, "-c", 2048, "-np", 4, "-t", 1, "--alias", "smol"]
    launch("llama-server", *flags, ready=f"{url}/health")
    starter.add_colours(3)
    starter.cli("add-model", "real", "--url", url, "--id", "smol")
    starter.infer(models=["real"])
    starter.cli("export", "--model", "real")
    texts = [f"Van {n} is {'very ' * (n % 5)}red" for n in range(24)]
    with Decider("winner.json") as decider:
        together = decider.decide_many(texts)
        alone = [decider.decide(text) for text in texts[-8:]]
        assert alone == together[-8:]
