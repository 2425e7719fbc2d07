"""Has a candidate really got worse, or better? Each false alarm comes in at most 5% of gates."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from bakeoff.errors import DataError
from bakeoff.files import sha256
from bakeoff.records import Candidate, Manifest, Results, Row
from bakeoff.scoring import stats
from bakeoff.scoring.betting import Bets
from bakeoff.scoring.matching import Chosen, Pairs, match
from bakeoff.scoring.pairing import Sources, disturbed, group
from bakeoff.scoring.rounds import Examples, Rounds
from bakeoff.scoring.scope import task_info
from bakeoff.scoring.stats import ALPHA, Floats

MIXING = 3  # about what betting several fractions at once costs in evidence


@dataclass(frozen=True, kw_only=True)
class Change:
    """In accuracy, on paired rows. Both p-values are corrected for the number of tests."""

    rows: int  # distinct source texts
    old_accuracy: float
    new_accuracy: float
    weighted: bool = False  # each row counts at the cost of missing its label
    p_value: float  # of a drop
    gain_p_value: float
    smallest_drop: float | None  # that would be caught four times in five


@dataclass(frozen=True, kw_only=True)
class Finding:
    old: Candidate
    new: Candidate
    task: str | None  # None: all of them
    change: Change
    slowdown: float | None = None  # the median ratio of new time to old
    slowdown_p_value: float | None = None

    @property
    def worse(self) -> bool:
        return self.change.p_value <= ALPHA

    @property
    def better(self) -> bool:
        return self.change.gain_p_value <= ALPHA

    @property
    def slower(self) -> bool:
        return self.slowdown_p_value is not None and self.slowdown_p_value <= ALPHA


def compare(
    old: Results, new: Results, chosen: Chosen | None = None, max_slowdown: float | None = None
) -> list[Finding]:
    """The exact test needs a number of rows that was fixed beforehand, and rows of equal weight.

    A race or costs take the verdict's test. Its rounds end with the shortest task, so each task
    is also tested alone.
    """
    raced = any(results.manifest.config.get("race") for results in (old, new))
    planned: list[tuple[Candidate, Candidate, str | None, Pairs, bool]] = []
    matched = match(old.rows, new.rows, chosen or Chosen())
    for (before, after), pairs in matched.items():
        tasks = group(pairs, lambda pair: pair[1].task)
        by_betting = raced or any(task_info(new.manifest, task).costs for task in tasks)
        planned.append((before, after, None, pairs, by_betting))
        if by_betting and len(tasks) > 1:
            planned += [(before, after, task, own, True) for task, own in tasks.items()]
    tests = len(planned) + (len(matched) if max_slowdown else 0)
    findings = []
    for before, after, task, pairs, by_betting in planned:
        change = _by_betting(pairs, new.manifest, tests) if by_betting else _exact(pairs, tests)
        slowdown = p = None
        if max_slowdown and not task:
            slowdown, p = _slowdown(pairs, max_slowdown, raced, tests)
        findings.append(
            Finding(
                old=before,
                new=after,
                task=task,
                change=change,
                slowdown=slowdown,
                slowdown_p_value=p,
            )
        )
    return findings


def _was_right(old: Row, new: Row) -> bool:
    """Both are judged by the new gold labels, so that correcting a label is no regression."""
    return old.ok and old.labels[old.prediction or 0] == new.labels[new.gold]


def _exact(pairs: Pairs, tests: int) -> Change:
    sources = Sources([after for _, after in pairs])
    was_right = [_was_right(before, after) for before, after in pairs]
    is_right = [after.correct for _, after in pairs]
    drops = sources.count(was_right) - sources.count(is_right)
    churn = _churn(drops * len(drops) / len(pairs))
    return Change(
        rows=len(drops),
        old_accuracy=float(np.mean(was_right)),
        new_accuracy=float(np.mean(is_right)),
        p_value=min(1.0, tests * stats.sign_flip_p(drops)),
        gain_p_value=min(1.0, tests * stats.sign_flip_p(-drops)),
        smallest_drop=stats.smallest_gap(len(drops), churn, ALPHA / tests),
    )


def _by_betting(pairs: Pairs, manifest: Manifest, tests: int) -> Change:
    samples, was_right, is_right = [], [], []
    for task, own in group(_in_order(pairs), lambda pair: pair[1].task).items():
        examples = group(own, lambda pair: pair[1].example_id).values()
        first = [example[0][1] for example in examples]
        info = task_info(manifest, task)
        samples.append(
            Examples(
                sources=[row.source for row in first],
                gold=np.array([row.gold for row in first]),
                costs=np.array(info.costs or [1.0] * len(first[0].labels)),
                balanced=info.balanced,
            )
        )
        was_right.append(np.array([sum(_was_right(*p) for p in e) / len(e) for e in examples]))
        is_right.append(np.array([sum(p[1].correct for p in e) / len(e) for e in examples]))
    rounds = Rounds(samples)
    drop = rounds.lead(was_right, is_right)
    # The level at which a test of fixed size would be as hard to pass.
    level = NormalDist().cdf(-math.sqrt(2 * math.log(MIXING * tests / ALPHA)))
    return Change(
        rows=len({after.source for _, after in pairs}),
        old_accuracy=rounds.mean(was_right),
        new_accuracy=rounds.mean(is_right),
        weighted=any(task_info(manifest, task).costs for task in {row.task for _, row in pairs}),
        p_value=_p_value(drop, tests),
        gain_p_value=_p_value(drop.mirrored(), tests),
        smallest_drop=stats.smallest_gap(int(drop.weights.sum()), _churn(drop.gains), level),
    )


def _in_order(pairs: Pairs) -> Pairs:
    """That of the sample, in which a race asked. No order here depends on who was right."""

    def place(pair: tuple[Row, Row]) -> tuple[int, str]:
        rank = next((row.rank for row in reversed(pair) if row.rank is not None), None)
        return (0, sha256(pair[1].example_id)) if rank is None else (rank, "")

    return sorted(pairs, key=place)


def _p_value(bets: Bets, tests: int) -> float:
    return tests / max(tests, bets.evidence(0))


def _churn(drops: Floats) -> float:
    """How many rows' worth changed either way without adding to the gap."""
    return 2 * float(min((drops[drops > 0] ** 2).sum(), (drops[drops < 0] ** 2).sum()))


def _slowdown(pairs: Pairs, bound: float, raced: bool, tests: int) -> tuple[float, float]:
    """The median ratio of the times, and the p-value of its being above `bound`."""
    for name in ("machine", "cache_policy", "concurrency"):
        if any(getattr(before, name) != getattr(after, name) for before, after in pairs):
            raise DataError(f"The times cannot be compared: the two runs differ in {name}.")
    if any(disturbed(side) for side in zip(*pairs, strict=True)):
        raise DataError("The times cannot be compared: one run was timed under other load.")
    pairs = _in_order(pairs) if raced else pairs
    ratios = Sources([after for _, after in pairs]).average(
        [math.log((b.elapsed_ms + 1e-6) / (a.elapsed_ms + 1e-6)) for a, b in pairs]
    )
    signs = np.sign(ratios - math.log(bound))
    if raced:
        bets = Bets(signs, np.ones(len(signs)), np.arange(len(signs)), -1, float(signs.mean()))
        return math.exp(np.median(ratios)), _p_value(bets, tests)
    return math.exp(np.median(ratios)), min(1.0, tests * stats.sign_flip_p(signs))
