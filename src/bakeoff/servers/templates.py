"""Find the text that a server puts around a model's messages, so that we can add a lead to it."""

import json
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from bakeoff.config import Model
from bakeoff.errors import Refused
from bakeoff.servers import chat
from bakeoff.servers.chat import Prompt, Quirks
from bakeoff.servers.client import dig, is_local, parse_json
from bakeoff.servers.dialects import dialect
from bakeoff.servers.faults import Answered
from bakeoff.servers.raw import Template

Post = Callable[[str, dict[str, Any]], dict[str, Any]]
Messages = list[dict[str, str]]

# No template holds these words, so they show where it puts each message.
_SHOTS = (("Zu1 side door", "Za1"), ("Zu2", "Za2"))
_ALONE = Prompt(system="Zs", user="Zu3 side door")
_WITH_SHOTS = Prompt(system="Zs", shots=_SHOTS, user=_ALONE.user)
_ONE_TOKEN = {"max_tokens": 1, "temperature": 0, "stream": False}
_FIRST_TOKEN = re.compile(r"\A<[^<>\s]+>")
# A template that tells the date would make every day's prompts new ones.
_DATES = {r"\d{4}-\d\d-\d\d": "2026-01-15", r"\d\d [A-Z][a-z]{2,8} \d{4}": "15 Jan 2026"}
# Where a template leaves off before the model's thoughts, and what leads on to its answer.
_TO_THE_ANSWER = {"<think>": "\n</think>\n\n", "<|start|>assistant": "<|channel|>final<|message|>"}


class Unknown(Exception):
    """Why the template cannot be had."""


def learn(model: Model, quirks: Quirks, post: Post) -> Quirks:
    """`quirks`, with a template whose prompts the server counts just as it does its own."""
    why = Unknown("its chat template does not treat all turns alike")
    for tried in (quirks, replace(quirks, fold_system=True)):
        try:
            if template := _pieces(model, tried, post):
                return replace(tried, template=_settled(_counted(model, tried, template, post)))
        except (Refused, Answered) as refusal:
            if isinstance(refusal, Answered) and refusal.status != 500:
                raise  # 500 is how some servers pass on a template's error
            why = Unknown(f"its server answered with status {refusal.status}")
    raise why


def _pieces(model: Model, quirks: Quirks, post: Post) -> Template | None:
    def rendered(messages: Messages) -> str | None:
        body = chat.body(model, {"messages": messages, **_ONE_TOKEN, **quirks.fields})
        if dialect(model.server.kind).raw == "generate":
            return _from_server(body, post)
        return _from_folder(model, body)

    long, short = chat.messages(_WITH_SHOTS, quirks), chat.messages(_ALONE, quirks)
    text = rendered(long)
    gaps = re.split("|".join(re.escape(turn["content"]) for turn in long), text or "")
    if len(gaps) != len(long) + 1:
        return None
    template = Template(gaps[0], None if quirks.fold_system else gaps[1], *gaps[-3:])
    pairs = ((long, text), (short, rendered(short)))
    alike = all(template.render([t["content"] for t in turns]) == own for turns, own in pairs)
    return template if alike else None


def _counted(model: Model, quirks: Quirks, template: Template, post: Post) -> Template:
    """A tokenizer may add the opening token by itself, and it must not come twice."""

    def count(path: str, body: dict[str, Any]) -> int | None:
        return chat.usage(chat.completion(model, path, post(path, body)).body).input_tokens

    turns = chat.messages(_ALONE, quirks)
    own = count(chat.CHAT, chat.body(model, {"messages": turns, **_ONE_TOKEN, **quirks.fields}))
    for tried in (template, replace(template, start=_FIRST_TOKEN.sub("", template.start))):
        text = tried.render([turn["content"] for turn in turns])
        if own and count(*chat.raw_request(model, text, _ONE_TOKEN)) == own:
            return tried
    raise Unknown("its server does not count our rendering of the chat template as it does its own")


def _settled(template: Template) -> Template:
    start, end = template.start, template.end
    for date, fixed in _DATES.items():
        start = re.sub(date, fixed, start)
    for opening, onward in _TO_THE_ANSWER.items():
        if end.rstrip().endswith(opening):
            end += onward
    return replace(template, start=start, end=end)


def _from_server(body: dict[str, Any], post: Post) -> str:
    reply = post(chat.CHAT, body | {"_debug_render_only": True})
    if not isinstance(text := dig(reply, "_debug_info", "rendered_template"), str):
        raise Unknown("this release of its server does not show its prompts; upgrade it")
    return text


def _from_folder(model: Model, body: dict[str, Any]) -> str | None:
    """As transformers renders it. None where the template turns these messages down."""
    from jinja2 import TemplateError
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    def raise_exception(message: str) -> None:
        raise TemplateError(message)

    config = parse_json(_file(model, "tokenizer_config.json"))
    source = _file(model, "chat_template.jinja").decode(errors="replace")
    source = source or dig(config, "chat_template")
    if not isinstance(source, str):
        raise Unknown("its chat template is in no folder on this machine")
    special = {
        name: dig(config, name, "content") or dig(config, name) or ""
        for name in ("bos_token", "eos_token")
    }
    # The template came with the weights, so it gets no way out of the renderer.
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = lambda value, **_: json.dumps(value, ensure_ascii=False)
    try:
        return environment.from_string(source).render(
            special | body.get("chat_template_kwargs", {}),
            messages=body["messages"],
            tools=None,
            add_generation_prompt=True,
            raise_exception=raise_exception,
            strftime_now=datetime.now().strftime,
        )
    except (TemplateError, TypeError, ValueError, ArithmeticError):
        return None


def _file(model: Model, name: str) -> bytes:
    """From the folder or the downloaded hub repository that a local server's model is named by."""
    if not is_local(str(model.server.url)):
        return b""
    path = Path(str(model.id), name)
    if not path.is_file() and re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", str(model.id)):
        from huggingface_hub import try_to_load_from_cache

        found = try_to_load_from_cache(str(model.id), name)
        path = Path(found) if isinstance(found, str) else path
    return path.read_bytes() if path.is_file() else b""
