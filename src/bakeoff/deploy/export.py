"""Choose a candidate of a run, and join what was judged to its figures."""

from msgspec.structs import replace

from bakeoff import files
from bakeoff.candidates.chat.spec import Chat
from bakeoff.candidates.predictor import Frozen
from bakeoff.deploy.rebuild import rebuilt
from bakeoff.deploy.winner import Winner
from bakeoff.errors import ConfigError, DataError, unknown
from bakeoff.records import Candidate, Manifest, Results, Setup, key_of
from bakeoff.scoring.contests import CONDITIONS
from bakeoff.scoring.summarise import summarise
from bakeoff.scoring.summary import CellScore, Summary, Verdict
from bakeoff.store import private


def winner(
    results: Results, task: str | None, model: str | None, readout: str | None, variant: str | None
) -> tuple[Winner, CellScore]:
    manifest = results.manifest
    if manifest.limit:
        raise DataError("These results are a pilot's; run without --limit, and export that run.")
    summary = summarise(results)
    verdict, candidate = _choose(summary, _task(manifest, task), model, readout, variant)
    cell, frozen = _judged(manifest, _cells(summary, verdict, candidate))
    spec = frozen.model
    if isinstance(spec, Chat):  # what has been seen to fit need not be tested again
        own = (row for row in results.rows if row.ok and row.cell == (key_of(cell), cell.task))
        tokens = [a.input_tokens or 0 for row in own for a in row.attempts if a.kind == "first"]
        spec = replace(spec, longest_tokens=max(tokens, default=0))
    chosen = verdict.chosen and verdict.chosen.candidate == candidate
    won = Winner(
        verdict=verdict.status if chosen else "not chosen",
        accuracy=cell.judged_accuracy,
        interval=cell.interval,
        rows=cell.total,
        background_words=cell.background_words,
        measured=cell.measured[1] if cell.measured else None,
        target_accuracy=cell.automation.target,
        threshold=cell.automation.threshold,
        automated=cell.automation.share,
        task=frozen.task,
        model=spec,
    )
    return won.with_paths(files.user_path), cell


def _task(manifest: Manifest, name: str | None) -> str:
    tasks = list(manifest.tasks)
    if name is None and len(tasks) != 1:
        raise ConfigError(f"Give --task, one of {', '.join(tasks)}.")
    if name is not None and name not in tasks:
        raise unknown("task", name, tasks)
    return name or tasks[0]


def _choose(
    summary: Summary, task: str, model: str | None, readout: str | None, variant: str | None
) -> tuple[Verdict, Candidate]:
    """The best-placed candidate that fits, under the first conditions that have one."""
    verdicts = [verdict for verdict in summary.verdicts if verdict.task == task]
    placed = [
        (verdict, standing.candidate)
        for verdict in verdicts
        for standing in sorted(verdict.standings, key=lambda each: each is not verdict.chosen)
    ]
    if not placed:
        raise DataError(f"That run has no answers on {task}; run it again, which resumes it.")
    if not (model or readout or variant or verdicts[0].chosen):
        raise DataError(
            f"The verdict on {task} names no model; to export one anyway, give --model."
        )
    fitting = [
        (verdict, candidate)
        for verdict, candidate in placed
        if model in (None, candidate.model)
        and readout in (None, candidate.readout)
        and variant in (None, candidate.variant or "")
    ]
    if not fitting:
        wanted = " ".join(filter(None, (model, readout, variant)))
        raise unknown("candidate", wanted, dict.fromkeys(str(each) for _, each in placed))
    # Another readout or variant is first looked for in the verdict's own model.
    return next((each for each in fitting if each[1].model == verdicts[0].model), fitting[0])


def _cells(summary: Summary, verdict: Verdict, candidate: Candidate) -> list[CellScore]:
    """One for each machine, at the shortest length, which is how `decide` will ask."""
    cells = [
        cell
        for cell in summary.cells
        if (cell.task, cell.candidate) == (verdict.task, candidate)
        and all(getattr(cell, name) == getattr(verdict, name) for name in CONDITIONS)
        and verdict.machine in (None, cell.machine)
    ]
    shortest = min(cell.background_words for cell in cells)
    cells = [cell for cell in cells if cell.background_words == shortest]
    return sorted(cells, key=lambda cell: -cell.total)


def _judged(manifest: Manifest, cells: list[CellScore]) -> tuple[CellScore, Frozen]:
    """The first cell for which this project has the very thing that gave its answers."""
    problems = []
    for cell in cells:
        try:
            setup = _setup(manifest, cell)
            return cell, private.load(setup.frozen, Frozen) or rebuilt(manifest, setup, cell)
        except DataError as problem:
            problems.append(problem)
    raise problems[0]


def _setup(manifest: Manifest, cell: CellScore) -> Setup:
    setups = [
        setup
        for setup in manifest.setups
        if (setup.candidate, setup.machine) == (cell.candidate, cell.machine)
        and setup.task in (None, cell.task)
        and all(getattr(setup, name) in (None, getattr(cell, name)) for name in CONDITIONS)
        and (setup.frozen or setup.code)
    ]
    if not setups:
        raise DataError("These results do not say how the model was set up; run the bake-off here.")
    if len({setup.frozen or setup.hash for setup in setups}) > 1:
        raise DataError(
            f"These results join several set-ups of {cell.candidate}, so their figures are not "
            "those of any one; export from one of the runs that were merged."
        )
    return setups[0]
