"""Kills, Ctrl-C, a second run and damaged files. benchmarks/kills.py does it at random moments."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import psutil
import pytest
from fake_server import is_measured, target_of
from helpers import wait_for

from bakeoff import catalog, files
from bakeoff.errors import ConfigError, DataError, explain
from bakeoff.measure import journal
from bakeoff.project import busy, dvc_files, repro, template
from bakeoff.store import runs

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it sends signals")


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def held_at(server, count):
    """The server keeps its reply to that measured request until `go` is set."""
    arrived, go = threading.Event(), threading.Event()

    def script(request, _):
        if is_measured(request) and len(server.measured) == count:
            arrived.set()
            go.wait(60)

    server.script = script
    return arrived, go


def test_a_kill_ends_every_process_and_the_same_command_resumes(project, server):
    arrived, go = held_at(server, 5)
    with project.start("bakeoff run") as process:
        assert arrived.wait(60)
        family = psutil.Process(process.pid).children(recursive=True)
        before = catalog.PARAMS.read_bytes()
        with pytest.raises(ConfigError, match="Another `bakeoff run` is running"):
            project.cli("run", "margin=0.1")
        assert catalog.PARAMS.read_bytes() == before
        process.kill()
        wait_for(lambda: not any(map(alive, family)), 10)
    go.set()
    assert len(server.measured) == 5

    Path("dvc.lock").write_text("")
    dvc_files.CLAIMS.write_text("")
    output = project.run("bakeoff run")
    assert "8 answers new, 4 reused" in output and "had been killed" not in output
    targets = list(map(target_of, server.measured))
    assert len(set(targets)) == 12 and not set(targets[:4]) & set(targets[5:])

    # After a direct run, a run with nothing to do is the latest again.
    printed = project.latest()
    project.infer(samples_per_task=3)
    assert str(project.latest().parent) in project.cli("run") and len(project.rows()) == 12
    assert project.latest().name in project.out and len(runs.kept()) == 3
    assert (project.latest() / "results.jsonl").samefile(printed / "results.jsonl")


def test_sigterm_to_the_run_alone_keeps_the_answer_in_flight(project, server):
    arrived, go = held_at(server, 3)
    with project.start("bakeoff run") as process:
        assert arrived.wait(60)
        process.terminate()
        threading.Timer(0.5, go.set).start()
        output = process.communicate()[0]
    assert process.returncode == 130 and "the same command resumes" in output
    assert len(project.rows()) == len(set(map(target_of, server.measured))) == 3
    assert not dvc_files.CLAIMS.exists()


@pytest.mark.parametrize(
    "words",
    [
        ["add-task", "t", "t.csv", "--text=a", "--label=b", "--question=c"],
        ["add-variant", "support_team", "v", "--question=c"],
        ["add-model", "m", "--cascade", "tfidf,smollm2_135m"],
    ],
)
def test_no_command_changes_the_settings_under_a_run(starter, monkeypatch, words):
    monkeypatch.setattr(busy, "WAIT_S", 0)
    before = {path: path.read_bytes() for path in Path().rglob("*.yaml")}
    with busy.alone(), pytest.raises(ConfigError, match="nothing was changed"):
        starter.cli(*words)
    assert {path: path.read_bytes() for path in Path().rglob("*.yaml")} == before


def test_only_a_live_dvc_command_keeps_its_claim(starter, monkeypatch):
    monkeypatch.setattr(busy, "WAIT_S", 0)
    waits = [sys.executable, "-c", "import sys; print(flush=True); sys.stdin.read()"]
    for name, live in (("dvc", True), ("another program with that number", False)):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        with subprocess.Popen([*waits, name], **pipes) as other:
            other.stdout.readline()
            files.write(dvc_files.CLAIMS, json.dumps({"write": {"work": {"pid": other.pid}}}))
            dvc_files.drop_stale_claims()
            assert dvc_files.CLAIMS.exists() == live
            if live:
                with pytest.raises(ConfigError, match=f"process {other.pid}"):
                    starter.cli("run", "margin=0.1")


def test_whatever_is_damaged_in_dvcs_files_is_made_again(starter, tmp_path):
    Path("dvc.yaml").write_text(
        "stages:\n  one:\n    cmd: echo whole > out\n    deps: [params.yaml]\n    outs: [out]\n"
    )
    assert repro.run() == 0
    folders = (Path(".dvc/cache"), Path(".dvc/tmp"), tmp_path / "dvc-site")
    found = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    for path in [Path("out"), Path("dvc.lock"), *found]:
        if path != dvc_files.BIRTH:
            mode = path.stat().st_mode
            path.chmod(0o644)
            path.write_bytes(b"\xff" + path.read_bytes()[1:])
            path.chmod(mode)
    os.utime(dvc_files.CHECKED, (0, 0))
    assert repro.run() == 0 and Path("out").read_text() == "whole\n"


INTERRUPTED = """
import os, signal, sys, weakref
signal.signal(signal.SIGINT, signal.default_int_handler)
def press(*_):
    os.kill(os.getpid(), signal.SIGINT)
    for _ in range(1000): pass
def disguised():
    try: press()
    except KeyboardInterrupt: raise ImportError("as numpy does") from None
def swallowed():
    weakref.finalize(set(), press)
class Finder:
    def find_spec(self, name, *_):
        if name == sys.argv[1]: globals()[sys.argv[2]]()
sys.meta_path.insert(0, Finder())
from bakeoff.stages import main
main("stages/probe.py")
"""


@pytest.mark.parametrize(
    ("module", "how"), [("msgspec", "press"), ("hydra", "disguised"), ("hydra", "swallowed")]
)
def test_ctrl_c_while_a_stage_imports_is_no_traceback(module, how):
    done = subprocess.run([sys.executable, "-c", INTERRUPTED, module, how], capture_output=True)
    assert (done.returncode, done.stderr) == (128 + signal.SIGINT, b"Stopped.\n")


def test_runs_share_the_files_that_they_have_in_common(starter):
    for margin in range(3):
        files.write(Path("results/results.jsonl"), "the same rows")
        files.write(Path("results/manifest.json"), f"margin {margin}")
        runs.keep(Path("results"))
    assert len({(run / "results.jsonl").stat().st_ino for run in runs.kept()}) == 1
    assert len({(run / "manifest.json").read_text() for run in runs.kept()}) == 3
    assert Path("results/results.jsonl").stat().st_nlink == 1


def test_what_a_killed_run_was_building_is_cleared_later(starter):
    old, new = Path("runs/.20260101-000000-000-aaaa"), Path("runs/.20260101-000000-000-bbbb")
    for folder in (old, new):
        folder.mkdir(parents=True)
    os.utime(old, (0, 0))
    runs.clear_unfinished()
    assert list(Path("runs").iterdir()) == [new]


def test_a_damaged_memo_is_computed_again(tmp_path, monkeypatch):
    monkeypatch.setenv("BAKEOFF_CACHE", str(tmp_path / "cache"))
    assert files.memo("key", lambda: "value") == files.memo("key", lambda: "other") == "value"
    (path,) = (tmp_path / "cache").glob("*/*")
    path.write_bytes(path.read_bytes()[:-1])
    assert files.memo("key", lambda: "other") == "other"


def test_a_full_disk_names_its_fix():
    assert "free some disk space" in explain(OSError(errno.ENOSPC, "No space left", "dvc.lock"))


def test_claims_that_a_dying_run_empties_after_they_were_cleared_stop_nothing(project, monkeypatch):
    def emptied_too_late():
        dvc_files.CLAIMS.parent.mkdir(parents=True, exist_ok=True)
        dvc_files.CLAIMS.write_bytes(b"")

    monkeypatch.setattr(dvc_files, "drop_stale_claims", emptied_too_late)
    assert "Verdict" in project.cli("run") and project.code == 0


def test_a_run_with_nothing_new_makes_again_what_export_and_latest_need(starter):
    starter.add_colours(60)
    starter.cli("run", "models=tfidf", "learn=true", "speed_models=[]")
    first = starter.latest()
    shutil.rmtree(files.state_dir() / "private")
    (first / "summary.json").write_text("{")
    assert "0 answers new" in starter.cli("run") and starter.latest() != first
    starter.cli("export", first.name, "--model", "tfidf")


def test_a_journal_survives_damage_to_its_header(starter):
    path = journal.path_of("m")
    journal.edition("m")
    header = path.read_bytes()
    for length in (0, 9, len(header) - 1):
        path.write_bytes(header[:length])
        with journal.opened("m") as opened:
            opened.put("key", length)
        with journal.opened("m") as opened:
            assert opened.get("key", int) == length
    entries = path.read_text().partition("\n")[2]
    path.write_text(f"?\n{entries}")
    with pytest.raises(DataError, match="damaged at line 1") as caught:
        journal.edition("m")
    path.write_text(f"{str(caught.value).split()[-1].rstrip('.')}\n{entries}")
    with journal.opened("m") as opened:
        assert "key" in opened


def test_a_file_that_was_closed_to_others_stays_so(starter):
    path = Path(".dvc/config.local")
    path.write_text("['remote \"store\"']\n    password = secret\n[co")
    path.chmod(0o600)
    template.settle_git(starter.root)
    for each in (path, Path(".dvc/tmp/config.local.damaged")):
        assert "secret" in each.read_text() and each.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize(("words", "refused"), [("repro", True), ("exp run --temp", False)])
def test_a_plain_dvc_repro_is_seen_between_its_stages(starter, words, refused):
    waits = [sys.executable, "-c", "import sys; print(flush=True); sys.stdin.read()", "dvc"]
    waits += words.split()
    with subprocess.Popen(waits, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        other.stdout.readline()
        files.write(dvc_files.CLAIMS, "{}")
        files.write(dvc_files.HOLDER, f" {other.pid}\n")
        assert dvc_files.running() == (other.pid if refused else None)
    assert not dvc_files.running()


def test_an_own_stage_that_fails_in_silence_is_named(starter):
    Path("dvc.yaml").write_text("stages:\n  publish:\n    cmd: test -f nothing\n")
    said = starter.run("bakeoff.project.dvc_child", code=1)
    assert "added to dvc.yaml failed to run: test -f nothing, exited with 1." in said
