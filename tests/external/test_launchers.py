import os
import re
import secrets
import signal
import sys
from pathlib import Path

import pytest
from helpers import wait_for

pytestmark = pytest.mark.external


def kill_whoever_asks_beta(server, locks):
    """The lock's note names the process, which the test's own launcher started."""

    def script(request, reply):
        if request["model"] == "beta":
            notes = [note.read_text() for note in locks.rglob("measure.holder")]
            (note,) = (note for note in notes if "beta" in note)
            os.kill(int(re.search(r"\d+", note)[0]), signal.SIGKILL)

    server.script = script


def check_a_lost_job_costs_only_itself(project, server, sweep, locks, **options):
    kill_whoever_asks_beta(server, locks)
    assert "was lost" in project.run(sweep, "trial=2", code=1, **options)
    assert [row["model"] for row in project.rows()] == ["alpha"] * 12
    assert "PARTIAL RUN: 12 of 24" in project.read("report.md")


def test_submitit(project, server, tmp_path):
    pytest.importorskip("submitit")
    project.add_model("beta", server)
    sweep = "stages.infer -m hydra/launcher=submitit_local model=beta,alpha"
    project.run(sweep)
    assert len(project.rows()) == 24 and len(list(Path("runs").iterdir())) == 1
    for note in (tmp_path / "locks").glob("*.holder"):
        note.unlink()
    check_a_lost_job_costs_only_itself(project, server, sweep, tmp_path / "locks")
    assert "exclusive: true" in project.run("stages.infer hydra/launcher=slurm --cfg hydra")


@pytest.mark.loopback_only
def test_ray_with_two_workers_that_share_no_folder(project, server, launch, port, short_tmp):
    pytest.importorskip("hydra_plugins.hydra_ray_launcher")
    project.add_model("beta", server)
    (short_tmp / "ray_bootstrap_config.yaml").write_text("{}")
    env = {
        "HOME": str(short_tmp),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_ADDRESS": f"127.0.0.1:{port}",
        "RAY_TMPDIR": str(short_tmp),
        "RAY_AUTH_TOKEN": secrets.token_hex(32),
    }
    script = Path(__file__).with_name("ray_cluster.py")
    log = launch(sys.executable, script, port, env=env, cwd=short_tmp)
    wait_for(lambda: re.search("The cluster is up|Traceback", log.read_text()), 120)
    assert "The cluster is up" in log.read_text()

    # Neither job ends before both have begun, so each worker must take one.
    server.script = lambda *_: wait_for(lambda: len({r["model"] for r in server.requests}) == 2)
    sweep = "stages.infer -m hydra/launcher=cluster model=beta,alpha"
    assert "different machines" in project.run(sweep, env=env)
    assert len(project.rows()) == 24 and {row["machine"] for row in project.rows()} == {
        "one",
        "two",
    }
    assert len(list(short_tmp.glob("*/.bakeoff/journal/*.jsonl"))) == 2
    assert not Path(".bakeoff/journal").exists()
    for note in short_tmp.glob("*/locks/*.holder"):
        note.unlink()
    check_a_lost_job_costs_only_itself(project, server, sweep, short_tmp, env=env)
