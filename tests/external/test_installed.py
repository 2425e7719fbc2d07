"""The product as a new user gets it: a wheel, a git URL, a ZIP download, and the README."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest
from helpers import REPO, jsonl, write_csv

pytestmark = pytest.mark.external
SMALL = ["samples_per_task=2", "models=smollm2_135m", "speed_models="]


def sh(*command, cwd, **options):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def checkout(tmp_path):
    """The files that git would hand out, without git."""
    listed = sh("git", "ls-files", "--cached", "--others", "--exclude-standard", cwd=REPO)
    for name in filter(lambda name: (REPO / name).is_file(), listed.splitlines()):
        (copy := tmp_path / "bakeoff-main" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(REPO / name, copy)
    return tmp_path / "bakeoff-main"


def write_tickets(folder):
    teams = ("billing", "sales")
    rows = [[f"Ticket {n} is for {team}", team] for n in range(100) for team in teams]
    write_csv(folder / "tickets.csv", [["message", "team"], *rows])


def commit(folder):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        sh("git", *words, cwd=folder)


@pytest.mark.parametrize(("source", "python"), [("wheel", "python3.13"), ("git", sys.executable)])
def test_an_installed_package_runs_in_an_empty_folder(
    checkout, tmp_path, launch, port, source, python
):
    if not (shutil.which("uv") and shutil.which(python)):
        pytest.skip(f"needs uv and {python}")
    if source == "wheel":
        sh("uv", "build", "--wheel", cwd=checkout)
        (package,) = checkout.glob("dist/*.whl")
    else:
        commit(checkout)
        package = f"git+{checkout.as_uri()}"
    environment = tmp_path / "mön env"
    sh("uv", "venv", "--python", shutil.which(python), environment, cwd=tmp_path)
    sh("uv", "pip", "install", "--compile-bytecode", "--python", environment, package, cwd=tmp_path)
    shutil.rmtree(checkout)

    (folder := tmp_path / "ma évaluation").mkdir()
    inactive = os.environ | {"PATH": os.defpath}
    assert "Verdict" in sh(environment / "bin/bakeoff", "run", *SMALL, cwd=folder, env=inactive)
    assert len(jsonl(folder / "results/results.jsonl")) == 12
    active = os.environ | {"PATH": f"{environment / 'bin'}:{os.defpath}"}
    assert "accuracy" in sh("dvc", "metrics", "show", cwd=folder, env=active)
    assert "0 answers new" in sh("python", "-m", "stages.infer", cwd=folder, env=active)

    write_tickets(folder)
    task = "team tickets.csv --text message --label team --question Team?"
    for command in (f"add-task {task}", "run models=tfidf,minilm", "export"):
        sh(environment / "bin/bakeoff", *command.split(), cwd=folder, env=inactive)
    url = f"http://127.0.0.1:{port}"
    serving = ("serve", folder / "winner.json", "--port", port)
    launch(str(environment / "bin/bakeoff"), *serving, ready=f"{url}/health", cwd=tmp_path)
    reply = httpx.post(f"{url}/v1/decide", json={"text": "This is for sales"}, trust_env=False)
    assert reply.json()["label"] == "sales"
    assert "torch" not in sh("uv", "pip", "list", "--python", environment, cwd=tmp_path)


def test_a_download_without_git_runs(checkout):
    assert "Verdict" in sh(sys.executable, "-m", "bakeoff", "run", *SMALL, cwd=checkout)


def test_the_commands_in_the_readme(checkout, serve, mirror, launch, port):
    """As written, except that the addresses are the test's own and the presets are made small."""
    server = serve("ollama", ["gemma4:e4b"])
    for path in (checkout / "params.yaml", *checkout.glob("conf/preset/*.yaml")):
        text = path.read_text()
        text = re.sub(r", smollm2_\w+", "", text)
        text = re.sub(r"speed_models: .*", "speed_models: []", text)
        text = re.sub(r"background_words: .*", "background_words: [0]", text)
        path.write_text(re.sub(r"samples_per_task: .*", "samples_per_task: 20", text))
    commit(checkout)
    write_tickets(checkout)

    blocks = re.findall(r"```sh\n(.*?)```", (REPO / "README.md").read_text("utf-8"), re.DOTALL)
    commands = [c for c in "".join(blocks).replace("\\\n", "").splitlines() if "pytest" not in c]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert len(commands) >= 8
    for command in commands:
        command = command.split("uv run ")[-1].partition(" #")[0]
        command = command.replace("http://127.0.0.1:11434", server.url).replace("8090", str(port))
        if command.startswith("bakeoff serve"):
            ready = f"http://127.0.0.1:{port}/health"
            launch(
                "sh", "-c", f"{command} --port {port}", ready=ready, env=environment, cwd=checkout
            )
        else:
            output = sh("sh", "-c", command, cwd=checkout, env=environment)
            assert '"label"' in output or "decide" not in command or "--out" in command
    assert server.measured and (checkout / "winner.json").is_file()
    assert {row["task"] for row in jsonl(checkout / "results/results.jsonl")} >= {"boolq"}
