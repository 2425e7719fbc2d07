"""Read params.yaml and the named files under conf/."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec
import yaml

from bakeoff import files
from bakeoff.config import Background, Model, Server, Task, check_name, parse
from bakeoff.errors import ConfigError, unknown

PARAMS = Path("params.yaml")
CONF = Path("conf")


class _Loader(yaml.SafeLoader):
    """Reads `1e-3` as a number and a date as text, as Hydra and DVC do."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if not tag.endswith("timestamp")]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }


_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float",
    re.compile(r"^[-+]?[0-9][0-9_]*(\.[0-9_]*)?[eE][-+]?[0-9]+$"),
    list("-+0123456789"),
)


def read_yaml(path: Path, *, as_text: bool = False) -> dict[str, Any]:
    """With `as_text` every scalar stays a string, so labels such as `no` and `010` survive."""
    try:
        values = yaml.load(files.read_text(path), yaml.BaseLoader if as_text else _Loader)
    except yaml.YAMLError as error:
        raise ConfigError(f"{path} is not valid YAML: {' '.join(str(error).split())}.") from None
    if not isinstance(values, dict):
        raise ConfigError(f"{path} must hold `key: value` lines.")
    return values


def names(group: str) -> list[str]:
    return sorted(path.stem for path in (CONF / group).glob("*.yaml"))


def path_of(group: str, name: str) -> Path:
    if name not in names(group):
        raise unknown(group, name, names(group))
    check_name(group, name)
    return CONF / group / f"{name}.yaml"


def model(name: str, overrides: Mapping[str, Any] | None = None) -> Model:
    """The model called `name`. This is the one reader of its file."""
    path = path_of("model", name)
    own = read_yaml(path)
    if not isinstance(own.get("id", ""), str | None):  # an id such as 1e3 is text all the same
        own["id"] = read_yaml(path, as_text=True)["id"]
    own = _overridden(own, overrides or {})
    server_path = path_of("server", own.get("server", "embedded"))
    moved = {key: own.pop(key) for key in ("url", "key_env") if key in own}
    server = parse(Server, read_yaml(server_path) | moved, str(server_path))
    return parse(Model, own | {"name": name, "server": msgspec.to_builtins(server)}, str(path))


def _overridden(values: Any, overrides: Any) -> Any:
    if not (isinstance(values, dict) and isinstance(overrides, dict)):
        return overrides
    return values | {key: _overridden(values.get(key), value) for key, value in overrides.items()}


def task(name: str) -> Task:
    path = path_of("task", name)
    values = read_yaml(path, as_text=True)
    if values.get("type") == "yesno":
        values["type"] = "noul"
    return parse(Task, values | {"name": name}, str(path))


def background(name: str) -> Background:
    path = path_of("background", name)
    return parse(Background, read_yaml(path, as_text=True) | {"name": name}, str(path))
