"""Which candidate of a new run is held against which of an old one, and on which rows."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass

from bakeoff.errors import DataError, some, unknown
from bakeoff.records import Candidate, Row
from bakeoff.scoring.pairing import group

Pairs = list[tuple[Row, Row]]  # old and new


@dataclass(frozen=True, kw_only=True)
class Chosen:
    """One model stands for both sides. One variant is held against the task's own wording."""

    old_model: str | None = None
    new_model: str | None = None
    old_variant: str | None = None
    new_variant: str | None = None


def match(
    old: Sequence[Row], new: Sequence[Row], chosen: Chosen
) -> dict[tuple[Candidate, Candidate], Pairs]:
    """Raises unless every old candidate that is chosen can be followed on each of its tasks."""
    by_variant = bool(chosen.old_variant or chosen.new_variant)
    before = _candidates(old, chosen.old_model or chosen.new_model, chosen.old_variant, by_variant)
    after = _candidates(new, chosen.new_model or chosen.old_model, chosen.new_variant, by_variant)
    lone = len(before) == len(after) == 1
    any_model = lone or chosen.old_model or chosen.new_model
    matched, lost = {}, []
    for candidate, rows in before.items():
        heirs = [
            other
            for other in after
            if (any_model or other.model == candidate.model)
            and (lone or by_variant or other.variant == candidate.variant)
        ]
        # `auto` may have come to read a model in another way.
        readouts = {c.readout for c in before if c.model == candidate.model}
        same = [heir for heir in heirs if heir.readout == candidate.readout]
        heirs = same or [heir for heir in heirs if heir.readout not in readouts]
        if not heirs:
            lost.append(f"{candidate} is not in the new results")
        for heir in heirs:
            matched[candidate, heir] = pairs = _pairs(rows, after[heir])
            if tasks := {row.task for row in rows} - {row.task for row, _ in pairs}:
                lost.append(f"{candidate} has no input of {some(sorted(tasks), 3)} in both")
    if lost or not matched:
        raise DataError(
            f"There is nothing to pair: {some(lost, 5) or 'the old results have no rows'}. Keep "
            "the models, tasks, seed and lengths, or choose with --old-model and --new-model, "
            "or write a new baseline."
        )
    return matched


def _candidates(
    rows: Sequence[Row], model: str | None, variant: str | None, by_variant: bool
) -> dict[Candidate, list[Row]]:
    found = group(rows, lambda row: row.candidate)
    if model and model not in (models := sorted({each.model for each in found})):
        raise unknown("model", model, models)
    found = {each: own for each, own in found.items() if model in (None, each.model)}
    if variant and variant not in (variants := sorted({c.variant for c in found if c.variant})):
        raise unknown("variant", variant, variants or ["none"])
    return {each: own for each, own in found.items() if not by_variant or each.variant == variant}


def _pairs(old: Sequence[Row], new: Sequence[Row]) -> Pairs:
    """Rows of the same input. Where a run has several, those under like conditions are matched."""

    def input_of(row: Row) -> tuple[object, ...]:
        return row.task, row.example_id, row.background_words, row.target_position, row.state_hash

    def conditions(row: Row) -> tuple[object, ...]:
        return row.cache_policy, row.concurrency, row.machine, row.trial, row.seed

    def likest(found: list[Row], row: Row) -> Row:
        if len(found) == 1:
            return found[0]
        own = conditions(row)
        return max(found, key=lambda other: list(map(operator.eq, conditions(other), own)))

    earlier = group(old, input_of)
    return [(likest(found, row), row) for row in new if (found := earlier.get(input_of(row)))]
