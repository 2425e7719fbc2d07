"""The wire format of a decision request, and of whatever comes back."""

import re
from dataclasses import dataclass, field
from typing import Any, Literal

import msgspec

from bakeoff.config import Model
from bakeoff.errors import ServerFault, SetupError
from bakeoff.servers import raw
from bakeoff.servers.client import dig, parse_json
from bakeoff.servers.dialects import dialect

CHAT = "/v1/chat/completions"
SYSTEMONE = "/v1/systemone"

# What chat templates use as control tokens: <|x|>, <x>, </x> and [X]. Common HTML is none of them.
_CONTROL = re.compile(
    r"<(?!/?(?:a|b|i|p|u|br|em|hr|li|ol|ul|div|span|strong)>)(?=[|｜]|/?[\w:▁-]{1,40}[|｜]?>)"
    r"|\[(?=/?[a-z]?[A-Z_]{3,30}\])"
)
_THINKING = re.compile(r"\s*(?:<think>(.*?)(?:</think>|\Z)|(.*?)</think>)", re.DOTALL)


class Empty(ServerFault):
    pass


class Quirks(msgspec.Struct, frozen=True, omit_defaults=True):
    """What requests to one model must allow for, beyond its server's dialect."""

    fields: dict[str, Any] = {}  # in place of ours; null leaves one out
    fold_system: bool = False  # its template has no system role
    no_prefill: bool = False
    template: raw.Template | None = None  # where only a raw prompt can begin the reply


@dataclass(frozen=True, kw_only=True)
class Prompt:
    """What a readout wants to ask. All that comes before `user` is the shared prefix."""

    system: str
    shots: tuple[tuple[str, str], ...] = ()  # earlier turns, each with its reply
    user: str
    lead: str = ""  # the start of the reply
    fields: dict[str, Any] = field(default_factory=dict)
    questions: dict[str, Any] | None = None  # with these it goes to the systemone route
    kind: Literal["first", "corrective", "step"] = "first"


@dataclass(frozen=True)
class Completion:
    body: dict[str, Any]
    text: str = ""
    reasoning: str = ""


def plain(text: str) -> str:
    """Break up control tokens with a zero-width space, so that a tokenizer reads them as text."""
    return _CONTROL.sub("\\g<0>\u200b", text) if "<" in text or "[" in text else text


def prefills(model: Model, quirks: Quirks) -> bool:
    """Whether the model can be made to continue a reply."""
    by_message = dialect(model.server.kind).prefill is not None and not quirks.no_prefill
    return by_message or quirks.template is not None


def request(
    model: Model, quirks: Quirks, prompt: Prompt, *, temperature: float, seed: int
) -> tuple[str, dict[str, Any]]:
    """The route and body."""
    if prompt.questions:
        asked = {"state": plain(prompt.system + prompt.user), "questions": prompt.questions}
        return SYSTEMONE, {"model": model.id or model.name, **asked, **_extra(model)}
    row, turns = dialect(model.server.kind), messages(prompt, quirks)
    fields = {"temperature": temperature, "seed": seed, "stream": False}
    if prompt.lead and quirks.template and row.raw:
        text = quirks.template.render([turn["content"] for turn in turns]) + plain(prompt.lead)
        return raw_request(model, text, fields | prompt.fields | quirks.fields)
    if prompt.lead:
        turns.append({"role": "assistant", "content": plain(prompt.lead)})
        fields |= row.prefill or {}
    return CHAT, body(model, {"messages": turns, **fields, **prompt.fields, **quirks.fields})


def raw_request(model: Model, text: str, fields: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """A request for `text` to be continued, with no chat template around it."""
    whole = body(model, {"prompt": text, **fields})
    if dialect(model.server.kind).raw == "generate":
        return raw.GENERATE, raw.for_generate(whole)
    return raw.COMPLETIONS, whole


def messages(prompt: Prompt, quirks: Quirks) -> list[dict[str, str]]:
    said = [*(text for shot in prompt.shots for text in shot), prompt.user]
    if quirks.fold_system:
        said[0] = f"{prompt.system}\n\n{said[0]}"
    turns = [] if quirks.fold_system else [{"role": "system", "content": plain(prompt.system)}]
    for number, text in enumerate(said):
        turns.append({"role": "assistant" if number % 2 else "user", "content": plain(text)})
    return turns


def body(model: Model, fields: dict[str, Any]) -> dict[str, Any]:
    """`fields`, with every sampler spelt out, since servers and weights bring their own."""
    merged = {
        "model": model.id or model.name,
        "top_p": 1,
        "frequency_penalty": 0,
        "presence_penalty": 0,
        **dialect(model.server.kind).samplers,
        # No one field turns thinking off everywhere.
        "chat_template_kwargs": {"enable_thinking": False},
        "reasoning_effort": "none",
        **fields,
    }
    for key, value in model.extra.items():
        both = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both else value
    return {key: value for key, value in merged.items() if value is not None}


def _extra(model: Model) -> dict[str, Any]:
    return {key: value for key, value in model.extra.items() if value is not None}


def same_id(one: str, other: str) -> bool:
    return one.removesuffix(":latest").casefold() == other.removesuffix(":latest").casefold()


def check_speaker(model: Model, reply: dict[str, Any]) -> None:
    speaker = reply.get("model")
    if model.id and isinstance(speaker, str) and speaker and not same_id(speaker, model.id):
        raise SetupError(
            f"Another model, '{speaker[:200]}', answered for '{model.id}'; "
            f"load '{model.id}' and turn off any fallback to a default model."
        )


def completion(model: Model, path: str, reply: dict[str, Any]) -> Completion:
    if path == SYSTEMONE:  # its reply names the model behind an alias, so the name proves nothing
        if not isinstance(reply.get("answers"), dict):
            raise ServerFault("The server's reply held no answers.", 200)
        return Completion(reply)
    reply = reply if path == CHAT else raw.as_chat(path, reply)
    message = dig(reply, "choices", 0, "message")
    if not isinstance(message, dict):
        raise ServerFault("The server's reply held no message.", 200)
    check_speaker(model, reply)
    text, reasoning = texts(message)
    if "think>" in text and (inline := _THINKING.match(text)):
        text, reasoning = text[inline.end() :], reasoning + (inline[1] or inline[2] or "")
    if not text.strip() and isinstance(parse_json(reasoning.encode(errors="replace")), dict):
        text, reasoning = reasoning, ""  # LM Studio can file a schema's output as reasoning
    if not (text or reasoning or finish_reason(reply) or dig(reply, "choices", 0, "logprobs")):
        raise Empty("The server's reply was empty.", 200)
    return Completion(reply, text, reasoning.strip())


def texts(message: Any) -> tuple[str, str]:
    """The content and the reasoning of a message, or of a streamed part of one."""
    content = dig(message, "content")
    if isinstance(content, list):
        content = "".join(str(dig(part, "text") or "") for part in content)
    reasoning = dig(message, "reasoning_content") or dig(message, "reasoning")
    return (
        content if isinstance(content, str) else "",
        reasoning if isinstance(reasoning, str) else "",
    )


def finish_reason(reply: dict[str, Any]) -> str | None:
    reason = dig(reply, "choices", 0, "finish_reason")
    return reason if isinstance(reason, str) and re.fullmatch(r"[a-z_]{1,30}", reason) else None


def number(value: Any) -> float | None:
    """A count or duration, if `value` is one."""
    return value if type(value) in (int, float) and 0 <= value < 1e15 else None


def _count(*values: Any) -> int | None:
    return next((int(value) for value in values if number(value) is not None), None)


@dataclass(frozen=True)
class Usage:
    input_tokens: int | None
    output_tokens: int | None
    cached_tokens: int | None
    backend_seconds: float | None


def usage(reply: dict[str, Any]) -> Usage:
    told = reply.get("usage")
    phases = [number(dig(reply, "timings", name)) for name in ("prompt_ms", "predicted_ms")]
    timed = None if None in phases else sum(filter(None, phases)) / 1000
    return Usage(
        # No prompt is empty: a zero is a server's way of not counting.
        _count(dig(told, "prompt_tokens"), dig(told, "input_tokens")) or None,
        _count(dig(told, "completion_tokens"), dig(told, "output_tokens")),
        _count(
            dig(told, "prompt_tokens_details", "cached_tokens"),
            dig(told, "cached_tokens"),
            dig(reply, "timings", "cache_n"),
        ),
        number(dig(told, "total_time")) or timed,
    )
