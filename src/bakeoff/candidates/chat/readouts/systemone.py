"""The `systemone` readout: the server's own typed-decision route."""

from typing import TYPE_CHECKING, Any

from bakeoff.candidates.chat.readouts.base import Reading, Steps, in_label_order, problem
from bakeoff.errors import ModelFailure
from bakeoff.records import Case
from bakeoff.servers.chat import Prompt, number, plain
from bakeoff.servers.client import dig

if TYPE_CHECKING:
    from bakeoff.candidates.chat.spec import Chat


def read(case: Case, spec: "Chat") -> Steps:
    question, words = case.question, spec.recipe.systemone
    labels = [question.labels[index] for index in question.order]
    meanings = {label: plain(text) for label, text in question.descriptions.items()}
    asked: dict[str, Any] = {
        "type": question.type,
        "instructions": plain(words.instructions.format(question=question.text)),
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

    # This route has no turns, so the examples open the state, where only the row is the TARGET.
    examples = "".join(
        words.example.format(
            text=shot.state.removeprefix("TARGET:\n").removesuffix("\nEND TARGET"),
            question=shot.question,
            label=question.labels[shot.label],
        )
        for shot in question.shots
    )
    reply = yield Prompt(system=examples, user=case.state, questions={"decision": asked})

    # `confidence` means something else on every server, so only probabilities are read.
    answer = dig(reply.body, "answers", "decision")
    if question.type == "noul":
        values = [dig(answer, "noul")]
    else:
        values = [dig(answer, "probabilities", key) for key in keys]
    if problem(values, len(values)):
        raise ModelFailure("invalid_output")
    told = dig(reply.body, "diagnostics", "decision", "label_mass") or dig(answer, "x_label_mass")
    return Reading(in_label_order(question, values), number(told))
