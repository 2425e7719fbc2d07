"""Choose the winner of a run, and gather what it takes to apply it."""

import msgspec
from msgspec.structs import replace

from bakeoff import catalog, codehash, files
from bakeoff.config import RequestSettings
from bakeoff.data import examples
from bakeoff.deploy.winner import Winner
from bakeoff.errors import ConfigError, DataError, unknown
from bakeoff.probabilities import Calibration
from bakeoff.records import Results
from bakeoff.scoring.summarise import summarise
from bakeoff.scoring.summary import CellScore, Summary


def winner(results: Results, task: str | None, model: str | None, readout: str | None) -> Winner:
    manifest = results.manifest
    if manifest.partial or manifest.limit:
        raise DataError("These results are partial or a pilot; export needs a whole run.")
    tasks = list(manifest.tasks)
    if task is None and len(tasks) > 1:
        raise ConfigError(f"Give --task, one of {', '.join(tasks)}.")
    if (task := task or tasks[0]) not in tasks:
        raise unknown("task", task, tasks)
    cell, status = _choose(summarise(results), task, model, readout)
    key = (cell.model, cell.readout, cell.cache_policy, cell.machine)
    setup = next(
        (s for s in manifest.setups if (s.model, s.readout, s.cache_policy, s.machine) == key), None
    )
    if not (setup and setup.identity and setup.checks):
        raise DataError("These results do not say how the model was set up; run the bake-off here.")
    settings, definition = catalog.model(cell.model), catalog.task(task)
    for what, now, then in (
        (f"Task {task}", examples.question_hash(definition), manifest.tasks[task].question_hash),
        (f"Model {cell.model}", files.digest(settings.extra), setup.extra_hash),
        ("The code that asks models", codehash.of(*codehash.ANSWER), setup.code),
    ):
        if now != then:
            raise DataError(f"{what} has changed since that run; run the bake-off again first.")
    if isinstance(settings.gguf, str):
        settings = replace(settings, gguf=str(files.user_path(settings.gguf)))
    fitted = cell.calibrated
    helps = fitted and cell.nll is not None and fitted.nll < cell.nll
    own = [row for row in results.rows if row.candidate == cell.candidate and row.attempts]
    draft = Winner(
        verdict=status,
        accuracy=cell.accuracy,
        task=replace(definition, file="") if isinstance(definition.file, str) else definition,
        model=settings,
        identity=setup.identity,
        checks=setup.checks,
        request=msgspec.convert(setup.request, RequestSettings),
        cache_policy=cell.cache_policy,
        seed=cell.seed or 0,
        longest_tokens=max(row.attempts[0].input_tokens or 0 for row in own),
        calibration=Calibration(fitted.temperature, fitted.bias) if fitted and helps else None,
        threshold=cell.automation.threshold,
        target_accuracy=cell.automation.target,
    )
    return replace(draft, prompt_hash=draft.rendered_prompt_hash())


def _choose(
    summary: Summary, task: str, model: str | None, readout: str | None
) -> tuple[CellScore, str]:
    """The candidate's cell at the shortest length, which is how `decide` will ask."""
    verdict = next(verdict for verdict in summary.verdicts if verdict.task == task)
    if not model and not verdict.model:
        raise DataError(
            f"The verdict on {task} names no model; to export one anyway, give --model."
        )
    wanted = [
        standing.candidate
        for standing in sorted(verdict.standings, key=lambda s: s is not verdict.chosen)
        if standing.model == (model or verdict.model) and readout in (None, standing.readout)
    ]
    if not wanted:
        names = [str(standing.candidate) for standing in verdict.standings]
        raise unknown("candidate", f"{model or verdict.model} ({readout or 'any'})", names)
    cells = [
        cell
        for cell in summary.cells
        if (cell.task, cell.candidate) == (task, wanted[0])
        and (cell.cache_policy, cell.seed, cell.trial)
        == (verdict.cache_policy, verdict.seed, verdict.trial)
    ]
    chosen = wanted[0][:2] == (verdict.model, verdict.readout)
    return min(
        cells, key=lambda cell: cell.background_words
    ), verdict.status if chosen else "not chosen"
