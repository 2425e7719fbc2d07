"""What burying the evidence does, on the same rows."""

from collections.abc import Sequence

from msgspec.structs import asdict, replace

from bakeoff.records import Row, key_of
from bakeoff.scoring import stats
from bakeoff.scoring.pairing import Sources, group
from bakeoff.scoring.summary import BackgroundEffect

Pairs = list[tuple[Row, Row]]


def effects(rows: Sequence[Row]) -> list[BackgroundEffect]:
    comparisons: list[Pairs] = []
    for alike in group(rows, lambda row: replace(key_of(row), background_words=0)).values():
        lengths = group(alike, lambda row: row.background_words)
        short = {(row.task, row.example_id): row for row in lengths.pop(min(lengths))}
        for words in sorted(lengths):
            matched = ((short.get((row.task, row.example_id)), row) for row in lengths[words])
            if pairs := [(before, after) for before, after in matched if before]:
                comparisons.append(pairs)
    return [_effect(pairs, len(comparisons)) for pairs in comparisons]


def _effect(pairs: Pairs, tests: int) -> BackgroundEffect:
    sources = Sources([after for _, after in pairs])
    changes = [after.correct - before.correct for before, after in pairs]
    paired = stats.Paired.of(sources.average(changes), sources.weights)
    valid = [(before, after) for before, after in pairs if before.ok and after.ok]
    return BackgroundEffect(
        **asdict(key_of(pairs[0][1])),
        from_words=pairs[0][0].background_words,
        valid_pairs=len(valid),
        prediction_changed=sum(before.prediction != after.prediction for before, after in valid),
        correct_to_wrong=sum(before.correct and not after.correct for before, after in valid),
        wrong_to_correct=sum(after.correct and not before.correct for before, after in valid),
        difference=paired.mean,
        interval=paired.interval(stats.ALPHA / 2 / tests),
        p_value=min(1.0, tests * stats.two_sided_p(sources.count(changes))),
    )
