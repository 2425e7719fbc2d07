"""Ask a server what it is and what it serves, and whether that is still so."""

import functools
import re
import time
from dataclasses import dataclass
from typing import Any

import msgspec

from bakeoff import files
from bakeoff.config import Model
from bakeoff.errors import Refused, ServerFault, SetupError
from bakeoff.records import Identity
from bakeoff.servers import engine, facts, keys, replies
from bakeoff.servers.chat import same_id
from bakeoff.servers.client import Client, dig
from bakeoff.servers.dialects import DIALECTS, dialect
from bakeoff.servers.facts import Facts
from bakeoff.servers.faults import OutOfMemory

QUESTIONS_SHARE = 0.05  # of a deployed model's time, at most
RECHECK_S = 5  # how often a deployment looks
_trusted_until: dict[str, float] = {}


@dataclass(frozen=True)
class Absent:
    """Why a model cannot be measured now."""

    reason: str
    offered: tuple[str, ...] = ()


def offered(client: Client) -> dict[str, Facts]:
    """The server's models, by id."""
    try:
        listing = client.get("/v1/models")
    except Refused:
        raise SetupError(f"{client.url} has no /v1/models; check the url.") from None
    entries = facts.entries(listing.get("data") or listing.get("models"))
    return {str(entry.get("id") or entry.get("name")): entry for entry in entries}


def recognise(client: Client) -> str:
    entries = list(offered(client).values())
    owners = [entry.get("owned_by") for entry in entries]
    for kind, row in DIALECTS.items():
        if row.owned_by and row.owned_by in owners:
            return kind
    if entries and all("id" not in entry for entry in entries):
        return "systemone"
    if "version" in client.peek("/api/version"):
        return "ollama"
    if "models" in client.peek("/api/v1/models"):
        return "lmstudio"
    if entries and not any(owners) and client.peek("/health"):
        return "mlx_lm"
    return "generic"


class Survey(Client):
    """A client for one look at a server, which reads each route once for all its models."""

    @functools.cached_property
    def _read(self) -> dict[str, dict[str, Any] | ServerFault | SetupError]:
        return {}

    def get(self, path: str) -> dict[str, Any]:
        if path not in self._read:
            try:
                self._read[path] = super().get(path)
            except (ServerFault, SetupError) as error:
                self._read[path] = error
        if isinstance(found := self._read[path], Exception):
            raise found
        return found


def connect(model: Model, kind: type[Client] = Client) -> Client:
    return reach(str(model.server.url), model.server.key_env, kind)


def reach(url: str, key_env: str, kind: type[Client] = Client) -> Client:
    return kind(url, key_env, permit=functools.partial(keys.permit, url, key_env))


def identify(model: Model) -> Identity | Absent:
    """What the server tells, with no `replies`. It loads nothing."""
    if model.embedded:
        return engine.identity(model)
    with connect(model, Survey) as client:
        return told(client, model)


def told(client: Client, model: Model) -> Identity | Absent:
    try:
        models = offered(client)
        if (found := _listed_name(models, model)) is None:
            return Absent(
                f"{dialect(model.server.kind).title} at {client.url} offers "
                f"{', '.join(models) or 'no model'} but not '{model.id}'; load it, or correct `id` "
                f"in conf/model/{model.name}.yaml",
                tuple(models),
            )
        read = facts.TOLD.get(model.server.kind)
        known = read(client, found, models[found]) if read else {}
    except (ServerFault, SetupError) as error:
        return absence(model, error)
    window = known.pop("window", None) or models[found].get("max_model_len")
    for key in ("server_version", "weights", "quantization"):
        known[key] = str(known[key])[:100] if known.get(key) else None
    return Identity(
        server=model.server.kind, id=public_name(found), context_window=facts.count(window), **known
    )


def absence(model: Model, error: ServerFault | SetupError) -> Absent:
    reason = str(error).rstrip(".")
    if isinstance(error, SetupError | OutOfMemory):
        return Absent(reason)
    return Absent(
        f"{reason}; {dialect(model.server.kind).start} with '{model.id}', or set `url` in "
        f"conf/model/{model.name}.yaml"
    )


def is_loaded(client: Client, model: Model) -> bool:
    """Whether the model can be asked without the server loading it, as far as the server says."""
    models = offered(client)
    name = _listed_name(models, model)
    return name is not None and facts.is_loaded(client, model.server.kind, name, models[name])


def without_replies(identity: Identity) -> Identity:
    return msgspec.structs.replace(identity, replies=None)


def unchanged(model: Model, known: Identity) -> bool | Absent:
    """Whether all that `known` says still holds."""
    found = identify(model)
    if isinstance(found, Absent):
        return found
    return found == without_replies(known) and _same_replies(model, known)


def same_weights(model: Model, known: Identity) -> bool | Absent:
    """The same, whatever the server's version and settings. It may be called every few seconds."""
    found = identify(model)
    if isinstance(found, Absent):
        return found
    if (found.weights, found.quantization) != (known.weights, known.quantization):
        return False
    key, start = files.digest(model, known), time.monotonic()
    if start < _trusted_until.get(key, 0):
        return True
    if (same := _same_replies(model, known)) is True:
        # A load may have been part of that time, hence the limit.
        rest_s = min(300, (time.monotonic() - start) / QUESTIONS_SHARE)
        _trusted_until[key] = start + rest_s - RECHECK_S
    return same


def _same_replies(model: Model, known: Identity) -> bool | Absent:
    if not known.replies:
        return True
    try:
        with connect(model) as client:
            heard = replies.recognise(lambda: replies.ask(client, model), [known.replies])
    except (ServerFault, SetupError) as error:
        return absence(model, error)
    return heard == known.replies


def _listed_name(models: dict[str, Facts], model: Model) -> str | None:
    return next((name for name in models if same_id(name, str(model.id))), None)


def public_name(name: str) -> str:
    """Some servers name a model by its path, which would give away a home folder."""
    return (
        re.split(r"[/\\]", name.rstrip("/\\"))[-1] if re.match(r"[/\\~]|\w:[/\\]", name) else name
    )


def loaded_window(client: Client, model: Model) -> int | None:
    """The window of servers that settle it only when they load a model."""
    read = facts.LOADED_WINDOW.get(model.server.kind)
    return facts.count(read(client, str(model.id))) if read else None


def loaded_facts(client: Client, model: Model) -> Facts:
    """The parameters, size and quantisation that llama.cpp tells of the model that it holds."""
    entry = offered(client).get(model.id or model.name)
    told = {key: facts.count(dig(entry, "meta", key)) for key in ("n_params", "size")}
    ftype = dig(entry, "meta", "ftype")
    return told | {"ftype": ftype if isinstance(ftype, str) else None}
