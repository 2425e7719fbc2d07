"""Certify a confidence above which answers reach a target accuracy, at 95%."""

import functools
import math

import numpy as np

from bakeoff.scoring.stats import ALPHA, Floats

SMALLER_SIZES = 10  # each is the last over the square root of two
WHOLE_SHARE = 0.8  # of the error rate goes to the whole sample, and the rest to those
FIRST_ERRORS = 2  # a first test that allows fewer fails on the least bad luck


def sizes(limit: int) -> list[int]:
    """The numbers of rows that a certificate may rest on. They are fixed before any answer."""
    return [round(limit / math.sqrt(2) ** step) for step in range(SMALLER_SIZES + 1)]


def plan(rows: int, limit: int, candidates: int) -> tuple[int, float]:
    """How many leading rows to use, and at what level, however the rows and winner were chosen."""
    level = ALPHA / candidates
    if rows >= limit:
        return limit, level * WHOLE_SHARE
    size = next((size for size in sizes(limit) if size <= rows), 0)
    return size, level * (1 - WHOLE_SHARE) / SMALLER_SIZES


def by_cost(chances: Floats) -> list[bool]:
    """Which rows to test. Drawn in proportion to cost, their accuracy is the cost-weighted one."""
    draws = np.random.default_rng(0).random(len(chances))
    return list(draws < chances)


def fewest_rows(target: float, level: float) -> int:
    return math.ceil(math.log(level) / math.log(target))


def certify(confidence: Floats, correct: Floats, target: float, level: float) -> float | None:
    """The lowest confidence from which accuracy is shown to reach `target`.

    Thresholds are tested from the strictest down and the first failure ends the search, so the
    error rate needs no correction for their number.
    """
    order = np.argsort(-confidence, kind="stable")
    falling, errors = confidence[order], np.cumsum(1 - correct[order])
    rows = len(falling)
    if not (needed := checkpoints(target, rows, level)):
        return None
    lenient = [count for count in needed[: FIRST_ERRORS + 1] if count <= 0.6 * rows]
    start = max([rows / 4, *lenient])
    certified = None
    for count in [count for count in (*needed, rows) if count >= start]:
        above = int(np.searchsorted(-falling, -falling[count - 1], side="right"))  # with its ties
        wrong = round(errors[above - 1])
        if wrong >= len(needed) or above < needed[wrong]:
            break
        certified = float(falling[count - 1])
    return certified


@functools.lru_cache(maxsize=64)
def checkpoints(target: float, rows: int, level: float) -> tuple[int, ...]:
    """The fewest rows, up to `rows`, that certify `target` with 0, 1, 2... errors."""
    found: list[int] = []
    miss = 1 - target
    at_most, exactly = 1.0, 1.0  # the chances of at most, and of exactly, len(found) errors
    for n in range(1, rows + 1):
        errors = len(found)
        at_most -= exactly * miss
        exactly *= target * n / (n - errors)
        if at_most <= level:
            found.append(n)
            exactly *= (n - errors) / (errors + 1) * miss / target
            at_most += exactly
    return tuple(found)
