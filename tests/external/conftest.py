"""Tests that need other programs. `.ci/run` installs those and runs `pytest -m external`."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import httpx
import pytest
from helpers import REPO, wait_for

from bakeoff import catalog
from bakeoff.servers import weights

INSIDE = "TESTS_HAVE_ONLY_LOOPBACK"


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    """A `loopback_only` test runs in a new network namespace, through a pytest of its own."""
    if not item.get_closest_marker("loopback_only") or INSIDE in os.environ:
        return
    unshare = ["unshare", "--map-root-user", "--net"]
    if (
        not shutil.which("unshare")
        or subprocess.run([*unshare, "ip", "link"], capture_output=True).returncode
    ):
        pytest.skip("no network namespace can be made here")

    def run_inside():
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(REPO)
            weights.verified(catalog.model("smollm2_135m"))  # while the hub can still be reached
        again = [sys.executable, "-m", "pytest", "-n0", "-mexternal", "--tb=short", item.nodeid]
        command = [*unshare, "sh", "-c", 'ip link set lo up && exec "$@"', "sh", *again]
        environment = os.environ | {INSIDE: "1"}
        done = subprocess.run(command, cwd=REPO, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        if "1 passed" not in done.stdout:
            pytest.skip(done.stdout.splitlines()[-2])

    item.runtest = run_inside


@pytest.fixture
def port():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()[1]


@pytest.fixture
def launch(tmp_path):
    """Start a program, wait until `ready` answers, and end it with the test."""
    started = []

    def start(program, *words, ready=None, env=None, **options):
        if not shutil.which(program):
            pytest.skip(f"{program} is not installed")
        log = tmp_path / f"{len(started)}.log"
        with log.open("w") as file:
            process = subprocess.Popen(
                [program, *map(str, words)],
                env=os.environ | (env or {}),
                stdout=file,
                stderr=file,
                start_new_session=True,
                **options,
            )
        started.append(process)

        def answers():
            assert process.poll() is None, log.read_text()
            with suppress(httpx.TransportError):
                return httpx.get(ready, trust_env=False).status_code == 200

        wait_for(answers if ready else lambda: True, 120)
        return log

    yield start
    for process in reversed(started):
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGTERM)
            with suppress(subprocess.TimeoutExpired):
                process.wait(15)
            os.killpg(process.pid, signal.SIGKILL)
