"""Pinned files: from BAKEOFF_MIRROR or the Hugging Face hub, and verified on every read."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from bakeoff import files
from bakeoff.config import Pin
from bakeoff.errors import DataError

Kind = Literal["dataset", "model"]


def fetch(pin: Pin, kind: Kind) -> Path:
    path = _mirrored(pin) or _download(pin, kind)
    verify(path, pin.sha256)
    return path


def verify(path: Path, expected: str) -> None:
    if (found := files.file_sha256(path)) != expected:
        raise DataError(
            f"{path} has changed: its SHA-256 is {found}, not {expected}; "
            f"delete {path.resolve()} to get it afresh."
        )


def locate(file: str | Pin) -> Path:
    """The table or text that a task or background names."""
    if isinstance(file, Pin):
        return fetch(file, "dataset")
    if not (path := files.user_path(file)).is_file():
        raise DataError(f"There is no file {path}.")
    return path


def describe(file: str | Pin) -> dict[str, str]:
    """Provenance for a manifest, without any folder of the user's."""
    if isinstance(file, Pin):
        return {"repo": file.repo, "commit": file.commit, "path": file.path, "sha256": file.sha256}
    path = locate(file)
    return {"path": path.name, "sha256": files.file_sha256(path)}


def pin_model_file(repo: str, path: str) -> Pin:
    """Fix the hub's present version of a large file by commit and SHA-256."""
    from huggingface_hub import get_hf_file_metadata, hf_hub_url

    with _reaching(repo, path):
        found = get_hf_file_metadata(hf_hub_url(repo, path))
    return Pin(repo, str(found.commit_hash), path, str(found.etag))


def _mirrored(pin: Pin) -> Path | None:
    mirror = os.environ.get("BAKEOFF_MIRROR")
    path = files.user_path(mirror) / pin.repo / pin.path if mirror else None
    return path if path and path.is_file() else None


def _download(pin: Pin, kind: Kind) -> Path:
    from huggingface_hub import hf_hub_download

    with _reaching(pin.repo, pin.path):
        return Path(hf_hub_download(pin.repo, pin.path, revision=pin.commit, repo_type=kind))


@contextmanager
def _reaching(repo: str, path: str) -> Iterator[None]:
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        yield
    except Exception as error:  # the hub client passes on whatever its HTTP library raises
        raise DataError(
            f"Could not get {repo}/{path} from huggingface.co ({type(error).__name__}); check the "
            f"name and the connection, or put the file at <folder>/{repo}/{path} and set "
            "BAKEOFF_MIRROR to that folder."
        ) from error
