"""The folders under runs/, which are never overwritten."""

import filecmp
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from bakeoff import files
from bakeoff.errors import DataError

ABANDONED_S = 600  # a direct run may be building its folder just now


def kept() -> list[Path]:
    """Oldest first."""
    found = (files.root() / "runs").glob("[0-9]*/manifest.json")
    return sorted(manifest.parent for manifest in found)


def resolve(name: str) -> Path:
    """A folder, a run's id, `latest` or `previous`."""
    if back := {"latest": 1, "previous": 2}.get(name):
        if len(runs := kept()) < back:
            raise DataError(f"There is no {name} run: runs/ holds {len(runs)}.")
        return runs[-back]
    run = files.root() / "runs" / name
    return run if run.is_dir() and not Path(name).is_dir() else Path(name)


def new_path() -> Path:
    stamp = datetime.now(UTC).strftime("%Y%m%d-%H%M%S-%f")[:-3]
    return files.root() / "runs" / f"{stamp}-{secrets.token_hex(2)}"


@contextmanager
def building(path: Path) -> Iterator[Path]:
    """A scratch folder that becomes `path` once it is whole."""
    scratch = path.with_name(f".{path.name}")
    shutil.rmtree(scratch, ignore_errors=True)  # a kill may have left it
    scratch.mkdir(parents=True)
    try:
        yield scratch
        _share_files(scratch, path.parent)
        scratch.rename(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def keep(folder: Path) -> Path:
    """A new run that holds what `folder` does."""
    with building(path := new_path()) as scratch:
        shutil.copytree(folder, scratch, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    return path


def is_latest(folder: Path) -> bool:
    """Whether the newest run is a whole copy of `folder`."""
    names = [path.name for path in folder.glob("[!.]*") if path.is_file()]
    return any(all(_same(folder / name, run / name) for name in names) for run in kept()[-1:])


def clear_unfinished() -> None:
    """Remove what killed runs were building."""
    for scratch in (files.root() / "runs").glob(".[0-9]*-*"):
        with suppress(OSError):
            if time.time() - scratch.stat().st_mtime > ABANDONED_S:
                shutil.rmtree(scratch)


def _share_files(folder: Path, parent: Path) -> None:
    """Hard-link the files that an earlier run has too. Each folder stays whole on its own."""
    earlier = [run for run in reversed(kept()) if run.parent == parent]
    for path in [path for path in folder.rglob("*") if path.is_file()]:
        twins = (run / path.relative_to(folder) for run in earlier)
        if twin := next((twin for twin in twins if _same(path, twin)), None):
            with suppress(OSError), files.replacing(path) as link:  # some disks have no links
                link.hardlink_to(twin)


def _same(one: Path, other: Path) -> bool:
    return one.is_file() and other.is_file() and filecmp.cmp(one, other, shallow=False)
