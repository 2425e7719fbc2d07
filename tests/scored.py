"""Hand-made results for the tests of scoring."""

import numpy as np
from msgspec.structs import replace

from bakeoff.records import Manifest, Results, Setup, TaskInfo
from bakeoff.scoring import schedule
from bakeoff.scoring.contests import verdicts
from benchmarks import simulated


def sample(accuracies, rows, *, times=None, tasks="t", lengths=(0,), seed=0, **config):
    """Every answer that `m0`, `m1`... would give in a race. The tasks have the same texts."""
    random = np.random.default_rng(seed)
    labels, made, setups = list("abcd"), [], []
    for task in tasks:
        gold = random.integers(4, size=rows).tolist()
        draws = simulated.luck(random, len(accuracies), rows)
        for index, own in enumerate(simulated.right(draws, accuracies)):
            who = {"model": f"m{index}", "readout": "json", "cache_policy": "bust-prefix"}
            setups.append(Setup(**who, task=task))
            for rank, label in enumerate(gold):
                given = label if own[rank] else (label + 1) % 4
                top = 0.7 - 0.29 * np.tanh(draws[index, rank]).item()
                made += [
                    simulated.result(
                        task,
                        rank,
                        words,
                        **who,
                        gold=label,
                        labels=labels,
                        prediction=given,
                        probabilities=[top if n == given else (1 - top) / 3 for n in range(4)],
                        elapsed_ms=times[index] if times else 1000.0 * (index + 1),
                    )
                    for words in lengths
                ]
    info = TaskInfo(type="choice", labels=labels, sampled_rows=rows, judgeable_rows=rows)
    config = {"race": True, "background_words": list(lengths), **config}
    manifest = Manifest(config=config, tasks=dict.fromkeys(tasks, info), setups=setups)
    return Results(manifest=manifest, rows=made)


def keep(results, wanted):
    return replace(results, rows=[row for row in results.rows if wanted(row)])


def changed(results, model=None, **fields):
    rows = [replace(row, **fields) if model in (None, row.model) else row for row in results.rows]
    return replace(results, rows=rows)


def about(results, info=None, **manifest):
    """With other fields in the manifest, and in every task's information."""
    tasks = {name: replace(task, **info or {}) for name, task in results.manifest.tasks.items()}
    return replace(results, manifest=replace(results.manifest, tasks=tasks, **manifest))


def overall(results):
    return verdicts(results)[0]


def by_model(verdict):
    return {standing.model: standing for standing in verdict.standings}


def race(whole, switch_ms=None, have=None):
    """The results at the end of a race, and what was asked for in each round."""
    have, rounds = dict(have or {}), []
    while True:
        given = [row for row in whole.rows if row.rank < have.get((row.candidate, row.task), 0)]
        so_far = replace(whole, rows=given)
        if not (asked := schedule.wanted(so_far, switch_ms or {})):
            return so_far, rounds
        for (candidate, task), rows in asked.items():
            assert have.get((candidate, task), 0) < rows <= whole.manifest.tasks[task].sampled_rows
        have |= asked
        rounds.append(asked)
