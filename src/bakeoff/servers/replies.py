"""Where a server gives no digest, its replies to a few artificial questions stand in for one.

Identities and winners store these replies, so the requests must never change.
"""

import math
import time
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any

import msgspec

from bakeoff.config import Model
from bakeoff.errors import Refused, ServerFault, TooLong
from bakeoff.servers import faults
from bakeoff.servers.client import Client, dig
from bakeoff.servers.dialects import dialect

Reply = dict[str, float]
Replies = list[Reply]  # one a question; none where the model does not repeat itself
Post = Callable[[str, dict[str, Any]], dict[str, Any]]

# Between two replies, as the mean difference of their log-probabilities. Caches, batches and other
# kernels stay below it, and another quantisation of the same model is well above.
TOLERANCE = 0.2
TOKENS = 8
FLOOR = -20.0
_OURS = ("max_tokens", "temperature", "top_logprobs")  # whatever the model's `extra` says
# None has a right answer, so that no two models are sure of the same one.
QUESTIONS = (
    ("A cart stood by the side door.", "What was in it?", ("pears", "coal", "books")),
    ("Someone hummed behind the side door.", "Who was it?", ("cook", "child", "tenant")),
    ("The side door has been painted.", "Which colour?", ("grey", "olive", "plum")),
    ("A note hung on the side door.", "What was it about?", ("rent", "cats", "noise")),
    ("They left by the side door.", "Where did they go?", ("harbour", "market", "hills")),
)


def ask(client: Client, model: Model, pause: Callable[[float], None] = time.sleep) -> Replies:
    """The replies, in the most telling form that the server gives. It may load the model."""

    def post(path: str, fields: dict[str, Any]) -> dict[str, Any]:
        body = {**fields, **model.extra, "model": model.id}
        body |= {key: fields[key] for key in _OURS if key in fields}
        content = msgspec.json.encode({k: v for k, v in body.items() if v is not None})
        return faults.retrying(lambda: client.send(path, content, faults.LOAD_S).body, pause)

    row = dialect(model.server.kind)
    possible = {
        _logprobs: row.chat and row.top_logprobs,
        _text: row.chat,
        _systemone: row.systemone,
    }
    ways = [_embedding] if model.embedding else [way for way in possible if possible[way]]
    for way in ways:
        try:
            if first := way(post, *QUESTIONS[0]):
                return [first, *(way(post, *question) for question in QUESTIONS[1:])]
        except (Refused, TooLong):
            continue
        except ServerFault as fault:
            if fault.status != 500 or way is ways[-1]:  # 500 is some servers' way to refuse
                raise
    raise Refused(f"{client.url} answers no question for '{model.id}'.")


def recognise(asking: Callable[[], Replies], known: Sequence[Replies]) -> Replies:
    """The first of the `known` replies that the model still gives, or else its new ones."""
    heard = []
    for _ in range(2):  # a busy server may round differently once
        heard.append(asking())
        if found := next((each for each in known if agree(each, heard[-1])), None):
            return found
    return heard[0] if agree(*heard) else []


def agree(one: Replies, other: Replies) -> bool:
    """Rounding can tip one close choice of words, but not most of them."""
    close = sum(distance(a, b) <= TOLERANCE for a, b in zip(one, other, strict=False))
    return close > len(QUESTIONS) / 2


def distance(one: Reply, other: Reply) -> float:
    shared = one.keys() & other.keys()
    if not shared or len(shared) < min(3, len(one), len(other)):
        return math.inf
    return fmean(abs(one[key] - other[key]) for key in shared)


def _target(text: str) -> str:
    return f"TARGET:\n{text}\nEND TARGET"


def _chat(post: Post, content: str, **fields: Any) -> Any:
    body = {
        "messages": [{"role": "user", "content": content}],
        "max_tokens": TOKENS,
        "temperature": 0,
        "chat_template_kwargs": {"enable_thinking": False},
    }
    return dig(post("/v1/chat/completions", body | fields), "choices", 0)


def _logprobs(post: Post, text: str, question: str, labels: Sequence[str]) -> Reply:
    """Keyed by the reply so far, so that nothing is compared after two replies have parted."""
    content = f"{_target(text)}\n{question} Guess, and say why.\nLabels: {', '.join(labels)}."
    steps = dig(_chat(post, content, logprobs=True, top_logprobs=5), "logprobs", "content")
    found: Reply = {}
    said = ""
    for step in _listed(steps)[:TOKENS]:
        top = {
            said + _printable(dig(each, "token")): round(max(FLOOR, each["logprob"]), 3)
            for each in _listed(dig(step, "top_logprobs"))[:5]
            if _is_number(dig(each, "logprob"))
        }
        found |= top
        said = max(top, key=top.__getitem__, default=said)
    return found


def _text(post: Post, text: str, question: str, labels: Sequence[str]) -> Reply:
    content = f"{_target(text)}\n{question} Invent an odd answer of five words, and say no more."
    message = dig(_chat(post, content), "message")
    parts = [dig(message, key) for key in ("reasoning_content", "reasoning", "content")]
    said = "".join(_printable(part) for part in parts if part)
    return {said: 0.0} if said else {}


def _systemone(post: Post, text: str, question: str, labels: Sequence[str]) -> Reply:
    asked = {"type": "choice", "instructions": question, "criteria": dict.fromkeys(labels)}
    reply = post("/v1/systemone", {"state": _target(text), "questions": {"decision": asked}})
    given = {label: dig(reply, "answers", "decision", "probabilities", label) for label in labels}
    return {k: round(math.log(max(p, 1e-3)), 3) for k, p in given.items() if _is_number(p)}


def _embedding(post: Post, text: str, question: str, labels: Sequence[str]) -> Reply:
    reply = post("/v1/embeddings", {"input": _target(text)})
    vector = [x for x in _listed(dig(reply, "data", 0, "embedding")) if _is_number(x)]
    if not (length := math.hypot(*vector)):
        return {}
    # Scaled so that TOLERANCE is a cosine of about 0.998.
    scale = 4 * math.sqrt(len(vector)) / length
    sampled = range(0, len(vector), max(1, len(vector) // 24))
    return {f"{n}/{len(vector)}": round(vector[n] * scale, 3) for n in sampled}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _is_number(value: Any) -> bool:
    return type(value) in (int, float) and abs(value) < 1e15


def _printable(value: Any) -> str:
    return str(value)[:100].encode(errors="replace").decode()
