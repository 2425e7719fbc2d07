"""Change params.yaml, and add files under conf/, without losing what the user wrote."""

import io
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
import yaml

from bakeoff import catalog, files, plan
from bakeoff.catalog import CONF, PARAMS
from bakeoff.config import Params, check_name, is_list
from bakeoff.console import say
from bakeoff.errors import ConfigError, unknown
from bakeoff.project import busy
from bakeoff.records import now

_LISTS = {field.name for field in msgspec.structs.fields(Params) if is_list(field.type)}


def parse_settings(arguments: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE arguments. A list may be written `a,b` or `[a,b]`."""
    changes = {}
    for argument in arguments:
        key, equals, text = argument.partition("=")
        key = plan.SINGULAR.get(key, key)
        if not equals:
            raise ConfigError(f"'{argument}' is not a setting; write KEY=VALUE.")
        if key.partition(".")[0] not in (*Params.__struct_fields__, "limit"):
            raise unknown("key", key, Params.__struct_fields__)
        try:
            changes[key] = yaml.safe_load(f"[{text.strip('[]')}]" if key in _LISTS else text)
        except yaml.YAMLError:
            raise ConfigError(f"'{text}' is not a value for {key}.") from None
    return changes


def applied(changes: Mapping[str, Any], preset: str | None = None) -> dict[str, Any]:
    values = catalog.read_yaml(_base(preset))
    _set(values, changes)
    return values


def save(changes: Mapping[str, Any], preset: str | None = None) -> None:
    """Nothing is written unless the new settings are valid."""
    checked = msgspec.to_builtins(plan.make(applied(changes, preset)).params)
    if not changes and not preset:
        return
    from ruamel.yaml import YAML

    editor = YAML()  # it keeps comments and layout
    editor.width = 1000
    editor.preserve_quotes = True
    editor.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    document = editor.load(files.read_text(_base(preset)))
    # As checked, and through PyYAML, whose quoting both Hydra and DVC read the same way.
    settled = {key: _flatten(checked)[key] for key in _flatten(changes)}
    _set(document, {k: editor.load(_inline([value]))[0] for k, value in settled.items()})
    editor.dump(document, text := io.StringIO())

    before = _flatten(catalog.read_yaml(PARAMS, as_text=False)) if _readable() else {}
    for key, value in _flatten(yaml.safe_load(text.getvalue())).items():
        if before.get(key) != value:
            say(f"  {key}: {_inline([before.get(key)])[1:-1]} -> {_inline([value])[1:-1]}")
    if preset and text.getvalue().encode() != PARAMS.read_bytes():
        backup = files.state_dir() / "params" / f"{now()[:23].replace(':', '')}.yaml"
        files.write(backup, PARAMS.read_bytes())
        say(f"The earlier params.yaml is kept as {backup}.")
    files.write(PARAMS, text.getvalue())


def new_file(group: str, name: str, *, replace: bool) -> Path:
    check_name(group, name)
    busy.refuse()
    path = CONF / group / f"{name}.yaml"
    if path.exists() and not replace:
        raise ConfigError(f"{path} exists; choose another name, or replace it with --force.")
    return path


def write_file(path: Path, values: Mapping[str, Any]) -> None:
    text = yaml.safe_dump(dict(values), sort_keys=False, allow_unicode=True, width=1000)
    busy.refuse()  # again, since reading a table or asking a server takes time
    files.write(path, text)
    say(f"Wrote {path}.")


def _base(preset: str | None) -> Path:
    return catalog.path_of("preset", preset) if preset else PARAMS


def _readable() -> bool:
    """A preset is also the way out of a broken params.yaml."""
    try:
        catalog.read_yaml(PARAMS)
    except ConfigError:
        return False
    return True


def _inline(values: list[Any]) -> str:
    return yaml.safe_dump(values, default_flow_style=True, width=10_000).strip()


def _flatten(values: Mapping[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        inner = value if isinstance(value, dict) else {"": value}
        flat |= {f"{key}.{name}".rstrip("."): each for name, each in inner.items()}
    return flat


def _set(values: Any, changes: Mapping[str, Any]) -> None:
    for key, value in _flatten(changes).items():
        outer, _, inner = key.partition(".")
        if not inner:
            values[outer] = value
        elif isinstance(values.get(outer), dict):
            values[outer][inner] = value
        else:
            raise ConfigError(f"{outer} has no settings under it, so {key} cannot be set.")
