"""Where things live, and the few file operations that every package needs."""

import hashlib
import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import msgspec
import platformdirs

from bakeoff.errors import DataError

T = TypeVar("T")


def root() -> Path:
    """The project folder. `dvc exp run` may work in a copy, and names the original here."""
    return Path(os.environ.get("DVC_ROOT") or Path.cwd())


def state_dir() -> Path:
    """What must outlive DVC's outputs, above all the journal."""
    return root() / ".bakeoff"


def cache_dir() -> Path:
    return Path(os.environ.get("BAKEOFF_CACHE") or platformdirs.user_cache_dir("bakeoff"))


def user_path(path: str) -> Path:
    return root() / os.path.expanduser(path)  # noqa: PTH111 (Path's fails on `~$book.xlsx`)


@contextmanager
def decoding(path: Path, fix: str = "save it as UTF-8") -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        found = error.object[error.start : error.end].hex(" ")
        raise DataError(
            f"{path} is not {error.encoding} text (found the bytes {found}); {fix}."
        ) from None


def read_text(path: Path) -> str:
    with decoding(path):
        return path.read_text(encoding="utf-8-sig")


def read_json(path: Path, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise DataError(f"{path} cannot be read: {error}.") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` in one step, so no reader sees half a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.name}.{secrets.token_hex(4)}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as scratch, scratch.open("wb") as file:
        with suppress(OSError):  # a file that its owner has closed to others stays so
            scratch.chmod(path.stat().st_mode & 0o777 | 0o600)
        file.write(content.encode() if isinstance(content, str) else content)


def pretty(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=1) + b"\n"


def write_json(path: Path, value: object) -> None:
    write(path, pretty(value))


def sha256(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def digest(*values: object) -> str:
    return hashlib.sha256(msgspec.json.encode(values, order="sorted")).hexdigest()


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def remembered_sha256(path: Path) -> str:
    """The file is read again only when its size or time has changed."""
    stat = path.stat()
    stamp = (str(path.resolve()), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
    return memo(stamp, lambda: file_sha256(path))


def memo(key: object, compute: Callable[[], str]) -> str:
    """A slow result, kept in the user's cache under `key`, with a hash that shows damage."""
    path = cache_dir() / "memo" / digest(key)
    kept = path.read_bytes().decode(errors="replace") if path.is_file() else ""
    check, _, value = kept.partition("\n")
    if check != sha256(value):
        value = compute()
        with suppress(OSError):  # a cache that is full or read-only only costs time
            write(path, f"{sha256(value)}\n{value}")
    return value
