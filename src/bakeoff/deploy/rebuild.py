"""What was judged, made again from the project's files where the project has not kept it."""

import msgspec

from bakeoff import catalog, files
from bakeoff.candidates.chat.spec import Chat
from bakeoff.candidates.predictor import Frozen
from bakeoff.config import Model, Params, Task, parse
from bakeoff.data import examples, variants
from bakeoff.deploy.winner import MOVABLE
from bakeoff.errors import ConfigError, DataError
from bakeoff.migrations.chat import chat_of_version_1
from bakeoff.records import Identity, Manifest, Setup
from bakeoff.scoring.summary import CellScore
from bakeoff.servers import weights
from bakeoff.servers.chat import same_id
from bakeoff.servers.identity import public_name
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
    if setup.frozen:
        frozen = _by_its_name(manifest, setup, model, task, cell)
    else:
        frozen = _of_version_1(setup, model, task)
    if not frozen:
        raise _lost(setup, f"the files of {model.name} and {task.name} do not give the same set-up")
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


def _of_version_1(setup: Setup, model: Model, task: Task) -> Frozen | None:
    """Such a run scored raw answers, so nothing that was fitted on it is taken."""
    if not (setup.identity and setup.checks and setup.seed is not None):
        return None
    if setup.code != f"{setup.readout} 1" or files.digest(model.extra) != setup.extra_hash:
        return None
    if model.kind != "chat" or not _same_model(model, setup.identity, setup.url_hash):
        return None
    plain = msgspec.to_builtins([model, setup.identity, setup.checks])
    spec = chat_of_version_1(
        plain[0], plain[1], plain[2], setup.request, setup.cache_policy, 0, None
    )
    return Frozen(
        task=variants.own_wording(task, setup.seed, by_text=False, costs=None), model=spec
    )


def _same_model(model: Model, known: Identity, url_hash: str | None) -> bool:
    if model.server.kind != known.server:
        return False
    if model.embedded:
        settings = msgspec.structs.asdict(model.engine)
        fixed = [name for name in settings if name not in MOVABLE["engine"]]
        same_settings = all(settings[name] == known.settings.get(name) for name in fixed)
        return same_settings and weights.fingerprint(model) == known.weights
    name = public_name(str(model.id))
    # Without a digest for `decide` to check, only its address and its whole id tell a model.
    placed = files.digest(model.server.url) == url_hash and (
        name == model.id or bool(known.weights)
    )
    return same_id(known.id, name) and (known.sees_swaps or placed)


def _lost(setup: Setup, why: str) -> DataError:
    return DataError(
        f"{setup.candidate} cannot be exported as that run judged it: {why}. "
        "Run the bake-off here, and export that run."
    )
