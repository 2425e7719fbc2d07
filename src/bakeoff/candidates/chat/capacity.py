"""Find the questions whose labels or examples alone are too much for a model."""

from collections.abc import Sequence

from msgspec.structs import replace

from bakeoff import files
from bakeoff.candidates.chat import artificial, window
from bakeoff.candidates.chat.asking import Conversation
from bakeoff.candidates.chat.readouts.support import cannot_take
from bakeoff.candidates.chat.spec import Chat
from bakeoff.config import Model
from bakeoff.errors import Refused, TooLong
from bakeoff.records import Checks, Question
from bakeoff.servers.dialects import dialect

SMALLEST_WINDOW = 2048  # that is assumed where a server tells none
FEW_LABELS = 10  # that every systemone route takes


def untried(spec: Chat, questions: Sequence[Question]) -> list[Question]:
    """Those that take a request to be sure of."""
    tried = spec.checks.quirks.get("questions", {})
    doubted = [each for each in questions if not spec.checks.impossible and _in_doubt(spec, each)]
    return [each for each in doubted if files.digest(each) not in tried]


def check(talk: Conversation, questions: Sequence[Question]) -> Checks:
    """The checks, with what `cannot_take` is to say of each question."""
    checks = talk.spec.checks
    found = {files.digest(each): _why_not(talk, each) for each in untried(talk.spec, questions)}
    if not found:
        return checks
    quirks = checks.quirks | {"questions": checks.quirks.get("questions", {}) | found}
    checks = replace(checks, quirks=quirks)
    return replace(checks, provisional=checks.provisional or may_grow(talk.spec.model, checks))


def may_grow(model: Model, checks: Checks) -> bool:
    """Whether what was too much may fit later. The engine's window is part of its identity."""
    too_much = any(checks.quirks.get("questions", {}).values())
    return too_much and (checks.readout == "json" or not model.embedded)


def _in_doubt(spec: Chat, question: Question) -> bool:
    many = len(question.labels) > FEW_LABELS
    if not (many or question.shots or question.descriptions):
        return False
    if cannot_take(spec.model, spec.checks, question):
        return False
    if many and spec.checks.readout == "systemone":
        return True
    case = artificial.under(question)
    most = 2 * artificial.bulk(case) + window.reply_tokens(spec, case)
    return most > (spec.window or SMALLEST_WINDOW) - 200  # for the template and our own words


def _why_not(talk: Conversation, question: Question) -> str | None:
    spec = talk.spec
    what = f"{len(question.labels):,} labels"
    if question.shots:
        what += f" and {len(question.shots):,} examples"
    try:
        window.Window(spec).check_longest(talk, [artificial.under(question)])
    except TooLong:
        size = f"{spec.window:,}-token " if spec.window else ""
        return f"{what} do not fit its {size}window; {dialect(spec.model.server.kind).window}"
    except Refused as refusal:
        return f"its server refuses a question with {what} (status {refusal.status})"
    return None
