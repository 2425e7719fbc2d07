"""`dvc repro` as `bakeoff run` starts it: tied to its life, and with one sentence for a failure."""

import errno
import logging
import os
import shutil
import sqlite3
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from bakeoff import command, lifeline
from bakeoff.console import say
from bakeoff.errors import BakeoffError, ConfigError, Stopped, explain
from bakeoff.project import dvc_files

_PATIENCE_S = 3
_SHELL_SIGNAL = 128  # a shell adds this to the signal that ended its command


def main() -> int:
    lifeline.follow(lambda: None)  # a stop is the running stage's business, or the next one's
    dvc_files.mend()
    logging.disable(logging.ERROR)  # a failure is told below, once
    causes = _reproduce()
    if dvc_files.blame_claims(causes):  # the run before may have been dying as this one began
        dvc_files.drop_stale_claims()
        causes = _reproduce()
    if _database_errors(causes) & {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB}:
        dvc_files.forget_hashes()
        causes = _reproduce()
    return _status(causes) if causes else 0


def _reproduce() -> list[BaseException]:
    """What went wrong, if anything did, and what caused that."""
    from dvc.repo import Repo

    try:
        # The journal makes a rerun cheap, and unlike DVC's run cache it is checked as it is read.
        with Repo(str(Path.cwd())) as repo:
            threading.Thread(target=_watch_disk, args=(repo.site_cache_dir,), daemon=True).start()
            repo.reproduce(run_cache=False)
    except Exception as error:
        return _causes(error)
    return []


def _watch_disk(folder: str) -> None:
    """On a full disk DVC retries a write to its database for ever, and says nothing."""
    stuck_s = 0
    with suppress(OSError):
        while stuck_s < _PATIENCE_S:
            time.sleep(1)
            stuck = not shutil.disk_usage(folder).free and not psutil.Process().children()
            stuck_s = stuck_s + 1 if stuck else 0
        say(f"Error: {explain(OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), folder))}")
        os._exit(1)


def _causes(error: BaseException | None) -> list[BaseException]:
    return [error, *_causes(error.__cause__)] if error else []


def _database_errors(causes: list[BaseException]) -> set[int]:
    codes = (getattr(cause, "sqlite_errorcode", 0) for cause in causes)
    return {code & 0xFF for code in codes}  # the other bits only add detail


def _status(causes: list[BaseException]) -> int:
    from dvc.config import ConfigError as DvcConfigError
    from dvc.stage.exceptions import StageCmdFailedError

    if failed := next((each for each in causes if isinstance(each, StageCmdFailedError)), None):
        return _stage_status(str(failed))
    if isinstance(causes[-1], OSError) and causes[-1].errno:
        raise causes[-1]
    if _database_errors(causes) & {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR}:
        raise OSError(errno.ENOSPC, f"DVC cannot write its database of hashes ({causes[-1]})")
    if isinstance(causes[0], DvcConfigError):
        raise ConfigError(f"Correct .dvc/config or .dvc/config.local: {causes[0]}.")
    said = " ".join(": ".join(map(str, causes)).split())
    raise ConfigError(f"DVC cannot run the pipeline: {said.rstrip('.')}.")


def _stage_status(message: str) -> int:
    """Our stages explain their failures, unless killed. `message` has the command and status."""
    status = int(message.rpartition(" ")[2])
    if status == Stopped.exit_code:
        return status
    if not 0 < status < _SHELL_SIGNAL:
        raise BakeoffError(
            f"A stage was killed, perhaps for lack of memory ({message}); the same command resumes."
        )
    if "-m stages." not in message:
        raise BakeoffError(f"A stage that was added to dvc.yaml {message}.")
    return 1


if __name__ == "__main__":
    command.run(main)
