"""The race against scripted models, counted in the requests that their server receives."""

import io
import itertools
import sys
import time

import pytest
from fake_server import Raw, is_measured, target_of

from bakeoff.errors import ServerFault, SetupError

ROWS = 900


@pytest.fixture
def race(starter, serve):
    """`alpha` is good and `beta` is poor and slower, on a server that swaps them on demand."""
    server = serve("llamacpp", ["alpha", "beta", "gamma"], error_rate={"alpha": 0.1, "beta": 0.6})
    server.script = lambda request, _: time.sleep(0.004 * (request["model"] != "alpha"))
    starter.add_colours(ROWS)
    for name in ("alpha", "beta"):
        starter.add_model(name, server)
    starter.set(race=True, samples_per_task=ROWS)
    return server


def counts(rows):
    return {
        model: sum(row["model"] == model for row in rows) for model in {r["model"] for r in rows}
    }


def verdict(project):
    found = project.read("summary.json")["verdicts"][0]
    return found["status"], found["model"]


def test_a_hopeless_candidate_leaves_early_and_a_rerun_asks_nothing(starter, race):
    rows = starter.infer()
    assert verdict(starter) == ("proven", "alpha") and not starter.read("manifest.json")["partial"]
    assert counts(rows)["beta"] < 100 and len(race.measured) == len(rows) < ROWS + 100
    race.stop()
    assert starter.infer() == rows


def test_a_model_added_later_is_raced_against_stored_answers(starter, race):
    before = counts(starter.infer())
    race.error_rate["gamma"] = 0.7
    starter.add_model("gamma", race)
    race.requests.clear()
    after = counts(starter.infer())
    assert verdict(starter) == ("proven", "alpha") and after["gamma"] < 100
    assert len(race.measured) == sum(after.values()) - sum(before.values())


def test_an_outage_ends_where_an_unbroken_race_would(starter, race):
    slow = race.script
    race.script = lambda *both: Raw(503) if len(race.measured) > 47 else slow(*both)
    with pytest.raises(ServerFault):
        starter.infer()
    assert starter.read("manifest.json")["partial"]
    race.script = slow
    resumed = counts(starter.infer())
    assert verdict(starter) == ("proven", "alpha")
    assert resumed["beta"] == pytest.approx(counts(starter.infer(trial=2))["beta"], rel=0.5)


def test_a_model_that_is_slow_to_load_gets_few_turns_and_no_load_in_its_times(starter, race):
    race.error_rate = {"alpha": 0.2, "beta": 0.17}
    loaded = []

    def load(request, reply):
        if loaded[-1:] != [request["model"]]:
            loaded.append(request["model"])
            time.sleep(0.3)

    race.script = load
    rows = starter.infer()
    assert len(loaded) <= 10 and max(row["elapsed_ms"] for row in rows) < 300


def test_a_server_that_holds_one_model_is_swapped_once(starter, race):
    race.models = ["alpha"]
    with pytest.raises(SetupError, match="Load beta next"):
        starter.infer()
    assert verdict(starter)[0] != "proven", "a rival has not been heard"
    race.models = ["beta"]
    rows = starter.infer()
    assert verdict(starter) == ("proven", "alpha") and counts(rows)["beta"] < 100
    asked = [request["model"] for request in race.measured]
    assert [model for model, _ in itertools.groupby(asked)] == ["alpha", "beta"]


def test_the_models_of_a_sweep_race_each_other(starter, race):
    starter.run("stages.infer -m model=alpha,beta")
    assert verdict(starter) == ("proven", "alpha") and counts(starter.rows())["beta"] < 100


def test_a_larger_sample_only_appends(starter, race):
    few = starter.infer(race=False, samples_per_task=30, models=["alpha"])
    more = starter.infer(race=False, samples_per_task=60, models=["alpha"])
    assert more[:30] == few and [row["rank"] for row in more] == list(range(60))


def test_a_terminal_shows_the_standings_and_a_log_no_control_codes(starter, race, monkeypatch):
    starter.infer()
    assert "beta (logprobs): 20 rows" in starter.err and "\x1b" not in starter.err

    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    starter.infer(trial=2)
    shown = terminal.getvalue()
    assert all(part in shown for part in ("Standing", "beta (logprobs)", "ruled out", "left"))


def test_an_error_about_a_row_names_it(starter, race):
    def impostor(request, reply):
        return (
            reply | {"model": "x"} if is_measured(request) and "red" in target_of(request) else None
        )

    race.script = impostor
    with pytest.raises(SetupError, match=r"Row colours:\w{16}: Another model"):
        starter.infer()
