"""A winner on the embedded llama.cpp."""

import time

import psutil
import pytest

from bakeoff.deploy import Decider, member
from bakeoff.errors import SetupError
from bakeoff.servers import engine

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
