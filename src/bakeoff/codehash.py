"""Hash a module with all the code that it imports. A comment or a reformatting changes nothing."""

import ast
import functools
import hashlib
from pathlib import Path

import msgspec

from bakeoff import files

PACKAGE = Path(__file__).parent
_ASSETS = (".jinja", ".css")  # read by the modules beside them


@functools.cache
def of(module: str) -> str:
    return files.digest([_read(path)[0] for path in reached(module)])


def of_file(path: Path) -> str:
    return _read(path)[0]


def reached(module: str) -> list[Path]:
    """The files of this package that `module` can run, late imports included."""
    found: set[Path] = set()
    waiting = [module]
    while waiting:
        if (path := _path_of(name := waiting.pop())) and path not in found:
            found.add(path)
            waiting += [name.rpartition(".")[0], *_read(path)[1]]
    folders = {path.parent for path in found}
    return sorted(found.union(*map(_assets, folders)))


@functools.cache
def _assets(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.suffix in _ASSETS]


@functools.cache
def _path_of(module: str) -> Path | None:
    package, *parts = module.split(".")
    if package != PACKAGE.name:
        return None
    stem = PACKAGE.joinpath(*parts)
    return next((p for p in (stem / "__init__.py", stem.with_suffix(".py")) if p.is_file()), None)


@functools.cache
def _read(path: Path) -> tuple[str, list[str]]:
    """A file's hash, and the names that it imports."""
    source = path.read_bytes().replace(b"\r\n", b"\n")
    exact = hashlib.sha256(source).hexdigest()
    if path.suffix != ".py":
        return exact, []

    def parsed() -> str:
        tree = ast.parse(source)
        return msgspec.json.encode([files.digest(_plain(tree)), _imports(tree)]).decode()

    return msgspec.json.decode(files.memo(("module", exact), parsed), type=tuple[str, list[str]])


def _imports(tree: ast.AST) -> list[str]:
    names = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names


def _plain(node: object) -> object:
    """The tree as plain data. Unlike `ast.dump`, it is the same in every Python version."""
    if isinstance(node, list):
        return [_plain(item) for item in node if not _is_docstring(item)]
    if not isinstance(node, ast.AST):
        return ascii(node)
    fields = {name: value for name, value in ast.iter_fields(node) if value is not None}
    walked = {name: _plain(value) for name, value in fields.items()}
    return [type(node).__name__, {name: value for name, value in walked.items() if value != []}]


def _is_docstring(node: object) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
