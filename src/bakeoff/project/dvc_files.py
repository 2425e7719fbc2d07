"""DVC rewrites its own files in place, so a kill or a full disk can leave them unusable."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from bakeoff import files
from bakeoff.console import say

LOCK = Path("dvc.lock")
CACHE = Path(".dvc/cache")
CHECKED = Path(".dvc/tmp/cache-checked")  # what is older than this file has been found whole
CLAIMS = Path(".dvc/tmp/rwlock")  # which process is reading or writing which file
HOLDER = Path(".dvc/tmp/lock")  # the process that last took DVC's lock on the project
BIRTH = Path(".dvc/tmp/btime")  # names DVC's database of file hashes, which is outside the project


def running() -> int | None:
    """The process of a DVC command that is at work on the project's files."""
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        claims = json.loads(CLAIMS.read_bytes())
        readers = [claim for each in claims.get("read", {}).values() for claim in each]
        for pid in {int(claim["pid"]) for claim in (*claims.get("write", {}).values(), *readers)}:
            if _dvc_command(pid, CLAIMS):
                return pid
    with suppress(OSError, ValueError):  # between two stages, a pipeline has no claims
        words = set(_dvc_command(pid := int(HOLDER.read_bytes()), HOLDER))
        if words & {"repro", "run"} and not words & {"--temp", "--run-all"}:  # those work in copies
            return pid
    return None


def _dvc_command(pid: int, named_in: Path) -> list[str]:
    """Its words. Nothing if it has ended, or the number has since gone to another process."""
    import psutil

    with suppress(psutil.Error, ValueError):
        words: list[str] = (process := psutil.Process(pid)).cmdline()
        if process.create_time() < named_in.stat().st_mtime + 1 and "dvc" in " ".join(words):
            return words
    return []


def drop_stale_claims() -> None:
    if not running():
        CLAIMS.unlink(missing_ok=True)


def blame_claims(causes: Iterable[BaseException]) -> bool:
    from dvc.rwlock import RWLockFileCorruptedError, RWLockFileFormatError

    return any(isinstance(c, RWLockFileCorruptedError | RWLockFileFormatError) for c in causes)


def mend() -> None:
    """They only save work: without them every stage runs, and the journal has the answers."""
    from dvc.schema import COMPILED_LOCK_FILE_STAGE_SCHEMA, COMPILED_LOCKFILE_SCHEMA

    if LOCK.is_file() and not _loaded(LOCK, COMPILED_LOCKFILE_SCHEMA):
        LOCK.replace(aside := files.state_dir() / "dvc.lock.damaged")
        say(f"{LOCK} was damaged, and is kept as {aside}. The stages run again; no answer is lost.")
    # DVC trusts its cache, and would put a damaged copy in the place of a stage's fresh output.
    since = CHECKED.stat().st_mtime if CHECKED.exists() else 0
    for path in _changed(CACHE.glob("files/md5/*/*"), since):
        with path.open("rb") as file:
            found = hashlib.file_digest(file, lambda: hashlib.md5(usedforsecurity=False))
        if found.hexdigest() != path.parent.name + path.name.removesuffix(".dir"):
            path.unlink()
    for path in _changed(CACHE.glob("runs/*/*/*"), since):
        if "outs" not in _loaded(path, COMPILED_LOCK_FILE_STAGE_SCHEMA):
            path.unlink()
    files.write(CHECKED, "")


def forget_hashes() -> None:
    BIRTH.unlink(missing_ok=True)


def _changed(paths: Iterable[Path], since: float) -> list[Path]:
    return [path for path in paths if path.is_file() and path.stat().st_ctime >= since]


def _loaded(path: Path, schema: Any) -> dict[str, Any]:
    """Nothing, if DVC cannot read it."""
    from dvc.exceptions import DvcException
    from dvc.utils import strictyaml

    try:
        return dict(strictyaml.load(str(path), schema=schema)[0])
    except DvcException:
        return {}
