"""What burying the evidence does, on the same rows."""

from msgspec.structs import asdict, replace

from bakeoff.records import Manifest, Results, Row, key_of
from bakeoff.scoring import betting
from bakeoff.scoring.lineup import Lineup
from bakeoff.scoring.pairing import group
from bakeoff.scoring.rounds import Rounds
from bakeoff.scoring.scope import task_info
from bakeoff.scoring.summary import BackgroundEffect

Pairs = list[tuple[Row, Row]]


def effects(results: Results) -> list[BackgroundEffect]:
    comparisons: list[Pairs] = []
    by_key = group(results.rows, key_of)
    for keys in group(by_key, lambda key: replace(key, background_words=0)).values():
        shortest, *longer = sorted(keys, key=lambda key: key.background_words)
        short = {(row.task, row.example_id): row for row in by_key[shortest]}
        for key in longer:
            matched = ((short.get((row.task, row.example_id)), row) for row in by_key[key])
            if pairs := [(before, after) for before, after in matched if before]:
                comparisons.append(pairs)
    found = (_effect(results.manifest, pairs, len(comparisons)) for pairs in comparisons)
    return [effect for effect in found if effect]


def _effect(manifest: Manifest, pairs: Pairs, tests: int) -> BackgroundEffect | None:
    every = (
        Lineup(dict(enumerate(zip(*own, strict=True))), task_info(manifest, task))
        for task, own in group(pairs, lambda pair: pair[0].task).items()
    )
    if not (lineups := [lineup for lineup in every if lineup.first]):
        return None
    rounds = Rounds([lineup.examples for lineup in lineups])
    change = rounds.lead([each.right(1) for each in lineups], [each.right(0) for each in lineups])
    sides = 2 * tests
    evidence = max(change.evidence(0), change.mirrored().evidence(0))
    used = (zip(each.rows(0), each.rows(1), strict=True) for each in lineups)
    valid = [(before, after) for own in used for before, after in own if before.ok and after.ok]
    return BackgroundEffect(
        **asdict(key_of(pairs[0][1])),
        from_words=pairs[0][0].background_words,
        rows=sum(len(lineup.first) for lineup in lineups),
        valid_pairs=len(valid),
        prediction_changed=sum(before.prediction != after.prediction for before, after in valid),
        correct_to_wrong=sum(before.correct and not after.correct for before, after in valid),
        wrong_to_correct=sum(after.correct and not before.correct for before, after in valid),
        difference=change.estimate,
        interval=change.interval(betting.needed(sides)),
        p_value=sides / max(sides, evidence),
    )
