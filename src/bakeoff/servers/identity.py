"""Ask a server what it is and what it serves. Nothing here sends an inference request."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bakeoff import files
from bakeoff.config import Model
from bakeoff.errors import Refused, ServerFault, SetupError
from bakeoff.records import Identity
from bakeoff.servers import engine
from bakeoff.servers.chat import number, same_id
from bakeoff.servers.client import Client, dig, is_local, parse_json
from bakeoff.servers.dialects import DIALECTS, dialect

OMLX_SETTINGS_FILE = "~/.omlx/model_settings.json"
OMLX_SETTINGS = (
    "max_context_window", "max_tokens", "temperature", "top_p", "top_k", "min_p",
    "repetition_penalty", "presence_penalty", "force_sampling", "enable_thinking",
)  # fmt: skip

Facts = dict[str, Any]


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
    entries = _entries(listing.get("data") or listing.get("models"))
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


def connect(model: Model) -> Client:
    return Client(str(model.server.url), model.server.key_env)


def identify(model: Model) -> Identity | Absent:
    if model.embedded:
        return engine.identity(model)
    row = dialect(model.server.kind)
    with connect(model) as client:
        try:
            models = offered(client)
            found = next((name for name in models if same_id(name, str(model.id))), None)
            if found is None:
                return Absent(
                    f"{row.title} at {client.url} offers {', '.join(models) or 'no model'} but not "
                    f"'{model.id}'; load it, or correct `id` in conf/model/{model.name}.yaml",
                    tuple(models),
                )
            read = _FACTS.get(model.server.kind)
            facts = read(client, found, models[found]) if read else {}
        except ServerFault as fault:
            return Absent(
                f"{str(fault).rstrip('.')}; {row.start} with '{model.id}', or set `url` in "
                f"conf/model/{model.name}.yaml"
            )
        except SetupError as error:
            return Absent(str(error).rstrip("."))
    window = facts.pop("window", None) or models[found].get("max_model_len")
    for key in ("server_version", "weights", "quantization"):
        facts[key] = str(facts[key])[:100] if facts.get(key) else None
    return Identity(
        server=model.server.kind,
        id=public_name(found),
        context_window=_count(window),
        **facts,
    )


def public_name(name: str) -> str:
    """Some servers name a model by its path, which would give away a home folder."""
    return (
        re.split(r"[/\\]", name.rstrip("/\\"))[-1] if re.match(r"[/\\~]|\w:[/\\]", name) else name
    )


def loaded_window(client: Client, model: Model) -> int | None:
    """The window of servers that settle it only when they load a model."""
    read = _LOADED_WINDOW.get(model.server.kind)
    return _count(read(client, str(model.id))) if read else None


def loaded_facts(client: Client, model: Model) -> Facts:
    """The parameters, size and quantisation that llama.cpp tells of the model that it holds."""
    entry = offered(client).get(model.id or model.name)
    told = {key: _count(dig(entry, "meta", key)) for key in ("n_params", "size")}
    ftype = dig(entry, "meta", "ftype")
    return told | {"ftype": ftype if isinstance(ftype, str) else None}


def _count(value: Any) -> int | None:
    return int(number(value) or 0) or None


def _entries(value: Any) -> list[Facts]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def _entry(listing: Facts, key: str, name: str) -> Facts:
    return next((e for e in _entries(listing.get("models")) if same_id(str(e.get(key)), name)), {})


def _weights(client: Client, path: Any, *told: Any) -> Facts:
    """A hash of what the server tells, and of size and time where its files are on this machine."""
    stamps = []
    if isinstance(path, str) and is_local(client.url) and Path(path).is_absolute():
        try:
            found = [Path(path)] if Path(path).is_file() else Path(path).glob("*.safetensors")
            stamps = [(file.stat().st_size, file.stat().st_mtime_ns) for file in sorted(found)]
        except OSError:
            stamps = []
    return {"weights": files.digest(path, told, stamps), "sees_swaps": bool(stamps)}


def _llamacpp(client: Client, name: str, entry: Facts) -> Facts:
    props = client.peek("/props")
    meta = [dig(entry, "meta", key) for key in ("size", "n_params", "ftype", "n_vocab")]
    return {
        **_weights(client, props.get("model_path"), meta, props.get("chat_template")),
        "server_version": props.get("build_info"),
        "quantization": props.get("model_ftype") or dig(entry, "meta", "ftype"),
        "window": dig(entry, "meta", "n_ctx") or dig(props, "default_generation_settings", "n_ctx"),
        "settings": {"slots": number(props.get("total_slots"))},
    }


def _ollama(client: Client, name: str, entry: Facts) -> Facts:
    tag = _entry(client.peek("/api/tags"), "name", name)
    tag = tag or _entry(client.peek("/api/ps"), "name", name)
    return {
        "server_version": client.peek("/api/version").get("version"),
        "weights": tag.get("digest"),
        "sees_swaps": bool(tag.get("digest")),
        "quantization": dig(tag, "details", "quantization_level"),
    }


def _lmstudio(client: Client, name: str, entry: Facts) -> Facts:
    native = _entry(client.peek("/api/v1/models"), "key", name)
    return {
        **_weights(client, None, native.get("size_bytes"), native.get("format")),
        "quantization": dig(native, "quantization", "name"),
    }


def _vllm(client: Client, name: str, entry: Facts) -> Facts:
    version = client.peek("/version").get("version")
    return {**_weights(client, entry.get("root")), "server_version": version}


def _sglang(client: Client, name: str, entry: Facts) -> Facts:
    server, info = client.peek("/server_info"), client.peek("/model_info")
    return {
        **_weights(client, info.get("model_path"), info.get("weight_version")),
        "server_version": server.get("version"),
        "quantization": server.get("quantization"),
    }


def _omlx(client: Client, name: str, entry: Facts) -> Facts:
    path = Path(OMLX_SETTINGS_FILE).expanduser()
    saved = parse_json(path.read_bytes()) if is_local(client.url) and path.is_file() else None
    own = dig(saved, "models", name) or dig(saved, name)
    status = _entry(client.peek("/v1/models/status"), "id", name)
    return {
        **_weights(client, status.get("model_path")),
        "server_version": client.peek("/api/status").get("version"),
        "settings": {k: dig(own, k) for k in OMLX_SETTINGS if isinstance(dig(own, k), int | float)},
    }


_FACTS: dict[str, Callable[[Client, str, Facts], Facts]] = {
    "llamacpp": _llamacpp,
    "ollama": _ollama,
    "lmstudio": _lmstudio,
    "vllm": _vllm,
    "sglang": _sglang,
    "omlx": _omlx,
    "mlx_lm": lambda client, name, _: _weights(client, name),
}
_LOADED_WINDOW: dict[str, Callable[[Client, str], Any]] = {
    "embedded": lambda client, _: dig(client.peek("/v1/models"), "data", 0, "meta", "n_ctx"),
    "ollama": lambda client, name: _entry(client.peek("/api/ps"), "name", name).get(
        "context_length"
    ),
    "lmstudio": lambda client, name: dig(
        _entry(client.peek("/api/v1/models"), "key", name),
        *("loaded_instances", 0, "config", "context_length"),
    ),
}
