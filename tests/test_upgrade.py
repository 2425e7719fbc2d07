"""A project that 0.1.0 made. tests/format_1/README.md says how."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from fake_server import FakeServer
from helpers import REPO, Project, jsonl

from bakeoff import catalog, files
from bakeoff.errors import ConfigError
from bakeoff.project import template
from bakeoff.project.upgrade import upgrade
from bakeoff.store import folder, runs

FIXTURE = Path(__file__).parent / "format_1" / "project"
URL = "http://models.invalid"
FIRST, SECOND = sorted(path.name for path in (FIXTURE / "runs").iterdir())
FIGURES = ("total", "correct", "brier", "nll", "ece", "p50_ms", "p95_ms")


class Proxy(FakeServer):
    """It answers for the name that never resolves."""

    def get(self, path):
        return super().get(path.removeprefix(URL))

    def post(self, path, request):
        return super().post(path.removeprefix(URL), request)


@pytest.fixture
def server(monkeypatch):
    proxy = Proxy("llamacpp", error_rate={"alpha": 0.16, "beta": 0.4})
    monkeypatch.setenv("http_proxy", proxy.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    yield proxy
    proxy.stop()
    proxy.release()


@pytest.fixture
def old(tmp_path, monkeypatch, capsys, server):
    project = Project(tmp_path / "old", capsys)
    shutil.rmtree(project.root)
    shutil.copytree(FIXTURE, project.root)
    monkeypatch.chdir(project.root)
    for name in ("_bakeoff/_gitignore", "_dvc/_gitignore", "_bakeoff", "_dvc", "_gitignore"):
        Path(name).rename(Path(name).with_name(f".{Path(name).name[1:]}"))
    for path in [Path("dvc.yaml.txt"), *Path("stages").iterdir()]:
        path.rename(path.with_suffix(""))
    shutil.copytree(Path("runs", SECOND), "results")
    template.settle_git(project.root)
    capsys.readouterr()
    return project


def figures(path):
    cells = json.loads(Path(path, "summary.json").read_text("utf-8"))["cells"]
    key = ("model", "task", "cache_policy", "background_words")
    return {tuple(map(c.get, key)): [round(c[name], 9) for name in FIGURES] for c in cells}


def contents(root="."):
    found = (path for path in Path(root).rglob("*") if path.is_file())
    return {path.relative_to(root).as_posix(): path.read_bytes() for path in found}


def edit(name, before, after):
    text = Path(name).read_text("utf-8")
    assert before in text
    Path(name).write_text(text.replace(before, after, 1), "utf-8")


def test_run_upgrades_and_gives_the_same_figures_from_the_stored_answers(old, server):
    refusal = old.run("dvc repro", code=...)
    assert refusal.count("`bakeoff run` brings it up to date.") == 1 and "Traceback" not in refusal
    params = Path("params.yaml").read_bytes()
    output = old.run("bakeoff run")
    assert "0 answers new, 60 reused" in output and "stages/score.py.edited-" in output
    assert "warning" not in output.lower() and "error" not in output.lower()
    assert not server.measured and not any(request.get("stream") for request in server.requests)
    assert Path("params.yaml").read_bytes() == params
    assert len(runs.kept()) == 3 and figures(old.latest()) == figures(FIXTURE / "runs" / SECOND)
    then = folder.read(FIXTURE / "runs" / SECOND).manifest.speed
    assert [d["results_summary"] for d in old.read("manifest.json")["speed"]] == [
        pytest.approx(then[0]["results_summary"])
    ]


def test_an_old_and_a_new_run_of_one_model_merge_and_gate(old, server):
    upgrade()
    settings = {"models": ["alpha", "beta"], "tasks": ["colours", "support_refund"]}
    settings |= {"background_words": [0, 12], "cache_policies": ["shared-prefix"]}
    old.infer(**settings, samples_per_task=4)
    assert not server.measured and figures(old.latest()) == figures(FIXTURE / "runs" / FIRST)
    assert old.cli("gate", FIRST, "latest").count("ok: ") == 2 and old.code == 0
    old.cli("report", "latest", FIRST, SECOND, "--out", "all")
    merged = folder.read(Path("all"))
    assert {row.model for row in merged.rows} == {"alpha", "beta"}
    assert len(merged.rows) == 32 + 60 - 4 and not merged.manifest.partial
    assert sum(row.rank is not None for row in merged.rows) == 32
    assert len(merged.manifest.setups) == 5


def test_the_old_winner_answers_as_before(old):
    texts = ["The van is red", "A blue cup", "Green, or so: green", "No colour at all"]
    answers = map(json.loads, old.cli("decide", "winner.json", *texts).splitlines())
    for then, now in zip(jsonl("decided.jsonl"), answers, strict=True):
        for name, value in then.items():
            assert now[name] == (value if isinstance(value, str | bool) else pytest.approx(value))


def test_an_old_run_exports_what_it_judged(old):
    old.cli("export", SECOND, "--out", "again.json")
    answer = json.loads(old.cli("decide", "again.json", "A blue cup"))
    assert answer["probabilities"] == pytest.approx(jsonl("decided.jsonl")[1]["raw_probabilities"])


def test_old_runs_are_listed_and_rescored_and_lose_nothing(old):
    _, first, second = old.cli("runs").splitlines()
    assert "complete  alpha, beta  none (demonstration data)" in first and "proven alpha" in second
    before = contents(Path("runs", FIRST))
    for _ in range(2):
        old.cli("report", FIRST)
    assert figures(Path("runs", FIRST)) == figures(FIXTURE / "runs" / FIRST)
    after = contents(Path("runs", FIRST))
    assert after["summary.json"] != before["summary.json"]
    assert all(after.get(f".format-1/{name}", after.get(name)) == before[name] for name in before)


def test_an_old_setup_becomes_one_for_each_task():
    setups = folder.read_manifest(FIXTURE / "runs" / FIRST).setups
    assert sorted((s.model, s.task, s.seed, s.code) for s in setups) == [
        (model, task, 20260918, "logprobs 1")
        for model in ("alpha", "beta")
        for task in ("colours", "support_refund")
    ]


def test_unedited_files_are_replaced_and_settings_stay_in_force(old, capsys):
    edit("conf/hydra/launcher/slurm.yaml", "timeout_min", "partition: gpu\ntimeout_min")
    edit("conf/config.yaml", ".bakeoff/sweeps", "sweeps")
    Path("conf/model/minilm.yaml").write_text("server: ollama\nid: all-minilm\n")
    Path("conf/model/gemma4_e2b.yaml").unlink()
    Path("stages/probe.py").write_bytes(
        Path("stages/probe.py").read_bytes().replace(b"\n", b"\r\n")
    )
    before = contents()
    upgrade()
    said, after = capsys.readouterr().err, contents()
    clashing = ["conf/config.yaml", "conf/model/minilm.yaml", "conf/preset/starter.yaml"]
    kept = ["conf/hydra/launcher/slurm.yaml", "conf/server/ollama.yaml", "examples/support.csv"]
    assert all(after[name] == before[name] for name in (*clashing, *kept, "params.yaml"))
    assert all(f"Your own {name} stays" in said for name in clashing)
    differing = {name for name, content in template.shipped().items() if after.get(name) != content}
    assert differing == {*clashing, *kept, "conf/model/gemma4_e2b.yaml"}
    (copy,) = [name for name in after if ".edited-" in name]
    assert after[copy] == before["stages/score.py"] and copy in said
    assert catalog.model("minilm").server.url == "http://ollama.invalid"
    upgrade()
    assert contents() == after and not capsys.readouterr().err


def test_own_stages_stay_in_the_pipeline(old):
    edit("dvc.yaml", "  report:\n", "  publish:\n    cmd: echo done\n\n  report:\n")
    upgrade()
    shipped = yaml.safe_load(template.shipped()["dvc.yaml"])
    shipped["stages"]["publish"] = {"cmd": "echo done"}
    assert yaml.safe_load(Path("dvc.yaml").read_text("utf-8")) == shipped


def test_an_upgrade_that_stops_at_any_write_is_finished_by_the_next(old, monkeypatch):
    edit("dvc.yaml", "  report:\n", "  publish:\n    cmd: echo done\n\n  report:\n")
    shutil.copytree(".", "../unbroken")
    write, done = files.write, []

    def dying(path, content):
        write(path, content)
        done.append(path)
        if done.count(path) == 1:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(files, "write", dying)
        while not Path(template.RECORD).exists():
            with pytest.raises(KeyboardInterrupt):
                upgrade()
    monkeypatch.chdir("../unbroken")
    upgrade()
    assert len(done) > 10 and contents(old.root) == contents()


def test_a_clone_knows_its_unedited_files_and_a_revert_is_upgraded_again(old, monkeypatch):
    old.commit()
    upgrade()
    old.git("checkout", "--", ".")  # the record is not tracked yet, and stays
    upgrade()
    shipped = template.shipped()
    assert all(contents()[name] == shipped[name] for name in ("dvc.yaml", "stages/score.py"))
    old.commit()
    old.git("clone", "-q", ".", "../clone")
    monkeypatch.chdir("../clone")
    later = {"conf/model/tfidf.yaml": b"later: true\n", "stages/infer.py": b"# later\n"}
    monkeypatch.setattr(template, "shipped", lambda: shipped | later)
    upgrade()
    assert all(Path(name).read_bytes() == content for name, content in later.items())
    assert not list(Path("stages").glob("infer.py.edited-*"))


def test_what_holds_words_or_keys_is_ignored(old):
    Path(".gitignore").write_text("/mine")
    Path(".env").write_text("BAKEOFF_API_KEY=secret\n")
    upgrade()
    old.commit()
    assert Path(".gitignore").read_text().startswith("/mine\n")
    assert not old.git("ls-files", ".env", ".bakeoff", "work")


def test_the_checkout_of_bakeoff_is_left_alone(monkeypatch):
    monkeypatch.setattr(template, "source", lambda: REPO)
    monkeypatch.setattr(files, "write", lambda path, _: pytest.fail(f"wrote {path}"))
    monkeypatch.chdir(REPO)
    upgrade()
    assert not Path(template.RECORD).exists()


def test_local_settings_that_were_cut_anywhere_are_mended(starter):
    remote = "['remote \"store\"']\n    user = zoë\n"
    whole = f"{remote}[core]\n    no_scm = true\n".encode()
    path = Path(".dvc/config.local")
    for length in range(len(whole)):
        path.write_bytes(whole[:length])
        template.settle_git(Path.cwd())
        text = path.read_text("utf-8")
        assert "no_scm = true" in text and ("user = zoë" in text or length < len(remote))


def test_a_project_that_was_half_made_is_finished(tmp_path, monkeypatch):
    write = files.write

    def full_disk(path, content):
        if path.name == "params.yaml":
            raise OSError(28, "No space left on device")
        write(path, content)

    monkeypatch.chdir(tmp_path)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(files, "write", full_disk)
        template.ensure()
    template.ensure()
    assert template.is_project(tmp_path) and not Path(template.UNFINISHED).exists()


@pytest.mark.parametrize(
    "name", ["dvc.yaml", "stages/infer.py", "conf/config.yaml", "conf/plot.json", ".dvc/config"]
)
def test_a_needed_file_that_is_gone_or_empty_is_put_back(starter, name):
    for damage in (Path(name).unlink, lambda: Path(name).write_bytes(b"")):
        damage()
        template.ensure()
        upgrade()
        assert Path(name).read_bytes() == template.shipped()[name]


def test_a_cut_pipeline_cannot_show_the_earlier_results_as_new(starter):
    shipped = template.shipped()
    Path("stages/score.py").write_bytes(shipped["stages/score.py"].partition(b"if __name__")[0])
    Path("dvc.yaml").write_bytes(shipped["dvc.yaml"].partition(b"  infer:")[0])
    with pytest.raises(ConfigError, match="lacks the stage `report`"):
        starter.cli("run")
    assert Path("stages/score.py").read_bytes() == shipped["stages/score.py"]


def test_a_project_without_its_settings_names_the_way_back(starter):
    catalog.PARAMS.unlink()
    with pytest.raises(ConfigError, match=r"params\.yaml is missing.*`bakeoff init \.`"):
        starter.cli("run")
    starter.cli("init", ".")
    assert template.is_project(starter.root)


def test_an_old_run_is_rescored_after_a_kill_while_its_figures_were_copied(old):
    files.write(Path("runs", FIRST, "..format-1", "metrics", "half.json"), "{")
    old.cli("report", FIRST)
    assert Path("runs", FIRST, ".format-1", "summary.json").is_file()
