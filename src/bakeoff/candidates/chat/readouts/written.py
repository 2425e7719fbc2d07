"""The `json` readout: the model writes its probabilities down."""

import json
from typing import TYPE_CHECKING, Any

from bakeoff.candidates.chat.readouts.base import Reading, Steps, in_label_order, problem, shown
from bakeoff.candidates.chat.recipe import Recipe
from bakeoff.errors import ModelFailure
from bakeoff.records import Case, Question
from bakeoff.servers.chat import Prompt, finish_reason

if TYPE_CHECKING:
    from bakeoff.candidates.chat.spec import Chat


def output_limit(question: Question, spec: "Chat") -> int:
    """The user's limit, or as much more as it takes to write a number for every label."""
    words = spec.recipe.json
    needed = words.frame_tokens + words.tokens_a_label * _count(question)
    return max(spec.settings.max_output_tokens, needed)


def read(case: Case, spec: "Chat") -> Steps:
    question, words = case.question, spec.recipe.json
    key, system, shape = _format(question, spec.recipe)
    schema = {
        "type": "object",
        "properties": {key: shape},
        "required": [key],
        "additionalProperties": False,
    }
    fields = {
        "max_tokens": output_limit(question, spec),
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "decision", "strict": True, "schema": schema},
        },
    }
    shots = tuple(
        (
            words.user.format(state=shot.state, question=shot.question),
            json.dumps({key: _certain(question, shot.label)}),
        )
        for shot in question.shots
    )
    user, count = words.user.format(state=case.state, question=question.text), _count(question)
    for retry in range(spec.settings.corrective_retries + 1):
        reply = yield Prompt(
            system=system,
            shots=shots,
            user=user,
            fields=fields,
            kind="corrective" if retry else "first",
        )
        values = _values(reply.text, key)
        fault = "shape" if values is None else problem(values, count)
        if not fault:
            return Reading(in_label_order(question, values or []))
        # In the same turn, because some servers drop earlier turns to make room.
        why = {
            "shape": words.wrong_shape,
            "count": words.wrong_count.format(found=len(values or []), count=count),
            "range": words.wrong_range,
            "zero": words.all_zero,
        }[fault]
        user += words.rejected.format(number=retry + 1, fault=why)
    if reply.reasoning and not reply.text.strip():
        raise ModelFailure("only_reasoning")
    raise ModelFailure(
        "output_limit" if finish_reason(reply.body) == "length" else "invalid_output"
    )


def _count(question: Question) -> int:
    return 1 if question.type == "noul" else len(question.labels)


def _certain(question: Question, label: int) -> int | list[int]:
    return label if question.type == "noul" else [int(i == label) for i in question.order]


def _format(question: Question, recipe: Recipe) -> tuple[str, str, dict[str, Any]]:
    """The reply's key, the system message, and the value's schema."""
    words = recipe.json
    number = {"type": "number", "minimum": 0, "maximum": 1}
    if question.type == "noul":
        meanings = "".join(
            words.meaning.format(word=word, text=text)
            for word, text in question.descriptions.items()
        )
        return "probability", words.yes_no.format(meanings=meanings), number
    count, labels = len(question.order), shown(question, recipe)
    system = words.several.format(
        heading=words.levels if question.type == "score" else words.options,
        options="\n".join(f"{n}. {labels[i]}" for n, i in enumerate(question.order, 1)),
        slots=", ".join(f"p{n}" for n in range(1, count + 1)),
        count=count,
    )
    array = {"type": "array", "items": number, "minItems": count, "maxItems": count}
    return "probabilities", system, array


def _values(text: str, key: str) -> list[Any] | None:
    """The numbers under `key` in the first JSON object, whatever fence or prose surrounds it."""
    try:
        value = json.JSONDecoder().raw_decode(text, text.index("{"))[0][key]
    except (ValueError, KeyError, RecursionError):
        return None
    return value if isinstance(value, list) else [value]
