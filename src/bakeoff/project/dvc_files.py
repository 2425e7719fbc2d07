"""DVC rewrites its own files in place, so a kill or a full disk can leave them unusable."""

import json
from contextlib import suppress
from pathlib import Path

from bakeoff import files
from bakeoff.console import say

LOCK = Path("dvc.lock")
CLAIMS = Path(".dvc/tmp/rwlock")  # which process is reading or writing which file
BIRTH = Path(".dvc/tmp/btime")  # names DVC's database of file hashes, which is outside the project


def running() -> int | None:
    """The process of a DVC command that is at work on the project's files."""
    try:
        claims, written = json.loads(CLAIMS.read_bytes()), CLAIMS.stat().st_mtime
        readers = [claim for each in claims.get("read", {}).values() for claim in each]
        pids = {int(claim["pid"]) for claim in (*claims.get("write", {}).values(), *readers)}
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        return None
    import psutil

    for pid in pids:
        with suppress(psutil.Error, ValueError):
            process = psutil.Process(pid)  # the number may since have gone to another process
            if process.create_time() < written + 1 and "dvc" in " ".join(process.cmdline()):
                return pid
    return None


def drop_stale_claims() -> None:
    if not running():
        CLAIMS.unlink(missing_ok=True)


def mend_lock() -> None:
    """dvc.lock only saves work: without it every stage runs, and the journal has the answers."""
    from dvc.exceptions import DvcException
    from dvc.schema import COMPILED_LOCKFILE_SCHEMA
    from dvc.utils import strictyaml

    if not LOCK.is_file():
        return
    try:
        strictyaml.load(str(LOCK), schema=COMPILED_LOCKFILE_SCHEMA)
    except DvcException:
        LOCK.replace(aside := files.state_dir() / "dvc.lock.damaged")
        say(f"{LOCK} was damaged, and is kept as {aside}. The stages run again; no answer is lost.")


def forget_hashes() -> None:
    BIRTH.unlink(missing_ok=True)
