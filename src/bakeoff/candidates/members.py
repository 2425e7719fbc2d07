"""The kinds of candidate that are one model each."""

from bakeoff.candidates.chat.readouts import support
from bakeoff.candidates.chat.spec import Chat
from bakeoff.candidates.head import Head
from bakeoff.candidates.tfidf import Tfidf
from bakeoff.config import Model, Params
from bakeoff.data.wording import Wording
from bakeoff.records import Checks, Identity

Member = Chat | Head | Tfidf


def draft(model: Model, identity: Identity, checks: Checks, params: Params, policy: str) -> Member:
    """The spec of a model before it has learnt anything."""
    if model.kind == "chat":
        return Chat.draft(model, identity, checks, params, policy)
    return Tfidf.of(model, identity) if model.tfidf else Head.of(model, identity)


def impossible(model: Model, checks: Checks, wording: Wording, training_rows: int) -> str | None:
    """Why a model that can be read cannot take one task. The rest of the field still runs."""
    if model.tfidf and not training_rows:
        return "it learns from training rows, and there are none"
    if model.kind != "chat":
        return None
    if wording.shots_wanted and not wording.shots:
        return "its examples come from training rows, and there are none"
    return support.cannot_take(model, checks, wording.general_question())
