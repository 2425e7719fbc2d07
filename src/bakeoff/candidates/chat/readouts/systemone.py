"""The `systemone` readout: the server's own typed-decision route."""

from typing import Any

from bakeoff.candidates.chat.readouts.base import Allowance, Reading, Steps, in_label_order, problem
from bakeoff.errors import ModelFailure
from bakeoff.records import Question
from bakeoff.servers.chat import Prompt, number, plain
from bakeoff.servers.client import dig


def read(question: Question, state: str, allowance: Allowance) -> Steps:
    labels = [question.labels[index] for index in question.order]
    meanings = {label: plain(text) for label, text in question.descriptions.items()}
    asked: dict[str, Any] = {
        "type": question.type,
        "instructions": plain(f"About the TARGET section only: {question.text}"),
    }
    if question.type == "choice":
        keys = list(map(plain, labels))
        asked["criteria"] = {plain(label): meanings.get(label) for label in labels}
    elif question.type == "score":
        keys = [str(level) for level in range(len(labels))]
        asked["criteria"] = [
            plain(label) + (f": {meanings[label]}" if label in meanings else "") for label in labels
        ]
    elif meanings:
        asked["criteria"] = {str(word == "yes").lower(): text for word, text in meanings.items()}

    reply = yield Prompt(system=None, user=state, fields={"questions": {"decision": asked}})

    # `confidence` means something else on every server, so only probabilities are read.
    answer = dig(reply.body, "answers", "decision")
    if question.type == "noul":
        values = [dig(answer, "noul")]
    else:
        values = [dig(answer, "probabilities", key) for key in keys]
    if problem(values, len(values)):
        raise ModelFailure("invalid_output")
    label_mass = number(dig(answer, "diagnostics", "label_mass") or dig(answer, "x_label_mass"))
    return Reading(in_label_order(question, values), label_mass)
