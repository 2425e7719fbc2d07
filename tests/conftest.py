import os
import tempfile
from pathlib import Path

import pytest
from fake_server import FakeServer
from helpers import Project
from hypothesis import settings

from bakeoff.measure import interrupt
from bakeoff.servers import faults

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """No test waits for a measurement elsewhere, sees a user's key, or calls DVC's home."""
    for name in [name for name in os.environ if name.startswith(("BAKEOFF_", "DVC_"))]:
        if name not in ("BAKEOFF_MIRROR", "BAKEOFF_CACHE"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("BAKEOFF_LOCK_DIR", str(tmp_path / "locks"))
    monkeypatch.setenv("DVC_NO_ANALYTICS", "1")
    monkeypatch.setenv("DVC_SITE_CACHE_DIR", str(tmp_path / "dvc-site"))
    monkeypatch.setattr(faults, "BACK_OFF_S", (0.01, 0.01, 0.01))
    monkeypatch.setattr(interrupt, "_asked_at", [])


@pytest.fixture
def serve():
    started = []

    def start(*arguments, **settings):
        started.append(FakeServer(*arguments, **settings))
        return started[-1]

    yield start
    for server in started:
        server.stop()
        server.release()


@pytest.fixture
def server(serve):
    return serve("ollama")


@pytest.fixture
def starter(tmp_path, monkeypatch, capsys):
    """A new project, as the current folder."""
    project = Project(tmp_path / "my projét", capsys)
    monkeypatch.chdir(project.root)
    return project


@pytest.fixture
def project(starter, server):
    """A project with one own task and the model `alpha` of `server`."""
    starter.add_colours()
    starter.add_model("alpha", server)
    return starter


@pytest.fixture
def mirror():
    if not os.environ.get("BAKEOFF_MIRROR"):
        pytest.skip("BAKEOFF_MIRROR is not set, and tests download no data set")
    return Path(os.environ["BAKEOFF_MIRROR"])


@pytest.fixture
def published(mirror):
    if not (folder := mirror.parent / "published").is_dir():
        pytest.skip("LocalJev's published figures are not beside the mirror")
    return folder


@pytest.fixture
def short_tmp():
    """For Unix sockets, whose paths must be short."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        yield Path(folder)
