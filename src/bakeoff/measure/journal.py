"""The append-only record of one model's answers. It lives outside DVC's outputs."""

import os
import secrets
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import msgspec

from bakeoff import files
from bakeoff.console import say
from bakeoff.errors import DataError
from bakeoff.measure import locks
from bakeoff.records import check_format

T = TypeVar("T")
VERSION = 2
SYNC_S = 0.2  # a kill loses nothing that was written; a power cut loses at most this much
_HEADER_BYTES = 64  # at most
_encoder = msgspec.json.Encoder()


class _Header(msgspec.Struct):
    format_version: int
    id: str = ""


class _Line(msgspec.Struct, gc=False):
    key: str
    value: msgspec.Raw  # a later line replaces an earlier one, and null withdraws it
    crc: int


def path_of(model: str) -> Path:
    return files.state_dir() / "journal" / f"{model}.jsonl"


def edition(model: str) -> str:
    """Changes when answers are deleted or replaced, so that DVC cannot bring the old ones back."""
    path = path_of(model)
    if not _begun(path):
        with locks.journal(path):
            _create(path)
    with path.open("rb") as file:
        header = _read_header(path, file.readline())
    revision = path.with_suffix(".revision")
    return header.id + (revision.read_text(errors="replace") if revision.is_file() else "")


def revise(model: str) -> None:
    files.write(path_of(model).with_suffix(".revision"), secrets.token_hex(8))


class Journal:
    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._path = path
        self._file = file
        self._entries: dict[str, bytes] = {}
        self._writing = threading.Lock()
        self._synced_at = 0.0
        self.version = VERSION
        self._end = self._load()

    def __contains__(self, key: str) -> bool:
        return self._entries.get(key, b"null") != b"null"

    def get(self, key: str, kind: type[T]) -> T | None:
        raw = self._entries.get(key, b"null")
        return None if raw == b"null" else msgspec.json.decode(raw, type=kind)

    def put(self, key: str, value: object) -> None:
        self.put_all({key: value})

    def put_all(self, values: Mapping[str, object]) -> None:
        raws = {key: _encoder.encode(value) for key, value in values.items()}
        line = _encoder.encode_lines(
            [_Line(key, msgspec.Raw(raw), _checksum(key, raw)) for key, raw in raws.items()]
        )
        with self._writing:
            try:
                written = 0
                while written < len(line):
                    written += self._file.write(line[written:])
                if time.monotonic() > self._synced_at + SYNC_S:
                    os.fsync(self._file.fileno())
                    self._synced_at = time.monotonic()
            except OSError as error:
                with suppress(OSError):  # if this fails too, the next run mends the torn line
                    self._file.truncate(self._end)
                raise DataError(
                    f"Cannot write to {self._path} ({error.strerror}); free some disk space and "
                    "run the same command, which keeps every earlier answer."
                ) from None
            self._end += len(line)
            self._entries |= raws

    def _load(self) -> int:
        decode = msgspec.json.Decoder(_Line).decode
        with self._path.open("rb") as file:
            end = len(first := file.readline())
            self.version = _read_header(self._path, first).format_version
            for number, text in enumerate(file, 2):
                if not text.endswith(b"\n"):
                    say(f"Mended {self._path}: dropped its torn last line, line {number}.")
                    self._file.truncate(end)
                    break
                try:
                    line = decode(text)
                except (msgspec.DecodeError, UnicodeDecodeError):
                    raise _damaged(self._path, number) from None
                if line.crc != _checksum(line.key, raw := bytes(line.value)):
                    raise _damaged(self._path, number)
                self._entries[line.key] = raw
                end += len(text)
        return end


@contextmanager
def opened(model: str) -> Iterator[Journal]:
    path = path_of(model)
    with locks.journal(path):
        _create(path)
        with path.open("ab", buffering=0) as file:
            try:
                yield Journal(path, file)
            finally:
                with suppress(OSError):  # what is written stays written
                    os.fsync(file.fileno())


def _begun(path: Path) -> bool:
    """One that was cut within its header holds no answer, and can start again."""
    return path.is_file() and (path.stat().st_size > _HEADER_BYTES or b"\n" in path.read_bytes())


def _create(path: Path) -> None:
    if not _begun(path):
        with files.replacing(path) as scratch, scratch.open("wb", buffering=0) as file:
            file.write(msgspec.json.encode(_Header(VERSION, secrets.token_hex(8))) + b"\n")
            os.fsync(file.fileno())


def _read_header(path: Path, text: bytes) -> _Header:
    try:
        header = msgspec.json.decode(text, type=_Header)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise DataError(  # under the first version, answers of every version are found
            f'{path} is damaged at line 1; to keep its answers, make that {{"format_version":1}}.'
        ) from None
    check_format(header.format_version, path, VERSION)
    return header


def _checksum(key: str, raw: bytes) -> int:
    return zlib.crc32(raw, zlib.crc32(key.encode()))


def _damaged(path: Path, number: int) -> DataError:
    return DataError(
        f"{path} is damaged at line {number}; delete that line, and its answer is measured again."
    )
