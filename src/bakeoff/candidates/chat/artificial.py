"""Cases that belong to no task and have no label, for checking a server."""

import string

from msgspec.structs import replace

from bakeoff.candidates.base import SMOKE_TEXT
from bakeoff.records import Case, Question

_LETTERS = (string.ascii_letters + " ").encode()


def under(question: Question, text: str = SMOKE_TEXT) -> Case:
    return Case(question=question, state=f"TARGET:\n{text}\nEND TARGET", text=text)


YES_OR_NO = under(
    Question(type="noul", text="Is a time of day mentioned?", labels=["no", "yes"], order=[0, 1])
)


def like(case: Case) -> Case:
    """With the labels and examples of `case`, but no cell that its question quotes."""
    return under(replace(case.question, text=YES_OR_NO.question.text))


def padded(harmless: Case, case: Case) -> Case:
    """`harmless`, made about as long as `case`."""
    lacking = max(0, round(bulk(case) - bulk(harmless)))
    return under(harmless.question, SMOKE_TEXT + " more" * lacking)


def bulk(case: Case) -> float:
    """Roughly the tokens: four letters make one, and any other byte about one."""
    question = case.question
    shots = "".join(shot.state + shot.question for shot in question.shots)
    raw = f"{case.state}{question.text}{question.labels}{question.descriptions}{shots}".encode()
    others = len(raw.translate(None, _LETTERS))
    return (len(raw) - others) / 4 + others * 0.7
