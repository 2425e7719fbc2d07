"""init, settings, and the way from a table to a deployed model."""

import csv
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fake_server import Raw
from helpers import REPO, write_csv

from bakeoff import catalog, codehash, plan
from bakeoff.errors import ConfigError, SetupError
from bakeoff.project import dial, template
from bakeoff.servers.dialects import DIALECTS


@pytest.mark.skipif("CI" not in os.environ, reason="params.yaml is the user's to change")
def test_the_shipped_params_are_the_starter_preset():
    assert (REPO / "params.yaml").read_bytes() == (REPO / "conf/preset/starter.yaml").read_bytes()


def test_every_shipped_config_is_valid(starter):
    assert set(catalog.names("server")) >= set(DIALECTS)
    plans = {name: plan.make(dial.applied({}, name)) for name in catalog.names("preset")}
    assert set(plans) >= {"starter", "public", "localjev"}
    p = plans["localjev"].params
    assert len(p.models) * len(p.tasks) * p.samples_per_task * len(p.background_words) == 1200


def test_init_overwrites_nothing(starter, tmp_path):
    mine = [tmp_path / "new" / name for name in ("params.yaml", ".gitignore", "conf/config.yaml")]
    for path in mine:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("mine")
    starter.cli("init", tmp_path / "new")
    assert [path.read_text() for path in mine] == ["mine"] * 3
    assert template.is_project(tmp_path / "new") and "Left as they were" in starter.err


def test_a_preset_shows_what_changes_and_keeps_the_old_file(starter):
    old = catalog.PARAMS.read_bytes()
    dial.save(dial.parse_settings(["model=gemma4_e2b", "request.timeout_s=5"]), "localjev")
    assert "readouts: [auto] -> [json]" in starter.capsys.readouterr().err
    assert [path.read_bytes() for path in Path(".bakeoff/params").iterdir()] == [old]
    params = plan.from_file().params
    assert (params.models, params.request.timeout_s) == (["gemma4_e2b"], 5)
    assert "# How to judge" in catalog.PARAMS.read_text()


@pytest.mark.parametrize("setting", ["sed=1", "seed=x", "margin=5", "models=a", "seed.x=1", "seed"])
def test_a_bad_setting_is_not_saved(starter, setting):
    old = catalog.PARAMS.read_bytes()
    with pytest.raises(ConfigError):
        starter.cli("run", setting)
    assert catalog.PARAMS.read_bytes() == old


def test_a_reader_that_leaves_early_does_not_stop_the_work(starter, server):
    with starter.start(f"bakeoff add-model mine --url {server.url} --id alpha") as process:
        process.stdout.close()
    assert plan.from_file().params.models == ["tfidf", "minilm", "mine"]


def test_a_pilot_saves_nothing_and_proves_nothing(project):
    old = catalog.PARAMS.read_bytes()
    assert "PILOT" in project.cli("run", "--limit", 3, "seed=4")
    assert len(project.rows()) == 3 and catalog.PARAMS.read_bytes() == old


def test_own_data_and_models_replace_the_starters(starter, server):
    starter.plain = False
    starter.add_colours(600, name="no")
    assert "replaces the starter's" in starter.err and "blue 200" in starter.err
    starter.add_model("alpha", server)
    assert "replaces smollm2_135m" in starter.err
    starter.add_model("beta", server)
    p = plan.from_file().params
    assert (p.tasks, p.models, p.speed_models) == (["no"], ["tfidf", "minilm", "alpha", "beta"], [])
    assert (p.background_words, p.cache_policies) == ([0], ["shared-prefix"])
    assert (p.learn, p.race, p.samples_per_task) == (True, True, 2000)


def test_five_commands_lead_from_a_table_to_decisions(starter, server, tmp_path):
    starter.add_colours(450)
    (folder := tmp_path / "empty").mkdir()
    (folder / "mine.csv").write_bytes(Path("colours.csv").read_bytes())

    def bakeoff(command, *words):
        return starter.run(f"bakeoff {command}", *words, cwd=folder)

    bakeoff("add-task colour mine.csv --text text --label label --question", "What colour?")
    bakeoff(f"add-model mine --url {server.url} --id alpha")
    assert "Proven" in bakeoff("run")
    bakeoff("export --model mine")
    measured, server.requests = server.measured, []
    answers = [json.loads(line) for line in bakeoff("decide winner.json mine.csv").splitlines()]
    assert [answer["choice"] for answer in answers] == ["blue", "green", "red"] * 150
    assert measured and all(request in server.measured for request in measured)
    assert answers[0]["probabilities"]["blue"] > 0.9
    assert answers[0]["raw_probabilities"]["blue"] == pytest.approx(0.9)

    api = (
        "from bakeoff.deploy import Decider\nwith Decider('winner.json') as decider:\n"
        "    print(decider.decide('red')['choice'])\n"
        "import sys; print({'dvc', 'hydra', 'omegaconf'} & set(sys.modules))"
    )
    done = subprocess.run([sys.executable, "-c", api], cwd=folder, capture_output=True, text=True)
    assert done.stdout.split() == ["red", "set()"]


def test_errors_puts_likely_mislabels_first_and_runs_no_formula(project, server):
    rows = [[f"thing {n} is red", "red"] for n in range(20)] + [["=cmd is red", "-blue"]]
    write_csv("t.csv", [["text", "label"], *rows])
    project.add_task("colours", "t.csv")
    project.add_model("beta", server)
    server.error_rate = {"beta": 0.3}
    project.infer()
    project.commit()
    project.cli("errors", "--out", "my [mistakes].csv")
    with Path("my [mistakes].csv").open(encoding="utf-8-sig", newline="") as file:
        first, *others = csv.DictReader(file)
    assert (first["text"], first["gold"], first["missed"]) == ("'=cmd is red", "'-blue", "2 of 2")
    assert (first["alpha (logprobs) answer"], first["alpha (logprobs) confidence"]) == (
        "red",
        "0.9",
    )
    assert {row["missed"] for row in others} == {"1 of 2"}
    assert project.git("status", "--short") == "?? colours.csv\n"
    for place in (project.latest() / "errors.csv", "t.csv"):
        with pytest.raises(ConfigError):
            project.cli("errors", "--out", place)


def test_errors_says_where_the_texts_of_another_projects_results_are(project):
    project.infer()
    shutil.rmtree(".bakeoff/private")
    Path("conf/task/colours.yaml").unlink()
    with pytest.raises(ConfigError, match=r"no task 'colours'.*the project that made them"):
        project.cli("errors")


def test_show_prints_the_request_that_was_sent_and_can_send_it(project, server):
    row = project.infer()[0]
    sent, server.requests = server.measured[0], []
    assert json.loads(project.cli("show", row["example_id"])) == sent and not server.requests
    assert '"top_logprobs": [{' in project.cli("show", row["example_id"], "--send")
    assert server.measured == [sent], server.requests


def test_a_hub_file_is_pinned_by_commit_and_checksum(starter, server, monkeypatch):
    import huggingface_hub

    found = huggingface_hub.HfFileMetadata("c" * 40, "e" * 64, server.url, 1, None)
    asked = []
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", lambda u: asked.append(u) or found)
    starter.cli("add-model", "m", "--gguf", "https://huggingface.co/org/repo/blob/main/q4/m.gguf")
    pin = catalog.model("m").gguf
    assert (pin.repo, pin.path, pin.commit, pin.sha256) == (
        "org/repo",
        "q4/m.gguf",
        "c" * 40,
        "e" * 64,
    )
    assert asked[0].endswith("org/repo/resolve/main/q4/m.gguf")


def test_a_refusal_of_the_artificial_example_is_quoted(project, server):
    server.script = lambda *_: Raw(422, b"unknown field reasoning_effort")
    with pytest.raises(SetupError, match="It said: unknown field reasoning_effort"):
        project.infer()


def test_imports_run_one_way():
    asking = ("servers", "measure", "candidates")
    barred = {
        "scoring": (*asking, "report"),
        "report": asking,
        "data": (*asking, "scoring"),
        **dict.fromkeys(("servers", "candidates"), ("scoring", "report", "stages", "deploy")),
        "measure": ("stages", "deploy"),
    }
    for package, others in barred.items():
        source = "".join(p.read_text("utf-8") for p in (codehash.PACKAGE / package).rglob("*.py"))
        assert not [other for other in others if f"bakeoff.{other}" in source], package
