"""What holds users' words stays in the project, outside results, git and DVC. Results name it."""

import hashlib
import re
from pathlib import Path
from typing import Any

import msgspec

from bakeoff import files
from bakeoff.errors import DataError


class _Setup(msgspec.Struct):
    frozen: str | None = None


class _Named(msgspec.Struct):
    setups: list[_Setup] = []


def put(content: bytes) -> str:
    """Returns its name, which is a hash of it."""
    name = name_of(content)
    if get(name) is None:
        files.write(_path(name), content)
    return name


def get(name: str | None) -> bytes | None:
    """None if it was made elsewhere, or has been deleted or damaged."""
    if not (name and re.fullmatch(r"[0-9a-f]{32}", name) and _path(name).is_file()):
        return None
    content = _path(name).read_bytes()
    return content if name_of(content) == name else None


def keep(value: object) -> str:
    return put(msgspec.json.encode(value))


def load(name: str | None, kind: Any) -> Any:
    content = get(name)
    return None if content is None else msgspec.json.decode(content, type=kind)


def lacks_any_of(folder: Path) -> bool:
    """Whether something that those results judged is no longer here."""
    try:
        setups = files.read_json(folder / "manifest.json", _Named).setups
    except (DataError, OSError):
        return False
    return any(get(name) is None for name in {setup.frozen for setup in setups} if name)


def name_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]


def _path(name: str) -> Path:
    return files.state_dir() / "private" / f"{name}.json"
