"""From a spec to the predictor that is measured, shown and deployed."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from bakeoff.candidates.base import Predictor, Source, likeliest, predict
from bakeoff.candidates.cascade import Cascade, CascadePredictor
from bakeoff.candidates.members import Member
from bakeoff.data.wording import Wording
from bakeoff.records import Answer, Case, Record
from bakeoff.servers.runtimes import Runtimes

Spec = Member | Cascade


class Frozen(Record, frozen=True, kw_only=True):
    """A candidate on one task, exactly as it was judged. `export` adds only its figures."""

    format_version: int = 1
    task: Wording
    model: Spec


def build(spec: Source | Cascade, runtimes: Runtimes) -> Predictor:
    if isinstance(spec, Cascade):
        return CascadePredictor(spec, build(spec.first, runtimes), build(spec.then, runtimes))
    return _Fitted(spec, spec.reader(runtimes))


def finish(spec: Source, case: Case, raw: Answer) -> Answer:
    """Apply what was fitted, and the costs, to a raw answer: a new one or a journalled one."""
    if not raw.ok:
        return raw
    final = spec.probabilities(raw)
    refitted = raw.probabilities is not None and raw.probabilities != final
    changed = refitted or bool(case.question.costs)
    return replace(
        raw,
        probabilities=final,
        prediction=predict(case.question, final),
        raw_probabilities=raw.probabilities if refitted else None,
        raw_prediction=likeliest(case.question, raw.probabilities or final) if changed else None,
    )


def unfinished(answer: Answer) -> Answer:
    """The raw answer behind a finished one, as the journal keeps it."""
    raw = None if answer.embedding else answer.raw_probabilities or answer.probabilities
    return replace(
        answer, probabilities=raw, prediction=None, raw_probabilities=None, raw_prediction=None
    )


@dataclass(frozen=True)
class _Fitted:
    spec: Source
    reader: Predictor

    def decide(self, cases: Sequence[Case]) -> list[Answer]:
        answers = []
        for case, raw in zip(cases, self.reader.decide(cases), strict=True):
            start = time.perf_counter()
            answer = finish(self.spec, case, raw)
            elapsed_ms = raw.elapsed_ms + (time.perf_counter() - start) * 1000
            answers.append(replace(answer, elapsed_ms=round(elapsed_ms, 3)))
        return answers
