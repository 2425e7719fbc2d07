"""How the servers differ. Code elsewhere reads this table and never asks for a kind by name."""

from dataclasses import dataclass, field
from typing import Any, Literal

from bakeoff.errors import unknown


@dataclass(frozen=True, kw_only=True)
class Dialect:
    title: str
    start: str  # how to get the server going
    window: str  # how to raise its context window
    owned_by: str | None = None  # its mark in /v1/models
    chat: bool = True
    systemone: bool = False  # whether that route is worth a try
    systemone_first: bool = False  # whether `auto` prefers it
    systemone_labels: dict[str, int] = field(default_factory=dict)  # the most, by question type
    bridge: bool = False  # it may ask a chat server, retry by itself and add up the tokens
    top_logprobs: int = 0  # the most that it returns
    prefill: dict[str, Any] | None = None  # fields that continue a final assistant message
    raw: Literal["generate", "completions"] | None = None  # or else its route for a raw prompt
    samplers: dict[str, Any] = field(default_factory=dict)  # neutral values for its own samplers
    no_cache: dict[str, Any] = field(default_factory=dict)  # fields that turn its prompt cache off
    cuts_silently: bool = True  # False only where an overflow is known to be refused
    one_model: bool = False
    token_ids: dict[str, Any] | None = None  # fields for a raw prompt and a forced length
    timings: Literal["timings", "usage", "metrics"] | None = None  # where it reports its phases
    process: str | None = None  # its name, for when the port's owner cannot be seen


_NO_PENALTY = {"repetition_penalty": 1.0}
_LLAMA_CPP: dict[str, Any] = {
    "top_logprobs": 1000,
    "prefill": {},
    "samplers": {"repeat_penalty": 1.0, "top_k": 0, "min_p": 0},
    "no_cache": {"cache_prompt": False},
    "cuts_silently": False,
    "one_model": True,
    "systemone": True,
    "systemone_labels": {"score": 10},
    "token_ids": {"ignore_eos": True, "cache_prompt": False},
    "timings": "timings",
}
_GPU_SERVER: dict[str, Any] = {
    "prefill": {"continue_final_message": True, "add_generation_prompt": False},
    "samplers": {**_NO_PENALTY, "top_k": -1, "min_p": 0},
    "one_model": True,
    "systemone": True,
    "token_ids": {"ignore_eos": True},
}

DIALECTS = {
    "embedded": Dialect(
        title="the embedded engine",
        start="run the command again",
        window="set `engine: {context: N}` in the model's file, up to what it was trained on",
        **_LLAMA_CPP,
    ),
    "llamacpp": Dialect(
        title="llama-server",
        start="start `llama-server -m FILE`",
        window="start llama-server with a larger -c",
        owned_by="llamacpp",
        process="llama-server",
        **_LLAMA_CPP,
    ),
    "ollama": Dialect(
        title="Ollama",
        start="start `ollama serve`",
        window="restart Ollama with a larger OLLAMA_CONTEXT_LENGTH, or raise the model's num_ctx",
        systemone=True,
        top_logprobs=20,
        raw="generate",
        process="ollama",
    ),
    "lmstudio": Dialect(
        title="LM Studio",
        start="start LM Studio's server (`lms server start`)",
        window="load the model in LM Studio with a larger context length",
        owned_by="organization_owner",
        samplers={"repeat_penalty": 1.0, "top_k": 0},
    ),
    "vllm": Dialect(
        title="vLLM",
        start="start `vllm serve MODEL`",
        window="start vLLM with a larger --max-model-len",
        owned_by="vllm",
        systemone_labels={"choice": 26, "score": 10},
        top_logprobs=20,
        cuts_silently=False,
        timings="metrics",
        **_GPU_SERVER,
    ),
    "sglang": Dialect(
        title="SGLang",
        start="start `python -m sglang.launch_server --model-path MODEL`",
        window="start SGLang with a larger --context-length",
        owned_by="sglang",
        systemone_labels={"choice": 255, "score": 10},
        top_logprobs=1000,
        **_GPU_SERVER,
    ),
    "omlx": Dialect(
        title="oMLX",
        start="start oMLX",
        window="raise the model's maximum context window in oMLX",
        owned_by="omlx",
        systemone=True,
        systemone_first=True,
        systemone_labels={"choice": 255, "score": 10},
        samplers=_NO_PENALTY,
        timings="usage",
    ),
    "mlx_lm": Dialect(
        title="mlx-lm",
        start="start `mlx_lm.server --model MODEL`",
        window="use a model with a larger context window",
        top_logprobs=11,
        raw="completions",
        samplers=_NO_PENALTY,
    ),
    "systemone": Dialect(
        title="the decision server",
        start="start the decision server",
        window="raise the context window of the model behind it",
        chat=False,
        systemone=True,
        bridge=True,
    ),
    "generic": Dialect(
        title="the server",
        start="start the server",
        window="raise the server's context window",
        systemone=True,
        top_logprobs=20,
    ),
}


# These differ by model, not by server. Where a refusal matches, requests allow for it from then on.
REMEDIES: list[tuple[str, dict[str, Any]]] = [
    (r"reasoning.effort", {"fields": {"reasoning_effort": "low"}}),  # gpt-oss
    (r"reasoning.effort", {"fields": {"reasoning_effort": None}}),
    (r"seed.*diffusion", {"fields": {"seed": None}}),
    (r"structured outputs are not", {"fields": {"response_format": None}}),
    (r"continu(e|ing).{0,3}final.message|prefill", {"no_prefill": True}),
    (r"system.(role|message|prompt)|roles must alternate", {"fold_system": True}),
]


def dialect(kind: str) -> Dialect:
    if kind not in DIALECTS:
        raise unknown("server kind", kind, DIALECTS)
    return DIALECTS[kind]
