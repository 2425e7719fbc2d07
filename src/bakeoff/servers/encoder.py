"""The files of an ONNX encoder, and what it is. Nothing here loads it."""

from importlib.metadata import version
from pathlib import Path

from bakeoff import files
from bakeoff.config import Model, Onnx, Pin
from bakeoff.data import hub
from bakeoff.errors import ConfigError
from bakeoff.records import Identity


def identity(model: Model) -> Identity:
    onnx = settings(model)
    return Identity(
        server="onnx",
        id=onnx.model.repo if isinstance(onnx.model, Pin) else Path(onnx.model).name,
        server_version=version("onnxruntime"),
        weights=files.digest(
            *map(_fingerprint, [onnx.model, onnx.tokenizer, *_beside(onnx.model)])
        ),
        sees_swaps=True,
        settings={"window": onnx.window, "pooling": onnx.pooling},
    )


def fetch(model: Model) -> tuple[Path, Path]:
    """The graph and the tokenizer, downloaded if need be, with their SHA-256 checked."""
    onnx = settings(model)
    return _verified(onnx.model), _verified(onnx.tokenizer)


def settings(model: Model) -> Onnx:
    if not model.onnx:
        raise ConfigError(f"{model.name} is no encoder; its file needs `onnx`.")
    return model.onnx


def _verified(file: str | Pin) -> Path:
    return hub.fetch(file, "model") if isinstance(file, Pin) else hub.locate(file)


def _beside(graph: str | Pin) -> list[str]:
    """A large graph keeps its weights in a file of their own."""
    if isinstance(graph, Pin):
        return []
    names = (f"{graph}_data", f"{graph}.data")
    return [name for name in names if files.user_path(name).is_file()]


def _fingerprint(file: str | Pin) -> str:
    """A local file is read only when its size or time has changed."""
    if isinstance(file, Pin):
        return file.sha256
    return files.remembered_sha256(hub.locate(file))
