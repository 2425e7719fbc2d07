"""`bakeoff add-model`."""

import re
from pathlib import Path
from typing import Any

import msgspec

from bakeoff import catalog, files
from bakeoff.config import KEY_ENV, Pin
from bakeoff.console import say
from bakeoff.data import hub
from bakeoff.errors import ConfigError, DataError, ServerFault, SetupError
from bakeoff.project import dial
from bakeoff.servers import identity, keys, weights
from bakeoff.servers.chat import same_id

_HUB_FILE = re.compile(
    r"(?:hf://|(?:https://)?huggingface\.co/)?(\w[\w.-]*/[\w.-]+)[/:]"
    r"(?:(?:blob|resolve)/main/)?([^?]+\.gguf)(?:\?.*)?"
)


def served(
    url: str | None, wanted: str | None, server: str | None, key_env: str | None
) -> dict[str, Any]:
    """The settings of a model on a running server, whose kind is recognised unless given."""
    defaults = catalog.read_yaml(catalog.path_of("server", server)) if server else {}
    if not (url := url or defaults.get("url")):
        raise ConfigError("Give --url of a running server, or --gguf.")
    own_key = {"key_env": key_env} if key_env else {}
    variable = (defaults | own_key).get("key_env", KEY_ENV)
    claim = keys.claim(url, variable, named=bool(key_env))
    with keys.among([claim]), identity.reach(url, variable, identity.Survey) as client:
        try:
            on_offer = list(identity.offered(client))
            server = server or identity.recognise(client)
        except ServerFault as fault:
            if not (server and wanted):
                raise SetupError(f"{fault} Start the server, or give --server and --id.") from None
            say(f"{fault} The id could not be checked.")
            on_offer = [wanted]
    if not (found := next((name for name in on_offer if same_id(name, wanted or "")), None)):
        problem = f"does not offer '{wanted}'" if wanted else "needs --id"
        raise SetupError(f"{client.url} {problem}; its ids are {', '.join(on_offer) or 'none'}.")
    return {"server": server, "url": client.url, "id": found, **own_key}


def gguf(name: str) -> str | Pin:
    """A local file, or a file on the hub, pinned as it is now."""
    if files.user_path(name).is_file():
        return stored_path(weights.local_file(name))
    if not (match := _HUB_FILE.fullmatch(name)):
        raise DataError(f"{name} is neither a file here nor a hub file (OWNER/REPO/FILE.gguf).")
    return hub.pin_model_file(match[1], match[2])


def embedded(name: str) -> dict[str, Any]:
    return {"server": "embedded", "gguf": msgspec.to_builtins(gguf(name))}


def stored_path(path: Path) -> str:
    """Relative inside the project, so that the project can move."""
    inside = path.is_relative_to(files.root()) and ".." not in path.parts
    return path.relative_to(files.root()).as_posix() if inside else str(path.resolve())


def add(path: Path, values: dict[str, Any]) -> None:
    name = path.stem
    current = catalog.read_yaml(catalog.PARAMS)
    starter = catalog.read_yaml(catalog.path_of("preset", "starter"))["models"]
    changes = {"models": list(dict.fromkeys([*current["models"], name]))}
    if set(current["models"]) <= set(starter):
        changes = {"models": [name], "speed_models": []}
        say("Your first model replaces the starter's models and their speed test.")
    dial.write_file(path, values)
    dial.save(changes)
