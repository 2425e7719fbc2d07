"""Read params.yaml and the named files under conf/."""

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


def read_yaml(path: Path, *, as_text: bool = False) -> dict[str, Any]:
    """With `as_text` every scalar stays a string, so labels such as `no` and `010` survive."""
    try:
        values = yaml.load(files.read_text(path), yaml.BaseLoader if as_text else yaml.SafeLoader)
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


def model(name: str, values: Mapping[str, Any] | None = None) -> Model:
    """The model called `name`. `values` replace its file, when Hydra has composed them."""
    path = path_of("model", name)
    own = dict(read_yaml(path) if values is None else values)
    server_path = path_of("server", own.get("server", "embedded"))
    moved = {key: own.pop(key) for key in ("url", "key_env") if key in own}
    server = parse(Server, read_yaml(server_path) | moved, str(server_path))
    return parse(Model, own | {"name": name, "server": msgspec.to_builtins(server)}, str(path))


def task(name: str) -> Task:
    path = path_of("task", name)
    values = read_yaml(path, as_text=True)
    if values.get("type") == "yesno":
        values["type"] = "noul"
    return parse(Task, values | {"name": name}, str(path))


def background(name: str) -> Background:
    path = path_of("background", name)
    return parse(Background, read_yaml(path, as_text=True) | {"name": name}, str(path))
