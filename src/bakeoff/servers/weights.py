"""The GGUF file of an embedded model: a user's own, a pinned one, or a converted checkpoint."""

import functools
from pathlib import Path

from bakeoff import files
from bakeoff.config import Checkpoint, Model, Pin
from bakeoff.console import say
from bakeoff.data import hub
from bakeoff.errors import DataError

# Change this when convert.py writes other bytes: files are then made and measured afresh.
CONVERSION = "66ee05250fc23046f138cfc2919b4d09718df691f8df9812c2e453a208191deb"


def fingerprint(model: Model) -> str:
    """Names the weights without reading them, unless a local file's size or time has changed."""
    if model.checkpoint:
        return files.digest(model.checkpoint, CONVERSION)
    if isinstance(model.gguf, Pin):
        return model.gguf.sha256
    return files.remembered_sha256(local_file(str(model.gguf)))


def local_file(name: str) -> Path:
    path = hub.locate(name)
    with path.open("rb") as file:
        if file.read(4) != b"GGUF":
            raise DataError(f"{path} is not a GGUF file.")
    return path


def size(model: Model) -> int:
    """Of the file to load, in bytes. It is fetched if need be."""
    if isinstance(model.gguf, str):
        return local_file(model.gguf).stat().st_size
    if model.checkpoint and (path := _converted(model)).is_file():
        return path.stat().st_size
    return _fetched_size(model.gguf) if model.gguf else verified(model).stat().st_size


@functools.cache  # fetching reads the whole file
def _fetched_size(pin: Pin) -> int:
    return hub.fetch(pin, "model").stat().st_size


def _converted(model: Model) -> Path:
    return files.cache_dir() / "weights" / f"{fingerprint(model)[:16]}.gguf"


def verified(model: Model) -> Path:
    """The file to load, downloaded and converted if need be, with its SHA-256 checked."""
    if isinstance(model.gguf, Pin):
        return hub.fetch(model.gguf, "model")
    if model.checkpoint:
        path = _converted(model)
        checksum = path.with_suffix(".sha256")
        if not (path.is_file() and checksum.is_file()):
            _convert(model.checkpoint, path, checksum)
        hub.verify(path, checksum.read_text())
        return path
    path = local_file(str(model.gguf))
    if files.file_sha256(path) != fingerprint(model):
        raise DataError(f"{path} has changed although its size and time have not; copy it afresh.")
    return path


def _convert(checkpoint: Checkpoint, path: Path, checksum: Path) -> None:
    from bakeoff.servers.convert import convert

    say(f"Fetching {checkpoint.repo} and converting it to {checkpoint.quantization}.")
    sources = {pin.path: hub.fetch(pin, "model") for pin in checkpoint.pins()}
    with files.replacing(path) as scratch:
        convert(sources, checkpoint.repo.split("/")[-1], checkpoint.quantization, scratch)
        files.write(checksum, files.file_sha256(scratch))
