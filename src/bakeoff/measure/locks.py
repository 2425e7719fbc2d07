"""Operating-system locks, which end with their process and so never need deleting."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock

from bakeoff import files
from bakeoff.console import say
from bakeoff.measure import interrupt


def journal(path: Path) -> AbstractContextManager[None]:
    return _turn(path.with_suffix(".lock"), f"the journal of {path.stem}", "writing")


def machine(doing: str) -> AbstractContextManager[None]:
    """Two measurements would slow each other, whichever user or project they belong to."""
    # Not TMPDIR, which differs between users and between batch jobs.
    shared = "/tmp" if os.name == "posix" else os.environ.get("PUBLIC", tempfile.gettempdir())
    folder = Path(os.environ.get("BAKEOFF_LOCK_DIR") or Path(shared, "bakeoff-lock"))
    folder.mkdir(parents=True, exist_ok=True)
    with suppress(PermissionError):
        folder.chmod(0o777)
    return _turn(folder / "measure.lock", "this machine", doing)


@contextmanager
def _turn(path: Path, what: str, doing: str) -> Iterator[None]:
    note = path.with_suffix(".holder")
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path, mode=0o666)
    told = None
    while not lock.is_locked:
        try:
            lock.acquire(timeout=0.2)
        except filelock.Timeout:
            interrupt.check()
            with suppress(OSError):
                if (holder := note.read_text(encoding="utf-8", errors="replace")) != told:
                    say(f"Waiting for {what}, which is held by {(told := holder)}.")
    try:
        files.write(note, f"process {os.getpid()}, {doing} in the project {files.root().name}")
        yield
    finally:
        lock.release()
