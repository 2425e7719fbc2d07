"""The product as a new user gets it: a wheel, a git URL, a ZIP download, and the README."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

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


def commit(folder):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        sh("git", *words, cwd=folder)


@pytest.mark.parametrize(("source", "python"), [("wheel", "python3.13"), ("git", sys.executable)])
def test_an_installed_package_runs_in_an_empty_folder(checkout, tmp_path, source, python):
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


def test_a_download_without_git_runs(checkout):
    assert "Verdict" in sh(sys.executable, "-m", "bakeoff", "run", *SMALL, cwd=checkout)


def test_the_commands_in_the_readme(checkout, serve, mirror):
    """As written, except that the server is the test's own and the presets are made small."""
    server = serve("ollama", ["gemma4:e4b"])
    for path in (checkout / "params.yaml", *checkout.glob("conf/preset/*.yaml")):
        text = path.read_text().replace("smollm2_135m, smollm2_360m", "smollm2_135m")
        text = re.sub(r"speed_models: .*", "speed_models: []", text)
        text = re.sub(r"background_words: .*", "background_words: [0]", text)
        path.write_text(re.sub(r"samples_per_task: .*", "samples_per_task: 20", text))
    commit(checkout)
    rows = [[f"Ticket {n} is for {team}", team] for n in range(40) for team in ("billing", "sales")]
    write_csv(checkout / "tickets.csv", [["message", "team"], *rows])

    blocks = re.findall(r"```sh\n(.*?)```", (REPO / "README.md").read_text("utf-8"), re.DOTALL)
    commands = [c for c in "".join(blocks).replace("\\\n", "").splitlines() if "pytest" not in c]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert len(commands) >= 8
    for command in commands:
        command = re.sub(r"http://127\.0\.0\.1:\d+", server.url, command.split("uv run ")[-1])
        sh("sh", "-c", command, cwd=checkout, env=environment)
    assert server.measured and (checkout / "winner.json").is_file()
    assert {row["task"] for row in jsonl(checkout / "results/results.jsonl")} >= {"boolq"}
