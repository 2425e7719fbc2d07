"""One pipeline at a time in a project, and no change to its settings meanwhile."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import filelock

from bakeoff import files
from bakeoff.errors import ConfigError
from bakeoff.project import dvc_files

WAIT_S = 1.0  # for the processes of a run that has just been killed


class Busy(ConfigError):
    def __init__(self, other: str) -> None:
        super().__init__(
            f"{other} is running in this project, so nothing was changed; wait for it, or stop it."
        )


@contextmanager
def alone() -> Iterator[None]:
    """The system's lock ends with this process, so there is never one to delete."""
    files.state_dir().mkdir(exist_ok=True)
    try:
        held = filelock.FileLock(files.state_dir() / "run.lock").acquire(timeout=WAIT_S)
    except filelock.Timeout:
        raise Busy("Another `bakeoff run`") from None
    with held:
        deadline = time.monotonic() + WAIT_S
        while pid := dvc_files.running():
            if time.monotonic() > deadline:
                raise Busy(f"A DVC command (process {pid})")
            time.sleep(0.05)
        yield


def refuse() -> None:
    """A pipeline fails if its settings change under it."""
    with alone():
        pass
