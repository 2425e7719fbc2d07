"""The folders under runs/, which are never overwritten."""

import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path

from bakeoff import files
from bakeoff.errors import DataError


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
    scratch.mkdir(parents=True)
    try:
        yield scratch
        scratch.rename(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
