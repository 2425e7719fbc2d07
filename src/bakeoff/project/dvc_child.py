"""`dvc repro` as `bakeoff run` starts it: tied to its life, and with one sentence for a failure."""

import logging
import sqlite3
from pathlib import Path

from bakeoff import command, lifeline
from bakeoff.errors import BakeoffError, ConfigError, Stopped
from bakeoff.project import dvc_files

_SHELL_SIGNAL = 128  # a shell adds this to the signal that ended its command


def main() -> int:
    lifeline.follow(lambda: None)  # a stop is the running stage's business, or the next one's
    from dvc.stage.exceptions import StageCmdFailedError

    logging.getLogger("dvc").setLevel(logging.ERROR)
    dvc_files.mend_lock()
    try:
        try:
            _reproduce()
        except Exception as error:
            if not any(isinstance(cause, sqlite3.DatabaseError) for cause in _causes(error)):
                raise
            dvc_files.forget_hashes()
            _reproduce()
    except Exception as error:
        causes = _causes(error)
        if failed := next((c for c in causes if isinstance(c, StageCmdFailedError)), None):
            return _stage_status(str(failed))
        if isinstance(causes[-1], OSError) and causes[-1].errno:
            raise causes[-1] from None
        said = ": ".join(" ".join(str(cause).split()) for cause in causes if str(cause))
        raise ConfigError(f"DVC cannot run the pipeline: {said.rstrip('.')}.") from None
    return 0


def _reproduce() -> None:
    from dvc.repo import Repo

    # The journal makes a rerun cheap, and unlike DVC's run cache it is checked as it is read.
    with Repo(str(Path.cwd())) as repo:
        repo.reproduce(run_cache=False)


def _causes(error: BaseException | None) -> list[BaseException]:
    return [error, *_causes(error.__cause__)] if error else []


def _stage_status(message: str) -> int:
    """A stage explains its own failure, unless it was killed. `message` ends with its status."""
    status = int(message.rpartition(" ")[2])
    if status == Stopped.exit_code:
        return status
    if not 0 < status < _SHELL_SIGNAL:
        raise BakeoffError(
            f"A stage was killed, perhaps for lack of memory ({message}); the same command resumes."
        )
    return 1


if __name__ == "__main__":
    command.run(main)
