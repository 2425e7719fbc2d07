"""Scripted members: the first is sure and right on 60% of rows, and guesses on the rest."""

import json
import statistics
import time
from pathlib import Path

import pytest
from fake_server import target_of
from helpers import COLOURS
from hesitant_server import Hesitant, is_easy

from bakeoff.candidates import cascade
from bakeoff.candidates.base import Training
from bakeoff.deploy import Decider
from bakeoff.errors import BakeoffError, ConfigError
from bakeoff.records import Question


@pytest.fixture
def members(starter, serve):
    first = Hesitant("llamacpp", ["fast"])
    then = serve("llamacpp", ["slow"], error_rate={"slow": 0.05})
    starter.add_colours(600)
    starter.add_model("fast", first)
    starter.add_model("slow", then)
    starter.set(learn=True, samples_per_task=200)
    starter.cli("add-model", "both", "--cascade", "fast,slow")
    yield first, then
    first.stop()
    first.release()


def of(model, rows):
    return {row["example_id"]: row for row in rows if row["model"] == model}


def accuracy(rows):
    return statistics.fmean(row["prediction"] == row["gold"] for row in rows.values())


def test_the_seconds_accuracy_for_the_rows_passed_on_and_the_same_when_deployed(starter, members):
    rows = starter.infer()
    fast, slow, both = (of(name, rows) for name in ("fast", "slow", "both"))
    assert accuracy(both) >= accuracy(slow) - 0.02 > accuracy(fast) + 0.1
    passed_on = {name for name, row in both.items() if row["decided_by"] == "slow"}
    assert 0.25 < len(passed_on) / len(both) < 0.5
    for name, row in both.items():
        extra = slow[name]["elapsed_ms"] if name in passed_on else 0
        assert row["elapsed_ms"] == pytest.approx(fast[name]["elapsed_ms"] + extra, abs=0.002)
    for server in members:
        asked = list(map(target_of, server.measured))
        assert len(asked) == len(set(asked)), "stored answers are reused"

    starter.cli("export", "--model", "both")
    answers = map(json.loads, starter.cli("decide", "winner.json", "colours.csv").splitlines())
    deployed = {(a["decided_by"], *a["probabilities"].values()) for a in answers}
    assert {(row["decided_by"], *row["probabilities"]) for row in both.values()} <= deployed


def test_alone_in_the_field_it_asks_the_second_only_where_the_first_is_unsure(starter, members):
    rows = starter.infer(models=["both"])
    setup = starter.read("manifest.json")["setups"][0]
    passed_on = sum(row["decided_by"] == "slow" for row in rows)
    assert len(members[1].measured) == setup["training_rows"] + passed_on < 256 + len(rows) / 2


def test_rows_picked_by_a_cascade_are_not_its_members_rows_in_a_race(starter, members):
    starter.infer(models=["both"])
    ranks = [row["rank"] for row in of("slow", starter.infer(race=True)).values()]
    assert ranks == list(range(len(ranks)))


def test_with_the_second_down_an_unsure_guess_is_never_the_answer(starter, members):
    starter.infer(models=["both"], samples_per_task=20)
    starter.cli("export", "--model", "both")
    texts = (f"Thing {n} is red" for n in range(50))
    hard = next(t for t in texts if not is_easy({"state": f"TARGET:\n{t}\nEND TARGET"}))
    with Decider("winner.json") as decider:
        assert decider.decide(hard)["decided_by"] == "slow"
        members[1].stop()
        with pytest.raises(BakeoffError):
            decider.decide(hard)


def test_stored_training_answers_suggest_a_cascade(starter, members):
    members[1].script = lambda *_: time.sleep(0.02)
    starter.infer(models=["fast", "slow"], samples_per_task=40)
    (hint,) = starter.read("manifest.json")["cascade_hints"]
    assert (hint["first"], hint["then"]) == ("fast", "slow") and hint["passed_on"] < 0.6
    assert len(members[1].measured) == hint["rows"] + 40, "the hint cost no request"


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        ("[both, slow]", {}, "neither is itself"),
        ("[fast, nobody]", {}, "Unknown model 'nobody'"),
        ("[fast, slow]", {"learn": False}, "needs training rows"),
    ],
)
def test_a_cascade_that_cannot_work_is_refused_at_once(starter, members, text, settings, message):
    Path("conf/model/both.yaml").write_text(f"cascade: {text}\n")
    with pytest.raises(ConfigError, match=message):
        starter.infer(**settings)
    assert not members[0].measured


def test_the_threshold_is_the_least_passing_on_that_keeps_the_best_accuracy():
    def chosen(gold, first, costs=None):
        question = Question(type="choice", text="?", labels=COLOURS[:2], order=[0, 1], costs=costs)
        first = [p and [1 - p, p] for p in first]
        return cascade.choose(Training(question, [], gold, []), first, [[0.9, 0.1]] * len(gold))

    found = chosen([0, 0, 1, 0, 0], [None, 0.6, 0.8, 0.1, 0.05])
    assert (found.passed_on, found.accuracy) == (0.4, pytest.approx(1))
    assert found.threshold == pytest.approx(0.7)
    # Passing on the three least sure would mend two rows and spoil one, which costs five.
    assert chosen([1, 0, 0, 0], [0.55, 0.6, 0.7, 0.001]).passed_on == 0.75
    assert chosen([1, 0, 0, 0], [0.55, 0.6, 0.7, 0.001], costs=[1, 5]).passed_on == 0
