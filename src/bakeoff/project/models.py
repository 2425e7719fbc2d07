"""`bakeoff add-model`."""

import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import yaml

from bakeoff import catalog, files
from bakeoff.config import KEY_ENV, Model, Pin, Server
from bakeoff.console import say
from bakeoff.data import hub
from bakeoff.errors import BakeoffError, ConfigError, DataError, Refused, ServerFault, SetupError
from bakeoff.project import dial
from bakeoff.servers import identity, keys, replies, weights
from bakeoff.servers.chat import same_id
from bakeoff.servers.client import Client

STAND_INS = {"smollm2_135m", "smollm2_360m"}  # the starter's chat models
_HUB_FILE = re.compile(
    r"(?:hf://|(?:https://)?huggingface\.co/)?(\w[\w.-]*/[\w.-]+)[/:]"
    r"(?:(?:blob|resolve)/main/)?([^?]+\.gguf)(?:\?.*)?"
)


def served(
    url: str | None,
    wanted: str | None,
    server: str | None,
    key_env: str | None,
    *,
    embedding: bool = False,
) -> dict[str, Any]:
    """The settings of a model on a running server, whose kind is recognised unless given."""
    defaults = catalog.read_yaml(catalog.path_of("server", server)) if server else {}
    if not (url := url or defaults.get("url")):
        raise ConfigError("Give --url of a running server, --gguf or --cascade.")
    variable = key_env or defaults.get("key_env", KEY_ENV)
    claim = keys.claim(url, variable, named=bool(key_env))
    with keys.among([claim]), identity.reach(url, variable, identity.Survey) as client:
        try:
            on_offer = list(identity.offered(client))
            server = server or identity.recognise(client)
        except ServerFault as fault:
            if embedding:
                raise SetupError(f"{fault} Start the server.") from None
            if not (server and wanted):
                raise SetupError(f"{fault} Start the server, or give --server and --id.") from None
            say(f"{fault} The id could not be checked.")
            on_offer = [wanted]
        if not (found := next((name for name in on_offer if same_id(name, wanted or "")), None)):
            problem = f"does not offer '{wanted}'" if wanted else "needs --id"
            ids = ", ".join(on_offer) or "none"
            raise SetupError(f"{client.url} {problem}; its ids are {ids}.")
        values: dict[str, Any] = {"server": server, "url": client.url, "id": found}
        if embedding:
            values["embedding"] = True
            _check_embeddings(client, found)
        with suppress(ServerFault, SetupError):
            client.get("/props")  # llama-server lists its models without asking for its key
        # Naming the variable here ties the key to this address.
        return values | ({"key_env": variable} if key_env or client.sends_key else {})


def _check_embeddings(client: Client, name: str) -> None:
    try:
        replies.ask(client, Model(name, Server("generic", client.url), name, embedding=True))
    except (Refused, ServerFault) as error:
        raise SetupError(
            f"{error} Check that '{name}' is an embedding model and that /v1/embeddings is on "
            "(llama-server needs --embeddings)."
        ) from None


def cascade(name: str, listed: str) -> dict[str, Any]:
    members = [member.strip() for member in listed.split(",")]
    if len(members) != 2 or len({name, *members}) != 3:
        raise ConfigError(f"--cascade takes two different models other than {name}, as FIRST,THEN.")
    for member in members:
        if catalog.model(member).cascade:
            raise ConfigError(f"{member} is a cascade itself; a cascade's members are two models.")
    for other in _readable(catalog.names("model")):
        if name in other.cascade:
            raise ConfigError(f"{name} is a member of {other.name}, so it cannot be a cascade.")
    if not catalog.read_yaml(catalog.PARAMS).get("learn"):
        raise ConfigError(
            "A cascade learns its threshold from training rows; set `learn: true` in params.yaml."
        )
    return {"server": "embedded", "cascade": members}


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
    """Write the model's file and put it in the field, or change nothing."""
    from omegaconf import OmegaConf
    from omegaconf.errors import OmegaConfBaseException

    text = yaml.dump(values, Dumper=_Quoting, sort_keys=False, allow_unicode=True, width=1000)
    try:
        OmegaConf.create(text)
    except OmegaConfBaseException:
        raise ConfigError(
            "Hydra cannot read an id or path with an unfinished `${`; give the model another one."
        ) from None
    before = path.read_bytes() if path.exists() else None
    files.write(path, text)
    try:
        dial.save(_field_with(catalog.model(path.stem)))
    except BaseException:
        if before is None:
            path.unlink()
        else:
            files.write(path, before)
        raise
    say(f"Wrote {path}.")


def _field_with(model: Model) -> dict[str, list[str]]:
    """A user's first chat model takes the place of the starter's."""
    params = catalog.read_yaml(catalog.PARAMS)
    field, tested = _names(params.get("models")), _names(params.get("speed_models"))
    chatting = {each.name for each in _readable(field) if each.kind == "chat"} - {model.name}
    if model.kind != "chat" or model.name in field or not chatting or chatting - STAND_INS:
        return {"models": list(dict.fromkeys([*field, model.name]))}
    say(f"Your first chat model replaces {' and '.join(sorted(chatting))}, and their speed test.")
    return {
        "models": [name for name in field if name not in STAND_INS] + [model.name],
        "speed_models": [name for name in tested if name not in STAND_INS],
    }


def _names(setting: Any) -> list[str]:
    return [str(name) for name in (setting if isinstance(setting, list) else [setting]) if name]


def _readable(names: list[str]) -> list[Model]:
    found = []
    for name in names:
        with suppress(BakeoffError):  # a broken file is reported when its model is run
            found.append(catalog.model(name))
    return found


class _Quoting(yaml.SafeDumper):
    """Quotes all text that starts like a number: OmegaConf takes 1e3 for one, unlike PyYAML."""


_Quoting.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(""), list("+-.0123456789"))
