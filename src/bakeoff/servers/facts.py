"""What each kind of server tells of a model through its own routes, without loading it."""

from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import Any
from urllib.parse import quote

from bakeoff import files
from bakeoff.servers.chat import number, same_id
from bakeoff.servers.client import Client, dig, is_local, parse_json

OMLX_SETTINGS_FILE = "~/.omlx/model_settings.json"
OMLX_SETTINGS = (
    "max_context_window", "max_tokens", "temperature", "top_p", "top_k", "min_p",
    "repetition_penalty", "presence_penalty", "force_sampling", "enable_thinking",
)  # fmt: skip
# These may hold text or paths, so only their digest is kept.
OMLX_HASHED = (
    "chat_template_kwargs", "forced_ct_kwargs", "preserve_thinking", "reasoning_parser",
    "model_type_override", "index_cache_freq",
)  # fmt: skip
_WEIGHT_FLAGS = ("--hf-repo", "--hf-file", "--model-url", "--lora", "--chat-template")
_PASSING_FLAGS = ("--port", "--host", "--api-key", "--hf-token")

Facts = dict[str, Any]


def count(value: Any) -> int | None:
    return int(number(value) or 0) or None


def entries(value: Any) -> list[Facts]:
    return [entry for entry in value if isinstance(entry, dict)] if isinstance(value, list) else []


def _entry(listing: Facts, key: str, name: str) -> Facts:
    return next((e for e in entries(listing.get("models")) if same_id(str(e.get(key)), name)), {})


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
    if props.get("role") == "router":
        return _router(client, entry) | {"server_version": props.get("build_info")}
    meta = [dig(entry, "meta", key) for key in ("size", "n_params", "ftype", "n_vocab")]
    return {
        **_weights(client, props.get("model_path"), meta, props.get("chat_template")),
        "server_version": props.get("build_info"),
        "quantization": props.get("model_ftype") or dig(entry, "meta", "ftype"),
        "window": dig(entry, "meta", "n_ctx") or dig(props, "default_generation_settings", "n_ctx"),
        "settings": {"slots": number(props.get("total_slots"))},
    }


def _router(client: Client, entry: Facts) -> Facts:
    """A router tells the rest only of a loaded model, but always how it would start one."""
    told = dig(entry, "status", "args")
    words = [str(word) for word in told[1:]] if isinstance(told, list) else []
    flags = [
        (flag, "" if value.startswith("--") else value)
        for flag, value in pairwise([*words, ""])
        if flag.startswith("-") and flag not in _PASSING_FLAGS
    ]
    sources = [(flag, value) for flag, value in flags if flag.startswith(_WEIGHT_FLAGS)]
    return {
        **_weights(client, dict(flags).get("--model"), sources),
        "settings": {"arguments": files.digest(sorted(flags))[:16]},
    }


def _llamacpp_window(client: Client, name: str) -> Any:
    if client.peek("/props").get("role") != "router":
        return None
    props = client.peek(f"/props?model={quote(name, safe='')}&autoload=false")
    return dig(props, "default_generation_settings", "n_ctx")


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
    settings = {k: dig(own, k) for k in OMLX_SETTINGS if isinstance(dig(own, k), int | float)}
    if others := _omlx_others(own if isinstance(own, dict) else {}):
        settings["others"] = files.digest(ascii(sorted(others.items())))[:16]
    return {
        **_weights(client, status.get("model_path")),
        "server_version": client.peek("/api/status").get("version"),
        "settings": settings,
    }


def _omlx_others(own: Facts) -> Facts:
    """The template's settings, and those of each feature that is on, such as a grammar."""
    on = tuple(k.removesuffix("_enabled") for k in own if k.endswith("_enabled") and own[k])
    chosen = [key for key in own if key in OMLX_HASHED or key.startswith(on)]
    return {key: own[key] for key in chosen if own[key] not in (None, {}, [])}


def _any_loaded(client: Client, name: str, entry: Facts) -> bool:
    """Routers and model swappers say so in one of these ways. Others hold what they list."""
    state = dig(entry, "status", "value") or entry.get("state")
    if isinstance(state, str):
        return state in ("loaded", "ready")
    return entry.get("loaded") is not False


def _generic_loaded(client: Client, name: str, entry: Facts) -> bool:
    if entry.get("owned_by") == "llama-swap":
        return any(e.get("model") == name for e in entries(client.peek("/running").get("running")))
    return _any_loaded(client, name, entry)


def _omlx_loaded(client: Client, name: str, entry: Facts) -> bool:
    return _entry(client.peek("/v1/models/status"), "id", name).get("loaded") is not False


def _lmstudio_loaded(client: Client, name: str, entry: Facts) -> bool:
    return _entry(client.peek("/api/v1/models"), "key", name).get("loaded_instances") != []


def _mlx_lm_loaded(client: Client, name: str, entry: Facts) -> bool:
    """It lists all that it could load, and drops the model that it holds to answer for another."""
    return len(entries(client.peek("/v1/models").get("data"))) == 1


def is_loaded(client: Client, kind: str, name: str, entry: Facts) -> bool:
    return _LOADED.get(kind, _any_loaded)(client, name, entry)


TOLD: dict[str, Callable[[Client, str, Facts], Facts]] = {
    "llamacpp": _llamacpp,
    "ollama": _ollama,
    "lmstudio": _lmstudio,
    "vllm": _vllm,
    "sglang": _sglang,
    "omlx": _omlx,
    "mlx_lm": lambda client, name, _: _weights(client, name),
}
LOADED_WINDOW: dict[str, Callable[[Client, str], Any]] = {
    "embedded": lambda client, _: dig(client.peek("/v1/models"), "data", 0, "meta", "n_ctx"),
    "llamacpp": _llamacpp_window,
    "ollama": lambda client, name: _entry(client.peek("/api/ps"), "name", name).get(
        "context_length"
    ),
    "lmstudio": lambda client, name: dig(
        _entry(client.peek("/api/v1/models"), "key", name),
        *("loaded_instances", 0, "config", "context_length"),
    ),
}
_LOADED: dict[str, Callable[[Client, str, Facts], bool]] = {
    "ollama": lambda client, name, _: bool(_entry(client.peek("/api/ps"), "name", name)),
    "lmstudio": _lmstudio_loaded,
    "omlx": _omlx_loaded,
    "mlx_lm": _mlx_lm_loaded,
    "generic": _generic_loaded,
}
