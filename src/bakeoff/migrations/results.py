"""A version 1 results folder. Its rows are as they are today, but for keys that they lack."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from bakeoff.records import RESULTS_VERSION, Manifest, Row, Setup

# Its setups name the hash of the code that asked. That of 0.1.0 is each readout's first revision.
_FIRST_REVISION = "c5374cc99a36d7bee24b15349703724dd86197a1fbcaa5095ad4beefe3ff8b20"
_WITHOUT_PREFILL = ("ollama", "mlx_lm")  # under the first revision

Place = tuple[str, int | None, str]  # a task, a seed and a target position


def migrated(manifest: Manifest, rows: Sequence[Row]) -> Manifest:
    """There, one setup stood for every task, seed and position. Its rows tell which those were."""
    answered: dict[tuple[object, ...], dict[Place, None]] = defaultdict(dict)
    for row in rows:
        answered[_conditions(row)][row.task, row.seed, row.target_position] = None
    setups = []
    for setup in manifest.setups:
        places = answered[_conditions(setup)]
        if manifest.partial or not places:
            places = places | dict.fromkeys(_planned(manifest, rows[:1], places))
        if setup.code == _FIRST_REVISION:
            setup = replace(setup, code=f"{setup.readout} 1")
        if not setup.checks or setup.impossible:
            setup = replace(setup, code=None)  # no reply was read
        for task, seed, position in places:
            setups.append(replace(setup, task=task, seed=seed, target_position=position))
    sampled = Counter(name.partition(":")[0] for name in {each["id"] for each in manifest.sample})
    tasks = {
        name: replace(task, sampled_rows=sampled.get(name), judgeable_rows=task.rows)
        for name, task in manifest.tasks.items()
    }
    return replace(manifest, format_version=RESULTS_VERSION, setups=setups, tasks=tasks)


def reading(setup: Setup, rows: Sequence[Row]) -> dict[str, object]:
    """What must agree for answers to have been read in one way.

    Most answers of the first revision of `logprobs` are those of the second, and go with either.
    """
    if setup.code not in ("logprobs 1", "logprobs 2"):
        return {"code": setup.code}
    told: dict[str, object] = {"code": "logprobs 1 or 2"}
    if setup.code == "logprobs 1" and setup.identity and not setup.training_rows:
        from bakeoff.migrations.chat import read_alike

        asked_alike = setup.identity.server not in _WITHOUT_PREFILL
        if asked_alike and all(read_alike(row.readout, row.labels, row) for row in rows):
            return told
    return told | {"revision": setup.code}


def _conditions(each: Row | Setup) -> tuple[object, ...]:
    return each.candidate, each.cache_policy, each.concurrency, each.trial, each.machine


def _planned(manifest: Manifest, any_row: Sequence[Row], own: dict[Place, None]) -> list[Place]:
    """Every task. A sweep's settings leave out what it varied, so rows come first."""
    config = manifest.config
    seen = [place[1:] for place in own] or [(row.seed, row.target_position) for row in any_row]
    seen = seen or [(config.get("seed"), config.get("target_position", "middle"))]
    return [(task, seed, position) for seed, position in seen for task in manifest.tasks]
