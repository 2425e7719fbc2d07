"""What was judged, made again from the project's files where the project has not kept it."""

import msgspec

from bakeoff import catalog
from bakeoff.candidates.chat.spec import Chat
from bakeoff.candidates.predictor import Frozen
from bakeoff.config import Model, Params, Task, parse
from bakeoff.data import examples, variants
from bakeoff.errors import ConfigError, DataError
from bakeoff.records import Manifest, Setup
from bakeoff.scoring.summary import CellScore
from bakeoff.store import private


def rebuilt(manifest: Manifest, setup: Setup, cell: CellScore) -> Frozen:
    """Raises unless the run's own hashes show it to be the same."""
    if setup.kind != "chat" or setup.training_rows:
        raise _lost(setup, "what it learnt is only in .bakeoff/ of the project that ran it")
    try:
        model, task = catalog.model(setup.model.partition("#")[0]), catalog.task(cell.task)
    except ConfigError:
        raise _lost(setup, "this project lacks the file of its model or its task") from None
    if examples.question_hash(task) != manifest.tasks[cell.task].question_hash:
        raise _lost(setup, f"task {task.name} has changed since")
    frozen = _by_its_name(manifest, setup, model, task, cell)
    if not frozen:
        raise _lost(setup, f"the file of {model.name} or of {task.name} is not as it was then")
    return frozen


def _by_its_name(
    manifest: Manifest, setup: Setup, model: Model, task: Task, cell: CellScore
) -> Frozen | None:
    """The name of what was judged is a hash of all of it."""
    if not (setup.identity and setup.checks and cell.seed is not None):
        return None
    own = {"request": setup.request, "trial": setup.trial, "concurrency": setup.concurrency}
    params = parse(Params, manifest.config | own | {"seed": cell.seed}, "that run")
    spec = Chat.draft(model, setup.identity, setup.checks, params, setup.cache_policy)
    wording = variants.own_wording(task, cell.seed, by_text=params.learn, costs=cell.costs)
    frozen = Frozen(task=wording, model=spec)
    return frozen if private.name_of(msgspec.json.encode(frozen)) == setup.frozen else None


def _lost(setup: Setup, why: str) -> DataError:
    return DataError(
        f"{setup.candidate} cannot be exported as that run judged it: {why}. "
        "Run the bake-off here, and export that run."
    )
