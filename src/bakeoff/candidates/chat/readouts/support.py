"""Which readouts a model's server allows, as far as its dialect tells."""

from collections.abc import Sequence

from bakeoff import files
from bakeoff.config import Model
from bakeoff.records import Checks, Question, require_one_readout
from bakeoff.servers.dialects import dialect


def known_checks(model: Model, readout: str) -> Checks | None:
    """What the dialect alone settles about `readout`; None where the server must be asked."""
    row = dialect(model.server.kind)
    if readout == "head":
        return Checks(readout=readout, impossible="only tfidf and embedding models have a head")
    if readout == "auto" and not row.chat:
        return Checks(readout="systemone")
    if readout == "auto" and not (row.top_logprobs or row.systemone_first):
        return Checks(readout="json")
    if readout == "systemone":
        missing = None if row.systemone else "/v1/systemone route"
    elif not row.chat:
        missing = "chat route"
    else:
        missing = "logprobs" if readout == "logprobs" and not row.top_logprobs else None
    if missing:
        return Checks(readout=readout, impossible=f"{row.title} has no {missing}")
    return Checks(readout="json") if readout == "json" else None


def expected_checks(model: Model, readout: str) -> Checks:
    """What a model will be tried with, for as long as its server has not been asked."""
    row = dialect(model.server.kind)
    if readout == "auto":
        readout = "systemone" if row.systemone_first else "logprobs"
    return Checks(readout=readout, top_logprobs=row.top_logprobs)


def require_readout(model: Model, readouts: Sequence[str]) -> None:
    if model.kind == "chat":
        require_one_readout(model.name, [known_checks(model, readout) for readout in readouts])


def cannot_take(model: Model, checks: Checks, question: Question) -> str | None:
    """Why no text at all could be asked about under this question."""
    row = dialect(model.server.kind)
    most = row.systemone_labels.get(question.type) if checks.readout == "systemone" else None
    if most and len(question.labels) > most:
        return f"{row.title} takes up to {most} labels there, not {len(question.labels):,}"
    tried: dict[str, str | None] = checks.quirks.get("questions", {})
    return tried.get(files.digest(question)) if any(tried.values()) else None
