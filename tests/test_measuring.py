"""The request loop, the journal, and what makes a time honest."""

import errno
import os
import random
import subprocess
import sys
import threading
import time

import psutil
import pytest
from fake_server import Raw, is_measured, target_of, text_of
from helpers import Project, jsonl, wait_for

from bakeoff.config import Model, Server
from bakeoff.errors import DataError, ServerFault
from bakeoff.measure import conditions, journal, power


def test_nothing_but_the_question_and_text_reaches_the_model(project, server):
    rows = project.infer(readouts=["json", "logprobs"])
    sent = " ".join(map(text_of, server.requests))
    assert "colours" not in sent and not any(row["example_id"][-16:] in sent for row in rows)


def test_warm_ups_use_another_example_and_are_not_scored(project, server):
    rows = project.infer()
    assert len(jsonl(project.latest() / "warmups.jsonl")) == 2
    assert len(rows) == len(server.measured) == 12


def test_lengths_alternate_and_every_reference_is_new(project, server):
    settings = {"cache_policies": ["bust-prefix"], "background_words": [0, 20]}
    rows = project.infer(**settings)
    assert [row["background_words"] for row in rows[:6]] == [0, 20, 20, 0, 0, 20]
    project.infer(trial=2, **settings)
    assert len({text_of(request)[:8] for request in server.measured}) == len(server.measured) == 48


def test_shared_prefix_sends_no_reference_and_policies_are_never_pooled(project, server):
    project.infer()
    assert len({request["messages"][0]["content"] for request in server.measured}) == 1
    project.infer(cache_policies=["bust-prefix", "shared-prefix"])
    assert [cell["total"] for cell in project.read("summary.json")["cells"]] == [12, 12]


def test_a_models_failure_is_not_asked_again(project, server):
    def garble(request, reply):
        if "green" in target_of(request):
            reply["choices"][0]["message"]["content"] = "\ud83d"

    server.script = garble
    project.infer(readouts=["json"])
    server.script = None
    project.infer(readouts=["json"])
    (cell,) = project.read("summary.json")["cells"]
    assert (cell["correct"], cell["wrong"], cell["no_answer"]) == (8, 0, {"invalid_output": 4})
    assert cell["accuracy"] == pytest.approx(8 / 12) and cell["valid_accuracy"] == 1


def test_an_outage_stops_the_run_and_is_never_scored(project, server):
    server.script = lambda *_: Raw(503) if len(server.measured) > 4 else None
    with pytest.raises(ServerFault, match="No outage is scored"):
        project.infer()
    assert [row["ok"] for row in project.rows()] == [True] * 4
    assert project.read("summary.json")["verdicts"][0]["status"] != "proven"
    server.script = None
    assert [row["ok"] for row in project.infer()] == [True] * 12
    assert "8 answers new, 4 reused" in project.out


def test_concurrency_has_its_own_cells_and_throughput(project, server):
    project.add_colours(40)
    server.delay = 0.05
    project.infer(concurrency=4)
    (cell,) = project.read("summary.json")["cells"]
    in_flight = cell["decisions_per_second"] * cell["mean_ms"] / 1000
    assert cell["concurrency"] == 4 and 3 < in_flight <= 4.01
    server.delay = 0
    project.infer()
    assert "40 answers new" in project.out


def test_a_torn_last_line_is_mended_with_a_notice(project):
    rows = project.infer()
    path = journal.path_of("alpha")
    path.write_bytes(path.read_bytes()[:-20])
    assert project.infer()[:-1] == rows[:-1]
    assert "torn last line" in project.err and "1 answers new" in project.out


@pytest.mark.parametrize(("old", "new"), [(b"{", b"\xff"), (b'"ok":true', b'"ok":false')])
def test_damage_elsewhere_is_refused_with_its_line_number(project, old, new):
    project.infer()
    lines = (path := journal.path_of("alpha")).read_bytes().splitlines(keepends=True)
    lines[7] = lines[7].replace(old, new)
    path.write_bytes(damaged := b"".join(lines))
    with pytest.raises(DataError, match="damaged at line 8"):
        project.infer()
    assert path.read_bytes() == damaged


def test_a_failed_sync_leaves_no_half_line(starter, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(journal, "SYNC_S", 0)
    with journal.opened("m") as opened:
        opened.put("kept", 1)
        with monkeypatch.context() as patch, pytest.raises(DataError, match="No space left"):
            patch.setattr(os, "fsync", full)
            opened.put("lost", 2)
    with journal.opened("m") as opened:
        assert (opened.get("kept", int), opened.get("lost", int)) == (1, None)


@pytest.mark.parametrize("same_project", [True, False])
def test_two_measurements_take_turns(project, server, capsys, tmp_path, monkeypatch, same_project):
    other = project
    if not same_project:
        other = Project(tmp_path / "other", capsys)
        monkeypatch.chdir(other.root)
        other.add_colours()
        other.add_model("beta", server)
    release = threading.Event()
    server.script = lambda *_: release.wait(60) and None
    with project.start("stages.infer") as first:
        wait_for(lambda: server.requests)
        with other.start("stages.infer") as second:
            notice = next(line for line in second.stdout if "Waiting" in line)
            asked = len(server.requests)
            release.set()
            second.communicate()
        first.communicate()
    assert f"process {first.pid}" in notice and asked == 1
    assert (first.returncode, second.returncode) == (0, 0)
    assert len(server.measured) == (12 if same_project else 24)


@pytest.mark.skipif(os.name != "posix", reason="limits a file's size with setrlimit")
def test_kills_restarts_and_a_full_disk_change_no_answer(project, server):
    import resource

    project.add_colours(2000)
    project.set(samples_per_task=2000)
    server.error_rate = {"alpha": 0.3}
    chance = random.Random(0)
    path = journal.path_of("alpha")
    for round_ in range(20):
        with project.start("stages.infer") as process:
            goal = len(server.requests) + chance.randint(1, 80)
            if round_ % 5 == 2:
                wait_for(lambda goal=goal: len(server.requests) >= goal)
                server.stop()
                time.sleep(0.3)
                server.start()
                goal = len(server.requests) + 5
            wait_for(lambda goal=goal: len(server.requests) >= goal or process.poll())
            process.kill()
        if round_ == 10:
            limit = (path.stat().st_size + 5000,) * 2
            output = project.run(
                "stages.infer",
                code=1,
                preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_FSIZE, limit),
            )
            assert "Cannot write to" in output and "Traceback" not in output

    def answers(rows):
        return [(row["example_id"], row["ok"], row["probabilities"]) for row in rows]

    battered = answers(project.infer())
    keys = [line["key"] for line in jsonl(path)[1:] if ":" not in line["key"]]
    assert len(keys) == len(set(keys)) == 2000
    assert len(server.measured) <= 2000 + 2 * (20 + 4 + 1), "only a request in flight is sent again"
    assert battered == answers(project.infer(trial=2))


def test_other_load_is_seen(project, server, monkeypatch):
    monkeypatch.setattr(psutil, "cpu_count", lambda logical=True: 2)
    server.delay = 0.1
    spin = [sys.executable, "-c", "import time\nwhile time.process_time() < 20: pass"]
    spinners = [subprocess.Popen(spin) for _ in range(2)]
    try:
        project.infer()
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()
    assert project.read("summary.json")["cells"][0]["busy_share"] > 0.1


def test_retiming_asks_only_what_was_disturbed_and_dvc_notices(project, server, monkeypatch):
    project.add_model("beta", server)

    def load(monitor):
        busy = server.requests[-1]["model"] == "alpha" and len(server.measured) <= 12
        return conditions.Conditions(other_load=float(busy), busy=busy, on_battery=busy)

    monkeypatch.setattr(conditions.Monitor, "read", load)
    server.script = lambda request, _: time.sleep(0.05 if request["model"] == "alpha" else 0.015)
    project.infer()
    report = project.read("report.md")
    assert "python -m stages.infer retime=true" in report
    assert "Timed on battery power: alpha" in report
    edition = journal.edition("alpha")
    project.infer(retime=True)
    assert "12 answers new, 12 reused" in project.out and journal.edition("alpha") != edition
    assert project.read("summary.json")["verdicts"][0]["basis"] == "quality and time"


def test_cached_tokens_under_bust_prefix_are_flagged(project, server):
    server.script = lambda _, reply: reply["usage"].update(
        prompt_tokens_details={"cached_tokens": 20}
    )
    project.infer()
    assert "reported cached tokens" not in project.read("report.md")
    project.infer(cache_policies=["bust-prefix"])
    assert "reported cached tokens" in project.read("report.md")


def test_energy_comes_from_the_kernels_counter_even_when_it_wraps(
    project, server, tmp_path, monkeypatch
):
    zone = tmp_path / "class" / "powercap" / "intel-rapl:0"
    zone.mkdir(parents=True)
    for name, value in {
        "name": "package-0",
        "max_energy_range_uj": 7_000_000,
        "energy_uj": 0,
    }.items():
        (zone / name).write_text(str(value))
    monkeypatch.setattr(power, "SYS", tmp_path / "class")
    monkeypatch.setattr(power, "_nvidia", None)
    monkeypatch.setattr(power, "_apple", None)

    def spend(request, reply):
        if is_measured(request):
            (zone / "next").write_text(str(len(server.measured) * 2_000_000 % 7_000_000))
            (zone / "next").replace(zone / "energy_uj")

    server.script, server.error_rate = spend, {"alpha": 0.5}
    project.infer()
    (cell,) = project.read("summary.json")["cells"]
    assert cell["joules_per_decision"] == pytest.approx(2)
    assert cell["joules_per_correct"] == pytest.approx(24 / cell["correct"])
    assert power.meter(Model("m", Server("vllm", "http://box.invalid"), "m")).joules() is None
