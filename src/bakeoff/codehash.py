"""Hash installed code by its syntax, so that a comment or a reformatting changes nothing."""

import ast
import functools
import hashlib
from pathlib import Path

from bakeoff import files

PACKAGE = Path(__file__).parent

# The code that builds, sends, times and reads a request. Only this is in the journal's key.
ANSWER = (
    "readouts",
    "servers/chat.py",
    "servers/client.py",
    "servers/dialects.py",
    "servers/engine.py",
    "servers/engine_child.py",
    "measure/ask.py",
    "measure/loop.py",
)
SPEED = (*ANSWER[1:6], "speed/runner.py", "speed/stream.py")

_SHARED = ("config.py", "records.py", "files.py", "catalog.py", "pipeline")
STAGES = {
    "fetch": ("data/hub.py", "servers/weights.py", "servers/convert.py"),
    "sample": (*_SHARED, "data"),
    "infer": (*_SHARED, "servers", "readouts", "measure"),
    "speed": (*_SHARED, "servers", "measure", "speed"),
    "score": (*_SHARED, "probabilities.py", "scoring", "store"),
    "report": (*_SHARED, "report"),
}


@functools.cache
def of(*parts: str) -> str:
    """One hash for files and folders of this package."""
    return files.digest([of_file(path) for part in parts for path in _files(part)])


@functools.cache
def of_file(path: Path) -> str:
    source = path.read_bytes().replace(b"\r\n", b"\n")
    exact = hashlib.sha256(source).hexdigest()
    if path.suffix != ".py":
        return exact
    return files.memo(("syntax", exact), lambda: files.digest(_walk(ast.parse(source))))


def _files(part: str) -> list[Path]:
    path = PACKAGE / part
    found = path.iterdir() if path.is_dir() else [path]
    return sorted(file for file in found if file.suffix in (".py", ".jinja", ".css"))


def _walk(node: object) -> object:
    """The tree as plain data. Unlike `ast.dump`, it is the same in every Python version."""
    if isinstance(node, list):
        return [_walk(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = {name: value for name, value in ast.iter_fields(node) if value is not None}
    walked = {name: _walk(value) for name, value in fields.items()}
    return [type(node).__name__, {name: value for name, value in walked.items() if value != []}]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
