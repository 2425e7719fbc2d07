"""Run the pipeline so that it stops with `bakeoff run`, however that ends."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from bakeoff import command, lifeline
from bakeoff.errors import BakeoffError, Stopped
from bakeoff.project import dvc_files
from bakeoff.stages import layout
from bakeoff.store import private

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run() -> int:
    """The first signal asks the stage to stop after the decision in flight. A second ends it."""
    dvc_files.drop_stale_claims()
    if private.lacks_any_of(layout.RESULTS):  # which DVC cannot see, and `export` needs
        layout.ANSWERS.unlink(missing_ok=True)
    asked_at: list[float] = []
    with _start() as dvc:

        def stop(*_: object) -> None:
            asked_at.append(time.monotonic())
            if dvc.stdin:
                dvc.stdin.close()
            if asked_at[-1] - asked_at[0] > command.ECHO_S:
                _end(dvc.pid)

        with _handling(stop):
            code = dvc.wait()
    dvc_files.drop_stale_claims()  # or a later `dvc repro` warns of them
    if code < 0 and asked_at:
        raise Stopped("Stopped; the same command resumes.")
    if code < 0:
        raise BakeoffError(f"DVC was ended by signal {-code}; the same command resumes.")
    return code


def _start() -> subprocess.Popen[bytes]:
    # The stages call `python`, which must be this one even where no environment is activated.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", "")])
    environment = {**os.environ, "PATH": path, "DVC_NO_ANALYTICS": "1"}
    environment[lifeline.OWNER] = str(os.getpid())
    if os.name == "posix":
        environment["SHELL"] = "/bin/sh"  # a user's shell may reorder PATH as it starts
    return subprocess.Popen(
        [sys.executable, "-P", "-m", "bakeoff.project.dvc_child"],
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,  # progress and errors come on standard error
        preexec_fn=_ignore_signals if os.name == "posix" else None,
    )


def _ignore_signals() -> None:
    """Every stage inherits this, so that Ctrl-C cannot reach a Python that is still starting."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)


@contextmanager
def _handling(handler: Callable[..., None]) -> Iterator[None]:
    before = {number: signal.signal(number, handler) for number in _SIGNALS}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def _end(pid: int) -> None:
    time.sleep(lifeline.GRACE_S)
    with suppress(psutil.Error):
        dvc = psutil.Process(pid)
        lifeline.kill([dvc, *dvc.children(recursive=True)])
