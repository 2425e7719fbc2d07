"""What reruns, through real DVC, counted in the requests that a server receives."""

import json
import os
import shutil
import signal

import pytest
from fake_server import target_of
from helpers import jsonl, wait_for

from bakeoff import codehash


def replace_in(path, old, new):
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")


@pytest.fixture
def repro(project, server):
    """Runs `dvc repro` on a copy of the package, and returns the requests that it measured."""
    project.package = project.root.parent / "site" / "bakeoff"
    shutil.copytree(codehash.PACKAGE, project.package)
    project.env = {"PYTHONPATH": str(project.package.parent)}
    project.set(background_words=[0, 30], samples_per_task=6, cache_policies=["bust-prefix"])

    def run(*flags):
        server.requests.clear()
        project.out = project.run("dvc repro", *flags, env=project.env)
        assert server.measured or not server.requests, "a run with nothing to ask sends nothing"
        return server.measured

    return run


def results(project):
    return jsonl(project.root / "results" / "results.jsonl")


def test_changes_that_cannot_alter_an_answer_send_no_request(project, repro):
    assert len(repro()) == 12
    assert "12 answers new, 0 reused" in project.out
    kept = {path.name for path in project.latest().iterdir()}
    assert kept >= {"manifest.json", "results.jsonl", "warmups.jsonl", "summary.json"}
    assert kept >= {"report.md", "report.html", "metrics"}

    replace_in(project.package / "servers/client.py", "\nclass ", "\n# A remark.\nclass ")
    assert repro() == []
    assert project.out.count("Running stage") == 1

    for module in project.package.rglob("*.py"):  # as after a refactor of everything
        module.write_text(module.read_text("utf-8") + "\nRENAMED = 1\n", "utf-8")
    replace_in(project.package / "report/report.md.jinja", "# Bake-off", "# Another title")
    before = {row["example_id"]: row["gold"] for row in results(project)}
    table = project.root / "colours.csv"
    table.write_bytes(table.read_bytes().replace(b",red", b",green"))
    assert repro() == []
    assert "0 answers new, 12 reused" in project.out
    assert project.read("report.md").startswith("# Another title")
    after = {row["example_id"]: row["gold"] for row in results(project)}
    assert after == {key: min(gold, 1) for key, gold in before.items()} != before


def test_a_stages_code_is_all_that_it_imports():
    def reached(stage):
        found = codehash.reached(f"bakeoff.stages.{stage}")
        return {path.relative_to(codehash.PACKAGE).as_posix() for path in found}

    assert reached("score") >= {"report/tracking.py", "text.py", "scoring/metrics.py"}
    assert reached("infer") >= {"measure/race.py", "candidates/head.py"}  # imported late
    assert "report/report.md.jinja" in reached("report")
    assert not any(name.startswith(("report/", "scoring/")) for name in reached("sample"))


def test_only_new_inputs_and_models_are_asked(project, server, repro):
    first = repro()
    project.add_model("beta", server)
    assert [request["model"] for request in repro()] == ["beta"] * 12

    project.set(models=["alpha"], samples_per_task=8, background_words=[0, 30, 60])
    asked = repro()
    assert len(asked) == 2 * 3 + 6
    seen = {request["messages"][1]["content"] for request in first}
    assert not seen & {request["messages"][1]["content"] for request in asked}
    assert {row["model"] for row in results(project)} == {"alpha"}


def test_what_can_alter_an_answer_is_measured_again(project, server, repro):
    project.set(background_words=[0])
    repro()
    server.digest = "other weights"
    assert len(repro()) == 6
    for module in (project.package / "candidates/chat").rglob("*.py"):
        module.write_text(module.read_text("utf-8").replace("Classify", "Sort"), "utf-8")
    assert len(repro()) == 6
    project.set(trial=2)
    assert len(repro()) == 6


def test_a_deleted_journal_is_not_brought_back_but_a_forced_run_replays(project, repro):
    repro()
    assert repro("-f") == []
    shutil.rmtree(project.root / ".bakeoff" / "journal")
    repro()
    assert "12 answers new" in project.out


def test_direct_runs_and_sweeps_are_reused_and_a_sweep_has_one_report(project, server, repro):
    project.add_model("beta", server)
    project.run("stages.infer", "model=alpha", "background_words=30", env=project.env)
    output = project.run(
        "stages.infer -m model=alpha,beta background_words=0,30",
        "cache_policy=bust-prefix,shared-prefix",
        env=project.env,
    )
    assert "42 answers new, 6 reused" in output
    assert len(list((project.root / "runs").iterdir())) == 2
    assert len(project.read("summary.json")["cells"]) == 8
    assert not (project.root / "work").exists()
    assert repro() == []
    assert len(results(project)) == 24


def test_a_models_file_reads_the_same_with_and_without_hydra(project, server, repro):
    with (project.root / "conf/model/alpha.yaml").open("a") as file:
        file.write("extra: {min_p: 1e-3, top_k: 5}\n")
    assert {request["min_p"] for request in repro()} == {0.001}
    assert "0 answers new" in project.run("stages.infer model=alpha", env=project.env)
    project.run("stages.infer model=alpha model.extra.top_k=7 limit=1", env=project.env)
    assert (server.measured[-1]["min_p"], server.measured[-1]["top_k"]) == (0.001, 7)


def test_the_models_of_one_invocation_share_their_references(project, server, repro):
    project.add_model("beta", server)
    asked = repro()
    assert [request["messages"] for request in asked[:12]] == [r["messages"] for r in asked[12:]]


def test_metrics_diff_after_a_new_seed_fits_a_terminal_and_nothing_private_is_shared(
    project, server, repro, tmp_path
):
    project.commit()
    project.run("dvc remote add -d store", tmp_path / "remote")
    server.key, server.error_rate = "sk-hidden", {"alpha": 0.5}
    (project.root / ".env").write_text("BAKEOFF_API_KEY=sk-hidden\n")
    repro()
    project.commit()
    server.requests.clear()
    project.run("dvc exp run -S seed=1", env=project.env)
    assert {row["seed"] for row in results(project)} == {1}
    diff = project.run("dvc metrics diff")
    assert "alpha-logprobs-30.json" in diff and "accuracy" in diff
    assert max(map(len, diff.splitlines())) <= 100
    project.run("dvc plots show")
    assert "Reliability" in (project.root / "dvc_plots" / "index.html").read_text()

    project.run("dvc push --run-cache")
    pushed = b"".join(p.read_bytes() for p in (tmp_path / "remote").rglob("*") if p.is_file())
    history = project.git("log", "--all", "-p")
    kept = "".join(p.read_text("utf-8") for p in project.latest().rglob("*") if p.is_file())
    assert b"state_hash" in pushed
    for private in ("Secret item", "sk-hidden", str(tmp_path / "my")):
        assert private.encode() not in pushed and private not in history and private not in kept


def test_ctrl_c_finishes_the_request_in_flight_and_leaves_a_partial_report(project, server):
    server.delay = 0.1
    process = project.start("bakeoff run", start_new_session=True)
    wait_for(lambda: len(server.measured) >= 3)
    os.killpg(process.pid, signal.SIGINT)
    output = process.communicate()[0]
    assert process.returncode and "Traceback" not in output
    assert 3 <= len(project.rows()) == len(server.measured) < 12
    assert project.read("manifest.json")["partial"] and "PARTIAL" in project.read("report.md")
    assert not (project.root / "results" / "summary.json").exists()

    server.delay = 0
    assert "Verdict" in project.run("bakeoff run")
    assert len(server.measured) == len(set(map(target_of, server.measured))) == 12
    again = project.run("bakeoff run")
    assert "Verdict" in again and "0 answers new, 12 reused" in again


def test_params_edited_during_a_stage_are_not_locked_against_its_output(project, server):
    params = project.root / "params.yaml"
    edited = params.read_text().replace("trial: 1", "trial: 2")
    server.script = lambda *_: params.write_text(edited) and None
    assert "changed after the pipeline started" in project.run("dvc repro", code=...)
    assert not (project.root / "work/answers.json").exists()


def test_models_take_turns_on_a_server_that_holds_one(starter, serve):
    server = serve("llamacpp")
    starter.add_colours()
    for name in server.models:
        starter.add_model(name, server)
    server.models = ["beta"]
    assert "Load alpha next" in starter.run("dvc repro", code=...)
    server.models = ["alpha"]
    starter.run("dvc repro")
    assert [request["model"] for request in server.measured] == ["beta"] * 12 + ["alpha"] * 12
    assert len(results(starter)) == 24


def test_the_speed_stage_reaches_metrics_and_both_reports(project, server):
    project.set(speed_models=["alpha"])
    project.run("dvc repro")
    metrics = json.loads((project.root / "results/metrics/alpha-speed-estimate.json").read_text())
    assert metrics["score"] > 0
    for report in ("report.md", "report.html"):
        assert "Speed test" in project.read(report)


def test_the_documented_direct_run_with_and_without_its_server(starter, serve):
    server = serve("omlx", ["gemma-4-E4B-it-UD-MLX-4bit"])
    replace_in(starter.root / "conf/server/omlx.yaml", "http://127.0.0.1:8000", server.url)
    output = starter.run("stages.infer model=gemma4_e4b limit=3")
    assert {row["readout"] for row in starter.rows()} == {"json"} and len(starter.rows()) == 6
    assert len(server.measured) == 6 + 3 * 3, "a pilot learns from as few rows as it judges"
    for shown in (output, starter.read("report.md"), starter.read("report.html")):
        assert "model-labelled demonstration data" in shown and "public" in shown

    server.stop()
    (line,) = starter.run("stages.infer model=gemma4_e4b", code=1).splitlines()
    assert "start oMLX" in line and server.url in line


@pytest.mark.parametrize(
    ("argument", "cause", "choice"),
    [
        ("sed=1", "'sed'", "seed"),
        ("model=gemma", "'gemma'", "gemma4_e4b"),
        ("tasks=[agnews]", "'agnews'", "ag_news"),
        ("cache_policy=bust", "'bust'", "bust-prefix"),
        ("request.timeout=1", "'timeout'", "timeout_s"),
        ("preset=public samples_per_task=30", "cannot be balanced", "multiple of 4"),
    ],
)
def test_a_mistake_gets_one_sentence_before_any_work(starter, argument, cause, choice):
    (line,) = starter.run(f"stages.infer {argument}", code=1).splitlines()
    assert cause in line and choice in line
    assert not (starter.root / ".bakeoff" / "journal").exists()
