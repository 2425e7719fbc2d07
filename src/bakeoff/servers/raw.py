"""Raw prompts, for servers whose chat route cannot continue a reply."""

from collections.abc import Sequence
from itertools import cycle
from typing import Any

import msgspec

from bakeoff.servers.client import dig

GENERATE = "/api/generate"
COMPLETIONS = "/v1/completions"

# Ollama's own route takes these under `options`, some by another name.
_OPTIONS = {
    "max_tokens": "num_predict",
    **{name: name for name in ("temperature", "seed", "top_p", "stop")},
    **{name: name for name in ("frequency_penalty", "presence_penalty")},
}


class Template(msgspec.Struct, frozen=True):
    """The text that a model's chat template puts around the messages."""

    start: str
    after_system: str | None  # None: it is given no system message
    after_user: str
    after_reply: str
    end: str  # up to where the reply begins

    def render(self, contents: Sequence[str]) -> str:
        parts = [self.start]
        if self.after_system is not None:
            parts += [contents[0], self.after_system]
            contents = contents[1:]
        for text, gap in zip(contents[:-1], cycle((self.after_user, self.after_reply))):
            parts += [text, gap]
        return "".join([*parts, contents[-1], self.end])


def for_generate(body: dict[str, Any]) -> dict[str, Any]:
    """A completion request, as Ollama's own route takes it."""
    options = {_OPTIONS[key]: value for key, value in body.items() if key in _OPTIONS}
    kept = ("model", "prompt", "stream", "logprobs", "top_logprobs", "keep_alive")
    return {
        **{key: body[key] for key in kept if key in body},
        "raw": True,
        "think": False,
        "truncate": False,
        "options": options | {"repeat_penalty": 1.0},
    }


def as_chat(path: str, reply: dict[str, Any]) -> dict[str, Any]:
    """The reply to a raw prompt, in the shape of the chat route's."""
    if path == COMPLETIONS:
        choice = dig(reply, "choices", 0)
        if not isinstance(choice, dict):
            return {}
        return reply | {"choices": [choice | {"message": {"content": choice.get("text")}}]}
    if "response" not in reply:
        return {}
    choice = {
        "message": {"content": reply["response"], "reasoning": reply.get("thinking")},
        "finish_reason": reply.get("done_reason"),
        "logprobs": reply.get("logprobs") and {"content": reply["logprobs"]},
    }
    usage = {
        "prompt_tokens": reply.get("prompt_eval_count"),
        "completion_tokens": reply.get("eval_count"),
        "cached_tokens": reply.get("prompt_eval_cached_count"),
    }
    phases: list[Any] = [reply.get("prompt_eval_duration"), reply.get("eval_duration", 0)]
    if all(type(each) is int for each in phases):
        usage["total_time"] = sum(phases) / 1e9
    return {"model": reply.get("model"), "choices": [choice], "usage": usage}
